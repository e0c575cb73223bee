// Paints a drawing, glides from one to the next, and follows the pointer. The server says where vertices go.

import { $, clamp, fill, set, svg } from "./dom.js";
import { clip, counted, keyOf, number } from "./format.js";

const GLIDE_MILLIS = matchMedia("(prefers-reduced-motion)").matches ? 1 : 260;
const MARGIN = { x: 64, top: 76, bottom: 84 };
const LABEL = { height: 15, character: 6.4, length: 22 };

export class Canvas {
  #element = $("canvas");
  #vertices = new Map();
  #edges = [];
  #camera = { x: 0, y: 0, scale: 1 };
  #fitting = true; // Until the user pans or zooms.
  #glide = null;
  #frame = 0;
  #selected = null;
  #hovered = null;
  #lit = null;

  constructor({ onSelect, onToggle }) {
    Object.assign(this, { onSelect, onToggle });
    new ResizeObserver(() => this.#move(0)).observe(this.#element);
    this.#element.addEventListener("pointerdown", (event) => this.#drag(event));
    this.#element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  has(address) {
    return this.#vertices.has(address);
  }

  places() {
    return Object.fromEntries([...this.#vertices].map(([id, { to }]) => [id, [to.x, to.y]]));
  }

  /** `describe(vertex)` gives its tooltip. */
  show({ vertices, edges }, describe) {
    const earlier = this.#vertices;
    this.#vertices = new Map(vertices.map((data) => [data.id, earlier.get(data.id) ?? this.#create(data)]));
    for (const [id, { circle, label }] of earlier) if (!this.has(id)) [circle, label].forEach((one) => one.remove());
    if (!this.has(this.#hovered)) this.#hovered = null;
    for (const data of vertices) {
      const vertex = Object.assign(this.#vertices.get(data.id), { data, to: { x: data.x, y: data.y, r: data.radius } });
      const [name, more] = [
        clip(keyOf(data.id) || data.id, LABEL.length),
        data.hidden ? ` +${number(data.hidden)}` : "",
      ];
      vertex.width = (name.length + more.length) * LABEL.character + 6;
      vertex.circle.style.setProperty("--kind", data.colour);
      vertex.circle.classList.toggle("absent", !data.alive);
      vertex.label.classList.toggle("root", data.root);
      fill(vertex.circle, svg("title", {}, describe(data)));
      fill(vertex.label, name, more && svg("tspan", {}, more));
    }
    this.#edges = edges.map((edge) => this.#edge(edge));
    fill(
      $("edges"),
      this.#edges.map((edge) => edge.path),
    );
    this.#element.style.setProperty("--ink", clamp(8 / Math.sqrt(edges.length), 0.35, 1)); // Many edges, each fainter.
    const kept = vertices.some((data) => earlier.has(data.id));
    this.#fitting ||= !kept;
    this.#emphasize();
    this.#move(kept ? GLIDE_MILLIS : 0);
  }

  select(address) {
    if (address === this.#selected) return;
    this.#selected = address;
    this.#emphasize();
  }

  /** Dims all but some vertices, and all edges but some [source, target] pairs. Null ends that. */
  light(lit) {
    this.#lit = lit && {
      vertices: new Set(lit.vertices),
      pairs: new Set(lit.pairs.map((pair) => JSON.stringify(pair))),
    };
    this.#emphasize();
  }

  fit() {
    this.#fitting = true;
    this.#move(GLIDE_MILLIS);
  }

  /** The point at (x, y) from the middle stays where it is. */
  zoom(factor, x = 0, y = 0) {
    const { scale } = this.#camera;
    const next = clamp(scale * factor, 0.1, 6);
    this.#camera.x += x / scale - x / next;
    this.#camera.y += y / scale - y / next;
    this.#camera.scale = next;
    this.#fitting = false;
    this.#move(0);
  }

  #create({ id, x, y }) {
    const circle = svg("circle", {
      "data-address": id,
      "aria-label": id,
      role: "button",
      tabindex: 0,
      onpointerenter: () => this.#hover(id),
      onpointerleave: () => this.#hover(null),
      ondblclick: () => this.onToggle(id),
      onkeydown: ({ key }) => key === "Enter" && (id === this.#selected ? this.onToggle(id) : this.onSelect(id)),
    });
    const label = svg("text");
    $("vertices").append(circle);
    $("labels").append(label);
    return { circle, label, now: { x, y, r: 0 } };
  }

  #edge({ source, target, links, labels, width }) {
    const named = labels.filter(Boolean).join(", ");
    const title = svg("title", {}, `${source} → ${target}\n${named && `${named}: `}${counted(links, "link")}`);
    const path = svg("path", { "stroke-width": width }, title);
    return { source: this.#vertices.get(source), target: this.#vertices.get(target), path };
  }

  #hover(address) {
    this.#hovered = address;
    this.#emphasize();
  }

  #emphasize() {
    const centre = this.#hovered ?? this.#selected;
    const traced = this.#hovered ? null : this.#lit;
    const near = new Set(traced?.vertices ?? [centre]);
    for (const { source, target, path } of this.#edges) {
      const ends = [source.data.id, target.data.id];
      const on = traced ? traced.pairs.has(JSON.stringify(ends)) : ends.includes(centre);
      path.classList.toggle("near", on);
      if (on) ends.forEach((id) => near.add(id));
    }
    this.#element.classList.toggle("narrowed", Boolean(this.#hovered ?? traced));
    for (const [id, vertex] of this.#vertices) {
      for (const part of [vertex.circle, vertex.label]) part.classList.toggle("near", near.has(id));
      vertex.priority =
        8 * (id === centre) + 4 * (near.has(id) && Boolean(this.#hovered ?? traced)) + 2 * vertex.data.root;
    }
    this.#frame ||= requestAnimationFrame(() => this.#tick());
  }

  #fitted() {
    const places = [...this.#vertices.values()].map((vertex) => vertex.to);
    const { clientWidth, clientHeight } = this.#element;
    if (!places.length || !clientWidth) return this.#camera;
    const [[left, right], [top, bottom]] = ["x", "y"].map((axis) =>
      [Math.min, Math.max].map((pick) => pick(...places.map((place) => place[axis]))),
    );
    const across = (clientWidth - 2 * MARGIN.x) / (right - left || 1);
    const down = (clientHeight - MARGIN.top - MARGIN.bottom) / (bottom - top || 1);
    return { x: (left + right) / 2, y: (top + bottom) / 2, scale: clamp(Math.min(across, down), 0.1, 1.2) };
  }

  #move(millis) {
    const moves = [...this.#vertices.values()].map(({ now, to }) => [now, { ...now }, to]);
    if (this.#fitting) moves.push([this.#camera, { ...this.#camera }, this.#fitted()]);
    this.#glide = { moves, began: performance.now(), millis };
    this.#frame ||= requestAnimationFrame(() => this.#tick());
  }

  #tick() {
    this.#frame = 0;
    if (this.#glide) {
      const { moves, began, millis } = this.#glide;
      const share = millis ? 1 - (1 - Math.min(1, (performance.now() - began) / millis)) ** 3 : 1;
      for (const [now, from, to] of moves) for (const key in to) now[key] = from[key] + (to[key] - from[key]) * share;
      if (share < 1) this.#frame = requestAnimationFrame(() => this.#tick());
      else this.#glide = null;
    }
    this.#paint();
  }

  #paint() {
    const { x, y, scale } = this.#camera;
    const { clientWidth, clientHeight } = this.#element;
    for (const vertex of this.#vertices.values()) {
      vertex.x = clientWidth / 2 + (vertex.now.x - x) * scale;
      vertex.y = clientHeight / 2 + (vertex.now.y - y) * scale;
      vertex.r = vertex.now.r * Math.min(1.3, scale ** 0.7);
      set(vertex.circle, { cx: vertex.x, cy: vertex.y, r: vertex.r });
    }
    for (const { source, target, path } of this.#edges) path.setAttribute("d", arrow(source, target));
    const selected = this.#vertices.get(this.#selected);
    set($("ring"), { cx: selected?.x, cy: selected?.y, r: selected ? selected.r + 3.5 : 0 });
    this.#label();
  }

  /** The weightiest vertices are labelled first, and a label that would cover another is left out. */
  #label() {
    const taken = [];
    for (const vertex of [...this.#vertices.values()].sort((a, b) => b.priority - a.priority || b.r - a.r)) {
      const box = {
        x: vertex.x,
        y: vertex.y + vertex.r + LABEL.height - (vertex.data.id === this.#selected ? -3 : 1),
        width: vertex.width,
      };
      const covers = (other) =>
        Math.abs(other.x - box.x) < (other.width + box.width) / 2 && Math.abs(other.y - box.y) < LABEL.height;
      const free = !taken.some(covers);
      if (free) taken.push(box);
      set(vertex.label, { x: box.x, y: box.y, visibility: free ? null : "hidden" });
    }
  }

  #wheel(event) {
    event.preventDefault();
    const { left, top, width, height } = this.#element.getBoundingClientRect();
    const factor = Math.exp(-clamp(event.deltaY, -100, 100) * (event.ctrlKey ? 0.01 : 0.002));
    this.zoom(factor, event.clientX - left - width / 2, event.clientY - top - height / 2);
  }

  /** Drags a vertex or the whole picture. A press that goes nowhere selects. */
  #drag(down) {
    if (down.button) return;
    const address = down.target.dataset.address;
    const listening = new AbortController();
    let last = down;
    const move = (event) => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === down && Math.hypot(dx, dy) < 4) return;
      [last, this.#fitting] = [event, false];
      const [moved, sign] = this.has(address) ? [this.#vertices.get(address).to, 1] : [this.#camera, -1];
      moved.x += (sign * dx) / this.#camera.scale;
      moved.y += (sign * dy) / this.#camera.scale;
      this.#move(0);
    };
    const end = ({ type }) => {
      listening.abort();
      if (last === down && address && type === "pointerup") this.onSelect(address);
    };
    addEventListener("pointermove", move, listening);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, listening);
  }
}

/** A curve and its head. It bends a little, so that the edge back does not cover it. */
function arrow(from, to) {
  const [dx, dy, loop] = [to.x - from.x, to.y - from.y, to.r + 22];
  const bend =
    from === to ? [to.x + loop * 0.2, to.y - loop] : [from.x + dx / 2 - dy * 0.08, from.y + dy / 2 + dx * 0.08];
  const length = Math.hypot(to.x - bend[0], to.y - bend[1]) || 1;
  const [ux, uy] = [(to.x - bend[0]) / length, (to.y - bend[1]) / length];
  const [x, y] = [to.x - ux * (to.r + 4), to.y - uy * (to.r + 4)];
  const curve = from === to ? `C${to.x - loop * 1.2},${to.y - loop * 0.7} ${bend}` : `Q${bend}`;
  const barb = (side) => `${x - ux * 5 - uy * side},${y - uy * 5 + ux * side}`;
  return `M${from.x},${from.y}${curve} ${x},${y}M${barb(2.2)}L${x},${y}L${barb(-2.2)}`;
}
