// The undo and redo stacks. A snapshot is the JSON text of a shape set.

const MAX_UNDO_STEPS = 200;

export class UndoHistory {
  savedSnapshot = null;
  #snapshots = [];
  #undoneSnapshots = [];
  #mergeKey = null;

  get currentSnapshot() {
    return this.#snapshots.at(-1) ?? null;
  }

  get canUndo() {
    return this.#snapshots.length > 1;
  }

  get canRedo() {
    return this.#undoneSnapshots.length > 0;
  }

  get hasUnsavedChanges() {
    return this.currentSnapshot !== this.savedSnapshot;
  }

  // The first snapshot counts as saved. Consecutive changes with the same `mergeKey`, such as the keystrokes in one
  // field, form one step.
  recordSnapshot(snapshot, mergeKey = null) {
    if (snapshot === this.currentSnapshot) return;
    if (mergeKey !== null && mergeKey === this.#mergeKey && this.hasUnsavedChanges) this.#snapshots.pop();
    if (snapshot !== this.currentSnapshot) this.#snapshots = [...this.#snapshots.slice(-MAX_UNDO_STEPS), snapshot];
    this.#undoneSnapshots = [];
    this.#mergeKey = mergeKey;
    this.savedSnapshot ??= snapshot;
  }

  undoStep() {
    if (this.canUndo) this.#undoneSnapshots.push(this.#snapshots.pop());
    this.#mergeKey = null;
  }

  redoStep() {
    if (this.canRedo) this.#snapshots.push(this.#undoneSnapshots.pop());
  }
}
