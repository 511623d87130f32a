// Draws today's hourly counts as bars, and the usual ones as a stepped line. An unobserved hour has no bar.

import { appendSvgElement } from "./dom.js";
import { formatCount } from "./sensors.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const SPARKLINE_AREA = { width: 144, height: 28, left: 0, top: 1, bottom: 0 };
const CHART_AREA = { width: 400, height: 140, left: 42, top: 8, bottom: 18 };
const BAR_FRACTION = 0.8;
const LABEL_INTERVAL_HOURS = 6;

export function createSparkline(volumes) {
  return drawVolumes(volumes, SPARKLINE_AREA, "sparkline").svg;
}

export function createChart(volumes, hourLabels) {
  const { svg, getX, getY, maxCount, bars } = drawVolumes(volumes, CHART_AREA, "chart");
  for (const count of [0, maxCount]) {
    const attributes = { x: CHART_AREA.left - 6, y: getY(count) + 4, "text-anchor": "end" };
    appendSvgElement(svg, "text", attributes).textContent = formatCount(count);
  }
  for (let index = 0; index < hourLabels.length - 1; index += LABEL_INTERVAL_HOURS) {
    appendSvgElement(svg, "text", { x: getX(index), y: CHART_AREA.height - 3 }).textContent = hourLabels[index];
  }
  for (const [index, bar] of bars) {
    const counts = `${formatCount(volumes.counts[index])}, usually ${formatCount(volumes.usual_counts[index])}`;
    appendSvgElement(bar, "title", {}).textContent = `${hourLabels[index]}: ${counts}`;
  }
  return svg;
}

function drawVolumes(volumes, area, className) {
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", `0 0 ${area.width} ${area.height}`);
  svg.classList.add(className);
  const maxCount = Math.max(1, ...volumes.counts, ...volumes.usual_counts);
  const hourWidth = (area.width - area.left) / volumes.counts.length;
  const getX = (index) => area.left + index * hourWidth;
  const getY = (count) => area.top + (1 - count / maxCount) * (area.height - area.top - area.bottom);

  const bars = new Map();
  volumes.counts.forEach((count, index) => {
    if (count === null) return;
    const height = Math.max(getY(0) - getY(count), 1);
    const attributes = { x: getX(index), y: getY(0) - height, width: BAR_FRACTION * hourWidth, height };
    bars.set(index, appendSvgElement(svg, "rect", attributes));
  });
  const steps = volumes.usual_counts.map((count, index) => {
    if (count === null) return "";
    const isConnected = index > 0 && volumes.usual_counts[index - 1] !== null;
    return `${isConnected ? "L" : "M"}${getX(index)} ${getY(count)}H${getX(index + 1)}`;
  });
  appendSvgElement(svg, "path", { d: steps.join("") });
  return { svg, getX, getY, maxCount, bars };
}
