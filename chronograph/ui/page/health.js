// Rates, lag, workers and dead letters, measured for as long as their tab is in sight.

import { ask, report } from "./api.js";
import { $, fill, h, svg, table } from "./dom.js";
import { number, stamp } from "./format.js";
import { go, view, watch } from "./view.js";

const SAMPLES = 60;
const RETRY_MILLIS = 2000;

const samples = { rate: [], lag: [], flight: [] };
let watching = false;
let lettersShown = null;

const total = (shards, field) => shards.reduce((sum, shard) => sum + (shard[field] ?? 0), 0);
const numbers = (...names) => names.map((name) => ({ name, numeric: true }));
const rate = (shards) =>
  shards[0].steps_per_second === null ? "…" : number(Math.round(total(shards, "steps_per_second")));

function spark(values) {
  const most = Math.max(1, ...values);
  const points = values.map((value, index) => `${index / (values.length - 1 || 1)},${29 - (value / most) * 27}`);
  const line = svg("polyline", { class: "line", points: points.join(" ") });
  return svg("svg", { viewBox: "0 0 1 30", preserveAspectRatio: "none" }, line);
}

const figure = (title, text, { values, bad }) =>
  h("div", { class: bad ? "card bad" : "card" }, h("h3", {}, title), h("strong", {}, text), values && spark(values));

function letterItem({ id, vertex, version, recorded, cause, error, traceback, message }, open) {
  const visit = () => go({ tab: "graph", open: [vertex], vertex, step: String(version), at: null });
  return h(
    "details",
    { "data-id": id, open: open ? "" : null },
    h(
      "summary",
      {},
      h("b", {}, vertex ?? "A record"),
      h("span", { class: "error" }, error),
      h("time", {}, stamp(recorded)),
    ),
    h("p", {}, h("span", { class: "quiet" }, `Letter ${id} (${cause})`), h("code", {}, message)),
    h("pre", {}, traceback || error),
    vertex && version && h("button", { class: "outlined", onclick: visit }, "Trace this step"),
  );
}

function show({ shards, letters, letter_count }) {
  const [lag, flight] = [total(shards, "lag"), total(shards, "in_flight")];
  if (shards[0].steps_per_second !== null) {
    const measured = { rate: total(shards, "steps_per_second"), lag, flight };
    for (const name in samples) samples[name] = [...samples[name], measured[name]].slice(-SAMPLES);
  }
  const owners = [...new Set(shards.map((shard) => shard.owner).filter(Boolean))];
  fill(
    $("figures"),
    figure("Steps a second", rate(shards), { values: samples.rate }),
    figure("Lag", number(lag), { values: samples.lag }),
    figure("Messages in flight", number(flight), { values: samples.flight }),
    figure("Workers", number(owners.length), { bad: !owners.length && lag + flight > 0 }),
    figure("Dead letters", number(letter_count), { bad: letter_count > 0 }),
  );

  const most = Math.max(1, ...shards.map((shard) => shard.lag));
  const rows = shards.map((shard) => [
    String(shard.shard),
    shard.owner ?? h("span", { class: "quiet" }, "none"),
    [h("span", { class: "lag", style: { width: `${(shard.lag / most) * 80}px` } }), number(shard.lag)],
    number(shard.in_flight),
    rate([shard]),
    number(shard.steps),
  ]);
  const columns = [
    { name: "Partition" },
    { name: "Worker" },
    ...numbers("Lag", "In flight", "Steps a second", "Steps"),
  ];
  fill($("shards"), table(columns, rows));

  const workers = owners.map((owner) => {
    const own = shards.filter((shard) => shard.owner === owner);
    return [owner, number(own.length), rate(own)];
  });
  const nobody = h("p", { class: "empty" }, "Nothing runs this graph now.");
  fill(
    $("workers"),
    workers.length ? table([{ name: "Worker" }, ...numbers("Partitions", "Steps a second")], workers) : nobody,
  );

  fill($("letter-note"), letter_count > letters.length && `the latest ${letters.length}`);
  const ids = letters.map((letter) => letter.id).join();
  if (ids === lettersShown) return;
  lettersShown = ids;
  const open = [...$("letters").querySelectorAll("[open]")].map((item) => Number(item.dataset.id));
  const items = letters.map((letter) => letterItem(letter, open.includes(letter.id)));
  fill($("letters"), items.length ? items : h("p", { class: "empty" }, "There are none."));
}

async function measure() {
  if (watching) return;
  watching = true;
  for (let seconds = 0; view.tab === "health" && !document.hidden; seconds = 1) {
    try {
      show(await ask("health", { seconds }));
      report("health", null);
    } catch (error) {
      report("health", error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLIS));
    }
  }
  report("health", null);
  watching = false;
}

watch(() => view.tab === "health" && measure());
document.addEventListener("visibilitychange", measure);
