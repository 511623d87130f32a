// The list of sensors, and the polling. Volumes are requested only for the visible rows and the selected sensor.

import { renderDetail, updateReportLink } from "./detail.js";
import { createElement, getElement } from "./dom.js";
import { drawPlan } from "./plan.js";
import {
  CONDITION_LABELS,
  compareConditions,
  describeHealth,
  formatChange,
  formatCount,
  getCondition,
  sumVolumes,
} from "./sensors.js";
import { createSparkline } from "./volume_chart.js";

const POLL_INTERVAL_MS = 5000;
const REQUEST_TIMEOUT_MS = 20_000;
const SEARCH_DELAY_MS = 150;
const ROWS_PER_PAGE = 25;

const view = {
  sensors: [],
  volumesBySensor: new Map(),
  hourLabels: [],
  conditionFilter: null,
  pageIndex: 0,
  selectedName: null,
};

async function fetchJson(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new Error("The collector does not respond.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function showError(text) {
  getElement("error").hidden = !text;
  getElement("error").textContent = text && `${text} This page may be out of date.`;
}

function listMatchingSensors() {
  const normalize = (text) => text.normalize("NFC").toLowerCase();
  const searchText = normalize(getElement("search").value.trim());
  return view.sensors.filter(
    (sensor) =>
      (!view.conditionFilter || getCondition(sensor) === view.conditionFilter) &&
      normalize(`${sensor.name} ${sensor.title ?? ""} ${describeHealth(sensor)}`).includes(searchText),
  );
}

function getVisibleSensors(matchingSensors) {
  const lastPageIndex = Math.max(Math.ceil(matchingSensors.length / ROWS_PER_PAGE) - 1, 0);
  view.pageIndex = Math.min(view.pageIndex, lastPageIndex);
  const start = view.pageIndex * ROWS_PER_PAGE;
  return matchingSensors.toSorted(compareConditions).slice(start, start + ROWS_PER_PAGE);
}

function renderFilters() {
  const buttons = [[null, "All"], ...Object.entries(CONDITION_LABELS)].flatMap(([condition, label]) => {
    const sensorCount = view.sensors.filter((sensor) => !condition || getCondition(sensor) === condition).length;
    if (condition && sensorCount === 0 && condition !== view.conditionFilter) return [];
    const properties = {
      id: `filter-${label}`,
      className: condition ? `condition ${condition}` : "",
      ariaPressed: String(condition === view.conditionFilter),
      onclick: () => changeView({ conditionFilter: condition, pageIndex: 0 }),
    };
    return [createElement("button", properties, `${label} ${formatCount(sensorCount)}`)];
  });
  getElement("filters").replaceChildren(...buttons);
}

function createRow(sensor) {
  const volumes = sumVolumes(view.volumesBySensor.get(sensor.name) ?? []);
  const nameButton = createElement("button", { id: `sensor-${sensor.name}` }, sensor.name);
  const title = createElement("div", { className: "note" }, sensor.title ?? "");
  const health = createElement("span", { className: `condition ${getCondition(sensor)}` }, describeHealth(sensor));
  return createElement(
    "tr",
    { className: sensor.name === view.selectedName ? "selected" : "", onclick: () => selectSensor(sensor.name) },
    createElement("td", {}, nameButton, title),
    createElement("td", {}, health),
    createElement("td", { className: "number" }, formatCount(volumes.total)),
    createElement("td", { className: "number" }, formatChange(volumes)),
    createElement("td", { className: "wide-only" }, createSparkline(volumes)),
  );
}

function renderList(matchingSensors) {
  const visibleSensors = getVisibleSensors(matchingSensors);
  getElement("sensor-rows").replaceChildren(...visibleSensors.map(createRow));
  const start = view.pageIndex * ROWS_PER_PAGE;
  const end = start + visibleSensors.length;
  let status = `${start + 1}–${end} of ${formatCount(matchingSensors.length)}`;
  if (view.sensors.length === 0) status = "No sensor has reported yet.";
  else if (matchingSensors.length === 0) status = "No sensor matches.";
  getElement("page-status").textContent = status;
  getElement("previous-page").hidden = start === 0;
  getElement("next-page").hidden = end === matchingSensors.length;
}

function renderPage() {
  const focusedId = document.activeElement?.id;
  const matchingSensors = listMatchingSensors();
  renderFilters();
  renderList(matchingSensors);
  getElement("plan-card").hidden = matchingSensors.length === 0;
  drawPlan(getElement("plan"), matchingSensors, view.selectedName, selectSensor);
  const hasUnlocatedSensor = matchingSensors.some((sensor) => !sensor.lonlat);
  getElement("plan-note").textContent = hasUnlocatedSensor ? "Sensors without a configured location are in the grid." : "";
  const selectedSensor = view.sensors.find((sensor) => sensor.name === view.selectedName);
  renderDetail(selectedSensor, view.volumesBySensor.get(view.selectedName) ?? [], view.hourLabels);
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}

async function loadVolumes() {
  const names = getVisibleSensors(listMatchingSensors()).map((sensor) => sensor.name);
  if (view.selectedName) names.push(view.selectedName);
  const response = await fetchJson(`api/volumes?${new URLSearchParams(names.map((name) => ["sensor", name]))}`);
  const camerasBySensor = Map.groupBy(response.cameras, (camera) => camera.sensor);
  for (const name of names) view.volumesBySensor.set(name, camerasBySensor.get(name) ?? []);
  view.hourLabels = response.hours;
}

function changeView(changes) {
  Object.assign(view, changes);
  renderPage();
  loadVolumes().then(renderPage, (error) => showError(error.message));
}

function selectSensor(name) {
  changeView({ selectedName: name });
  getElement("detail").scrollIntoView({ block: "nearest" });
}

async function pollCollector() {
  try {
    const response = await fetchJson("api/sensors");
    if (view.sensors.length === 0) {
      getElement("report-from").value = response.date;
      getElement("report-to").value = response.date;
      view.selectedName = response.sensors.toSorted(compareConditions)[0]?.name ?? null;
    }
    view.sensors = response.sensors;
    await loadVolumes();
    renderPage();
    showError(response.is_connected ? "" : "The collector is not connected to the broker.");
  } catch (error) {
    showError(error.message);
  }
  setTimeout(pollCollector, POLL_INTERVAL_MS);
}

let searchTimer;
getElement("search").addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => changeView({ pageIndex: 0 }), SEARCH_DELAY_MS);
});
getElement("previous-page").addEventListener("click", () => changeView({ pageIndex: view.pageIndex - 1 }));
getElement("next-page").addEventListener("click", () => changeView({ pageIndex: view.pageIndex + 1 }));
for (const id of ["report-from", "report-to"]) {
  getElement(id).addEventListener("input", () => updateReportLink(view.selectedName));
}
pollCollector();
