// Asking the model for text: continuing, retrying, three alternatives, and translating.

import { chosenSettings, currentModel } from "./controls.js";
import { $, make, notify } from "./dom.js";
import { spans } from "./editor.js";
import { COPIED, MODEL, marked } from "./manuscript.js";
import { ask, write } from "./server.js";
import { say } from "./words.js";

// More than any model's context holds.
const PROMPT_LENGTH = 8000;

export class Writing {
  #manuscript;
  #editor;
  #request = null;
  #inserting = false;

  constructor(manuscript, editor) {
    this.#manuscript = manuscript;
    this.#editor = editor;
    // What the model is writing belongs to the text as it was, so the writer's change ends it.
    manuscript.addEventListener("change", () => this.#inserting ? this.showButtons() : this.stop());
    $("#editor").addEventListener("compositionstart", () => this.stop());
    $("#continue").onclick = () => this.continue();
    $("#alternatives").onclick = () => this.offerThree();
    $("#retry").onclick = () => this.retry();
    $("#translate").onclick = () => this.#translate();
    $("#stop").onclick = $("#close-choices").onclick = () => this.stop();
  }

  showButtons() {
    const task = currentModel()?.task, busy = Boolean(this.#request);
    $("#continue").textContent = say({ poem: "compose", pairs: "insert" }[task] ?? "continue");
    $("#continue").hidden = busy;
    $("#stop").hidden = !busy;
    $("#alternatives").disabled = busy || !task || task === "pairs";
    $("#retry").disabled = busy || task === "pairs" || !this.#manuscript.lastGroup?.byModel;
    $("#undo").disabled = !this.#manuscript.canUndo;
    $("#redo").disabled = !this.#manuscript.canRedo;
  }

  stop() {
    this.#request?.abort();
    $("#choices").hidden = true;
    this.showButtons();
  }

  async continue() {
    const start = this.#editor.cursor, group = { byModel: true };
    let text = "";
    await this.#run(start, 1, (_, piece) => {
      this.#insert(start + text.length, 0, marked(piece, MODEL), group);
      text += piece;
    });
    const part = await withCopiesMarked(text);
    const isUntouched = this.#manuscript.lastGroup === group && !this.#editor.composing;
    if (isUntouched && part.marks.includes(COPIED)) this.#insert(start, text.length, part, group);
  }

  async retry() {
    this.#editor.travel("undo");
    await this.continue();
  }

  async offerThree() {
    const start = this.#editor.cursor, texts = ["", "", ""];
    const cards = texts.map(() => make("button", { disabled: true }, make("div")));
    const show = (index, part) => cards[index].firstChild.replaceChildren(...spans(part));
    await this.#run(start, cards.length, (index, piece) => {
      if (!texts.some(Boolean)) $("#cards").replaceChildren(...cards);
      $("#choices").hidden = false;
      show(index, marked((texts[index] += piece), MODEL));
      this.#editor.cursor = start; // The cards may have covered it.
    });
    for (const [index, text] of texts.entries()) {
      const part = await withCopiesMarked(text);
      show(index, part);
      cards[index].disabled = !text;
      cards[index].onclick = () => {
        this.stop();
        this.#insert(start, 0, part, { byModel: true });
      };
    }
  }

  async #translate() {
    $("#translation").textContent = "";
    for await (const { text } of write({ ...chosenSettings(), prompt: $("#source").value })) {
      $("#translation").append(text);
    }
  }

  #insert(start, replaced, part, group) {
    this.#inserting = true;
    this.#manuscript.replace(start, start + replaced, part, group);
    this.#inserting = false;
    this.#editor.cursor = start + part.text.length;
  }

  async #run(start, n, receive) {
    if (this.#request) return;
    if (!currentModel()) return $("#show-training").click();
    const { task } = currentModel();
    const before = this.#manuscript.text.slice(Math.max(0, start - PROMPT_LENGTH), start);
    const prompt = { novel: before.toWellFormed(), poem: "", pairs: $("#source").value }[task];
    const begun = new Set();
    this.stop();
    notify("");
    const { signal } = (this.#request = new AbortController());
    this.showButtons();
    try {
      for await (let { index, text } of write({ ...chosenSettings(), prompt, n }, signal)) {
        if (task === "poem") text = text.replaceAll("。", "。\n");
        // A poem or a translation starts on a line of its own.
        if (task !== "novel" && !begun.has(index) && /.$/.test(before)) text = `\n${text}`;
        begun.add(index);
        if (text) receive(index, text);
      }
    } catch (error) {
      if (!signal.aborted) notify(error.message);
    }
    this.#request = null;
    this.showButtons();
  }
}

async function withCopiesMarked(text) {
  const { id, task } = currentModel() ?? {};
  const runs = text && task === "novel" ? await ask("POST", "copied", { model: id, prompt: text }).catch(() => []) : [];
  const isCopied = (place) => runs.some(([start, end]) => start <= place && place < end);
  const marks = Array.from(text, (character, place) => (isCopied(place) ? COPIED : MODEL).repeat(character.length));
  return { text, marks: marks.join("") };
}
