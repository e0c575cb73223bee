// Starts the page, and keeps its overview of the graph up to date.

import { Channel, isBusy, retryCutOff } from "./api.js";
import { $, choice, fill } from "./dom.js";
import { counted } from "./format.js";
import { change, go, graph, refresh, view, watch } from "./view.js";
import "./drawing.js";
import "./health.js";
import "./panel.js";
import "./search.js";
import "./sql.js";
import { bins } from "./timeline.js";

const POLL_MILLIS = 1000;

const markTab = choice($("tabs"), (tab) => go({ tab }));
let polls = 0;

const overview = new Channel(
  "overview",
  (answer) => {
    if (!answer) return;
    graph.overview = answer;
    document.title = `${answer.name} · Chronograph`;
    fill($("name"), answer.name).title = answer.log;
    fill($("total"), counted(answer.steps, "step"));
    if (view.clock) refresh();
    else change({ clock: answer.clock });
  },
  () => ({ advance: !view.at || !graph.overview, bins: bins() }),
);

const busiest = new Channel("search", (matches) => {
  if (matches?.length && !view.open.length) change({ open: [matches[0][0]], vertex: matches[0][0] });
});

watch(() => {
  markTab(view.tab);
  for (const tab of ["graph", "sql", "health"]) $(`${tab}-tab`).hidden = tab !== view.tab;
  overview.want({ clock: view.clock, start: view.from, end: view.to }, [polls, !view.at]);
  busiest.want(graph.overview && !view.open.length ? { text: "" } : null, graph.overview?.steps);
});

setInterval(() => {
  if (document.hidden || isBusy() || $("gate").open) return;
  if (!view.at) polls += 1;
  refresh();
  retryCutOff();
}, POLL_MILLIS);

refresh();
