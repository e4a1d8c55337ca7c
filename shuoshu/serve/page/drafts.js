// Keeps the open draft saved. What the server has not yet taken waits in the browser's storage.

import { $, make, notify } from "./dom.js";
import { runsOf } from "./manuscript.js";
import { ask } from "./server.js";
import { say } from "./words.js";

const SAVE_DELAY = 400, RETRY_DELAY = 2000;
const UNSENT = "unsent:";
const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
const copyTitle = (title) => say("copyOf", (title || say("untitled")).slice(0, 180));

export class Drafts {
  #manuscript;
  #editor;
  #id;
  #revision = 0;
  #page = newId();
  #sequence = 0;
  #savedSequence = 0;
  #state = "saved";
  #timer = null;
  #queue = Promise.resolve();

  constructor(manuscript, editor) {
    this.#manuscript = manuscript;
    this.#editor = editor;
    manuscript.addEventListener("change", ({ detail }) => detail.cause === "edit" && this.#touch());
    $("#title").addEventListener("input", () => this.#touch());
    $("#export").onclick = () => this.#export();
    $("#show-drafts").onclick = () => this.#list();
    $("#new-draft").onclick = () => this.#switchTo(null);
    addEventListener("pagehide", () => this.#stash());
    document.addEventListener("visibilitychange", () => document.hidden && this.#stash());
    addEventListener("beforeunload", (event) => this.#stash() || event.preventDefault());
  }

  /** Deliver what earlier pages left unsent, then open the draft in the address, or the latest. */
  async start() {
    let id = location.hash.slice(1);
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(UNSENT))) {
      const { id: wanted, draft } = JSON.parse(localStorage[key]);
      const saved = await deliver(wanted, draft);
      localStorage.removeItem(key);
      if (id === wanted) id = saved.id;
    }
    const stored = await ask("GET", "drafts");
    await this.#open((stored.find((draft) => draft.id === id) ?? stored[0])?.id);
  }

  showState() {
    const isBlank = !this.#revision && this.#state === "saved";
    $("#saved").textContent = isBlank ? "" : say(this.#state, this.#manuscript.text.length);
    $("#saved").dataset.state = this.#state;
  }

  async #open(id) {
    const draft = id ? await ask("GET", `drafts/${id}`) : { title: "", text: "", marks: [], revision: 0 };
    this.#page = newId();
    this.#adopt(id ?? newId(), draft.revision);
    $("#title").value = draft.title;
    this.#manuscript.open(draft.text, draft.marks);
    $("#editor").contentEditable = true;
    this.#editor.cursor = draft.text.length;
    this.showState();
  }

  #adopt(id, revision) {
    this.#id = id;
    this.#revision = revision;
    history.replaceState(null, "", `#${id}`);
  }

  #touch() {
    this.#sequence++;
    if (this.#state === "saved") this.#setState("saving");
    this.#timer ??= setTimeout(() => this.#save(), SAVE_DELAY);
  }

  #setState(state) {
    this.#state = state;
    this.showState();
  }

  #snapshot() {
    const { text, marks } = this.#manuscript;
    const [revision, page, sequence] = [this.#revision, this.#page, this.#sequence];
    return { title: $("#title").value, text, marks: runsOf(marks), revision, page, sequence };
  }

  /** Returns whether everything is safe somewhere. */
  #stash() {
    if (this.#savedSequence === this.#sequence) return true;
    try {
      localStorage[UNSENT + this.#page] = JSON.stringify({ id: this.#id, draft: this.#snapshot() });
      return true;
    } catch {
      return false; // The storage is full.
    }
  }

  #save() {
    clearTimeout(this.#timer);
    this.#timer = null;
    return (this.#queue = this.#queue.then(() => this.#saveNow()));
  }

  async #saveNow() {
    if (this.#savedSequence === this.#sequence) return;
    const draft = this.#snapshot();
    try {
      const saved = await deliver(this.#id, draft);
      if (saved.id !== this.#id) $("#title").value = copyTitle(draft.title);
      this.#adopt(saved.id, saved.revision);
      this.#savedSequence = draft.sequence;
      localStorage.removeItem(UNSENT + this.#page);
      this.#setState(draft.sequence === this.#sequence ? "saved" : "saving");
    } catch (error) {
      this.#stash();
      if (error.status) notify(error.message);
      this.#setState("unsaved");
      this.#timer ??= setTimeout(() => this.#save(), RETRY_DELAY);
    }
  }

  async #switchTo(id) {
    await this.#save();
    $("#drafts").close();
    if (this.#savedSequence === this.#sequence) await this.#open(id);
    else notify(say("unsaved"));
  }

  async #list() {
    await this.#save();
    const row = ({ id, title, opening, saved }) => {
      const when = new Date(saved * 1000).toLocaleString(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
      const name = title || say("untitled");
      const open = make("button", { onclick: () => this.#switchTo(id) },
        make("strong", {}, name), make("span", { className: "quiet" }, `${when} · ${opening ?? ""}`));
      return make("li", {}, open, make("button", { onclick: () => this.#delete(id, name) }, say("delete")));
    };
    $("#draft-list").replaceChildren(...(await ask("GET", "drafts")).map(row));
    $("#drafts").showModal();
  }

  async #delete(id, name) {
    if (!confirm(say("confirmDelete", name))) return;
    await ask("DELETE", `drafts/${id}`);
    if (id === this.#id) await this.#open(null);
    await this.#list();
  }

  #export() {
    const href = URL.createObjectURL(new Blob([this.#manuscript.text], { type: "text/plain", endings: "native" }));
    make("a", { href, download: `${$("#title").value || say("untitled")}.txt` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

/** Save a draft or, if another tab has changed it meanwhile, save it as a copy. */
async function deliver(id, draft) {
  try {
    return { id, ...(await ask("PUT", `drafts/${id}`, draft)) };
  } catch (error) {
    if (error.status !== 409) throw error;
    notify(say("conflict"));
    return deliver(newId(), { ...draft, title: copyTitle(draft.title), revision: 0 });
  }
}
