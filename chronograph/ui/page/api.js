// Asks the server. The token rests in this origin's storage, and never stays in the address bar.

import { $, fill } from "./dom.js";

function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("token")) return;
  localStorage.setItem("token", given.get("token"));
  given.delete("token");
  history.replaceState(null, "", `#${given}`);
}

takeToken();
addEventListener("popstate", () => location.hash.includes("token=") && (takeToken(), location.reload()));
$("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  localStorage.setItem("token", $("token").value);
  location.reload();
});

/** A problem that may go away by itself, so that the same question is worth asking again. */
class Outage extends Error {}

export async function ask(name, question, signal) {
  const headers = { "Content-Type": "application/json" };
  const token = localStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${encodeURI(token)}`;
  const body = JSON.stringify(question);
  const response = await fetch(`api/${name}`, { method: "POST", headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Outage("the server does not answer; is `chronograph ui` still running?");
  });
  if (response.status === 401 && !$("gate").open) $("gate").showModal();
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = isJson ? await response.json() : { error: await response.text() };
  if (!response.ok) throw new (response.status === 503 ? Outage : Error)(answer.error);
  return answer;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const problems = new Map();
const busy = new Set();
const cutOff = new Set();

/** Shows a problem above the page, or with null takes it away. */
export function report(name, error) {
  if (error) problems.set(name, error.message);
  else problems.delete(name);
  const [first] = problems.values();
  fill($("problem"), first && sentence(first)).hidden = !first || $("gate").open;
}

/**
 * One kind of question, of which only the latest matters. At most one is under way, so a dragged slider never builds
 * up a queue.
 */
export class Channel {
  #wanted = null;
  #running = false;

  /** `show(answer, question)` gets null if the question was refused. `extra()` adds what is no reason to ask again. */
  constructor(name, show, extra = () => ({})) {
    Object.assign(this, { name, show, extra });
  }

  /** Asks, unless the question and its `age` are the same as last time. Null asks nothing. */
  want(question, age) {
    const key = JSON.stringify([question, age]);
    if (key === this.#wanted?.key) return;
    this.#wanted = question && { key, question };
    if (!question) report(this.name, null);
    else this.retry();
  }

  retry() {
    if (!this.#running) this.#run();
  }

  async #run() {
    cutOff.delete(this);
    this.#mark(true);
    for (let asked = null; this.#wanted && this.#wanted !== asked;) {
      asked = this.#wanted;
      let answer = null;
      let problem = null;
      try {
        answer = await ask(this.name, { ...asked.question, ...this.extra() });
      } catch (error) {
        problem = error;
      }
      if (!this.#wanted) break;
      report(this.name, problem);
      if (problem instanceof Outage) {
        cutOff.add(this);
        continue;
      }
      try {
        this.show(answer, asked.question);
      } catch (error) {
        reportError(error);
      }
    }
    this.#mark(false);
  }

  #mark(running) {
    this.#running = running;
    busy[running ? "add" : "delete"](this);
    document.body.setAttribute("aria-busy", busy.size > 0);
  }
}

export const retryCutOff = () => [...cutOff].forEach((channel) => channel.retry());
export const isBusy = () => busy.size > 0;
