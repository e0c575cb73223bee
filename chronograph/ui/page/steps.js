// Steps as items of a list: in a vertex's history, and in a trace.

import { h } from "./dom.js";
import { fieldName, number, stamp } from "./format.js";
import { isFine } from "./timeline.js";
import { view } from "./view.js";

const INDENTS_MAX = 8;

function change({ op, field, old, new: value, from }) {
  const sign = { add: "+", remove: "−" }[op];
  return h(
    "div",
    { class: `change ${op}` },
    h("span", { class: "name" }, sign && h("b", {}, `${sign} `), fieldName(field) || "the state"),
    old !== undefined && h("span", { class: "old" }, old),
    from !== null && h("span", { class: "old" }, `${op} from ${fieldName(from)}`),
    value !== undefined && [op === "replace" && h("span", { class: "quiet" }, "→"), h("span", { class: "new" }, value)],
  );
}

function item(step, attributes, title, ...details) {
  const time = step[view.clock];
  return h(
    "li",
    attributes,
    h(
      "button",
      { class: step.error ? "step failed" : "step" },
      h("div", { class: "head" }, title, time !== null && h("time", {}, stamp(time, isFine()))),
      ...details,
      step.error && h("div", { class: "error" }, step.error),
    ),
  );
}

const version = (step) => h("span", { class: "version" }, step.version ? `v${step.version}` : "in flight");
const message = (step) => step.message && h("code", { title: step.message }, step.message);
const origin = ({ origin }) => origin && `${origin[0]}, partition ${origin[1]}, offset ${origin[2]}`;

export function historyStep(step, onclick) {
  const sender = h("span", { class: "sender", title: step.sender ?? origin(step) }, `from ${step.sender ?? "outside"}`);
  return item(
    step,
    { onclick },
    [version(step), h("b", {}, step.name ?? "message")],
    h("div", { class: "sent" }, message(step), sender),
    step.changes.map(change),
    step.more_changes > 0 && h("div", { class: "quiet" }, `and ${number(step.more_changes)} more changes`),
  );
}

export function tracedStep(step, onclick) {
  const marginLeft = `${Math.min(INDENTS_MAX, Math.max(0, step.depth - 1)) * 14}px`;
  return item(
    step,
    { onclick, class: step.depth ? null : "traced", style: { marginLeft } },
    [h("b", { title: step.vertex }, step.vertex), version(step)],
    h("div", { class: "sent" }, step.name && h("span", {}, step.name), message(step)),
    step.sender === null && h("div", { class: "quiet" }, "From outside", step.origin && `: ${origin(step)}`),
  );
}
