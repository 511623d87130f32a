// Plays a range of the recording by requesting one frame at a time. Times are seconds from the recording's start.

import { postJson } from "./api.js";
import { appendSvgElement, createElement, getElement } from "./dom.js";
import { clampValue, Overlay } from "./overlay.js";
import { showError, splitLocalTime } from "./widgets.js";

const SKIP_SECONDS = 2;
const STEP_SECONDS = 0.2;
// If frames arrive late, playback slows down instead of skipping more, so that no road user passes unseen.
const MAX_FRAME_STEP_SECONDS = 0.3;
const MIN_FRAME_INTERVAL_MS = 33;
const MIN_GAP_SECONDS = 1.5;
const MIN_BAR_WIDTH_FRACTION = 0.003;
const MILLISECONDS_PER_SECOND = 1000;

export class Player {
  overlay;
  time = 0;
  // Set by `showRange`.
  #range = { start: 0, end: 0, isBlind: true, onFrame: () => {} };
  #selectedTracks = null;
  #isPlaying = false;
  #isFrameStale = false;
  #isRequesting = false;
  #recording;

  constructor(recording) {
    this.#recording = recording;
    this.overlay = new Overlay(getElement("overlay"), recording);
    document.documentElement.style.setProperty("--aspect-ratio", recording.aspect_ratio);
    getElement("toggle-playback").onclick = () => this.togglePlayback();
    getElement("skip-backward").onclick = () => this.seekTo(this.time - SKIP_SECONDS);
    getElement("skip-forward").onclick = () => this.seekTo(this.time + SKIP_SECONDS);
    getElement("position").oninput = (event) => this.seekTo(event.target.valueAsNumber);
  }

  get isAtEnd() {
    return this.time >= this.#range.end;
  }

  // `range` is {start, end, isBlind, onFrame}. In a blind range, the server sends neither boxes nor counts.
  showRange(range, time) {
    this.#range = range;
    this.#selectedTracks = null;
    this.overlay.showBoxes([]);
    Object.assign(getElement("position"), { min: range.start, max: range.end });
    this.setPlaying(false);
    this.seekTo(time);
  }

  // Each bar is {start, end, height, className}, with a height from 0 to 1.
  showTimeline(bars) {
    const { start, end } = this.#range;
    const chart = getElement("timeline-chart");
    chart.setAttribute("viewBox", "0 0 1 1");
    chart.replaceChildren();
    for (const bar of bars) {
      const width = Math.max((bar.end - bar.start) / (end - start), MIN_BAR_WIDTH_FRACTION);
      const x = Math.min((bar.start - start) / (end - start), 1 - width);
      appendSvgElement(chart, "rect", { class: bar.className, x, y: 1 - bar.height, width, height: bar.height });
    }
  }

  // `selectedTracks` is {ids, time}: the tracks whose paths around that time are drawn.
  selectTracks(selectedTracks) {
    this.#selectedTracks = selectedTracks;
  }

  seekTo(time) {
    this.time = clampValue(time, this.#range.start, this.#range.end);
    getElement("position").value = this.time;
    this.#isFrameStale = true;
    this.#requestFrames();
  }

  setPlaying(isPlaying) {
    this.#isPlaying = isPlaying;
    getElement("toggle-playback").textContent = isPlaying ? "Pause" : "Play";
  }

  togglePlayback() {
    this.setPlaying(!this.#isPlaying);
    this.seekTo(this.#isPlaying && this.isAtEnd ? this.#range.start : this.time);
  }

  // Returns whether the key is one of the player's.
  handleKey(event) {
    const timeStep = { ArrowLeft: -SKIP_SECONDS, ArrowRight: SKIP_SECONDS, ",": -STEP_SECONDS, ".": STEP_SECONDS }[event.key];
    const speedStep = { "-": -1, "+": 1, "=": 1 }[event.key];
    if (timeStep) {
      this.seekTo(this.time + timeStep);
    } else if (speedStep) {
      const speedSelect = getElement("speed");
      speedSelect.selectedIndex = clampValue(speedSelect.selectedIndex + speedStep, 0, speedSelect.length - 1);
    } else if (event.key === " ") {
      if (!event.repeat) this.togglePlayback();
    } else {
      return false;
    }
    return true;
  }

  // At most one request is in flight. A seek during a request is served by the next iteration.
  async #requestFrames() {
    if (this.#isRequesting) return;
    this.#isRequesting = true;
    try {
      while (this.#isFrameStale) {
        this.#isFrameStale = false;
        const startTimeMs = performance.now();
        await this.#loadFrame();
        if (!this.#isPlaying) continue;
        await new Promise((resolve) => setTimeout(resolve, startTimeMs + MIN_FRAME_INTERVAL_MS - performance.now()));
        if (this.#isPlaying && !this.#isFrameStale) this.#advanceTime(performance.now() - startTimeMs);
      }
    } catch (error) {
      this.setPlaying(false);
      showError(error);
    } finally {
      this.#isRequesting = false;
    }
  }

  #advanceTime(elapsedMs) {
    if (this.isAtEnd || document.hidden) {
      this.setPlaying(false);
      return;
    }
    const videoSeconds = (Number(getElement("speed").value) * elapsedMs) / MILLISECONDS_PER_SECOND;
    this.seekTo(this.time + Math.min(videoSeconds, MAX_FRAME_STEP_SECONDS));
  }

  async #loadFrame() {
    const range = this.#range;
    const requestedTime = this.time;
    const frame = await postJson("get-frame", {
      time: requestedTime,
      is_blind: range.isBlind,
      selected_tracks: this.#selectedTracks,
    });
    // The boxes of an earlier view must not appear in a blind one.
    if (range !== this.#range) return;
    const isInGap = frame.time > requestedTime + MIN_GAP_SECONDS;
    if (isInGap && this.#isPlaying && !this.#isFrameStale) this.seekTo(frame.time);

    const image = getElement("frame");
    image.hidden = frame.image === null || isInGap;
    if (!image.hidden) image.src = frame.image;
    this.overlay.showBoxes(isInGap ? [] : (frame.boxes ?? []));
    const { date, time } = splitLocalTime(frame.local_time);
    getElement("clock").replaceChildren(createElement("span", { className: "date muted" }, `${date} `), time);
    this.#showNotice(frame, isInGap, range.isBlind && requestedTime >= range.end);
    range.onFrame(frame);
  }

  #showNotice(frame, isInGap, isAtIntervalEnd) {
    let text = "";
    if (!this.#recording.has_video) text = "This recording has detections and no video.";
    else if (isAtIntervalEnd) text = "End of the interval";
    else if (isInGap || frame.image === null) text = "No video at this time";
    else if (!frame.is_observed) text = "Not observed: nothing is counted here";
    Object.assign(getElement("frame-notice"), { textContent: text, hidden: !text });
  }
}
