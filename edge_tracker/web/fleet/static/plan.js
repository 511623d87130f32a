// Draws the sensors at their locations, without a base map. Those without a location are drawn in a grid below.

import { appendSvgElement } from "./dom.js";
import { compareConditions, describeHealth, getCondition } from "./sensors.js";

const WIDTH = 400;
const MAP_HEIGHT = 230;
const MARGIN = 22;
const METERS_PER_DEGREE = 111_320;
const MIN_EXTENT_METERS = 200;
const MAX_LABELED_SENSORS = 12;
const MIN_RADIUS = 3;
const MAX_RADIUS = 7;
const RADIUS_SCALE = 60; // divided by the square root of the sensor count
const FAULT_RADIUS_FACTOR = 1.4;

export function drawPlan(svg, sensors, selectedName, selectSensor) {
  svg.replaceChildren();
  const radius = Math.max(MIN_RADIUS, Math.min(MAX_RADIUS, RADIUS_SCALE / Math.sqrt(sensors.length)));
  const faultRadius = FAULT_RADIUS_FACTOR * radius;
  const locatedSensors = sensors.filter((sensor) => sensor.lonlat);
  const points = locatedSensors.length > 0 ? projectSensors(svg, locatedSensors) : new Map();
  let height = locatedSensors.length > 0 ? MAP_HEIGHT : 0;

  const spacing = 3 * radius;
  const columnCount = Math.floor(WIDTH / spacing);
  const unlocatedSensors = sensors.filter((sensor) => !sensor.lonlat);
  unlocatedSensors.forEach((sensor, index) => {
    const row = Math.floor(index / columnCount);
    points.set(sensor, [((index % columnCount) + 0.5) * spacing, height + (row + 0.5) * spacing]);
  });
  height += Math.ceil(unlocatedSensors.length / columnCount) * spacing;
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${height}`);

  // Faults are drawn last, so that no healthy sensor hides one.
  for (const sensor of sensors.toSorted(compareConditions).reverse()) {
    const [x, y] = points.get(sensor);
    const condition = getCondition(sensor);
    const marker = appendSvgElement(svg, "circle", { cx: x, cy: y, r: condition === "fault" ? faultRadius : radius });
    marker.classList.add(condition);
    marker.classList.toggle("selected", sensor.name === selectedName);
    marker.addEventListener("click", () => selectSensor(sensor.name));
    appendSvgElement(marker, "title", {}).textContent = `${sensor.name}: ${describeHealth(sensor)}`;
    if (sensor.lonlat && (locatedSensors.length <= MAX_LABELED_SENSORS || sensor.name === selectedName)) {
      const anchor = x < WIDTH / 2 ? "start" : "end";
      appendSvgElement(svg, "text", { x, y: y - faultRadius - 3, "text-anchor": anchor }).textContent = sensor.name;
    }
  }
}

// Returns each sensor's point in an equirectangular projection, and draws the background and the scale bar.
function projectSensors(svg, sensors) {
  const meanLatitude = sensors.reduce((sum, sensor) => sum + sensor.lonlat[1], 0) / sensors.length;
  const metersPerLongitude = METERS_PER_DEGREE * Math.cos((meanLatitude * Math.PI) / 180);
  const eastings = sensors.map((sensor) => sensor.lonlat[0] * metersPerLongitude);
  const northings = sensors.map((sensor) => sensor.lonlat[1] * METERS_PER_DEGREE);
  const [eastCenter, eastExtent] = measureRange(eastings);
  const [northCenter, northExtent] = measureRange(northings);
  const scale = Math.min((WIDTH - 2 * MARGIN) / eastExtent, (MAP_HEIGHT - 3 * MARGIN) / northExtent);

  appendSvgElement(svg, "rect", { width: WIDTH, height: MAP_HEIGHT - 4, rx: 6 });
  const barMeters = 10 ** Math.floor(Math.log10(WIDTH / 3 / scale));
  const barY = MAP_HEIGHT - 14;
  appendSvgElement(svg, "path", { d: `M10 ${barY}h${barMeters * scale}` });
  const barLabel = barMeters < 1000 ? `${barMeters} m` : `${barMeters / 1000} km`;
  appendSvgElement(svg, "text", { x: 16 + barMeters * scale, y: barY + 4 }).textContent = barLabel;
  appendSvgElement(svg, "text", { x: WIDTH - 10, y: barY + 4, "text-anchor": "end" }).textContent = "N ↑";

  const centerY = (MAP_HEIGHT - MARGIN / 2) / 2;
  return new Map(
    sensors.map((sensor, index) => [
      sensor,
      [WIDTH / 2 + (eastings[index] - eastCenter) * scale, centerY - (northings[index] - northCenter) * scale],
    ]),
  );
}

function measureRange(values) {
  const minimum = Math.min(...values);
  const maximum = Math.max(...values);
  return [(minimum + maximum) / 2, Math.max(maximum - minimum, MIN_EXTENT_METERS)];
}
