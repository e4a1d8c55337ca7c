// Requests to shuoshu serve.

import { say } from "./words.js";

const given = location.hash.match(/^#token=(.+)/);
if (given) {
  localStorage.token = given[1];
  history.replaceState(null, "", location.pathname);
}

async function send(method, path, body, signal) {
  const headers = localStorage.token ? { Authorization: `Bearer ${localStorage.token}` } : {};
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body, (_, value) => value?.toWellFormed?.() ?? value);
  }
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, body, signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error(say("offline"));
  }
  if (response.ok) return response;
  const message = (await response.json().catch(() => null))?.error.message ?? response.statusText;
  throw Object.assign(new Error(message), { status: response.status });
}

export const ask = async (...request) => (await send(...request)).json();

/** Yields { index, text } as the samples are written. */
export async function* write(wish, signal) {
  const { body } = await send("POST", "write", wish, signal);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const piece of lines.map((line) => JSON.parse(line))) {
      signal?.throwIfAborted();
      if (piece.error) throw new Error(piece.error.message);
      yield piece;
    }
  }
}
