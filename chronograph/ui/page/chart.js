// A value over time, as a line of steps.

import { clamp, fill, svg } from "./dom.js";
import { brief, ticks } from "./format.js";

const BOX = { width: 360, left: 38, top: 8, base: 78, height: 96 };

/** Points are [time, value or null]. Returns the function that marks a moment, and the time at a pointer's event. */
export function chart(element, points) {
  const values = points.map(([, value]) => value).filter((value) => value !== null);
  const [start, end, low, high] = [points[0][0], points.at(-1)[0], Math.min(...values), Math.max(...values)];
  const x = (time) =>
    BOX.left + (end > start ? clamp((time - start) / (end - start), 0, 1) : 1) * (BOX.width - BOX.left);
  const y = (value) =>
    BOX.base - (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5) * (BOX.base - BOX.top);
  const line = (part) =>
    part
      .map(([time, value], index) => {
        const joined = index > 0 && part[index - 1][1] !== null;
        const onward = joined ? `H${x(time)}` : "";
        return value === null ? onward : joined ? `${onward}V${y(value)}` : `M${x(time)},${y(value)}h0`;
      })
      .join("");

  const past = svg("path", { class: "line" });
  const dot = svg("circle", { r: 3.5 });
  element.setAttribute("viewBox", `0 0 ${BOX.width} ${BOX.height}`);
  fill(
    element,
    [...new Set([low, high])].map((value) => [
      svg("path", { class: "grid", d: `M${BOX.left},${y(value)}H${BOX.width}` }),
      svg("text", { x: BOX.left - 6, y: y(value) + 3.5, "text-anchor": "end" }, brief(value)),
    ]),
    ticks(start, end, 4.5)
      .filter(([time]) => x(time) < BOX.width - 14)
      .map(([time, text]) => svg("text", { x: x(time), y: BOX.height - 2, "text-anchor": "middle" }, text)),
    svg("path", { class: "line later", d: line(points) }),
    past,
    dot,
  );
  return {
    mark(moment) {
      const taken = points.filter(([time]) => time <= moment);
      const value = taken.at(-1)?.[1] ?? null;
      past.setAttribute("d", line([...taken, [moment, value]]));
      dot.setAttribute("visibility", value === null ? "hidden" : "visible");
      if (value !== null) dot.setAttribute("transform", `translate(${x(moment)},${y(value)})`);
    },
    timeAt({ clientX }) {
      const { left, width } = element.getBoundingClientRect();
      const part = (((clientX - left) / width) * BOX.width - BOX.left) / (BOX.width - BOX.left);
      return Math.round(start + clamp(part, 0, 1) * (end - start));
    },
  };
}
