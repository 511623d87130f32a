// The entry point. It owns the page's state, and connects the editor, the side panel and the server.

import * as api from "./api.js";
import { createElement, getElement } from "./dom.js";
import { createPositionFields, createSelectField, createTextField } from "./fields.js";
import { PreviewView } from "./preview_view.js";
import { ShapeEditor } from "./shape_editor.js";
import { ShapeList } from "./shape_list.js";
import { createShape, SHAPE_TYPES } from "./shapes.js";
import { UndoHistory } from "./undo_history.js";
import { UnsavedStore } from "./unsaved_store.js";

const EMPTY_CHECK_RESULT = {
  summaries: [],
  grid: null,
  class_counts: {},
  count_note: "",
  error: "",
  remaining_steps: "",
};
const TRAFFIC_SIDE_LABELS = { right: "right", left: "left" };
const NO_PROPOSAL_MESSAGES = {
  line: "Too few paths are still uncounted to place a line. Wait for more traffic, or draw it.",
  arm: "There are too few paths to place further arms reliably. Wait for more traffic, or draw them.",
};

let openedCamera = null; // the response of api.openCamera, with the `version` of the last save
let site = null;
let undoHistory = new UndoHistory();
let unsavedStore = null;
let checkResult = EMPTY_CHECK_RESULT;
let isCheckRunning = false;
let isCheckOutdated = false;
let actionError = ""; // stays visible until the shapes change
let previewError = "";

const editor = new ShapeEditor(getElement("shapes"), {
  onCreate: handleShapeCreated,
  onChange: handleShapesChanged,
  onNudge: recordChange,
  onSelect: renderControls,
});

const shapeList = new ShapeList(getElement("shape-list"), {
  onSelect: (shape) => editor.selectShape(shape),
  onRemove: (shape) => editor.removeShape(shape),
  onChange: handleShapesChanged,
  onInput: recordChange, // Rendering the list again would take the focus from the field.
});

const previewView = new PreviewView({
  getView: () => getElement("view").value,
  onSceneChange: checkShapes,
  onError: (message) => {
    previewError = message;
    renderError();
  },
});

function getShapeSet() {
  return { shapes: editor.shapes, view: getElement("view").value, units: getElement("units").value, site };
}

function loadShapeSet(shapeSet) {
  editor.shapes = shapeSet.shapes;
  site = shapeSet.site;
  getElement("view").value = shapeSet.view;
  getElement("units").value = shapeSet.units;
  getElement("site-fields").replaceChildren(
    createTextField("Title", site, "title", recordChange, "High Street / Mill Road"),
    createPositionFields(site.position, "degrees", recordChange),
    createSelectField("Traffic keeps to the", site, "traffic_side", recordChange, TRAFFIC_SIDE_LABELS),
  );
  editor.selectTool(null);
  handleShapesChanged();
}

function addShape(shapeType, points) {
  const shape = createShape(shapeType, points, editor.shapes);
  editor.shapes.push(shape);
  return shape;
}

function handleShapeCreated(shapeType, points) {
  const shape = addShape(shapeType, points);
  handleShapesChanged();
  editor.selectShape(shape);
  // A touch screen's keyboard would cover the view. Deferred, since the pointer event moves the focus.
  setTimeout(() => shapeList.revealRow(shape, matchMedia("(pointer: fine)").matches));
}

function handleShapesChanged() {
  shapeList.renderRows(editor.shapes, getElement("units").value);
  renderCheckResult();
  recordChange();
}

function recordChange(mergeKey = null) {
  const hadUnsavedChanges = undoHistory.hasUnsavedChanges;
  undoHistory.recordSnapshot(JSON.stringify(getShapeSet()), mergeKey);
  if (undoHistory.hasUnsavedChanges) {
    unsavedStore.writeShapeSet(openedCamera.version, getShapeSetWithSavedNames());
    getElement("restore-offer").hidden = true;
  } else if (hadUnsavedChanges) {
    unsavedStore.removeShapeSet();
  }
  actionError = "";
  getElement("save-status").textContent = undoHistory.hasUnsavedChanges ? "Not saved yet" : "";
  renderControls();
  editor.renderShapes();
  checkShapes();
}

// While a shape is being drawn, a step is one of its points.
function undoChange() {
  if (editor.draftPointCount) {
    editor.undoDraftPoint();
  } else if (undoHistory.canUndo) {
    undoHistory.undoStep();
    loadCurrentSnapshot();
  }
}

function redoChange() {
  if (editor.canRedoDraftPoint) {
    editor.redoDraftPoint();
  } else if (undoHistory.canRedo && !editor.draftPointCount) {
    undoHistory.redoStep();
    loadCurrentSnapshot();
  }
}

function loadCurrentSnapshot() {
  unsavedStore.removeShapeSet();
  loadShapeSet(JSON.parse(undoHistory.currentSnapshot));
}

function showText(elementId, text) {
  getElement(elementId).textContent = text;
  getElement(elementId).hidden = !text;
}

function renderError() {
  showText("error", actionError || previewError || checkResult.error);
}

function getHint() {
  if (editor.activeTool) return SHAPE_TYPES[editor.activeTool].hint;
  if (!editor.selectedShape) return "Select a tool to draw, or a shape to edit it.";
  if (matchMedia("(pointer: coarse)").matches) return "Drag the shape's points to move them.";
  return "Drag the shape or its points. The arrow keys move it, and Delete removes it.";
}

function renderControls() {
  for (const button of getElement("tools").children) button.ariaPressed = button.value === editor.activeTool;
  shapeList.highlightShape(editor.selectedShape);
  getElement("hint").textContent = getHint();
  getElement("finish").hidden = !editor.canFinishDraft;
  getElement("undo").disabled = !undoHistory.canUndo && !editor.draftPointCount;
  getElement("redo").disabled = !editor.canRedoDraftPoint && (!undoHistory.canRedo || editor.draftPointCount > 0);
  getElement("save").disabled = !undoHistory.hasUnsavedChanges;
}

function renderCheckResult() {
  shapeList.showSummaries(checkResult.summaries);
  previewView.showCheckResult(checkResult);
  showText("check-note", `${checkResult.remaining_steps} ${checkResult.count_note}`.trim());
  getElement("calibration-status").textContent = checkResult.grid
    ? `The grid's squares are ${checkResult.grid.spacing_meters} m wide. They should lie flat on the road.`
    : "Four or more calibration points enable speeds and a metric grid.";
  renderError();
}

// Only one request runs at a time, so that typing does not queue a recount for each keystroke.
async function checkShapes() {
  isCheckOutdated = true;
  if (isCheckRunning) return;
  isCheckRunning = true;
  while (isCheckOutdated) {
    isCheckOutdated = false;
    checkResult = await api
      .checkShapes(openedCamera.camera, getShapeSet())
      .catch((error) => ({ ...EMPTY_CHECK_RESULT, error: error.message }));
  }
  isCheckRunning = false;
  renderCheckResult();
}

async function openCamera(requestedName) {
  openedCamera = await api.openCamera(requestedName);
  const { camera, cameras, shape_set: shapeSet } = openedCamera;
  history.replaceState(null, "", `#${new URLSearchParams({ camera })}`); // so that a reload keeps the camera
  getElement("sensor").textContent = openedCamera.sensor;
  showText("notices", openedCamera.notices.join(" "));
  const cameraSelect = getElement("camera");
  cameraSelect.replaceChildren(...cameras.map((name) => new Option(name, name)));
  cameraSelect.value = camera;
  cameraSelect.hidden = cameras.length < 2;

  undoHistory = new UndoHistory();
  unsavedStore = new UnsavedStore(openedCamera.config_path, camera);
  checkResult = EMPTY_CHECK_RESULT;
  previewView.selectCamera(camera, openedCamera.class_colors);
  shapeSet.shapes.forEach((shape, index) => {
    shape.id = index;
  });
  loadShapeSet(shapeSet);
  const unsavedShapeSet = unsavedStore.readShapeSet(openedCamera.version);
  getElement("restore-offer").hidden = !unsavedShapeSet;
  getElement("restore").onclick = () => loadShapeSet(matchSavedShapes(unsavedShapeSet));
}

// The ids in `shapeSet` are from an earlier page load. This replaces them with those of the shapes of the same name.
function matchSavedShapes(shapeSet) {
  for (const shape of shapeSet.shapes) {
    const savedShape = editor.shapes.find(({ type, name }) => type === shape.type && name === shape.saved_name);
    shape.id = shape.saved_name && savedShape ? savedShape.id : crypto.randomUUID();
  }
  return shapeSet;
}

// Returns the current shape set, in which each shape that is in the file also has its name there.
function getShapeSetWithSavedNames() {
  const savedNamesById = new Map(JSON.parse(undoHistory.savedSnapshot).shapes.map(({ id, name }) => [id, name]));
  const shapeSet = JSON.parse(undoHistory.currentSnapshot);
  for (const shape of shapeSet.shapes) shape.saved_name = savedNamesById.get(shape.id) ?? "";
  return shapeSet;
}

async function switchCamera() {
  const cameraSelect = getElement("camera");
  const requestedName = cameraSelect.value;
  cameraSelect.value = openedCamera.camera; // until the switch succeeds
  if (!undoHistory.hasUnsavedChanges || confirm("Leave this camera without saving?")) await openCamera(requestedName);
}

async function proposeShapes(shapeType) {
  const proposals = await api.proposeShapes(openedCamera.camera, getShapeSet(), shapeType);
  for (const points of proposals) addShape(shapeType, points);
  getElement("proposal-status").textContent = proposals.length
    ? `Added ${proposals.length} ${shapeType}${proposals.length > 1 ? "s" : ""}. Adjust, rename or undo.`
    : NO_PROPOSAL_MESSAGES[shapeType];
  handleShapesChanged();
}

async function saveShapes() {
  const snapshot = undoHistory.currentSnapshot;
  getElement("save").disabled = true; // A second request would conflict with the first.
  try {
    const response = await api.saveShapes(openedCamera.camera, getShapeSetWithSavedNames(), openedCamera.version);
    openedCamera.version = response.version;
  } finally {
    renderControls();
  }
  undoHistory.savedSnapshot = snapshot;
  unsavedStore.removeShapeSet();
  recordChange();
  if (undoHistory.hasUnsavedChanges) return;
  getElement("save-status").textContent = `Saved to ${openedCamera.config_path}. A running daemon needs a reload.`;
}

// Runs the async function `action`, and shows its error if it fails.
async function runAction(action) {
  try {
    await action();
  } catch (error) {
    actionError = error.message;
    renderError();
  }
}

function createToolButtons() {
  for (const [shapeType, { label }] of Object.entries(SHAPE_TYPES)) {
    const toggleTool = () => editor.selectTool(editor.activeTool === shapeType ? null : shapeType);
    const properties = { className: shapeType, value: shapeType, onclick: toggleTool };
    getElement("tools").append(createElement("button", properties, label));
  }
}

function handleUndoShortcut(event) {
  const key = event.key?.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) {
    redoChange();
  } else {
    undoChange();
  }
}

function addEventListeners() {
  for (const button of document.querySelectorAll("[data-propose]")) {
    button.onclick = () => runAction(() => proposeShapes(button.dataset.propose));
  }
  getElement("view").onchange = () => handleShapesChanged();
  getElement("units").onchange = () => handleShapesChanged();
  getElement("undo").onclick = undoChange;
  getElement("redo").onclick = redoChange;
  getElement("finish").onclick = () => editor.finishDraft();
  getElement("save").onclick = () => runAction(saveShapes);
  getElement("camera").onchange = () => runAction(switchCamera);
  addEventListener("keydown", handleUndoShortcut);
  addEventListener("beforeunload", (event) => {
    if (undoHistory.hasUnsavedChanges) event.preventDefault();
  });
  const resizeObserver = new ResizeObserver(() => {
    editor.renderShapes();
    previewView.renderScene();
  });
  resizeObserver.observe(getElement("viewport"));
}

createToolButtons();
addEventListeners();
runAction(() => openCamera(new URLSearchParams(location.hash.slice(1)).get("camera") ?? ""));
