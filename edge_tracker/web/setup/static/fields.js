// The labeled form fields of the side panel. Each edits a property of `target`, and then calls `onInput(mergeKey)`.

import { splitPosition } from "./api.js";
import { createElement } from "./dom.js";

const AXIS_LABELS_BY_UNITS = { metres: ["x, metres", "y, metres"], degrees: ["Latitude", "Longitude"] };
const MAX_FIELD_LENGTH = 200;

function createLabel(text, control) {
  return createElement("label", { className: "field" }, createElement("span", {}, text), control);
}

export function createTextInput(target, key, onInput, properties = {}) {
  const input = createElement("input", {
    value: target[key] ?? "",
    maxLength: MAX_FIELD_LENGTH,
    autocomplete: "off",
    spellcheck: false,
    ...properties,
  });
  input.addEventListener("input", () => {
    target[key] = input.value;
    onInput(input);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") input.blur();
  });
  return input;
}

export function createTextField(label, target, key, onInput, placeholder = "") {
  return createLabel(label, createTextInput(target, key, onInput, { placeholder }));
}

export function createSelectField(label, target, key, onInput, labelsByValue) {
  const options = Object.entries(labelsByValue).map(([value, text]) => new Option(text, value));
  const select = createElement("select", { ariaLabel: label }, ...options);
  select.value = target[key] ?? "";
  select.addEventListener("change", () => {
    target[key] = select.value;
    onInput(null);
  });
  return createLabel(label, select);
}

export function createFieldPair(...fields) {
  return createElement("div", { className: "field-pair" }, ...fields);
}

// `position` holds the texts of both fields, which the server parses. A pair in either field fills both.
export function createPositionFields(position, units, onInput) {
  const inputs = position.map((_, axis) => createTextInput(position, axis, onInput, { className: "coordinate" }));

  async function splitPair(input) {
    const text = input.value;
    // The check of the shapes reports a failed request.
    const pair = await splitPosition(text, units).catch(() => null);
    if (!pair || input.value !== text || !input.isConnected) return;
    pair.forEach((coordinate, axis) => {
      position[axis] = coordinate;
      inputs[axis].value = coordinate;
    });
    onInput(input);
  }

  for (const input of inputs) {
    // While the user types, the text may be an unfinished pair.
    input.addEventListener("input", (event) => {
      if (event.inputType === "insertFromPaste" || event.data?.length > 1) splitPair(input);
    });
    input.addEventListener("change", () => splitPair(input));
  }
  return createFieldPair(...inputs.map((input, axis) => createLabel(AXIS_LABELS_BY_UNITS[units][axis], input)));
}
