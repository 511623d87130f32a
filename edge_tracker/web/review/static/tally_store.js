// The sample and its marks, as this tab knows them. The server's verification file is the source of truth.
//
// A key press is shown at once and queued. The queue is kept in sessionStorage until the server has saved it, and
// every operation is idempotent, so a reload or a restart of the command neither loses nor repeats a mark.

import { ConnectionError, postJson } from "./api.js";
import { showError } from "./widgets.js";

const QUEUE_STORAGE_KEY = "unsaved-marks";

export class TallyStore {
  sample = null;
  intervalIndex = null; // null selects the first unfinished interval
  onChange = () => {};
  #savedMarks = [];
  #revision = null;
  #queue = JSON.parse(sessionStorage.getItem(QUEUE_STORAGE_KEY) ?? "[]");
  #lastTask = Promise.resolve();

  get hasUnsavedMarks() {
    return this.#queue.length > 0;
  }

  // The marks of the selected interval, with the queued operations applied.
  get marks() {
    const marksById = new Map(this.#savedMarks.map((mark) => [mark.id, mark]));
    for (const { route, request } of this.#queue) {
      if (request.sample_id !== this.sample?.id || request.interval_index !== this.intervalIndex) continue;
      if (route === "add-mark") marksById.set(request.id, request);
      else marksById.delete(request.id);
    }
    return [...marksById.values()];
  }

  addMark(mark) {
    return this.#queueOperation("add-mark", { id: crypto.randomUUID(), ...mark });
  }

  removeMark(mark) {
    return this.#queueOperation("remove-mark", { id: mark.id });
  }

  // Saves the queue, and fetches the changes of other tabs.
  synchronize(isUserActive = true) {
    return this.#runTask(() => this.#fetchState(this.intervalIndex, isUserActive));
  }

  // After a reload there is no sample yet, so `sampleId` says which sample `intervalIndex` refers to.
  selectInterval(intervalIndex, sampleId) {
    this.#revision = null;
    return this.#runTask(() => this.#fetchState(intervalIndex, true, sampleId));
  }

  // Sends a request about the selected interval or the whole sample, once the queue is saved.
  sendCommand(route, request = {}) {
    const fullRequest = { sample_id: this.sample?.id, interval_index: this.intervalIndex, ...request };
    return this.#runTask(async () => {
      try {
        await postJson(route, fullRequest);
      } finally {
        await this.#fetchState(this.intervalIndex, true);
      }
    });
  }

  #queueOperation(route, fields) {
    this.#queue.push({ route, request: { sample_id: this.sample.id, interval_index: this.intervalIndex, ...fields } });
    this.#storeQueue();
    this.onChange();
    return this.synchronize();
  }

  #storeQueue() {
    sessionStorage.setItem(QUEUE_STORAGE_KEY, JSON.stringify(this.#queue));
  }

  // Tasks run one at a time, so that responses are applied in order.
  #runTask(task) {
    const saveAndRun = async () => {
      await this.#saveQueue();
      await task();
    };
    this.#lastTask = this.#lastTask.then(saveAndRun, saveAndRun);
    return this.#lastTask;
  }

  async #saveQueue() {
    while (this.#queue.length) {
      const { route, request } = this.#queue[0];
      try {
        await postJson(route, request);
        this.#savedMarks = this.marks;
      } catch (error) {
        if (error instanceof ConnectionError) throw error;
        showError(new Error(`A key press was not saved. ${error.message}`));
      }
      this.#queue.shift();
      this.#storeQueue();
      this.#revision = null;
    }
  }

  async #fetchState(intervalIndex, isUserActive, sampleId = this.sample?.id) {
    const state = await postJson("get-tally", {
      sample_id: sampleId,
      interval_index: intervalIndex,
      is_user_active: isUserActive,
    });
    if (state.revision === this.#revision && state.interval_index === this.intervalIndex) return;
    this.#revision = state.revision;
    this.sample = state.sample;
    this.intervalIndex = state.interval_index;
    this.#savedMarks = state.marks;
    this.onChange();
  }
}
