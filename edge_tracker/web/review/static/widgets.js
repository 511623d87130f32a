// Small elements that several views use.

import { createElement, getElement } from "./dom.js";

export function showError(error) {
  getElement("error-text").textContent = error.message;
  getElement("error-banner").hidden = false;
}

export function clearError() {
  getElement("error-banner").hidden = true;
}

// Returns an event handler that runs `action` and shows its error in the banner.
export function createHandler(action) {
  return async (event) => {
    clearError();
    try {
      await action(event);
    } catch (error) {
      showError(error);
    }
  };
}

export function createSwatch(color) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.setProperty("--class-color", color);
  return swatch;
}

// Each of `cells` is a string, a number or a node.
export function createTableRow(cells, cellTagName = "td") {
  return createElement("tr", {}, ...cells.map((cell) => createElement(cellTagName, {}, cell)));
}

// The server formats local times as "YYYY-MM-DD HH:MM:SS".
export function splitLocalTime(localTime) {
  const [date, time] = localTime.split(" ");
  return { date, time };
}

export function formatTimeSpan(startLocalTime, endLocalTime) {
  const start = splitLocalTime(startLocalTime);
  const end = splitLocalTime(endLocalTime);
  return `${startLocalTime} to ${start.date === end.date ? end.time : endLocalTime}`;
}
