// The stretch of time that a page shows, cut into slices.

import { now } from "./api.js";
import { iso, seconds } from "./format.js";

/** @typedef {import("./dom.js").Row} Row */
/** By name: its length and its slices, in seconds. @typedef {Record<string, [number, number]>} Ranges */

/** @type {(ranges: Ranges, name: string | undefined, usual: string) => string} */
export const rangeOf = (ranges, name, usual) => (name && Object.hasOwn(ranges, name) ? name : usual);

/**
 * It ends with the slice that holds `end`, or else the present.
 * @param {[number, number]} range
 * @param {string} [end]
 */
export function spanOf([length, width], end) {
  const until = (Math.floor(((end && seconds(end)) || now()) / width) + 1) * width;
  const starts = Array.from({ length: length / width }, (_, at) => until - length + at * width);
  return { since: iso(until - length), until: iso(until), width, starts, interval: `INTERVAL '${width} seconds'` };
}

/**
 * One value for each slice, from rows that have a `slice`.
 * @type {(starts: number[], rows: Row[], name: string, absent?: number | null) => (number | null)[]}
 */
export function bySlice(starts, rows, name, absent = null) {
  const known = new Map(rows.map((row) => [seconds(row.slice), row[name]]));
  return starts.map((start) => known.get(start) ?? absent);
}

/** With room for the first and the last bar. @type {(starts: number[], width: number) => [number, number]} */
export const axisOf = (starts, width) => [starts[0] - width / 2, starts[starts.length - 1] + width / 2];
