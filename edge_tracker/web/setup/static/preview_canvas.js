// Draws the layers below the shapes: the ground grid, track paths and current positions.

import { getElement } from "./dom.js";

const GRID_STYLE = { strokeStyle: "#0b5cad", lineWidth: 0.8, globalAlpha: 0.9 };
const GRID_CASING_STYLE = { strokeStyle: "#fff", lineWidth: 2.2, globalAlpha: 0.6 };
const MARKER_STYLE = { strokeStyle: "#fff", lineWidth: 2 };
const MARKER_RADIUS_PIXELS = 6;
const PATH_WIDTH_PIXELS = 1.5;
const ARROWHEAD_LENGTH_PIXELS = 9;
const ARROWHEAD_HALF_WIDTH_PIXELS = 4;
const ARROWHEAD_PATH_FRACTION = 0.6; // of the path's displacement
const MIN_ARROWHEAD_PATH_PIXELS = 25;
const ARROWHEAD_OPACITY = 0.9;
const MAX_ARROWHEAD_COUNT = 40;
const MIN_PATH_OPACITY = 0.2;
const MAX_PATH_OPACITY = 0.8;
const PATH_OPACITY_SCALE = 4; // divided by the square root of the path count

// Clears `canvas`, resizes it to its CSS size, and returns a context whose unit is the CSS pixel.
function resetCanvas(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineJoin = "round";
  context.lineCap = "round";
  return context;
}

function drawPolyline(context, points, style) {
  const { clientWidth, clientHeight } = context.canvas;
  Object.assign(context, style);
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x * clientWidth, y * clientHeight);
  context.stroke();
}

// Shows the direction of travel. A path without a net displacement has none.
function drawArrowhead(context, points, color) {
  const { clientWidth, clientHeight } = context.canvas;
  const pixelPoints = points.map(([x, y]) => [x * clientWidth, y * clientHeight]);
  const [startX, startY] = pixelPoints[0];
  const distances = pixelPoints.map(([x, y]) => Math.hypot(x - startX, y - startY));
  if (distances.at(-1) < MIN_ARROWHEAD_PATH_PIXELS) return;
  const tipIndex = distances.findIndex((distance) => distance >= ARROWHEAD_PATH_FRACTION * distances.at(-1));
  const tailIndex = distances.findLastIndex(
    (distance, index) => index < tipIndex && distance <= distances[tipIndex] - ARROWHEAD_LENGTH_PIXELS,
  );
  const [tipX, tipY] = pixelPoints[tipIndex];
  const [tailX, tailY] = pixelPoints[tailIndex];
  context.save();
  Object.assign(context, { fillStyle: color, strokeStyle: "#fff", lineWidth: 1, globalAlpha: ARROWHEAD_OPACITY });
  context.translate(tipX, tipY);
  context.rotate(Math.atan2(tipY - tailY, tipX - tailX));
  context.beginPath();
  context.moveTo(0, 0);
  context.lineTo(-ARROWHEAD_LENGTH_PIXELS, ARROWHEAD_HALF_WIDTH_PIXELS);
  context.lineTo(-ARROWHEAD_LENGTH_PIXELS, -ARROWHEAD_HALF_WIDTH_PIXELS);
  context.closePath();
  context.stroke();
  context.fill();
  context.restore();
}

export function drawScene(paths, grid, classColors) {
  const context = resetCanvas(getElement("scene-canvas"));
  for (const style of [GRID_CASING_STYLE, GRID_STYLE]) {
    for (const points of grid?.polylines ?? []) drawPolyline(context, points, style);
  }
  const opacity = Math.max(MIN_PATH_OPACITY, Math.min(MAX_PATH_OPACITY, PATH_OPACITY_SCALE / Math.sqrt(paths.length)));
  for (const path of paths) {
    const style = { strokeStyle: classColors[path.class_name], lineWidth: PATH_WIDTH_PIXELS, globalAlpha: opacity };
    drawPolyline(context, path.points, style);
  }
  for (const path of paths.slice(-MAX_ARROWHEAD_COUNT)) {
    drawArrowhead(context, path.points, classColors[path.class_name]);
  }
}

export function drawPositions(positions, classColors) {
  const context = resetCanvas(getElement("position-canvas"));
  const { clientWidth, clientHeight } = context.canvas;
  Object.assign(context, MARKER_STYLE);
  for (const position of positions) {
    const [x, y] = position.point;
    context.fillStyle = classColors[position.class_name];
    context.beginPath();
    context.arc(x * clientWidth, y * clientHeight, MARKER_RADIUS_PIXELS, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}
