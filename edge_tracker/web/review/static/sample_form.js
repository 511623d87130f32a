// The form that draws a sample.

import { createElement, getElement } from "./dom.js";
import { createHandler } from "./widgets.js";

function appendCheckboxes(fieldset, values) {
  for (const value of values) {
    const checkbox = createElement("input", { type: "checkbox", checked: true, value });
    fieldset.append(createElement("label", {}, checkbox, ` ${value}`));
  }
}

function getCheckedValues(fieldset) {
  return [...fieldset.querySelectorAll("input:checked")].map((checkbox) => checkbox.value);
}

// `drawSample` receives the request for the route draw-sample.
export function initializeSampleForm(recording, drawSample) {
  const { size, interval_seconds: intervalSeconds, seed } = recording.sample_defaults;
  getElement("sample-size").value = size;
  getElement("interval-seconds").value = intervalSeconds;
  getElement("seed").value = seed;
  const targets = recording.targets.filter((target) => target.can_be_sampled);
  appendCheckboxes(getElement("sample-groups"), new Set(targets.map((target) => target.group)));
  appendCheckboxes(getElement("sample-classes"), Object.keys(recording.class_colors));

  getElement("sample-form").onsubmit = createHandler((event) => {
    event.preventDefault();
    const groups = getCheckedValues(getElement("sample-groups"));
    return drawSample({
      size: getElement("sample-size").valueAsNumber,
      interval_seconds: getElement("interval-seconds").valueAsNumber,
      seed: getElement("seed").valueAsNumber,
      targets: targets.filter((target) => groups.includes(target.group)).map((target) => target.index),
      classes: getCheckedValues(getElement("sample-classes")),
    });
  });
}
