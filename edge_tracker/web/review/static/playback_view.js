// The Playback view: the whole recording with its boxes, the list of events and the running counts.

import { postJson } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { createHandler, createSwatch, createTableRow, splitLocalTime } from "./widgets.js";

const POSITION_STORAGE_KEY = "playback-position";

export class PlaybackView {
  #recording;
  #player;
  #page = { offset: 0, page_size: 0, total: 0, events: [] };
  #selectedIndex = null; // in the filtered list of all events
  #selectedTime = null;
  #countCells = [];
  #pendingStep = Promise.resolve();

  constructor(recording, player) {
    this.#recording = recording;
    this.#player = player;
    getElement("event-filter").append(...recording.event_filters.map(({ label }, index) => new Option(label, index)));
    getElement("class-filter").append(
      new Option("All classes", ""),
      ...Object.keys(recording.class_colors).map((className) => new Option(className)),
    );
    getElement("class-legend").append(
      ...Object.entries(recording.class_colors).map(([className, color]) =>
        createElement("span", {}, createSwatch(color), ` ${className}`),
      ),
    );
    for (const counter of recording.counters) {
      const row = createTableRow([counter.label, "", counter.total.toLocaleString("en")]);
      getElement("running-counts").tBodies[0].append(row);
      this.#countCells.push(row.cells[1]);
    }

    const applyFilters = createHandler(() => {
      this.#selectedIndex = null;
      return this.#loadPage({ time: player.time });
    });
    getElement("event-filter").onchange = applyFilters;
    getElement("class-filter").onchange = applyFilters;
    getElement("previous-event").onclick = createHandler(() => this.#queueStep(-1));
    getElement("next-event").onclick = createHandler(() => this.#queueStep(1));
    getElement("earlier-events").onclick = createHandler(() => this.#loadPage({ index: this.#page.offset - 1 }));
    getElement("later-events").onclick = createHandler(() =>
      this.#loadPage({ index: this.#page.offset + this.#page.page_size }),
    );
  }

  // Sets the position and the event filter for the next `showView`.
  prepareView(time, targetIndex) {
    sessionStorage.setItem(POSITION_STORAGE_KEY, time);
    const filterIndex = this.#recording.event_filters.findIndex((filter) => filter.target === targetIndex);
    getElement("event-filter").value = Math.max(filterIndex, 0);
    getElement("class-filter").value = "";
  }

  async showView() {
    const { duration_seconds: end, observed_intervals: observedIntervals, volumes } = this.#recording;
    getElement("player").hidden = false;
    getElement("playback-view").hidden = false;
    getElement("class-legend").hidden = false;
    const range = { start: 0, end, isBlind: false, onFrame: (frame) => this.#showCounts(frame) };
    this.#player.showRange(range, Number(sessionStorage.getItem(POSITION_STORAGE_KEY)));
    this.#player.overlay.showDirectionKeys(new Map());
    const maxVolume = Math.max(...volumes, 1);
    const barSeconds = end / volumes.length;
    this.#player.showTimeline([
      ...observedIntervals.map((interval) => ({ ...interval, height: 1, className: "observed" })),
      ...volumes.map((volume, index) => ({
        start: index * barSeconds,
        end: (index + 1) * barSeconds,
        height: volume / maxVolume,
        className: "volume",
      })),
    ]);
    this.#selectedIndex = null;
    await this.#loadPage({ time: this.#player.time });
  }

  hideView() {
    getElement("playback-view").hidden = true;
    getElement("class-legend").hidden = true;
  }

  // Returns whether the key is one of this view's.
  handleKey(event) {
    const buttonId = { n: "next-event", p: "previous-event" }[event.key.toLowerCase()];
    if (buttonId) getElement(buttonId).click();
    return Boolean(buttonId) || this.#player.handleKey(event);
  }

  #showCounts(frame) {
    sessionStorage.setItem(POSITION_STORAGE_KEY, this.#player.time);
    for (const [index, count] of frame.running_counts.entries()) {
      this.#countCells[index].textContent = count.toLocaleString("en");
    }
  }

  // Loads the page with the event at `position.index`, or with the first event at or after `position.time`.
  async #loadPage(position) {
    this.#page = await postJson("list-events", {
      filter: Number(getElement("event-filter").value),
      class_name: getElement("class-filter").value || null,
      ...position,
    });
    this.#renderPage(this.#page.index);
  }

  // Steps run in order, so that none is lost when a key is pressed quickly.
  #queueStep(direction) {
    const stepToEvent = () => this.#stepToEvent(direction);
    this.#pendingStep = this.#pendingStep.then(stepToEvent, stepToEvent);
    return this.#pendingStep;
  }

  async #stepToEvent(direction) {
    let index = this.#selectedIndex + direction;
    if (this.#selectedIndex === null || this.#player.time !== this.#selectedTime) {
      await this.#loadPage({ time: this.#player.time });
      index = direction > 0 ? this.#page.index : this.#page.index - 1;
    }
    if (index < 0 || index >= this.#page.total) return;
    if (!this.#page.events[index - this.#page.offset]) await this.#loadPage({ index });
    this.#selectEvent(index);
  }

  #selectEvent(index) {
    if (getElement("playback-view").hidden) return;
    const event = this.#page.events[index - this.#page.offset];
    this.#player.setPlaying(false);
    this.#player.selectTracks({ ids: event.track_ids, time: event.time });
    this.#player.seekTo(event.time);
    this.#selectedIndex = index;
    this.#selectedTime = this.#player.time;
    this.#renderPage(index);
  }

  #renderPage(visibleIndex) {
    const { offset, total, events } = this.#page;
    const list = getElement("event-list");
    list.replaceChildren(...events.map((event, position) => this.#createEventItem(event, offset + position)));
    const visibleItem = list.children[Math.min(visibleIndex - offset, events.length - 1)];
    if (visibleItem) {
      const minScrollTop = visibleItem.offsetTop + visibleItem.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(Math.max(list.scrollTop, minScrollTop), visibleItem.offsetTop);
    }
    getElement("event-range").textContent = total
      ? `${offset + 1} to ${offset + events.length} of ${total.toLocaleString("en")}`
      : "No such events";
    getElement("earlier-events").disabled = offset === 0;
    getElement("later-events").disabled = offset + events.length >= total;
  }

  #createEventItem(event, index) {
    const button = createElement(
      "button",
      { title: event.local_time, ariaCurrent: index === this.#selectedIndex, onclick: () => this.#selectEvent(index) },
      createElement("span", { className: "muted" }, splitLocalTime(event.local_time).time),
      createSwatch(this.#recording.class_colors[event.class_name]),
      createElement("span", {}, event.label),
      createElement("span", { className: "muted" }, `${event.class_name} ${event.track_ids[0]}`),
    );
    return createElement("li", {}, button);
  }
}
