// From a dropped book to a model.

import { loadModels } from "./controls.js";
import { $, make } from "./dom.js";
import { ask } from "./server.js";
import { say, sayReason } from "./words.js";

const POLL_DELAY = 700;
let file, book, run, timer;

export function setUpTraining() {
  $("#show-training").onclick = () => {
    $("#drop-text").textContent = book?.name ?? say("drop");
    $("#training").showModal();
    follow("GET");
  };
  $("#book").onchange = ({ target }) => target.files[0] && read(target.files[0]);
  $("#task").onchange = () => file && read(file);
  // Anywhere on the page, as a browser would otherwise leave it to show the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      $("#drop").classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      if (!$("#training").open) $("#show-training").click();
      read(event.dataTransfer.files[0]);
    });
  }
  $("#start-training").onclick = () =>
    $("#minutes").reportValidity() && follow("POST", { book: book.id, task: $("#task").value, minutes: $("#minutes").valueAsNumber });
  $("#stop-training").onclick = () => follow("DELETE");
  $("#resume-training").onclick = () => follow("POST", run.job);
  $("#use-model").onclick = async () => {
    await loadModels(run.model);
    $("#training").close();
  };
}

function showError(message) {
  $("#training-error").textContent = message;
  $("#training-error").hidden = !message;
}

async function read(chosen) {
  [file, book] = [chosen, null];
  showError("");
  $("#report").hidden = true;
  $("#drop-text").textContent = say("reading", file.name);
  try {
    book = await ask("POST", `books?${new URLSearchParams({ name: file.name, task: $("#task").value })}`, file);
  } catch (error) {
    showError(error.message);
  }
  $("#book").value = "";
  $("#drop-text").textContent = book?.name ?? say("drop");
  if (!book) return;
  const dropped = Object.entries(book.dropped).map(([reason, count]) => `${sayReason(reason)}\u00a0${count.toLocaleString()}`);
  $("#kept").textContent = say("kept", book.characters, book.documents);
  $("#reading").textContent = book.notes.join("\n");
  $("#dropped").textContent = say("dropped", dropped.join(" · "));
  $("#removals").hidden = !dropped.length;
  $("#removed").replaceChildren(...book.removed.map(([reason, text = ""]) =>
    make("li", {}, make("span", {}, sayReason(reason)), text)));
  $("#report").hidden = false;
}

async function follow(method, job) {
  clearTimeout(timer);
  const before = run?.state;
  try {
    run = await ask(method, "training", job);
  } catch (error) {
    return showError(error.message);
  }
  if (job) $("#report").hidden = true;
  show();
  clearTimeout(timer);
  if (isActive()) timer = setTimeout(() => follow("GET"), POLL_DELAY);
  else if (before && before !== run.state) await loadModels();
}

const isActive = () => run.state === "running" || run.state === "stopping";

function show() {
  const { state, curve, samples, notes } = run;
  $("#intake").hidden = isActive();
  $("#run").hidden = state === "idle";
  if (state === "idle") return;
  showError(state === "failed" ? notes.at(-1) : "");
  $("#run-state").textContent = say(state, run.name ?? "");
  $("#stop-training").hidden = state !== "running";
  $("#resume-training").hidden = state !== "stopped" && state !== "failed";
  $("#use-model").hidden = state !== "finished";
  if (isActive() && !curve.length) $("#progress").removeAttribute("value");
  else $("#progress").value = state === "finished" ? 1 : (curve.at(-1)?.[0] ?? 0);

  const losses = curve.map(([, loss]) => loss);
  const low = Math.min(...losses), spread = Math.max(...losses) - low || 1;
  $("#run figure").hidden = !curve.length;
  $("#curve").setAttribute("points", curve.map(([x, loss]) => `${600 * x},${120 - (110 * (loss - low)) / spread}`).join(" "));
  if (curve.length) $("#loss").textContent = say("loss", losses[0].toFixed(2), losses.at(-1).toFixed(2));
  const preview = ({ fraction, bits_per_char: bits, text }) =>
    make("li", {}, make("span", { className: "quiet" }, say("preview", Math.round(100 * fraction), bits.toFixed(2))),
      make("p", { lang: "zh-Hans" }, text.trim()));
  $("#previews").replaceChildren(...samples.toReversed().map(preview));
  $("#log").textContent = notes.join("\n");
}
