// What is shown. It lives in the address bar, so that a link shows the same thing.

const DEFAULTS = {
  tab: "graph",
  open: [], // The expanded vertices.
  vertex: null, // The selected one.
  clock: null,
  at: null, // Null follows new steps.
  from: null,
  to: null,
  size: null,
  limit: "40",
  rank: "strongest",
  field: null,
  list: "history",
  step: null,
  sql: null,
};
const ALLOWED = {
  tab: /^(graph|sql|health)$/,
  clock: /^(recorded|event)$/,
  limit: /^[1-9]\d{0,2}$/,
  rank: /^(strongest|newest)$/,
  list: /^(history|edges)$/,
  step: /^[1-9]\d{0,14}$/,
};
const OPEN_MAX = 40;
const WRITE_MILLIS = 350; // Browsers refuse to change the address much more often.

export const view = {};

/** What the server last said of the whole graph. */
export const graph = { overview: null };

const watchers = [];
let writing = null;

export const watch = (render) => watchers.push(render);
export const refresh = () => watchers.forEach((render) => render());

/** The moment, as requests state it. */
export const when = () => ({ clock: view.clock, at: view.at });

function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, otherwise] of Object.entries(DEFAULTS)) {
    view[name] = given.get(name) && (ALLOWED[name]?.test(given.get(name)) ?? true) ? given.get(name) : otherwise;
  }
  view.open = given.getAll("open").slice(-OPEN_MAX);
  if (view.vertex && !view.open.length) view.open = [view.vertex];
}

function address() {
  const encode = (text) => encodeURIComponent(text.toWellFormed()).replace(/%2F|%3A/g, decodeURIComponent);
  const chosen = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name] && value !== null);
  return `#${chosen.flatMap(([name, value]) => [value].flat().map((one) => `${name}=${encode(one)}`)).join("&")}`;
}

function write() {
  clearTimeout(writing);
  writing = null;
  history.replaceState(null, "", address());
}

/** Changes the view in place. */
export function change(changes) {
  Object.assign(view, changes);
  writing ??= setTimeout(write, WRITE_MILLIS);
  refresh();
}

/** Changes the view so that the browser's back button undoes it. */
export function go(changes) {
  write();
  Object.assign(view, changes);
  if (address() !== location.hash) history.pushState(null, "", address());
  refresh();
}

const expanded = (address) => [...new Set([...view.open, address])].slice(-OPEN_MAX);

export const select = (address) => go({ vertex: address, step: null });
export const focus = (address) => go({ tab: "graph", open: [address], vertex: address, step: null });

/** Selects a vertex and, unless it is drawn, brings it into the drawing. */
export function visit(address, drawn, step = null) {
  go({ vertex: address, step, open: drawn ? view.open : expanded(address) });
}

export function toggle(address) {
  const others = view.open.filter((one) => one !== address);
  go({ vertex: address, open: others.length && view.open.includes(address) ? others : expanded(address) });
}

read();
addEventListener("popstate", () => {
  clearTimeout(writing);
  writing = null;
  read();
  refresh();
});
