// The Tally view: the user counts one interval of the sample at a time, without boxes or automatic counts.

import { createElement, getElement } from "./dom.js";
import { initializeSampleForm } from "./sample_form.js";
import { TallyBoard } from "./tally_board.js";
import { TallyStore } from "./tally_store.js";
import { createHandler, formatTimeSpan, showError, splitLocalTime } from "./widgets.js";

const PROGRESS_STORAGE_KEY = "tally-progress";
const POLL_INTERVAL_MS = 1500;
const EXTENSION_INTERVAL_COUNT = 5;
const MARK_BAR_HEIGHT = 0.6;
const KEY_BUTTON_IDS = { Backspace: "undo-mark", Enter: "finish-interval" };
const CLASS_HELP = "A class key applies to the next count only; with Shift it stays selected. A van is a car.";
const LINE_HELP = "Count a road user when the middle of its base crosses the line.";
const MOVEMENT_HELP = "Count a movement when the middle of its base enters its destination.";

export class TallyView {
  #recording;
  #player;
  #store = new TallyStore();
  #board = null;
  #boardSampleId = null;
  // {sampleId, intervalIndex, time, pageIndex, watchedPages}. It is kept in sessionStorage, for a reload.
  #progress = JSON.parse(sessionStorage.getItem(PROGRESS_STORAGE_KEY) ?? "{}");
  #isIntervalShown = false;
  #pollTimer = null;

  constructor(recording, player) {
    this.#recording = recording;
    this.#player = player;
    const store = this.#store;
    store.onChange = () => this.#renderView();
    initializeSampleForm(recording, (request) => store.sendCommand("draw-sample", request));
    getElement("undo-mark").onclick = createHandler(() => store.removeMark(store.marks.at(-1)));
    getElement("finish-interval").onclick = createHandler(() => this.#finishInterval());
    getElement("reopen-interval").onclick = createHandler(async () => {
      if (confirm("The accuracy statement will say that this tally was revised. Reopen it?")) {
        await store.sendCommand("reopen-interval");
      }
    });
    getElement("extend-sample").onclick = createHandler(async () => {
      await store.sendCommand("extend-sample", { size: store.sample.intervals.length + EXTENSION_INTERVAL_COUNT });
      await store.selectInterval(null);
    });
    getElement("discard-sample").onclick = createHandler(async () => {
      if (confirm("Delete this sample and all of its tallies?")) await store.sendCommand("discard-sample");
    });
    addEventListener("beforeunload", () => this.#storeProgress());
  }

  get #isVisible() {
    return this.#pollTimer !== null;
  }

  async showView() {
    this.#isIntervalShown = false;
    this.#pollTimer = setInterval(() => this.#store.synchronize(false).catch(showError), POLL_INTERVAL_MS);
    await this.#store.selectInterval(this.#progress.intervalIndex ?? null, this.#progress.sampleId);
    this.#renderView();
  }

  hideView() {
    clearInterval(this.#pollTimer);
    this.#pollTimer = null;
    getElement("tally-view").hidden = true;
    getElement("sample-form").hidden = true;
  }

  // Returns whether the key is one of this view's.
  handleKey(event) {
    if (getElement("tally-view").hidden) return false;
    const buttonId = KEY_BUTTON_IDS[event.key];
    if (buttonId && !event.repeat && !getElement(buttonId).hidden) getElement(buttonId).click();
    return Boolean(buttonId) || this.#board.handleKey(event) || this.#player.handleKey(event);
  }

  #renderView() {
    if (!this.#isVisible) return;
    const { sample, intervalIndex, marks, hasUnsavedMarks } = this.#store;
    getElement("sample-form").hidden = sample !== null;
    getElement("tally-view").hidden = sample === null;
    getElement("player").hidden = sample === null;
    if (sample === null) {
      this.#player.setPlaying(false);
      return;
    }
    const interval = sample.intervals[intervalIndex];
    if (sample.id !== this.#boardSampleId) this.#createBoard(sample);
    if (sample.id !== this.#progress.sampleId || intervalIndex !== this.#progress.intervalIndex) {
      this.#progress = { sampleId: sample.id, intervalIndex, time: interval.start, pageIndex: 0, watchedPages: [] };
      this.#isIntervalShown = false;
    }
    if (!this.#isIntervalShown) this.#showInterval(interval);

    this.#board.showMarks(marks, !interval.is_finished);
    this.#player.showTimeline([
      { start: interval.start, end: interval.end, height: 1, className: "observed" },
      ...marks.map(({ time }) => ({ start: time, end: time, height: MARK_BAR_HEIGHT, className: "mark" })),
    ]);
    const startTime = splitLocalTime(interval.start_local_time).time;
    const endTime = splitLocalTime(interval.end_local_time).time;
    getElement("interval-title").textContent = `Interval ${intervalIndex + 1}: ${startTime} to ${endTime}`;
    getElement("save-status").textContent = hasUnsavedMarks ? "Not saved yet" : "Saved";
    getElement("last-mark").textContent = this.#describeLastMark(marks, interval);
    Object.assign(getElement("undo-mark"), { hidden: interval.is_finished, disabled: marks.length === 0 });
    getElement("finish-interval").hidden = interval.is_finished;
    getElement("reopen-interval").hidden = !interval.is_finished;
    this.#renderSample(sample, intervalIndex);
  }

  #createBoard(sample) {
    const targets = sample.targets.map((targetIndex) => this.#recording.targets[targetIndex]);
    this.#boardSampleId = sample.id;
    this.#board = new TallyBoard(targets, sample.classes, {
      onCount: (target, className) =>
        this.#store.addMark({ target: target.key, class_name: className, time: this.#player.time }).catch(showError),
      onPageChange: (keys) => this.#player.overlay.showDirectionKeys(keys),
    });
    const helpSentences = new Set(targets.map((target) => (target.is_line ? LINE_HELP : MOVEMENT_HELP)));
    getElement("tally-help").textContent = [...helpSentences, CLASS_HELP].join(" ");
  }

  #showInterval(interval) {
    this.#isIntervalShown = true;
    this.#board.showPage(Math.min(this.#progress.pageIndex, this.#board.pageCount - 1));
    const range = { start: interval.start, end: interval.end, isBlind: true, onFrame: () => this.#storeProgress() };
    this.#player.showRange(range, this.#progress.time);
  }

  #storeProgress() {
    if (!this.#isVisible || !this.#isIntervalShown) return;
    const { pageIndex } = this.#board;
    const { time, isAtEnd } = this.#player;
    const hasReachedEnd = isAtEnd && time !== this.#progress.time;
    if (hasReachedEnd && !this.#progress.watchedPages.includes(pageIndex)) this.#progress.watchedPages.push(pageIndex);
    Object.assign(this.#progress, { time, pageIndex });
    sessionStorage.setItem(PROGRESS_STORAGE_KEY, JSON.stringify(this.#progress));
  }

  #describeLastMark(marks, interval) {
    if (interval.is_finished) return "This interval is finished.";
    if (marks.length === 0) return "Play the interval, and count each road user.";
    const { class_name: className, target: targetKey } = marks.at(-1);
    const target = this.#recording.targets.find(({ key }) => key === targetKey);
    return `Last: ${className}, ${target?.label ?? "a deleted line or movement"}`;
  }

  #renderSample(sample, intervalIndex) {
    const finishedCount = sample.intervals.filter((interval) => interval.is_finished).length;
    getElement("sample-progress").textContent = `${finishedCount} of ${sample.intervals.length} finished`;
    getElement("extend-sample").disabled = !sample.can_be_extended;
    const buttons = sample.intervals.map((interval, index) => {
      const timeSpan = formatTimeSpan(interval.start_local_time, interval.end_local_time);
      const properties = {
        className: interval.is_finished ? "finished" : "",
        title: interval.is_finished ? `${timeSpan}, finished` : timeSpan,
        ariaCurrent: index === intervalIndex,
        onclick: createHandler(() => this.#store.selectInterval(index)),
      };
      return createElement("button", properties, index + 1);
    });
    getElement("interval-buttons").replaceChildren(...buttons);
  }

  async #finishInterval() {
    this.#storeProgress();
    if (this.#progress.watchedPages.length < this.#board.pageCount) {
      const scope = this.#board.pageCount > 1 ? " for every page of the board" : "";
      if (!confirm(`You have not played this interval to its end${scope}. Finish it anyway?`)) return;
    }
    await this.#store.sendCommand("finish-interval", { mark_count: this.#store.marks.length });
    await this.#store.selectInterval(null);
    if (this.#store.sample?.intervals.every((interval) => interval.is_finished)) location.hash = "accuracy";
  }
}
