// The Accuracy view: the statement, its tables, and the import of a spreadsheet.

import { postJson } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { createHandler, createTableRow, formatTimeSpan, splitLocalTime } from "./widgets.js";

const TABLE_TITLES = { line: "By line", movement: "By movement", class: "By class" };
const UNVERIFIED_STATEMENT = "The counts are unverified. Tally a sample, or import a tally.";
const IMPORT_HELP =
  "Use one row for each interval, with local times. Name a line and its direction, or an origin and a destination.";
const COLUMN_HELP =
  "A positive error is an overcount. The absolute error adds overcounts and undercounts, so that they do not cancel. " +
  "GEH compares hourly flows.";
const NO_VALUE = "\u2013";
const BYTES_PER_MEGABYTE = 1024 * 1024;

function formatPercentage(fraction, signDisplay = "exceptZero") {
  if (fraction === null) return NO_VALUE;
  return fraction.toLocaleString("en", { style: "percent", minimumFractionDigits: 1, signDisplay });
}

function formatConfidenceInterval(row) {
  if (row.error_low === null || row.error_low === row.error_high) return "";
  return `${formatPercentage(row.error_low)} to ${formatPercentage(row.error_high)}`;
}

function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name}: ${reader.error.message}`));
    reader.readAsDataURL(file);
  });
}

function createTotalTile(row, confidenceLabel) {
  const interval = formatConfidenceInterval(row);
  return createElement(
    "div",
    {},
    createElement("h3", {}, `${row.label}: count error`),
    createElement("strong", {}, formatPercentage(row.error)),
    createElement("p", { className: "muted small" }, interval && `${confidenceLabel} ${interval}`),
  );
}

function createAccuracyTable(title, rows, confidenceLabel, gehThreshold) {
  const headings = [createElement("h2", {}, title), "Manual", "Auto", "Error", confidenceLabel, "Absolute", "GEH"];
  const tableRows = [createTableRow(headings, "th")];
  for (const row of rows) {
    const interval = formatConfidenceInterval(row);
    tableRows.push(
      createTableRow([
        // A narrow screen shows the confidence interval under the label.
        createElement("span", {}, row.label, createElement("small", {}, interval)),
        row.manual_count.toLocaleString("en"),
        row.automatic_count.toLocaleString("en"),
        formatPercentage(row.error),
        interval || NO_VALUE,
        formatPercentage(row.absolute_error, "never"),
        createElement("span", { className: row.geh < gehThreshold ? "" : "above-threshold" }, row.geh.toFixed(1)),
      ]),
    );
  }
  for (const tableRow of tableRows) {
    const [intervalCell, absoluteErrorCell] = [...tableRow.cells].slice(headings.indexOf(confidenceLabel));
    intervalCell.className = "wide-only confidence-interval";
    absoluteErrorCell.className = "wide-only";
  }
  return createElement("section", { className: "card" }, createElement("table", {}, ...tableRows));
}

export class AccuracyView {
  #recording;
  #openPlayback;

  // `openPlayback(time, targetIndex)` switches to the Playback view.
  constructor(recording, openPlayback) {
    this.#recording = recording;
    this.#openPlayback = openPlayback;
    getElement("choose-tally-file").onclick = () => getElement("tally-file").click();
    getElement("tally-file").onchange = createHandler((event) => this.#importFile(event.target));
    getElement("remove-import").onclick = createHandler(async () => this.#renderResult(await postJson("remove-import")));
    // Another tab may have finished an interval meanwhile.
    addEventListener("focus", () => {
      if (!getElement("accuracy-view").hidden) postJson("get-accuracy").then((result) => this.#renderResult(result), () => {});
    });
    this.#renderImportExample();
  }

  async showView() {
    this.#renderResult(await postJson("get-accuracy"));
    getElement("accuracy-view").hidden = location.hash !== "#accuracy";
  }

  hideView() {
    getElement("accuracy-view").hidden = true;
  }

  handleKey() {
    return false;
  }

  async #importFile(input) {
    const [file] = input.files;
    input.value = ""; // The same file can then be chosen again, after a correction.
    if (!file) return;
    if (file.size > this.#recording.max_tally_bytes) {
      const limit = this.#recording.max_tally_bytes / BYTES_PER_MEGABYTE;
      throw new Error(`${file.name}: the file is larger than the limit of ${limit} MB`);
    }
    this.#renderResult(await postJson("import-tally", { file_name: file.name, content: await readBase64(file) }));
    scrollTo(0, 0);
  }

  #renderResult({ accuracy, differences, imported_file_name: importedFileName, path, geh_threshold: gehThreshold }) {
    getElement("statement").textContent = accuracy?.statement ?? UNVERIFIED_STATEMENT;
    getElement("verification-path").textContent = accuracy ? `Saved for the report in ${path}` : "";
    const rowsByKind = Map.groupBy(accuracy?.rows ?? [], (row) => row.kind);
    const confidenceLabel = `${100 * accuracy?.confidence_level}% interval`;
    const tiles = (rowsByKind.get("total") ?? []).map((row) => createTotalTile(row, confidenceLabel));
    getElement("accuracy-totals").replaceChildren(...tiles);
    getElement("accuracy-totals").hidden = tiles.length === 0;
    const tables = Object.entries(TABLE_TITLES)
      .filter(([kind]) => rowsByKind.has(kind))
      .map(([kind, title]) => createAccuracyTable(title, rowsByKind.get(kind), confidenceLabel, gehThreshold));
    tables.at(-1)?.append(createElement("p", { className: "muted small" }, COLUMN_HELP));
    getElement("accuracy-tables").replaceChildren(...tables);

    getElement("differences").hidden = differences.length === 0;
    const differenceRows = differences.map((difference) => this.#createDifferenceRow(difference));
    getElement("differences").querySelector("tbody").replaceChildren(...differenceRows);
    getElement("import-status").textContent = importedFileName
      ? `The accuracy is that of ${importedFileName}. Remove it to use a keyboard tally.`
      : IMPORT_HELP;
    getElement("import-example").hidden = Boolean(importedFileName);
    getElement("remove-import").hidden = !importedFileName;
  }

  #createDifferenceRow(difference) {
    const button = createElement(
      "button",
      { onclick: () => this.#openPlayback(difference.start, difference.target) },
      formatTimeSpan(difference.start_local_time, difference.end_local_time),
    );
    const label = `${this.#recording.targets[difference.target].label}: ${difference.classes}`;
    const description = createElement("span", {}, button, createElement("div", {}, label));
    return createTableRow([description, difference.manual_count, difference.automatic_count]);
  }

  #renderImportExample() {
    const [target] = this.#recording.targets;
    if (!target) return;
    const { start_local_time: startLocalTime, first_interval_end_local_time: endLocalTime } = this.#recording;
    const times = [startLocalTime, endLocalTime].map((localTime) => splitLocalTime(localTime).time);
    getElement("import-example").append(
      createTableRow(["start", "end", ...Object.keys(target.tally_cells), "car", "truck"], "th"),
      createTableRow([...times, ...Object.values(target.tally_cells), "\u2026", "\u2026"]),
    );
  }
}
