// The panel of the selected sensor.

import { createElement, getElement } from "./dom.js";
import { describeAlert, formatCount, formatDuration } from "./sensors.js";
import { createChart } from "./volume_chart.js";

export function renderDetail(sensor, cameraVolumes, hourLabels) {
  getElement("detail").hidden = !sensor;
  if (!sensor) return;
  getElement("detail-name").textContent = sensor.title ? `${sensor.name} · ${sensor.title}` : sensor.name;
  getElement("detail-facts").textContent = listFacts(sensor).join(" · ");
  getElement("detail-problems").replaceChildren(
    ...sensor.alerts.map((alert) => createProblem("fault", `${describeAlert(alert)} (for ${formatDuration(alert.seconds)})`)),
    ...sensor.warnings.map((warning) => createProblem("warning", warning)),
  );
  const cameraNames = new Set([...(sensor.health?.cameras ?? []), ...cameraVolumes].map((camera) => camera.name));
  getElement("detail-cameras").replaceChildren(
    ...[...cameraNames].flatMap((name) => {
      const volumes = cameraVolumes.find((camera) => camera.name === name);
      return [createCameraHeading(sensor, name), ...createVolumeElements(volumes, hourLabels)];
    }),
  );
  updateReportLink(sensor.name);
}

export function updateReportLink(sensorName) {
  const query = { sensor: sensorName, from: getElement("report-from").value, to: getElement("report-to").value };
  getElement("report-link").href = `report?${new URLSearchParams(query)}`;
}

function listFacts(sensor) {
  const facts = [sensor.status, `heard ${formatDuration(sensor.heard_seconds_ago)} ago`];
  const health = sensor.health;
  if (health) facts.push(`CPU ${health.cpu_percent}%`, `outbox ${health.outbox_depth}`, `version ${health.version}`);
  if (health?.config) facts.push(`configuration ${health.config}`);
  return facts;
}

function createProblem(condition, text) {
  return createElement("li", { className: `condition ${condition}` }, text);
}

function createCameraHeading(sensor, cameraName) {
  const camera = sensor.health?.cameras.find(({ name }) => name === cameraName);
  const state = camera && !sensor.is_silent ? `${camera.state}, ${camera.frames_per_second} frames/s` : "";
  return createElement("h3", {}, cameraName, createElement("span", { className: "note" }, state));
}

function createVolumeElements(volumes, hourLabels) {
  if (!volumes) return [createElement("p", { className: "note" }, "No counts today.")];
  let summary = "No counts today.";
  if (volumes.total !== null) {
    const usual = volumes.usual_total === null ? "" : `; usually ${formatCount(volumes.usual_total)} in the same observed time`;
    summary = `${formatCount(volumes.total)} road users since ${hourLabels[0]}${usual}.`;
  }
  const legend = "Bars: today. Line: the usual for this weekday.";
  return [
    createElement("p", {}, summary),
    createChart(volumes, hourLabels),
    createElement("p", { className: "note" }, legend),
  ];
}
