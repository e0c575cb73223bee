// The selected vertex: its state, a field's chart, its history, its edges, and the trace of one step.

import { Channel } from "./api.js";
import { chart } from "./chart.js";
import { $, choice, fill, h } from "./dom.js";
import { canvas } from "./drawing.js";
import { counted, fieldName, iso, keyOf, kindOf, number, stamp } from "./format.js";
import { historyStep, tracedStep } from "./steps.js";
import { moment } from "./timeline.js";
import { change, focus, go, graph, refresh, toggle, view, visit, watch, when } from "./view.js";

const PAGE = 30;

const markList = choice($("lists"), (list) => change({ list }));
const figure = $("series");
const reach = (address, step) => visit(address, canvas.has(address), step);
let listed = null; // What the page of a list belongs to.
let skip = 0;
let numeric = { address: null, fields: [] };
let charted = null;

/** The field that was asked for or sized by, if this vertex has it, else its first number. */
function chartedField() {
  const fields = numeric.address === view.vertex ? numeric.fields : [];
  return [view.field, view.size].find((field) => fields.includes(field)) ?? fields[0];
}

function pages(count, shown, [back, on]) {
  const turn = (text, to, possible) =>
    h("button", { class: "outlined", disabled: possible ? null : "", onclick: () => ((skip = to), refresh()) }, text);
  fill(
    $("pages"),
    count > PAGE && [
      turn(back, Math.max(0, skip - PAGE), skip > 0),
      h("span", { class: "quiet" }, `${number(skip + 1)} to ${number(skip + shown)} of ${number(count)}`),
      turn(on, skip + PAGE, skip + shown < count),
    ],
  );
}

function stateRow({ field, text, numeric }) {
  const cells = [h("span", { class: "name" }, fieldName(field)), h("code", {}, text)];
  if (!numeric) return h("div", { class: "field" }, cells);
  return h("button", { class: "field", value: field, title: "Chart it", onclick: () => change({ field }) }, cells);
}

const vertex = new Channel("vertex", (answer, { address }) => {
  const { state = null, steps = [], taken = 0, later = 0, pruned = 0, version, colour = "" } = answer ?? {};
  const absence = version ? "It has no state at this moment." : `It has taken no step${later ? " yet" : ""}.`;
  $("dot").style.background = colour;
  fill($("version"), version && `after version ${number(version)}`);
  fill($("state"), state?.length ? state.map(stateRow) : h("p", { class: "quiet" }, state ? "It is empty." : absence));
  fill(
    $("history"),
    steps.map((step) => historyStep(step, () => go({ step: String(step.version) }))),
  );
  if (view.list === "history") {
    fill(
      $("counted"),
      counted(taken, "step"),
      later > 0 && `, ${number(later)} later`,
      pruned > 0 && `, ${number(pruned)} pruned`,
    );
    pages(taken, steps.length, ["Newer", "Older"]);
  }
  const fields = (state ?? []).filter((row) => row.numeric).map((row) => row.field);
  if (fields.length || address !== numeric.address) numeric = { address, fields };
  refresh();
});

const series = new Channel("series", (answer, { field }) => {
  figure.hidden = !answer?.points.some(([, value]) => value !== null);
  charted = figure.hidden ? null : chart(figure.firstChild, answer.points);
  charted?.mark(moment());
  fill(figure.lastChild, answer?.stride > 1 && `${fieldName(field)}, from one step in ${number(answer.stride)}`);
});

function edgeItem({ other, leaves, label, props, count, time }) {
  const direction = h("span", { class: "version", title: leaves ? "to" : "from" }, leaves ? "→" : "←");
  const details = [label && h("span", {}, label), count > 1 && h("span", {}, `× ${number(count)}`)];
  return h(
    "li",
    { onclick: () => reach(other) },
    h(
      "button",
      { class: "step" },
      h("div", { class: "head" }, direction, h("b", { title: other }, other), h("time", {}, stamp(time))),
      h("div", { class: "sent" }, details, props !== "{}" && h("code", { title: props }, props)),
    ),
  );
}

const edges = new Channel("edges", (answer) => {
  const { edges = [], count = 0 } = answer ?? {};
  fill($("edge-list"), edges.map(edgeItem));
  fill($("counted"), counted(count, "edge"));
  pages(count, edges.length, ["Previous", "Next"]);
});

const trace = new Channel("trace", (answer) => {
  const { steps = [], more_causes, more_effects } = answer ?? {};
  const own = steps.find((step) => step.depth === 0);
  const part = (title, sign, otherwise, more) => {
    const chosen = steps.filter((step) => Math.sign(step.depth) === sign);
    const items = chosen.map((step) =>
      tracedStep(step, () => reach(step.vertex, step.version && String(step.version))),
    );
    return [
      h("h3", {}, title, more && h("span", {}, ` the nearest ${number(items.length)}`)),
      items.length ? h("ol", {}, items) : h("p", { class: "quiet" }, otherwise),
    ];
  };
  fill(
    $("trace"),
    h(
      "div",
      { class: "bar" },
      h("button", { onclick: () => go({ step: null }) }, "← History"),
      own && h("button", { class: "outlined", onclick: () => go({ at: iso(own[view.clock]) }) }, "Go to this moment"),
    ),
    own && [
      part("Causes", -1, own.sender === null ? "None: it came from outside." : "None is on record.", more_causes),
      part("This step", 0),
      part("Effects", 1, "It sent nothing.", more_effects),
    ],
  );
  canvas.light(
    own && { vertices: steps.map((step) => step.vertex), pairs: steps.map((step) => [step.sender, step.vertex]) },
  );
});

watch(() => {
  const shown = Boolean(view.tab === "graph" && view.vertex && view.clock && graph.overview);
  const [address, age, tracing] = [view.vertex, graph.overview?.steps, Boolean(view.step)];
  const [listsEdges, text] = [view.list === "edges" && !tracing, $("filter").value];
  const list = JSON.stringify([address, when(), view.list, text]);
  if (list !== listed) [listed, skip] = [list, 0];

  $("panel").hidden = !shown;
  $("trace").hidden = !tracing;
  $("lists").hidden = $("pages").hidden = tracing;
  $("history").hidden = listsEdges || tracing;
  $("edge-list").hidden = $("filter").hidden = !listsEdges;
  markList(view.list);
  if (!tracing) canvas.light(null);

  const field = chartedField();
  vertex.want(shown ? { ...when(), address, skip: listsEdges ? 0 : skip } : null, [age, view.list]);
  edges.want(shown && listsEdges ? { ...when(), address, skip, text } : null, age);
  series.want(shown && field ? { clock: view.clock, address, field } : null, age);
  trace.want(shown && tracing ? { address, version: Number(view.step) } : null, [age, view.clock]);
  if (!shown) return;

  if (!field && numeric.address === address) figure.hidden = true;
  charted?.mark(moment());
  for (const row of $("state").querySelectorAll("button")) row.setAttribute("aria-pressed", row.value === field);
  if ($("address").textContent !== address) {
    fill($("address"), h("span", { class: "quiet" }, address.includes("/") && `${kindOf(address)}/`), keyOf(address));
  }
  fill($("expand"), view.open.includes(address) ? "Collapse" : "Expand");
  $("expand").hidden = $("focus").hidden = view.open.length === 1 && view.open[0] === address;
});

$("expand").addEventListener("click", () => toggle(view.vertex));
$("focus").addEventListener("click", () => focus(view.vertex));
$("filter").addEventListener("input", refresh);
figure.firstChild.addEventListener("click", (event) => go({ at: iso(charted.timeAt(event)) }));
