// The text, who wrote each part of it, and its history. Nothing here touches the page.

export const WRITER = "w", MODEL = "m", COPIED = "c";
const MAX_HISTORY = 1000;

/** `marks` has one letter for each UTF-16 unit of `text`. */
export const marked = (text, mark) => ({ text, marks: mark.repeat(text.length) });

export const runsOf = (marks) =>
  Array.from(marks.matchAll(/w+|m+|c+/g), ([run]) => [run[0], run.length]);

export class Manuscript extends EventTarget {
  text = "";
  marks = "";
  #done = [];
  #undone = [];

  get canUndo() { return this.#done.length > 0; }
  get canRedo() { return this.#undone.length > 0; }
  get lastGroup() { return this.#done.at(-1)?.group; }

  open(text, runs) {
    const marks = runs.map(([mark, length]) => mark.repeat(length)).join("");
    this.#done = [];
    this.#undone = [];
    this.#apply(0, this.text.length, { text, marks: marks.padEnd(text.length, WRITER) }, "open");
  }

  /** Changes in a row that share a `group` are undone together. */
  replace(start, end, part, group = {}) {
    if (group !== this.lastGroup) this.#done.push({ group, changes: [] });
    if (this.#done.length > MAX_HISTORY) this.#done.shift();
    this.#undone = [];
    this.#apply(start, end, part, "edit", this.#done.at(-1).changes);
  }

  /** Both return where the cursor belongs. */
  undo() { return this.#travel(this.#done, this.#undone); }
  redo() { return this.#travel(this.#undone, this.#done); }

  #travel(from, to) {
    const { group, changes } = from.pop();
    to.push({ group, changes: [] });
    for (const { start, end, part } of changes.toReversed()) {
      this.#apply(start, end, part, "edit", to.at(-1).changes);
    }
    return changes[0].start + changes[0].part.text.length;
  }

  #apply(start, end, part, cause, reversals = []) {
    // Cloned, as a slice would keep the whole of each old text alive.
    const removed = structuredClone({ text: this.text.slice(start, end), marks: this.marks.slice(start, end) });
    this.text = this.text.slice(0, start) + part.text + this.text.slice(end);
    this.marks = this.marks.slice(0, start) + part.marks + this.marks.slice(end);
    reversals.push({ start, end: start + part.text.length, part: removed });
    const detail = { start, removed: removed.text, inserted: part.text, cause };
    this.dispatchEvent(new CustomEvent("change", { detail }));
  }
}
