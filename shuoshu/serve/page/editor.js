// Shows a manuscript as paragraphs, and turns typing into changes to it.
//
// Only the paragraphs that change are drawn again, so a long draft types as fast as a short one.
// An input method is left alone until it has finished, and its result is then read from the page.

import { make } from "./dom.js";
import { WRITER, marked, runsOf } from "./manuscript.js";

const TYPING_PAUSE = 1000;
const countLines = (text) => text.split("\n").length;

export function spans({ text, marks }) {
  let start = 0;
  return runsOf(marks).map(([mark, length]) =>
    make("span", { className: mark }, text.slice(start, (start += length))));
}

export class Editor {
  composing = false;
  #root;
  #manuscript;
  #lengths = [0]; // Of each paragraph.
  #range = null; // The last selection inside the editor, while it is still valid.
  #cursor = 0;
  #typing = { at: 0 };

  constructor(root, manuscript) {
    this.#root = root;
    this.#manuscript = manuscript;
    root.replaceChildren(this.#paragraph(marked("", WRITER)));
    manuscript.addEventListener("change", ({ detail }) => this.#draw(detail));
    root.addEventListener("beforeinput", (event) => this.#beforeInput(event));
    root.addEventListener("input", () => this.composing || this.#readBack());
    root.addEventListener("compositionstart", () => this.#beginComposing());
    root.addEventListener("compositionend", () => {
      this.composing = false;
      this.#readBack();
    });
    document.addEventListener("selectionchange", () => this.#noteSelection());
  }

  /** Where the cursor is, or was when the editor lost the focus. */
  get cursor() {
    this.#noteSelection();
    return this.#range ? this.#offset(this.#range.endContainer, this.#range.endOffset) : this.#cursor;
  }

  set cursor(offset) {
    let { paragraph, rest } = this.#locate(offset);
    let node = paragraph;
    for (const span of paragraph.querySelectorAll("span")) {
      node = span.firstChild;
      if (rest <= node.length) break;
      rest -= node.length;
    }
    this.#cursor = offset;
    this.#range = null;
    getSelection().collapse(node, rest);
    const range = getSelection().getRangeAt(0);
    const { top, bottom } = range.getClientRects()[0] ?? paragraph.getBoundingClientRect();
    const scroller = this.#root.closest("#scroller"), view = scroller.getBoundingClientRect();
    scroller.scrollTop += Math.max(0, bottom + 48 - view.bottom) + Math.min(0, top - view.top);
  }

  travel(direction) {
    if (this.#manuscript[direction === "undo" ? "canUndo" : "canRedo"]) {
      this.cursor = this.#manuscript[direction]();
    }
  }

  #noteSelection() {
    const selection = getSelection();
    if (selection.rangeCount && this.#root.contains(selection.anchorNode)) {
      this.#range = selection.getRangeAt(0).cloneRange();
    }
  }

  #beforeInput(event) {
    if (this.composing || !event.cancelable) return;
    event.preventDefault();
    const kind = event.inputType;
    if (kind.startsWith("history")) return this.travel(kind === "historyUndo" ? "undo" : "redo");
    // Dragged text is copied, as its removal would move the place where it is dropped.
    if (!/^(insert|delete)/.test(kind) || kind === "deleteByDrag") return;
    const isBreak = kind === "insertParagraph" || kind === "insertLineBreak";
    const text = isBreak ? "\n" : (event.data ?? event.dataTransfer?.getData("text/plain") ?? "");
    const [start, end] = this.#bounds(event.getTargetRanges()[0] ?? getSelection().getRangeAt(0));
    if (text || start < end) this.#type(start, end, text.replace(/\r\n?/g, "\n"));
  }

  #type(start, end, text) {
    const now = performance.now();
    if (now - this.#typing.at > TYPING_PAUSE || text.length > 20 || end - start > 20) this.#typing = {};
    this.#typing.at = now;
    this.#manuscript.replace(start, end, marked(text, WRITER), this.#typing);
    this.cursor = start + text.length;
  }

  #beginComposing() {
    const [start, end] = this.#bounds(getSelection().getRangeAt(0));
    // A browser would join paragraphs in its own way.
    if (this.#manuscript.text.slice(start, end).includes("\n")) this.#type(start, end, "");
    this.composing = true;
    this.#root.classList.remove("empty");
  }

  #readBack() {
    const lines = Array.from(this.#root.childNodes, (node) => node.textContent);
    const before = this.#manuscript.text, after = lines.join("\n");
    const isRegular = lines.length === this.#lengths.length && [...this.#root.childNodes].every((node) => node.tagName === "P");
    this.#root.classList.toggle("empty", !after);
    if (before === after && isRegular) return;
    // What follows the cursor is unchanged, which places a change inside a run of one character.
    const lengths = this.#lengths;
    this.#lengths = lines.map((line) => line.length);
    const following = isRegular ? after.length - this.cursor : Infinity;
    this.#lengths = lengths;
    const shorter = Math.min(before.length, after.length);
    let head = 0, tail = 0;
    while (tail < Math.min(shorter, following) && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
    while (head < shorter - tail && before[head] === after[head]) head++;
    if (!isRegular) {
      this.#root.replaceChildren(...this.#paragraphs(0, before.length));
    }
    this.#type(head, before.length - tail, after.slice(head, after.length - tail));
  }

  #draw({ start, removed, inserted }) {
    const { text } = this.#manuscript;
    const { index, rest } = this.#locate(start);
    const lineEnd = text.indexOf("\n", start + inserted.length);
    const fresh = this.#paragraphs(start - rest, lineEnd < 0 ? text.length : lineEnd);
    const stale = countLines(removed), range = new Range();
    range.setStart(this.#root, index);
    range.setEnd(this.#root, index + stale);
    range.deleteContents();
    const fragment = new DocumentFragment();
    for (const paragraph of fresh) fragment.append(paragraph);
    range.insertNode(fragment);
    const lengths = fresh.map((paragraph) => paragraph.textContent.length);
    this.#lengths = this.#lengths.slice(0, index).concat(lengths, this.#lengths.slice(index + stale));
    this.#range = null;
    this.#cursor = start + inserted.length;
    this.#root.classList.toggle("empty", !text);
  }

  #paragraphs(start, end) {
    const { text, marks } = this.#manuscript;
    return text.slice(start, end).split("\n").map((line) =>
      this.#paragraph({ text: line, marks: marks.slice(start, (start += line.length + 1) - 1) }));
  }

  #paragraph(part) {
    return make("p", {}, ...(part.text ? spans(part) : [make("br")]));
  }

  #locate(offset) {
    let index = 0, rest = offset;
    while (index < this.#lengths.length - 1 && rest > this.#lengths[index]) rest -= this.#lengths[index++] + 1;
    return { index, rest, paragraph: this.#root.childNodes[index] };
  }

  #bounds(range) {
    return [this.#offset(range.startContainer, range.startOffset), this.#offset(range.endContainer, range.endOffset)];
  }

  #offset(node, place) {
    const paragraphs = this.#root.childNodes;
    let index = place, within = 0;
    if (node !== this.#root) {
      while (node.parentNode !== this.#root) {
        within += node.nodeType === Node.TEXT_NODE ? place : lengthBefore(node, place);
        place = Array.prototype.indexOf.call(node.parentNode.childNodes, node);
        node = node.parentNode;
      }
      within += lengthBefore(node, place);
      index = Array.prototype.indexOf.call(paragraphs, node);
    }
    for (let other = 0; other < index; other++) within += this.#lengths[other] + 1;
    return within - (index === paragraphs.length);
  }
}

function lengthBefore(parent, place) {
  return [...parent.childNodes].slice(0, place).reduce((sum, child) => sum + child.textContent.length, 0);
}
