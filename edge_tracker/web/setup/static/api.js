// The client for the routes in ../api.py. Each function throws an Error whose message is meant for the user.

const STOPPED_MESSAGE =
  "Setup has stopped, or the SSH tunnel is closed. Restart setup and open its new link to restore unsaved changes.";

async function postJson(path, request) {
  let response;
  try {
    response = await fetch(path, { method: "POST", body: JSON.stringify(request) });
  } catch {
    throw new Error(STOPPED_MESSAGE);
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// An empty `camera` selects the default camera.
export function openCamera(camera) {
  return postJson("api/open-camera", { camera });
}

// The server's idle timeout is reset only if `isUserActive`.
export function pollPreview(camera, view, sceneVersion, isUserActive) {
  return postJson("api/poll-preview", { camera, view, scene_version: sceneVersion, is_user_active: isUserActive });
}

export function readImage(camera, time) {
  return postJson("api/read-image", { camera, time, is_user_active: false });
}

export function splitPosition(text, units) {
  return postJson("api/split-position", { text, units });
}

export function checkShapes(camera, shapeSet) {
  return postJson("api/check-shapes", { camera, shape_set: shapeSet, is_user_active: false });
}

export function proposeShapes(camera, shapeSet, shapeType) {
  return postJson("api/propose-shapes", { camera, shape_set: shapeSet, type: shapeType });
}

export function saveShapes(camera, shapeSet, version) {
  return postJson("api/save-shapes", { camera, shape_set: shapeSet, version });
}
