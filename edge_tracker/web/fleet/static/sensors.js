// Classifies and describes the sensors that api/sensors returns.

// In the order in which the sensors are sorted.
export const CONDITION_LABELS = { fault: "Fault", warning: "Warning", inactive: "Inactive", healthy: "Healthy" };

const DURATION_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];

export function getCondition(sensor) {
  if (sensor.alerts.length > 0) return "fault";
  if (sensor.warnings.length > 0) return "warning";
  return sensor.status === "online" ? "healthy" : "inactive";
}

export function compareConditions(first, second) {
  const conditions = Object.keys(CONDITION_LABELS);
  return conditions.indexOf(getCondition(first)) - conditions.indexOf(getCondition(second));
}

export function describeAlert(alert) {
  return alert.camera ? `${alert.camera}: ${alert.description}` : alert.description;
}

export function describeHealth(sensor) {
  return [...sensor.alerts.map(describeAlert), ...sensor.warnings].join("; ") || sensor.status;
}

export function formatDuration(seconds) {
  const [unitSeconds, unit] = DURATION_UNITS.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / unitSeconds)} ${unit}`;
}

export function formatCount(count) {
  return count === null ? "–" : count.toLocaleString("en-US");
}

export function formatChange(volumes) {
  if (volumes.total === null || !volumes.usual_total) return "–";
  const percent = Math.round(100 * (volumes.total / volumes.usual_total - 1));
  return percent === 0 ? "0%" : `${percent > 0 ? "+" : "−"}${Math.abs(percent)}%`;
}

// Adds up the cameras of one sensor. The usual total is null unless every observed camera has one.
export function sumVolumes(cameras) {
  const sumKnown = (values) => values.reduce((sum, value) => (value === null ? sum : (sum ?? 0) + value), null);
  const sumByHour = (key) => (cameras[0]?.[key] ?? []).map((_, index) => sumKnown(cameras.map((camera) => camera[key][index])));
  const usualTotals = cameras.filter((camera) => camera.total !== null).map((camera) => camera.usual_total);
  return {
    counts: sumByHour("counts"),
    usual_counts: sumByHour("usual_counts"),
    total: sumKnown(cameras.map((camera) => camera.total)),
    usual_total: usualTotals.includes(null) ? null : sumKnown(usualTotals),
  };
}
