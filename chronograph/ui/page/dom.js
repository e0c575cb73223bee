// Builds elements. A string always becomes a text node, never markup.

export const $ = (id) => document.getElementById(id);

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  return element;
}

/** Replaces an element's children. Lists are flattened, and what is false, null or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(set(document.createElement(tag), attributes), children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);

/** Makes a group of buttons a choice. Returns the function that marks the chosen one. */
export function choice(group, choose) {
  const buttons = [...group.querySelectorAll("button")];
  for (const button of buttons) button.addEventListener("click", () => choose(button.value));
  return (value) => buttons.forEach((button) => button.setAttribute("aria-pressed", button.value === value));
}

/** Options are [value, text]. Equal ones are left alone, so that a list that is open stays open. */
export function offer(select, options, value) {
  const key = JSON.stringify(options);
  if (select.dataset.options !== key)
    fill(
      select,
      options.map(([value, text]) => h("option", { value }, text)),
    );
  select.dataset.options = key;
  select.value = value;
}

/** Columns have a `name`, and perhaps `numeric` and a `note`. */
export function table(columns, rows) {
  const side = (index) => ({ class: columns[index].numeric ? "number" : null });
  const titles = columns.map(({ name, note }, index) => h("th", side(index), name, note && h("small", {}, note)));
  const lines = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, index) => h("td", side(index), cell)),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines));
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
