// Load against the providers' limits.

import { sql } from "../api.js";
import { chart } from "../charts.js";
import { code, column, empty, figure, h, meter, note, table } from "../dom.js";
import { compact, count, counted, percent } from "../format.js";
import { panel, shared } from "../panel.js";
import { filterLink, heading, tabs } from "../route.js";
import { axisOf, bySlice, rangeOf, spanOf } from "../span.js";

/** @typedef {import("../dom.js").Row} Row */

/** @type {import("../span.js").Ranges} */
const RANGES = { "1h": [3600, 60], "24h": [86400, 600], "7d": [604800, 3600], "28d": [2419200, 86400] };
const CAPACITY =
  "SELECT * FROM capacity ORDER BY runs_out_on NULLS LAST, headroom NULLS LAST, provider, measure LIMIT 200";

/** @param {string} measure */
const named = (measure) => (measure === "concurrency" ? "calls at once" : `${measure.replace("_", " ")} a minute`);

/** @param {import("../route.js").Route} route */
export function capacity(route) {
  const [range, rooms] = [rangeOf(RANGES, route.range, "28d"), shared(() => sql(CAPACITY))];
  async function loadPeaks() {
    const [all, { since, starts, width, interval }] = [await rooms(), spanOf(RANGES[range])];
    // The measure goes into SQL, so it comes from a row and not from the URL.
    const chosen = all.find((row) => row.provider === route.provider && row.measure === route.measure) ?? all[0];
    const query = `SELECT date_bin(${interval}, "minute") AS slice, sum(untimed_requests) AS untimed,
                          max(${chosen?.measure ?? "requests"}) AS peak
                   FROM load_by_minute WHERE "minute" >= $since${chosen ? " AND provider = $provider" : ""} GROUP BY 1`;
    return { chosen, starts, width, slices: await sql(query, { since, provider: chosen?.provider }) };
  }
  return [
    heading("Capacity", tabs("Range", "range", Object.keys(RANGES), range)),
    panel({ title: "The busiest minute" }, loadPeaks, peaks),
    panel({ title: "Headroom" }, rooms, headroom),
  ];
}

/** @type {(data: { chosen?: Row, starts: number[], width: number, slices: Row[] }, charts: import("../charts.js").Charts) => import("../dom.js").Content} */
function peaks({ chosen, starts, width, slices }, charts) {
  const untimed = slices.reduce((sum, row) => sum + row.untimed, 0);
  const leftOut =
    untimed > 0 && note(`${counted(untimed, "request")} had no `, code("timestamp"), ", and so make no peaks.");
  if (!chosen) return [empty("No load yet", "It is counted from steps that have a timestamp of their own."), leftOut];
  /** @type {import("../charts.js").Series[]} */
  const series = [{ label: "Peak", color: "accent", shape: "bar", values: bySlice(starts, slices, "peak", 0) }];
  if (chosen.declared_limit)
    series.push({ label: "Limit", color: "red", shape: "dashed", values: starts.map(() => chosen.declared_limit) });
  const plot = chart(charts, {
    name: "Peak load",
    xs: starts,
    range: axisOf(starts, width),
    series,
    show: count,
    showTick: compact,
    isDaily: width === 86400,
  });
  return [h("p", "strong", `${chosen.provider}: ${named(chosen.measure)}`), plot, leftOut];
}

/** @param {Row[]} rows */
function headroom(rows) {
  const declare = ["Declare limits under ", code("providers"), " in ", code("prices.yaml"), " to see their headroom."];
  if (!rows.length) return empty("No limits", declare);
  /** @param {Row} row */
  const used = ({ headroom }) =>
    headroom === null
      ? h("span", "muted", "no limit")
      : meter(1 - headroom, headroom < 0.1 ? "bad" : headroom < 0.3 ? "warn" : "");
  /** @param {Row} row */
  const runsOut = ({ headroom, runs_out_on, growth_per_day }) => {
    if (headroom === null) return "–";
    return runs_out_on
      ? h("span", "warning", headroom <= 0 ? "reached" : runs_out_on)
      : h("span", "muted", growth_per_day === null ? "no trend yet" : "not in sight");
  };
  const columns = [
    column("Provider", ({ provider, measure }) => filterLink({ provider, measure }, provider)),
    column("Measure", (row) => named(row.measure)),
    column("Used", used, "bar"),
    figure("Peak", (row) => count(row.peak)),
    figure("Limit", (row) => count(row.declared_limit)),
    figure("Headroom", (row) => percent(row.headroom)),
    figure("Growth a day", (row) => percent(row.growth_per_day)),
    figure("Runs out", runsOut),
  ];
  return [
    table(columns, rows),
    note("The peak is the busiest minute of the last week. ", rows.every((row) => row.headroom === null) && declare),
  ];
}
