// The sessions behind a figure.

import { andEqual, sql } from "../api.js";
import { badge, column, empty, field, figure, h, note, table } from "../dom.js";
import { count, duration, moment, score } from "../format.js";
import { panel } from "../panel.js";
import { address, chips, heading, sessionLink, tabs, toggles, visit } from "../route.js";
import { rangeOf, spanOf } from "../span.js";
import { RANGES } from "./health.js";

/** @typedef {import("../dom.js").Row} Row */
/** @typedef {import("../route.js").Route} Route */

const SHOWN = 100;
/** Past this many records, the slowest calls are those of the sampled sessions. */
const MOST_RECORDS = 1_000_000;

const SESSION = column("Session", (row) => sessionLink(row.session_id), "id");
const TIME = column("Time (UTC)", (row) => moment(row.ts), "nowrap");
const CALL = [
  SESSION,
  TIME,
  column("Agent and what it called", (row) => [row.agent, row.tool ?? row.model].filter(Boolean).join(" / ")),
  column("Class", (row) => badge(row.failure_class)),
  figure("Duration", (row) => duration(row.duration_ms)),
];

/** The newest sessions that meet a condition. Only a session's last summary counts.
 * @type {(condition: string) => (where: string, values: Row) => Promise<Row[]>} */
const newestSessions = (condition) => (where, values) =>
  sql(
    `WITH summaries AS (
       SELECT session_id, session_hash, commit_id, ended_at AS ts, coalesce(agent, 'default') AS agent,
              coalesce(capability, 'default') AS capability, model, score, loop_tool, loop_repeats
       FROM session_summaries WHERE ended_at >= $since
     ),
     met AS (SELECT * FROM summaries WHERE ts < $until AND ${condition}${where} ORDER BY ts DESC LIMIT ${10 * SHOWN})
     SELECT session_id, ts, agent, capability, model, score, loop_tool, loop_repeats FROM met
     LEFT ANTI JOIN (SELECT session_hash AS later_hash, commit_id AS later_commit FROM summaries)
       ON later_hash = session_hash AND later_commit > commit_id
     ORDER BY ts DESC, session_id LIMIT ${SHOWN}`,
    values,
  );
const SUMMARY = [
  SESSION,
  TIME,
  column("Agent and capability", (row) => `${row.agent} / ${row.capability}`),
  column("Model", (row) => row.model ?? "–"),
  figure("Score", (row) => score(row.score)),
];

/** @type {Record<string, { title: string, filters: string[], columns: import("../dom.js").Column[], load: (where: string, values: Row) => Promise<Row[]> }>} */
const LISTS = {
  failed: {
    title: "The newest failed calls",
    filters: ["agent", "tool", "model", "failure_class", "error_signature"],
    columns: [...CALL, column("Error", (row) => h("span", "logged", row.error_line), "wide")],
    load: (where, values) =>
      sql(
        `SELECT * FROM failed_calls WHERE ts >= $since AND ts < $until${where} ORDER BY ts DESC, session_id LIMIT ${SHOWN}`,
        values,
      ),
  },
  slowest: {
    title: "The slowest calls",
    filters: ["agent", "tool", "model"],
    columns: CALL,
    async load(filters, values) {
      // As in `panes`, a model has its requested name, and only its own calls.
      const where = filters.replace(/\bmodel = /, "tool IS NULL AND coalesce(requested_model, model) = ");
      const inRange =
        "SELECT sum(row_count) AS n FROM files WHERE kind = 'records' AND max_ts >= $since AND min_ts < $until";
      const isSample = (await sql(inRange, values))[0].n > MOST_RECORDS;
      return sql(
        `SELECT session_id, ts, agent, tool, model, coalesce(failure_class, 'OK') AS failure_class, duration_ms, ${isSample} AS is_sample
         FROM ${isSample ? "sampled_records" : "records"} WHERE ts >= $since AND ts < $until AND duration_ms IS NOT NULL${where}
         ORDER BY duration_ms DESC, session_id LIMIT ${SHOWN}`,
        values,
      );
    },
  },
  low_scores: {
    title: "The newest sessions with a low score",
    filters: ["agent", "capability", "model"],
    columns: SUMMARY,
    load: newestSessions("score < $classes_low_score"),
  },
  loops: {
    title: "The newest sessions that looped",
    filters: ["agent", "capability", "model"],
    columns: [...SUMMARY, column("Tool", (row) => row.loop_tool), figure("Repeats", (row) => count(row.loop_repeats))],
    load: newestSessions("loop_repeats IS NOT NULL"),
  },
};

/** @param {Route} route */
export function sessions(route) {
  const [name, range] = [
    Object.hasOwn(LISTS, route.list ?? "") ? route.list : "failed",
    rangeOf(RANGES, route.range, "24h"),
  ];
  const { title, filters, columns, load } = LISTS[name];
  const loadRows = () => {
    const span = spanOf(RANGES[range], route.until);
    const until = route.since && route.until ? route.until : span.until;
    return load(andEqual(route, ...filters), { ...route, since: route.since ?? span.since, until });
  };
  /** @param {Row[]} rows */
  const render = (rows) => {
    if (!rows.length) return empty("None in this range", "Widen the range, or remove a filter.");
    const sample =
      rows[0].is_sample && note("The range is large, so these come from one session in 64. A shorter one shows all.");
    return [table(columns, rows), rows.length === SHOWN && note(`Only the first ${count(SHOWN)} are shown.`), sample];
  };
  const ranges = toggles(
    "Range",
    Object.keys(RANGES).map((one) => [one, { range: one, since: "" }, one === range && !route.since]),
  );
  return [
    heading("Sessions", search(), tabs("List", "list", Object.keys(LISTS), name), ranges),
    h("div", "chips", chips(...filters, "since", "until")),
    panel({ title }, loadRows, render),
  ];
}

function search() {
  const input = h("input", { type: "search", placeholder: "Its id, then Enter", required: true });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    visit(address({ page: "session", id: input.value.trim() }));
  };
  return h("form", { onsubmit }, field("Go to a session", input));
}
