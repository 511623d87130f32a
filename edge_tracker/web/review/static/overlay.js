// Draws the geometry and the boxes over the video, as SVG. All input coordinates are fractions of the frame.

import { appendSvgElement } from "./dom.js";

const ARROW_PATH = "M-1.5 0v10h-5l6.5 10l6.5-10h-5v-10z";
const ARROW_LABEL_DISTANCE_PIXELS = 30;
const LINE_LABEL_DISTANCE_PIXELS = 12;
const LABEL_MARGIN_PIXELS = 9;
const BOX_LABEL_RAISE_PIXELS = 5;
const MIN_WIDTH_FOR_CLASS_LABELS_PIXELS = 600;

function computeCentroid(points) {
  return [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
}

export function clampValue(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

export class Overlay {
  #svg;
  #recording;
  #shapeLayer;
  #boxLayer;
  #width = 0;
  #height = 0;
  #directionKeys = new Map();
  #boxes = [];

  constructor(svg, recording) {
    this.#svg = svg;
    this.#recording = recording;
    this.#shapeLayer = appendSvgElement(svg, "g", {});
    this.#boxLayer = appendSvgElement(svg, "g", {});
    new ResizeObserver(() => {
      this.#renderShapes();
      this.showBoxes(this.#boxes);
    }).observe(svg.parentElement);
  }

  // `directionKeys` maps the index of a line's target to its tally key. Without a key, only forward has an arrow.
  showDirectionKeys(directionKeys) {
    this.#directionKeys = directionKeys;
    this.#renderShapes();
  }

  // Each box is {id, class_name, xyxy, path}. Only a selected track has a `path`.
  showBoxes(boxes) {
    this.#boxes = boxes;
    this.#boxLayer.replaceChildren();
    for (const box of boxes) {
      const group = appendSvgElement(this.#boxLayer, "g", { class: box.path ? "box selected" : "box" });
      group.style.setProperty("--class-color", this.#recording.class_colors[box.class_name]);
      if (box.path) appendSvgElement(group, "polyline", { points: this.#convertToPixels(box.path).join(" ") });
      if (!box.xyxy) continue;
      const [[left, top], [right, bottom]] = this.#convertToPixels([box.xyxy.slice(0, 2), box.xyxy.slice(2)]);
      const rectangle = { x: left, y: top, width: right - left, height: bottom - top, rx: 2 };
      appendSvgElement(group, "rect", { ...rectangle, class: "outline" });
      appendSvgElement(group, "rect", rectangle);
      const labelY = Math.max(top - BOX_LABEL_RAISE_PIXELS, 2 * LABEL_MARGIN_PIXELS);
      const label = appendSvgElement(group, "text", { x: Math.max(left, 0), y: labelY });
      label.textContent = this.#width < MIN_WIDTH_FOR_CLASS_LABELS_PIXELS ? box.id : `${box.class_name} ${box.id}`;
    }
  }

  #convertToPixels(points) {
    return points.map(([x, y]) => [x * this.#width, y * this.#height]);
  }

  #renderShapes() {
    this.#width = this.#svg.clientWidth;
    this.#height = this.#svg.clientHeight;
    this.#shapeLayer.replaceChildren();
    for (const shape of this.#recording.shapes) {
      const group = appendSvgElement(this.#shapeLayer, "g", { class: `shape ${shape.type}` });
      const points = this.#convertToPixels(shape.points);
      if (shape.type === "line") {
        this.#renderLine(group, shape, points);
      } else {
        appendSvgElement(group, "polygon", { points: points.join(" ") });
        this.#appendLabel(group, shape.name, computeCentroid(points));
      }
    }
  }

  // Forward is from left to right, as seen from the first point toward the second.
  #renderLine(group, shape, points) {
    const [[x1, y1], [x2, y2]] = points;
    const [centerX, centerY] = computeCentroid(points);
    const angle = Math.atan2(y2 - y1, x2 - x1);
    appendSvgElement(group, "line", { x1, y1, x2, y2 });
    for (const [targetIndex, arrowAngle] of [
      [shape.forward_target, angle],
      [shape.backward_target, angle + Math.PI],
    ]) {
      const key = this.#directionKeys.get(targetIndex);
      if (key === undefined && targetIndex !== shape.forward_target) continue;
      const transform = `translate(${centerX} ${centerY}) rotate(${(arrowAngle * 180) / Math.PI})`;
      appendSvgElement(group, "path", { class: "arrow", d: ARROW_PATH, transform });
      this.#appendLabel(group, key ?? "", [
        centerX - ARROW_LABEL_DISTANCE_PIXELS * Math.sin(arrowAngle),
        centerY + ARROW_LABEL_DISTANCE_PIXELS * Math.cos(arrowAngle),
      ]);
    }
    const [topX, topY] = y1 < y2 ? points[0] : points[1];
    this.#appendLabel(group, shape.name, [topX, topY - LINE_LABEL_DISTANCE_PIXELS]);
  }

  #appendLabel(group, text, [x, y]) {
    const label = appendSvgElement(group, "text", {});
    label.textContent = text;
    const horizontalMargin = (label.getComputedTextLength() + LABEL_MARGIN_PIXELS) / 2;
    label.setAttribute("x", clampValue(x, horizontalMargin, this.#width - horizontalMargin));
    label.setAttribute("y", clampValue(y, LABEL_MARGIN_PIXELS, this.#height - LABEL_MARGIN_PIXELS));
  }
}
