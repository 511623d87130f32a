// The count board: one key for each target, and one for each class.

import { createElement, getElement } from "./dom.js";

const TARGET_KEYS = "1234567890";
const CLASS_KEYS = { car: "C", truck: "T", bus: "U", motorcycle: "M", bicycle: "B", pedestrian: "P" };

// Packs whole groups into pages of at most one target for each key.
function paginateTargets(targets) {
  const pages = [];
  for (const group of Map.groupBy(targets, (target) => target.group).values()) {
    if (pages.length && pages.at(-1).length + group.length <= TARGET_KEYS.length) pages.at(-1).push(...group);
    else pages.push(group);
  }
  return pages.length ? pages : [[]];
}

export class TallyBoard {
  #pages;
  #pageIndex = 0;
  #classNames;
  #defaultClass;
  #nextClass;
  #countElements = new Map();
  #callbacks;
  #marks = [];
  #isEnabled = false;

  // `callbacks` is {onCount(target, className), onPageChange(keysByTargetIndex)}.
  constructor(targets, classNames, callbacks) {
    this.#pages = paginateTargets(targets);
    this.#classNames = Object.keys(CLASS_KEYS).filter((className) => classNames.includes(className));
    this.#defaultClass = this.#classNames[0];
    this.#callbacks = callbacks;
    getElement("class-buttons").replaceChildren(...this.#classNames.map((name) => this.#createClassButton(name)));
    getElement("next-board-page").onclick = () => this.showPage((this.#pageIndex + 1) % this.#pages.length);
    this.#selectClass(this.#defaultClass, false);
  }

  get pageCount() {
    return this.#pages.length;
  }

  get pageIndex() {
    return this.#pageIndex;
  }

  showPage(pageIndex) {
    this.#pageIndex = pageIndex;
    const targets = this.#pages[pageIndex];
    const keys = new Map(targets.map((target, position) => [target.index, TARGET_KEYS[position]]));
    const board = getElement("tally-board");
    board.replaceChildren();
    this.#countElements.clear();
    for (const [groupName, group] of Map.groupBy(targets, (target) => target.group)) {
      board.append(createElement("h3", {}, groupName));
      board.append(...group.map((target) => this.#createTargetButton(target, keys.get(target.index))));
    }
    const pageButton = getElement("next-board-page");
    pageButton.hidden = this.#pages.length === 1;
    pageButton.replaceChildren(`Page ${pageIndex + 1} of ${this.#pages.length}: next `, createElement("kbd", {}, "N"));
    this.showMarks(this.#marks, this.#isEnabled);
    this.#callbacks.onPageChange(keys);
  }

  showMarks(marks, isEnabled) {
    this.#marks = marks;
    this.#isEnabled = isEnabled;
    for (const [targetKey, countElement] of this.#countElements) {
      countElement.textContent = marks.filter((mark) => mark.target === targetKey).length;
      countElement.parentElement.disabled = !isEnabled;
    }
  }

  // Returns whether the key is one of the board's. Digits are matched by position, since some layouts need Shift.
  handleKey(event) {
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    const letter = event.key.toUpperCase();
    const className = this.#classNames.find((name) => CLASS_KEYS[name] === letter);
    if (digit !== undefined) {
      const target = this.#pages[this.#pageIndex][TARGET_KEYS.indexOf(digit)];
      if (target && this.#isEnabled && !event.repeat) this.#countTarget(target);
    } else if (className) {
      this.#selectClass(className, event.shiftKey);
    } else if (letter === "N") {
      getElement("next-board-page").click();
    } else {
      return false;
    }
    return true;
  }

  #countTarget(target) {
    // A crosswalk has one class, which needs no key.
    const className = target.classes.length === 1 ? target.classes[0] : this.#nextClass;
    this.#selectClass(this.#defaultClass, false);
    this.#callbacks.onCount(target, className);
  }

  #selectClass(className, isDefault) {
    this.#nextClass = className;
    if (isDefault) this.#defaultClass = className;
    for (const button of getElement("class-buttons").children) button.ariaPressed = button.value === className;
  }

  #createClassButton(className) {
    const properties = {
      value: className,
      onclick: (event) => this.#selectClass(className, event.shiftKey),
      ondblclick: () => this.#selectClass(className, true),
    };
    return createElement("button", properties, className, createElement("kbd", {}, CLASS_KEYS[className]));
  }

  #createTargetButton(target, key) {
    const countElement = createElement("strong", {});
    this.#countElements.set(target.key, countElement);
    return createElement(
      "button",
      { title: target.label, onclick: () => this.#countTarget(target) },
      createElement("kbd", {}, key),
      createElement("span", {}, target.short_label),
      countElement,
    );
  }
}
