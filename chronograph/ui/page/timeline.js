// The slider over the chart of activity: play, live, zoom and the two clocks.

import { $, choice, clamp, fill, offer, set, svg } from "./dom.js";
import { SECOND, clip, counted, iso, parse, stamp, ticks } from "./format.js";
import { change, go, graph, refresh, view, watch } from "./view.js";

const PLAY_MILLIS = 30_000; // For the whole stretch that is shown.
const SPEEDS = [1, 2, 4, 0.25, 0.5];
const CHART = { top: 6, base: 50 };

const slider = $("slider");
const markClock = choice($("clocks"), (clock) => {
  if (clock !== view.clock) go({ clock, at: null, from: null, to: null });
});
let speed = 1;
let playing = 0;
let painted = null;
let bars = [];

export const bins = () => clamp(Math.round(innerWidth / 7), 40, 300);

/** The moment that is shown. */
export const moment = () => parse(view.at) ?? graph.overview.span[1];

/** Whether times need their milliseconds to be told apart. */
export const isFine = () => graph.overview.window[1] - graph.overview.window[0] < 600 * SECOND;

function share(time) {
  const [start, end] = graph.overview.window;
  return end > start ? (time - start) / (end - start) : 1;
}

/** Goes to a share of the stretch, at a time no finer than the slider can tell. The very end is live. */
function seek(part) {
  const {
    window: [start, end],
    span,
  } = graph.overview;
  const grain = 10 ** clamp(Math.floor(Math.log10((end - start) / 5000)), 0, 6);
  const time = part >= 1 ? end : clamp(Math.round((start + part * (end - start)) / grain) * grain, start, end);
  change(time >= span[1] ? { at: null, to: null } : { at: iso(time) });
}

function play(on) {
  cancelAnimationFrame(playing);
  playing = 0;
  set($("play"), { "aria-label": on ? "Pause" : "Play" });
  if (!on) return;
  let part = share(moment()) < 1 ? Math.max(0, share(moment())) : 0;
  let last = performance.now();
  const advance = () => {
    part += (Math.min(250, performance.now() - last) * speed) / PLAY_MILLIS;
    last = performance.now();
    seek(part);
    if (part < 1) playing = requestAnimationFrame(advance);
    else play(false);
  };
  advance();
}

/** Shows a stretch that is `factor` times as long, in which `pivot` keeps its place. */
function zoom(factor, pivot) {
  const [first, last] = graph.overview.span;
  const [start, end] = [parse(view.from) ?? first, parse(view.to) ?? last];
  const length = Math.min(last - first, Math.max(1000, Math.round((end - start) * factor)));
  const from = clamp(
    Math.round(pivot - clamp((pivot - start) / (end - start || 1), 0, 1) * length),
    first,
    last - length,
  );
  change({ from: from > first ? iso(from) : null, to: from + length < last ? iso(from + length) : null });
}

function paint() {
  const {
    bins,
    window: [start, end],
    saved,
    clock,
  } = graph.overview;
  const width = $("track").clientWidth;
  const key = JSON.stringify([bins, start, end, saved, width]);
  if (key === painted) return;
  painted = key;
  const most = Math.max(1, ...bins.map(([steps]) => steps));
  const step = width / bins.length;
  const bar = (count, index, kind) => {
    const height = count && Math.max(2, (count / most) * (CHART.base - CHART.top));
    return svg("rect", {
      class: kind,
      x: index * step,
      y: CHART.base - height,
      width: Math.max(1, step - 1.5),
      height,
    });
  };
  const inside = ([, time]) => clock === "recorded" && start <= time && time <= end;
  bars = bins.map(([steps], index) => bar(steps, index, "steps"));
  fill(
    $("activity"),
    bars,
    bins.map(([, failed], index) => failed > 0 && bar(failed, index, "failed")),
    svg("path", { class: "axis", d: `M0,${CHART.base + 0.5}H${width}` }),
    ticks(start, end, width / 110).map(([time, text]) => {
      const x = share(time) * width;
      const anchor = x < 36 ? "start" : x > width - 36 ? "end" : "middle";
      const mark = svg("path", { class: "axis", d: `M${x},${CHART.base}v4` });
      return [mark, svg("text", { x, y: CHART.base + 17, "text-anchor": anchor }, text)];
    }),
    saved.filter(inside).map(([, time]) => svg("path", { class: "saved", d: `M${share(time) * width},5l-3.5,-5h7z` })),
  );
}

watch(() => {
  $("timeline").hidden = view.tab === "health" || !graph.overview?.steps;
  if (view.tab === "health") play(false);
  markClock(view.clock);
  if ($("timeline").hidden || graph.overview.clock !== view.clock) return;
  paint();
  const part = share(moment());
  bars.forEach((bar, index) => bar.classList.toggle("later", index / bars.length > part));
  slider.value = part * slider.max;
  slider.classList.toggle("outside", part < 0 || part > 1);
  set(slider, { "aria-valuetext": stamp(moment(), isFine()) });
  if (document.activeElement !== $("moment")) $("moment").value = stamp(moment(), isFine());
  set($("moment"), { size: $("moment").value.length });
  set($("live"), { "aria-pressed": !view.at });
  $("whole").hidden = !view.from && !view.to;
  const saved = graph.overview.saved.map(([name, time]) => [iso(time), clip(name, 40)]).reverse();
  offer($("saved"), [["", "Snapshots"], ...saved], saved.some(([time]) => time === view.at) ? view.at : "");
  $("saved").hidden = !saved.length;
});

const jump = (changes) => (play(false), go(changes));
const pointed = ({ clientX }) => (clientX - $("track").getBoundingClientRect().left) / $("track").clientWidth;

slider.addEventListener("input", () => (play(false), seek(slider.value / slider.max)));
slider.addEventListener("pointermove", (event) => {
  const {
    bins,
    window: [start, end],
  } = graph.overview;
  const [steps, failed] = bins[clamp(Math.floor(pointed(event) * bins.length), 0, bins.length - 1)];
  const time = stamp(start + pointed(event) * (end - start), isFine());
  slider.title = `${time}\n${counted(steps, "step")}${failed ? `, ${failed} failed` : ""}`;
});
slider.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const [start, end] = graph.overview.window;
    zoom(Math.exp(clamp(event.deltaY, -100, 100) * 0.004), start + pointed(event) * (end - start));
  },
  { passive: false },
);
$("moment").addEventListener("change", ({ target }) => {
  const time = parse(target.value);
  target.setCustomValidity(time === null ? "Write it like 2024-05-01 12:00" : "");
  if (!target.reportValidity()) return;
  target.blur();
  jump({ at: iso(time) });
});
$("play").addEventListener("click", () => play(!playing));
$("speed").addEventListener("click", () => {
  speed = SPEEDS[(SPEEDS.indexOf(speed) + 1) % SPEEDS.length];
  fill($("speed"), `${speed}×`);
});
$("live").addEventListener("click", () => jump(view.at ? { at: null, to: null } : { at: iso(moment()) }));
$("saved").addEventListener("change", ({ target: { value } }) => {
  if (value) jump({ clock: "recorded", at: value, from: null, to: null });
});
$("whole").addEventListener("click", () => change({ from: null, to: null }));
$("wider").addEventListener("click", () => zoom(3, moment()));
$("narrower").addEventListener("click", () => zoom(1 / 3, moment()));
addEventListener("keydown", (event) => {
  if (event.key !== " " || $("timeline").hidden || !event.target.matches("body, circle, #slider")) return;
  event.preventDefault();
  play(!playing);
});
addEventListener("popstate", () => play(false));
addEventListener("resize", refresh);
