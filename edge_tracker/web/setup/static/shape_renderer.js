// Renders the shapes as SVG. An element that reacts to the pointer gets the property
// `hitTarget`: {shape, vertexIndex?, isMidpoint?}.

import { appendSvgElement } from "./dom.js";
import { getShapeNumber, isPolygon } from "./shapes.js";

const VERTEX_RADIUS_PIXELS = 6;
const DRAFT_VERTEX_RADIUS_PIXELS = 5;
const MIDPOINT_RADIUS_PIXELS = 3.5;
const HIT_AREA_RADIUS_PIXELS = 2; // page.css widens it with a transparent stroke
const LABEL_OFFSET_PIXELS = 16;
const LINE_LABEL_RAISE_PIXELS = 14;
const LABEL_X_MARGIN_PIXELS = 4;
const LABEL_Y_MARGIN_PIXELS = 10;
const ARROW_PATH = "M-2 0v14h-6l8 13l8-13h-6v-14z";

export function clampValue(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

function computeCentroid(points) {
  return [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
}

function computeLineAngle([start, end]) {
  return Math.atan2(end[1] - start[1], end[0] - start[0]);
}

// Returns the label's position in pixels: before the start of a line, above a point, or in the center of a polygon.
function computeLabelPosition(shape, pixelPoints) {
  if (isPolygon(shape)) return computeCentroid(pixelPoints);
  const [x, y] = pixelPoints[0];
  if (shape.type === "calibration-point") return [x, y - LABEL_OFFSET_PIXELS];
  const angle = computeLineAngle(pixelPoints);
  return [
    x - LABEL_OFFSET_PIXELS * Math.cos(angle),
    y - LABEL_OFFSET_PIXELS * Math.sin(angle) - LINE_LABEL_RAISE_PIXELS * Math.abs(Math.cos(angle)),
  ];
}

function appendHandle(group, [cx, cy], className, radius, hitTarget) {
  appendSvgElement(group, "circle", { class: `handle ${className}`, cx, cy, r: radius });
  appendSvgElement(group, "circle", { class: "hit-area", cx, cy, r: HIT_AREA_RADIUS_PIXELS }).hitTarget = hitTarget;
}

// Forward is from left to right, as seen from the first point toward the second.
function appendDirectionArrow(group, pixelPoints) {
  const [x, y] = computeCentroid(pixelPoints);
  const angleDegrees = (computeLineAngle(pixelPoints) * 180) / Math.PI;
  const transform = `translate(${x} ${y}) rotate(${angleDegrees})`;
  appendSvgElement(group, "path", { class: "arrow", d: ARROW_PATH, transform });
}

export class ShapeRenderer {
  #svg;

  constructor(svg) {
    this.#svg = svg;
  }

  convertToPixels([x, y]) {
    return [x * this.#svg.clientWidth, y * this.#svg.clientHeight];
  }

  // Replaces the content of the SVG element.
  renderShapes(shapes, selectedShape, selectedVertexIndex) {
    this.#svg.replaceChildren();
    // From the bottom: polygons, then lines and points, then the selected shape.
    const getLayer = (shape) => {
      if (shape === selectedShape) return 2;
      return isPolygon(shape) ? 0 : 1;
    };
    for (const shape of [...shapes].sort((first, second) => getLayer(first) - getLayer(second))) {
      const label = shape.type === "calibration-point" ? getShapeNumber(shape, shapes) : (shape.name ?? "");
      this.#renderShape(shape, label, shape === selectedShape, selectedVertexIndex);
    }
  }

  // Adds the shape that is being drawn, with an edge to `pointerPoint`.
  renderDraft(shapeType, points, pointerPoint) {
    const pixelPoints = points.map((point) => this.convertToPixels(point));
    const group = appendSvgElement(this.#svg, "g", { class: `draft ${shapeType}` });
    const outlinePoints = [...pixelPoints, this.convertToPixels(pointerPoint)];
    appendSvgElement(group, "polyline", { class: "casing", points: outlinePoints.join(" ") });
    appendSvgElement(group, "polyline", { class: "outline", points: outlinePoints.join(" ") });
    for (const [cx, cy] of pixelPoints) {
      appendSvgElement(group, "circle", { class: "handle", cx, cy, r: DRAFT_VERTEX_RADIUS_PIXELS });
    }
  }

  #renderShape(shape, label, isSelected, selectedVertexIndex) {
    const pixelPoints = shape.points.map((point) => this.convertToPixels(point));
    const group = appendSvgElement(this.#svg, "g", { class: `${shape.type} ${isSelected ? "selected" : ""}` });
    appendSvgElement(group, "polygon", { class: "casing", points: pixelPoints.join(" ") });
    appendSvgElement(group, "polygon", { class: "outline", points: pixelPoints.join(" ") }).hitTarget = { shape };
    if (shape.type === "line") {
      appendDirectionArrow(group, pixelPoints);
      appendSvgElement(group, "polygon", { class: "hit-area", points: pixelPoints.join(" ") }).hitTarget = { shape };
    }
    if (isSelected && isPolygon(shape)) {
      pixelPoints.forEach((point, vertexIndex) => {
        const midpoint = computeCentroid([pixelPoints.at(vertexIndex - 1), point]);
        appendHandle(group, midpoint, "midpoint", MIDPOINT_RADIUS_PIXELS, { shape, vertexIndex, isMidpoint: true });
      });
    }
    if (isSelected || shape.type === "calibration-point") {
      pixelPoints.forEach((point, vertexIndex) => {
        const className = isSelected && vertexIndex === selectedVertexIndex ? "selected-vertex" : "";
        appendHandle(group, point, className, VERTEX_RADIUS_PIXELS, { shape, vertexIndex });
      });
    }
    this.#renderLabel(group, label, computeLabelPosition(shape, pixelPoints));
  }

  // The label is moved if it would extend outside the frame.
  #renderLabel(group, text, [x, y]) {
    const { clientWidth, clientHeight } = this.#svg;
    const labelY = clampValue(y, LABEL_Y_MARGIN_PIXELS, clientHeight - LABEL_Y_MARGIN_PIXELS);
    const label = appendSvgElement(group, "text", { y: labelY });
    label.textContent = text;
    const xMargin = label.getComputedTextLength() / 2 + LABEL_X_MARGIN_PIXELS;
    label.setAttribute("x", clampValue(x, xMargin, clientWidth - xMargin));
  }
}
