// Keeps unsaved changes in the browser, so that they survive the server's idle timeout or a closed tab.

export class UnsavedStore {
  #key;

  constructor(configPath, cameraName) {
    this.#key = JSON.stringify(["setup-unsaved-v1", configPath, cameraName]);
  }

  // Returns the stored shape set if it was based on `version` of the file, and otherwise null.
  readShapeSet(version) {
    const entry = JSON.parse(localStorage.getItem(this.#key));
    return entry?.version === version ? entry.shapeSet : null;
  }

  writeShapeSet(version, shapeSet) {
    localStorage.setItem(this.#key, JSON.stringify({ version, shapeSet }));
  }

  removeShapeSet() {
    localStorage.removeItem(this.#key);
  }
}
