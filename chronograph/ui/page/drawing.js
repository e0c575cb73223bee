// The graph around the expanded vertices, with its controls and its legend.

import { Channel } from "./api.js";
import { Canvas } from "./canvas.js";
import { $, fill, h, offer } from "./dom.js";
import { brief, clip, counted, fieldName, number } from "./format.js";
import { go, graph, select, toggle, view, watch, when } from "./view.js";

const LIMITS = ["10", "20", "40", "80", "150", "299"];
const KINDS_MAX = 9;

export const canvas = new Canvas({ onSelect: select, onToggle: toggle });

const drawing = new Channel("draw", show, () => ({ before: canvas.places() }));

function show(answer, { size }) {
  const { vertices = [], edges = [], kinds = [], fields = [], hidden_edges } = answer ?? {};
  const measure = size ? fieldName(size) : "links";
  canvas.show({ vertices, edges }, ({ id, value, alive, root }) =>
    [id, !alive && "has no state", value !== null && `${measure}: ${value}`, !root && "Double-click to expand"]
      .filter(Boolean)
      .join("\n"),
  );
  const choices = [...new Set([...fields, size ?? []].flat())].map((field) => [field, clip(fieldName(field), 28)]);
  offer($("size"), [["", "links"], ...choices], view.size ?? "");

  const values = vertices.map((vertex) => vertex.value).filter((value) => value !== null);
  const range = [...new Set([Math.min(...values), Math.max(...values)])].map(brief).join(" to ");
  const swatch = (colour) => h("span", { class: "dot", style: { background: colour } });
  fill(
    $("legend"),
    kinds.slice(0, KINDS_MAX).map(([kind, colour]) => h("span", {}, swatch(colour), clip(kind, 24))),
    vertices.some(({ alive }) => !alive) && h("span", {}, h("span", { class: "dot absent" }), "no state"),
    values.length > 0 && h("span", { class: "quiet" }, `${clip(measure, 28)} ${range}`),
    h(
      "span",
      { id: "drawn", class: "quiet" },
      `${counted(vertices.length, "vertex", "vertices")}, ${counted(edges.length, "edge")}`,
      hidden_edges > 0 && ` of ${number(edges.length + hidden_edges)}`,
    ),
  ).hidden = !answer;
}

for (const name of ["size", "limit", "rank"]) {
  $(name).addEventListener("change", ({ target }) => go({ [name]: target.value || null }));
}
$("zoom-in").addEventListener("click", () => canvas.zoom(1.3));
$("zoom-out").addEventListener("click", () => canvas.zoom(1 / 1.3));
$("fit").addEventListener("click", () => canvas.fit());

watch(() => {
  const ready = view.clock && graph.overview && view.open.length > 0;
  if (graph.overview?.steps === 0) fill($("nothing"), "This graph has taken no step yet.");
  $("nothing").hidden = ready;
  offer(
    $("limit"),
    [...new Set([...LIMITS, view.limit])].map((limit) => [limit, limit]),
    view.limit,
  );
  $("rank").value = view.rank;
  canvas.select(view.vertex);
  if (ready && view.tab === "graph") {
    const question = { ...when(), roots: view.open, size: view.size, limit: Number(view.limit), rank: view.rank };
    drawing.want(question, graph.overview.steps);
  } else drawing.want(null);
});
