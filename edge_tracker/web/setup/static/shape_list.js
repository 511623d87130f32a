// The side panel's list: one row per shape, with its name, buttons, fields and counts.

import { createElement } from "./dom.js";
import {
  createFieldPair,
  createPositionFields,
  createSelectField,
  createTextField,
  createTextInput,
} from "./fields.js";
import { getShapeNumber, SHAPE_TYPES } from "./shapes.js";

const COMPASS_LABELS = {
  "": "not set",
  N: "north",
  NE: "northeast",
  E: "east",
  SE: "southeast",
  S: "south",
  SW: "southwest",
  W: "west",
  NW: "northwest",
};

export class ShapeList {
  #rowsByShape = new Map();
  #container;
  #callbacks;

  // `callbacks` has onSelect(shape), onRemove(shape), onChange(), and onInput(mergeKey) for a change in a field.
  constructor(container, callbacks) {
    this.#container = container;
    this.#callbacks = callbacks;
  }

  renderRows(shapes, units) {
    this.#rowsByShape = new Map(shapes.map((shape) => [shape, this.#createRow(shape, shapes, units)]));
    this.#container.replaceChildren();
    for (const [shapeType, { heading }] of Object.entries(SHAPE_TYPES)) {
      const rows = shapes.filter((shape) => shape.type === shapeType).map((shape) => this.#rowsByShape.get(shape));
      if (rows.length) {
        this.#container.append(createElement("div", { className: "card" }, createElement("h2", {}, heading), ...rows));
      }
    }
  }

  // `summaries` has one text per shape, in the order of the shapes that were passed to renderRows.
  showSummaries(summaries) {
    [...this.#rowsByShape.values()].forEach((row, index) => {
      row.querySelector(".summary").textContent = summaries[index] ?? "";
    });
  }

  highlightShape(selectedShape) {
    for (const [shape, row] of this.#rowsByShape) row.classList.toggle("selected", shape === selectedShape);
  }

  revealRow(shape, shouldFocus) {
    const row = this.#rowsByShape.get(shape);
    row?.scrollIntoView({ block: "nearest" });
    if (shouldFocus) row?.querySelector("input")?.select();
  }

  #createRow(shape, shapes, units) {
    const selectShape = () => this.#callbacks.onSelect(shape);
    const row = createElement("div", { className: `shape-row ${shape.type}`, onclick: selectShape });
    row.addEventListener("focusin", selectShape);
    row.append(this.#createNameField(shape, shapes), this.#createButtons(shape), ...this.#createFields(shape, units));
    row.append(createElement("p", { className: "summary" }));
    return row;
  }

  #createNameField(shape, shapes) {
    const { label, namePrefix } = SHAPE_TYPES[shape.type];
    if (!namePrefix) return createElement("span", { className: "name" }, `${label} ${getShapeNumber(shape, shapes)}`);
    return createTextInput(shape, "name", this.#callbacks.onInput, { className: "name", ariaLabel: "Name" });
  }

  #createButtons(shape) {
    const buttons = createElement("span", {});
    if (shape.type === "line") {
      // The names stay with the directions on the street.
      const flipLine = () => {
        shape.points.reverse();
        [shape.forward_name, shape.backward_name] = [shape.backward_name, shape.forward_name];
        this.#callbacks.onChange();
      };
      buttons.append(createElement("button", { onclick: flipLine }, "Flip"));
    }
    const removeShape = (event) => {
      event.stopPropagation();
      this.#callbacks.onRemove(shape);
    };
    buttons.append(createElement("button", { onclick: removeShape }, "Remove"));
    return buttons;
  }

  #createFields(shape, units) {
    const { onInput } = this.#callbacks;
    if (shape.type === "calibration-point") return [createPositionFields(shape.position, units, onInput)];
    if (shape.type === "line") {
      const forwardField = createTextField("Along the arrow", shape, "forward_name", onInput, "forward");
      const backwardField = createTextField("Against the arrow", shape, "backward_name", onInput, "backward");
      return [createFieldPair(forwardField, backwardField)];
    }
    if (shape.type === "arm") {
      const fields = [
        createSelectField("Compass side", shape, "compass", onInput, COMPASS_LABELS),
        createTextField("SUMO edge in", shape, "incoming_edge", onInput),
        createTextField("SUMO edge out", shape, "outgoing_edge", onInput),
      ];
      return [createFieldPair(...fields)];
    }
    return [];
  }
}
