// Polls the server, and shows the image, the paths and the positions below the shapes.

import * as api from "./api.js";
import { createElement, getElement } from "./dom.js";
import { drawPositions, drawScene } from "./preview_canvas.js";

const POLL_INTERVAL_MS = 200;
const POLL_RETRY_INTERVAL_MS = 2000;
const EMPTY_SCENE = { version: null, paths: [] };

export class PreviewView {
  #cameraName = null;
  #classColors = {};
  #scene = EMPTY_SCENE;
  #grid = null;
  #imageKey = null; // identifies the displayed image
  #isUserActive = true; // whether there was input since the last poll
  #callbacks;

  // `callbacks` has getView(), the async onSceneChange(), and onError(message), whose message is empty on success.
  constructor(callbacks) {
    this.#callbacks = callbacks;
    for (const eventType of ["pointerdown", "pointermove", "keydown", "input"]) {
      addEventListener(eventType, () => {
        this.#isUserActive = true;
      });
    }
    getElement("show-paths").onchange = () => this.renderScene();
  }

  selectCamera(cameraName, classColors) {
    const isPolling = this.#cameraName !== null;
    this.#cameraName = cameraName;
    this.#classColors = classColors;
    this.#scene = EMPTY_SCENE;
    this.#imageKey = null;
    getElement("image").hidden = true;
    if (!isPolling) setTimeout(() => this.#pollForever());
  }

  showCheckResult({ grid, class_counts: classCounts }) {
    this.#grid = grid;
    this.renderScene();
    const legend = getElement("legend");
    legend.replaceChildren();
    for (const [className, color] of Object.entries(this.#classColors)) {
      if (!classCounts[className]) continue;
      const entry = createElement("span", {}, `${className} ${classCounts[className]}`);
      entry.style.setProperty("--item-color", color);
      legend.append(entry);
    }
  }

  renderScene() {
    drawScene(getElement("show-paths").checked ? this.#scene.paths : [], this.#grid, this.#classColors);
  }

  async #pollForever() {
    let intervalMs = POLL_INTERVAL_MS;
    try {
      await this.#pollPreview();
      this.#callbacks.onError("");
    } catch (error) {
      getElement("idle-warning").hidden = true;
      this.#callbacks.onError(error.message);
      intervalMs = POLL_RETRY_INTERVAL_MS;
    }
    setTimeout(() => this.#pollForever(), intervalMs);
  }

  async #pollPreview() {
    const cameraName = this.#cameraName;
    const isUserActive = this.#isUserActive;
    this.#isUserActive = false;
    const preview = await api.pollPreview(cameraName, this.#callbacks.getView(), this.#scene.version, isUserActive);
    if (cameraName !== this.#cameraName) return;
    this.#renderPreviewState(preview);
    if (preview.scene) {
      this.#scene = preview.scene;
      await this.#callbacks.onSceneChange();
    }
    await this.#updateImage(cameraName, preview.image_version);
    getElement("preview-status").textContent = preview.status;
  }

  #renderPreviewState(preview) {
    getElement("viewport").style.setProperty("--aspect-ratio", preview.aspect_ratio);
    getElement("image-note").textContent = preview.image_note;
    getElement("frame-time").max = preview.seekable_seconds;
    getElement("frame-control").hidden = !preview.seekable_seconds || preview.image_version === null;
    getElement("idle-warning").hidden = preview.seconds_until_exit === null;
    getElement("idle-seconds").textContent = Math.max(Math.floor(preview.seconds_until_exit), 0);
    drawPositions(preview.positions, this.#classColors);
  }

  async #updateImage(cameraName, imageVersion) {
    const time = getElement("frame-time").valueAsNumber;
    const imageKey = JSON.stringify([cameraName, imageVersion, time]);
    if (imageKey === this.#imageKey) return;
    const url = imageVersion === null ? null : await api.readImage(cameraName, time);
    this.#imageKey = imageKey;
    getElement("image").hidden = !url;
    if (url) getElement("image").src = url;
  }
}
