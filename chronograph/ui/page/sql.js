// The SQL box. A link fills it in, but only the user runs it.

import { ask, sentence } from "./api.js";
import { $, fill, h, table } from "./dom.js";
import { counted, number } from "./format.js";
import { change, graph, view, watch, when } from "./view.js";

const FIRST_QUERY = "select kind, count(*) as vertices\nfrom vertices\ngroup by kind\norder by vertices desc";
const VIEWS_MAX = 14;

const editor = $("query");
let running = null;
let offered = null;

function showResult({ columns, rows, more, seconds }, { clock, at }) {
  const cells = rows.map((row) => row.map((cell) => cell ?? h("span", { class: "quiet" }, "null")));
  fill(
    $("result"),
    table(
      columns.map((column) => ({ ...column, note: column.type.toLowerCase() })),
      cells,
    ),
  );
  const moment = at ? `at ${at}, by ${clock === "event" ? "event" : "recording"} time` : "on the latest snapshot";
  fill(
    $("outcome"),
    more && "The first ",
    `${counted(rows.length, "row")} in ${number(Math.ceil(seconds * 1000))} ms, ${moment}`,
  );
}

async function run() {
  running?.abort();
  const own = (running = new AbortController());
  const question = { ...when(), query: editor.value };
  $("stop").hidden = false;
  fill($("outcome"), "Running…");
  try {
    showResult(await ask("sql", question, own.signal), question);
  } catch (error) {
    if (own !== running) return;
    fill($("outcome"), own.signal.aborted && "Stopped");
    fill($("result"), !own.signal.aborted && h("pre", { class: "error" }, sentence(error.message)));
  }
  if (own === running) $("stop").hidden = true;
}

function browse(name) {
  change({
    sql: `from ${/^(vertices|edges|events|edge_events|in_flight)$/.test(name) ? name : quoted(name)} limit 100`,
  });
  run();
}

const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

watch(() => {
  if (editor.value !== (view.sql ?? FIRST_QUERY)) editor.value = view.sql ?? FIRST_QUERY;
  const names = graph.overview?.[view.at && view.clock === "event" ? "views_by_event_time" : "views"] ?? [];
  if (JSON.stringify(names) === offered) return;
  offered = JSON.stringify(names);
  fill(
    $("views"),
    names.slice(0, VIEWS_MAX).map((name) => h("button", { onclick: () => browse(name) }, name)),
  );
});

$("run").addEventListener("click", run);
$("stop").addEventListener("click", () => running.abort());
editor.addEventListener("input", () => change({ sql: editor.value }));
editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
