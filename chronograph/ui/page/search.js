// The search box and its list of matches.

import { Channel } from "./api.js";
import { $, fill, h, set } from "./dom.js";
import { counted, keyOf, kindOf } from "./format.js";
import { focus } from "./view.js";

const input = $("search");
const list = $("matches");
let matches = [];
let matched = null; // The text that they are for.
let chosen = 0;
let entered = false; // Whether Enter came before the matches did.

const search = new Channel("search", (answer, { text }) => {
  [matches, matched, chosen] = [answer ?? [], text, 0];
  if (entered && text === input.value) pick(0);
  else show();
});

function show() {
  const options = matches.map(([address, steps], index) =>
    h(
      "li",
      { id: `match-${index}`, role: "option", "aria-selected": index === chosen, onclick: () => pick(index) },
      h("span", { class: "address" }, h("span", { class: "quiet" }, `${kindOf(address)}/`), keyOf(address)),
      h("span", { class: "quiet" }, counted(steps, "step")),
    ),
  );
  fill(list, options.length ? options : h("li", { class: "quiet" }, "No address has that in it.")).hidden = false;
  set(input, { "aria-expanded": true, "aria-activedescendant": `match-${chosen}` });
}

function pick(index) {
  entered = false;
  if (!matches[index]) return show();
  focus(matches[index][0]);
  input.value = "";
  input.blur();
}

for (const type of ["focus", "input"]) input.addEventListener(type, () => search.want({ text: input.value }));
list.addEventListener("mousedown", (event) => event.preventDefault());
input.addEventListener("blur", () => {
  search.want(null);
  [matched, entered, list.hidden] = [null, false, true];
  set(input, { "aria-expanded": false });
});
input.addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
  if (move !== undefined && matches.length) {
    event.preventDefault();
    chosen = (chosen + move) % matches.length;
    show();
  } else if (event.key === "Enter" && matched === input.value) pick(chosen);
  else if (event.key === "Enter") entered = true;
  else if (event.key === "Escape") input.blur();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=range]), textarea")) return;
  event.preventDefault();
  input.focus();
});
