// Converts pointer and keyboard events to changes of the shapes. Points are [x, y] in fractions of the frame.

import { clampValue, ShapeRenderer } from "./shape_renderer.js";
import { SHAPE_TYPES } from "./shapes.js";

const ARROW_KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ARROW_KEY_STEP_FRACTION = 0.001;
const COORDINATE_STEPS = 10_000; // Coordinates are rounded to four decimals.
const MIN_POLYGON_VERTEX_COUNT = 3;
const CLOSE_POLYGON_DISTANCE_PIXELS = 10;
const TOUCH_CLOSE_POLYGON_DISTANCE_PIXELS = 22;
const DRAG_THRESHOLD_PIXELS = 3;
const MIN_DRAGGED_LINE_LENGTH_PIXELS = 20;

function quantizeCoordinate(value) {
  return Math.round(clampValue(value, 0, 1) * COORDINATE_STEPS) / COORDINATE_STEPS;
}

// In a coordinate field, an arrow key moves the calibration point unless it can move the caret.
function isArrowKeyForField({ target, key, repeat, shiftKey }) {
  if (!target.matches(".shape-row .coordinate")) return true;
  if (key === "ArrowUp" || key === "ArrowDown" || !target.value) return false;
  const caretLimit = key === "ArrowLeft" ? 0 : target.value.length;
  return repeat || shiftKey || target.selectionStart !== caretLimit || target.selectionEnd !== caretLimit;
}

export class ShapeEditor {
  shapes = [];
  activeTool = null; // the type of the shape that is being drawn
  selectedShape = null;
  #selectedVertexIndex = null;
  #draftPoints = [];
  #undoneDraftPoints = [];
  #pointerPoint = null;
  #touchTarget = null; // becomes the selection if the touch turns out to be a tap, and not a swipe
  #drag = null; // {startPoint, originalPoints, hasMoved}
  #svg;
  #renderer;
  #callbacks;

  // `callbacks` has onCreate(shapeType, points), onChange(), onNudge(shape) for a move by an arrow key, and
  // onSelect(), which is also called when the draft changes.
  constructor(svg, callbacks) {
    this.#svg = svg;
    this.#renderer = new ShapeRenderer(svg);
    this.#callbacks = callbacks;
    svg.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    svg.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    svg.addEventListener("pointerup", (event) => this.#handlePointerUp(event));
    svg.addEventListener("pointercancel", () => this.#cancelDrag());
    // A touch that drags a vertex must not scroll the page.
    svg.addEventListener("touchstart", (event) => this.#drag && event.preventDefault(), { passive: false });
    addEventListener("keydown", (event) => this.#handleKeyDown(event));
  }

  get draftPointCount() {
    return this.#draftPoints.length;
  }

  get canFinishDraft() {
    return this.#draftPoints.length >= MIN_POLYGON_VERTEX_COUNT;
  }

  get canRedoDraftPoint() {
    return this.#undoneDraftPoints.length > 0;
  }

  undoDraftPoint() {
    this.#undoneDraftPoints.push(...this.#draftPoints.splice(-1));
    this.selectShape(null);
  }

  redoDraftPoint() {
    this.#draftPoints.push(this.#undoneDraftPoints.pop());
    this.selectShape(null);
  }

  finishDraft() {
    const shapeType = this.activeTool;
    const points = this.#draftPoints;
    this.selectTool(null);
    this.#callbacks.onCreate(shapeType, points);
  }

  selectTool(shapeType) {
    this.activeTool = shapeType;
    this.#draftPoints = [];
    this.#undoneDraftPoints = [];
    this.selectShape(null);
  }

  selectShape(shape, vertexIndex = null) {
    this.selectedShape = shape;
    this.#selectedVertexIndex = vertexIndex;
    this.#callbacks.onSelect();
    this.renderShapes();
  }

  removeShape(shape) {
    this.shapes.splice(this.shapes.indexOf(shape), 1);
    this.selectShape(null);
    this.#callbacks.onChange();
  }

  renderShapes() {
    this.#svg.classList.toggle("drawing", this.activeTool !== null);
    this.#renderer.renderShapes(this.shapes, this.selectedShape, this.#selectedVertexIndex);
    if (this.#draftPoints.length) this.#renderer.renderDraft(this.activeTool, this.#draftPoints, this.#pointerPoint);
  }

  #getEventPoint(event) {
    const bounds = this.#svg.getBoundingClientRect();
    return [
      quantizeCoordinate((event.clientX - bounds.left) / bounds.width),
      quantizeCoordinate((event.clientY - bounds.top) / bounds.height),
    ];
  }

  #computePixelDistance(first, second) {
    return Math.hypot(...this.#renderer.convertToPixels([first[0] - second[0], first[1] - second[1]]));
  }

  #handlePointerDown(event) {
    const isPrimaryButton = event.button === 0;
    if (!isPrimaryButton) return;
    this.#pointerPoint = this.#getEventPoint(event);
    this.#svg.setPointerCapture(event.pointerId);
    const isTouch = event.pointerType === "touch";
    const hitTarget = event.target.hitTarget ?? {};
    const isSelectedHandle = hitTarget.shape === this.selectedShape && hitTarget.vertexIndex !== undefined;
    if (this.activeTool) {
      const closeDistancePixels = isTouch ? TOUCH_CLOSE_POLYGON_DISTANCE_PIXELS : CLOSE_POLYGON_DISTANCE_PIXELS;
      this.#addDraftPoint(this.#pointerPoint, closeDistancePixels);
    } else if (isTouch && !isSelectedHandle) {
      this.#touchTarget = hitTarget;
    } else {
      this.#startDrag(this.#pointerPoint, hitTarget, isTouch);
    }
  }

  #handlePointerMove(event) {
    const point = this.#getEventPoint(event);
    this.#pointerPoint = point;
    const drag = this.#drag;
    if (drag) {
      drag.hasMoved ||= this.#computePixelDistance(point, drag.startPoint) > DRAG_THRESHOLD_PIXELS;
      const offset = point.map((value, axis) => value - drag.startPoint[axis]);
      if (drag.hasMoved) this.#moveSelection(drag.originalPoints, offset);
    }
    if (drag || this.#draftPoints.length) this.renderShapes();
  }

  #handlePointerUp(event) {
    // A line can also be drawn by dragging from its start to its end.
    if (this.activeTool === "line" && this.#draftPoints.length) {
      const point = this.#getEventPoint(event);
      if (this.#computePixelDistance(this.#draftPoints[0], point) > MIN_DRAGGED_LINE_LENGTH_PIXELS) {
        this.#draftPoints.push(point);
        this.finishDraft();
      }
    }
    if (this.#touchTarget) this.selectShape(this.#touchTarget.shape ?? null);
    this.#touchTarget = null;
    this.#endDrag();
  }

  #handleKeyDown(event) {
    const isDeleteKey = event.key === "Delete" || event.key === "Backspace";
    const direction = ARROW_KEY_DIRECTIONS[event.key];
    if (event.target.matches("input, select") && (!direction || isArrowKeyForField(event))) return;
    if (event.key === "Escape") {
      this.selectTool(null);
    } else if (event.key === "Enter" && this.canFinishDraft) {
      this.finishDraft();
    } else if (isDeleteKey && this.activeTool) {
      this.undoDraftPoint();
    } else if (isDeleteKey && this.selectedShape) {
      this.#deleteSelection();
    } else if (direction && this.selectedShape) {
      const offset = direction.map((sign) => sign * ARROW_KEY_STEP_FRACTION);
      this.#moveSelection(this.selectedShape.points, offset);
      this.#callbacks.onNudge(this.selectedShape);
    } else {
      return;
    }
    event.preventDefault();
    this.renderShapes();
  }

  // A click near the first point of the draft closes a polygon, and so does a double click.
  #addDraftPoint(point, closeDistancePixels) {
    const points = this.#draftPoints;
    const isNear = (other, distancePixels) => other && this.#computePixelDistance(other, point) < distancePixels;
    const isRepeated = isNear(points.at(-1), CLOSE_POLYGON_DISTANCE_PIXELS);
    const isClosing = isNear(points[0], closeDistancePixels);
    if (this.canFinishDraft && (isClosing || isRepeated)) {
      this.finishDraft();
    } else if (!isRepeated) {
      points.push(point);
      this.#undoneDraftPoints = [];
      this.selectShape(null);
      if (points.length === SHAPE_TYPES[this.activeTool].pointCount) this.finishDraft();
    }
  }

  // Pressing the midpoint of an edge inserts a vertex there.
  #startDrag(point, { shape = null, vertexIndex = null, isMidpoint = false }, isTouch) {
    if (isMidpoint) shape.points.splice(vertexIndex, 0, point);
    this.#drag = shape && { startPoint: point, originalPoints: structuredClone(shape.points), hasMoved: isMidpoint };
    // Rendering would detach the target of the touchstart event that follows.
    if (isTouch) {
      this.#selectedVertexIndex = vertexIndex;
    } else {
      this.selectShape(shape, vertexIndex);
    }
  }

  #endDrag() {
    if (this.#drag?.hasMoved) this.#callbacks.onChange();
    this.#drag = null;
  }

  // The browser has taken over the gesture, for example to scroll.
  #cancelDrag() {
    if (this.#drag) this.selectedShape.points = this.#drag.originalPoints;
    this.#touchTarget = null;
    this.#endDrag();
  }

  // Moves the selected vertex, or else the whole shape. The offset is clamped, so that a shape stops at the edge of
  // the frame without being deformed.
  #moveSelection(originalPoints, offset) {
    const isMoved = (index) => this.#selectedVertexIndex === null || index === this.#selectedVertexIndex;
    const movedPoints = originalPoints.filter((_, index) => isMoved(index));
    const clampedOffset = offset.map((distance, axis) => {
      const values = movedPoints.map((point) => point[axis]);
      return clampValue(distance, -Math.min(...values), 1 - Math.max(...values));
    });
    const translatePoint = (point) => point.map((value, axis) => quantizeCoordinate(value + clampedOffset[axis]));
    this.selectedShape.points = originalPoints.map((point, index) => (isMoved(index) ? translatePoint(point) : point));
  }

  // Deletes the selected vertex if a polygon remains, or else the whole shape.
  #deleteSelection() {
    const shape = this.selectedShape;
    if (this.#selectedVertexIndex !== null && shape.points.length > MIN_POLYGON_VERTEX_COUNT) {
      shape.points.splice(this.#selectedVertexIndex, 1);
      this.#selectedVertexIndex = null;
      this.#callbacks.onChange();
    } else {
      this.removeShape(shape);
    }
  }
}
