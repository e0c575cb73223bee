// Numbers, times and addresses as text. Times are microseconds since 1970, and are shown in UTC.

import { clamp } from "./dom.js";

export const SECOND = 1e6;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MONTH = 30.44 * DAY;
const LAST_SECOND = 253_402_300_799;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => exact.format(value);
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

export function brief(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-3)) return value.toExponential(1);
  return size >= 100 && size < 1e4 ? number(Math.round(value)) : compact.format(value);
}

export const kindOf = (address) => address.slice(0, address.indexOf("/"));
export const keyOf = (address) => address.slice(address.indexOf("/") + 1);
export const fieldName = (pointer) =>
  pointer
    .slice(1)
    .split("/")
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"))
    .join(".");

export function clip(text, limit) {
  const characters = [...text];
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : text;
}

export function iso(micros) {
  const whole = Math.floor(micros / SECOND);
  // After the year 2255 a double no longer holds every microsecond, and may round past a second or the year 9999.
  const fraction = String(clamp(Math.round(micros - whole * SECOND), 0, SECOND - 1)).padStart(6, "0");
  const second = new Date(Math.min(whole, LAST_SECOND) * 1000).toISOString().slice(0, 19);
  return `${second}${`.${fraction}`.replace(/\.?0+$/, "")}Z`;
}

/** Reads ISO 8601, from a bare date up. Gives null for anything else. */
export function parse(text) {
  const found = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)?)?(Z|[+-]\d\d:\d\d)?$/.exec(text?.trim() ?? "");
  if (!found) return null;
  const [, day, minute = "00:00", second = ":00", fraction = "0", zone = "Z"] = found;
  const millis = Date.parse(`${day}T${minute}${second}${zone}`);
  return Number.isNaN(millis) ? null : millis * 1000 + Math.round(Number(fraction) * SECOND);
}

/** With `precise`, to the millisecond. */
export function stamp(micros, precise = false) {
  const [whole, fraction = ""] = iso(micros).slice(0, -1).replace("T", " ").split(".");
  return precise ? `${whole}.${fraction.padEnd(3, "0").slice(0, 3)}` : whole;
}

const STRIDES = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500].map((count) => count * 1000),
  ...[1, 2, 5, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
].sort((a, b) => a - b);
const MONTH_STRIDES = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 12000, 60000];

/** At most about `count` round times between two others, as [time, text]. */
export function ticks(start, end, count) {
  const least = (end - start) / count;
  const stride = STRIDES.find((one) => one >= least);
  const found = [];
  if (stride) {
    for (let time = Math.ceil(start / stride) * stride; time <= end; time += stride) {
      const date = new Date(time / 1000);
      const text = stamp(time, true).slice(11, stride < SECOND ? 23 : stride < MINUTE ? 19 : 16);
      found.push([time, time % DAY ? text : `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`]);
    }
    return found;
  }
  const months = MONTH_STRIDES.find((one) => one * MONTH >= least) ?? MONTH_STRIDES.at(-1);
  const first = new Date(start / 1000).getUTCFullYear() * 12;
  for (let month = first - (first % months); ; month += months) {
    const time = new Date(0).setUTCFullYear(0, month, 1) * 1000;
    if (time > end) return found;
    if (time >= start) found.push([time, month % 12 ? MONTHS[month % 12] : String(month / 12)]);
  }
}
