// The review page: it loads the recording, and routes the URL's fragment and the keyboard to one of three views.

import { AccuracyView } from "./accuracy_view.js";
import { postJson } from "./api.js";
import { getElement } from "./dom.js";
import { PlaybackView } from "./playback_view.js";
import { Player } from "./player.js";
import { TallyView } from "./tally_view.js";
import { clearError, createHandler, formatTimeSpan, showError } from "./widgets.js";

function isKeyForControl(event) {
  if (event.ctrlKey || event.altKey || event.metaKey) return true;
  if (event.target.matches("input:not([type=range]), select")) return true;
  return event.target.matches("button, a") && (event.key === " " || event.key === "Enter");
}

// A control that was clicked must not keep the focus, or the next Space would press it again instead of pausing.
function releaseFocusAfterClicks() {
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button, nav a")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  let isPointerInUse = false;
  addEventListener("pointerdown", () => (isPointerInUse = true));
  addEventListener("keydown", () => (isPointerInUse = false));
  addEventListener("change", (event) => {
    if (isPointerInUse && event.target.matches("select")) event.target.blur();
  });
}

async function initializePage() {
  const recording = await postJson("get-recording");
  document.title = `Review: ${recording.title}`;
  getElement("title").textContent = recording.title;
  const timeSpan = formatTimeSpan(recording.start_local_time, recording.end_local_time);
  getElement("subtitle").textContent = `${recording.source_name} \u00b7 ${timeSpan} ${recording.time_zone_name}`;

  const player = new Player(recording);
  const playbackView = new PlaybackView(recording, player);
  const views = new Map([
    ["#playback", playbackView],
    ["#tally", new TallyView(recording, player)],
    [
      "#accuracy",
      new AccuracyView(recording, (time, targetIndex) => {
        playbackView.prepareView(time, targetIndex);
        location.hash = "playback";
      }),
    ],
  ]);

  const showSelectedView = createHandler(() => {
    // Playback shows the automatic counts, so it is not the default while a blind tally is unfinished.
    if (!views.has(location.hash)) history.replaceState(null, "", recording.has_unfinished_tally ? "#tally" : "#playback");
    player.setPlaying(false);
    getElement("player").hidden = true;
    for (const view of views.values()) view.hideView();
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === location.hash;
    scrollTo(0, 0);
    return views.get(location.hash).showView();
  });
  addEventListener("hashchange", showSelectedView);
  addEventListener("keydown", (event) => {
    if (!isKeyForControl(event) && views.get(location.hash)?.handleKey(event)) event.preventDefault();
  });
  releaseFocusAfterClicks();
  await showSelectedView();
}

getElement("dismiss-error").onclick = clearError;
initializePage().catch(showError);
