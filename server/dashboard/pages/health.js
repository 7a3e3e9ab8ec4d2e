// Failures and latency over time, findings, and drift.

import { andEqual, sql } from "../api.js";
import { chart } from "../charts.js";
import { badge, code, column, empty, figure, h, note, stat, stats, table } from "../dom.js";
import { compact, count, counted, dollars, duration, iso, moment, percent, score, shortDay } from "../format.js";
import { panel, shared } from "../panel.js";
import { address, chips, filterLink, heading, link, picker, sessionLink, tabs, visit } from "../route.js";
import { axisOf, bySlice, rangeOf, spanOf } from "../span.js";

/** @typedef {import("../dom.js").Row} Row */
/** @typedef {import("../route.js").Route} Route */
/** @typedef {import("../charts.js").Charts} Charts */
/** @typedef {ReturnType<typeof spanOf>} Span */

/** Panes older than five minutes are ten minutes wide. @type {import("../span.js").Ranges} */
export const RANGES = {
  "5m": [300, 10],
  "1h": [3600, 600],
  "6h": [21600, 600],
  "24h": [86400, 1800],
  "7d": [604800, 14400],
};
const CLASSES = [
  ["timeouts", "TIMEOUT", "Timeout", "red"],
  ["tool_errors", "TOOL_ERROR", "Tool error", "orange"],
  ["empty_outputs", "EMPTY_OUTPUT", "Empty", "teal"],
  ["model_errors", "MODEL_ERROR", "Model error", "accent"],
  ["truncated", "TRUNCATED", "Truncated", "amber"],
  ["low_scores", "SCORE_LOW", "Low score", "violet"],
  ["slow", "SLOW", "Slow", "grey"],
];
const COUNTS = ["steps", "failed_calls", ...CLASSES.map(([name]) => name)].map((name) => `h['${name}'] AS ${name}`);
const PERCENTILES = [50, 95, 99].map((rank) => `h['p${rank}_ms'] AS p${rank}`);
/** The classes that the table of tools, and that of models, has a column for. */
const CLASSES_OF = {
  tool: ["timeouts", "tool_errors", "empty_outputs", "low_scores", "slow"],
  model: ["timeouts", "model_errors", "truncated", "low_scores"],
};
const MOST_ROWS = 100;
/** A finding with this signature stands for many. */
const MANY_ERRORS = "many different errors";

/** @type {(route: Route, span: Span, keys: string, groups: string, rest?: string) => Promise<Row[]>} */
const figuresBy = (route, { since, until }, keys, groups, rest = "") =>
  sql(
    `SELECT * EXCEPT (h), ${COUNTS}, ${PERCENTILES} FROM (
       SELECT ${keys}, health(failure_class, duration_ms, steps) AS h FROM panes
       WHERE start >= $since AND start < $until${andEqual(route, "agent", "tool", "model")} ${groups}
     ) ${rest}`,
    { ...route, since, until },
  );

/** @param {Route} route */
export function health(route) {
  const range = rangeOf(RANGES, route.range, "24h");
  const [agents, tools] = [picker("Agent", "agent"), picker("Tool", "tool")];
  const span = () => spanOf(RANGES[range], route.until);
  const overTime = shared(async () => {
    const now = span();
    const slices = await figuresBy(route, now, `date_bin(${now.interval}, start) AS slice`, "GROUP BY 1");
    const newest = slices.length
      ? null
      : (await sql("SELECT max(max_ts) AS ts FROM files WHERE kind = 'records'"))[0].ts;
    return { ...now, slices, newest };
  });
  const order = `ORDER BY failed_calls DESC, steps DESC, 1, 2 LIMIT ${MOST_ROWS}`;
  return [
    heading(
      "Health",
      chips("model", "until"),
      agents.element,
      tools.element,
      tabs("Range", "range", Object.keys(RANGES), range),
    ),
    panel({ size: "bare" }, overTime, ({ slices, newest }) => (slices.length ? totals(slices) : noSteps(newest))),
    panel({ title: "Failures by class", size: "half" }, overTime, (data, charts) => failures(route, data, charts)),
    panel({ title: "Latency of calls", size: "half" }, overTime, (data, charts) => latency(route, data, charts)),
    panel({ title: "Findings" }, () => loadFindings(route), findings),
    panel(
      { title: "By agent and tool" },
      () => figuresBy(route, span(), "agent, tool", "AND model IS NULL GROUP BY 1, 2", order),
      (rows) => {
        agents.offer(rows.map((row) => row.agent));
        tools.offer(rows.map((row) => row.tool));
        return byCallee("tool", { range, until: route.until }, rows);
      },
    ),
    panel(
      { title: "By agent and model" },
      () => figuresBy(route, span(), "agent, model", "AND model IS NOT NULL GROUP BY 1, 2", order),
      (rows) => {
        agents.offer(rows.map((row) => row.agent));
        return byCallee("model", { range, until: route.until }, rows);
      },
    ),
    panel({ title: "Scores against their baselines" }, () => loadDrift(route), drift),
  ];
}

/** @param {string | null} newest */
function noSteps(newest) {
  if (newest) {
    const back = link({ until: newest }, "Show the day up to it");
    return empty("No steps in this range", `The newest step of any agent is from ${moment(newest)} UTC. `, back, ".");
  }
  const post = code(`curl ${location.origin}/v1/steps --data-binary @steps.jsonl`);
  return empty(
    "No steps yet",
    "Send a log with ",
    post,
    ", or set ",
    code(`OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`),
    " for an agent.",
  );
}

/** @param {Row[]} slices */
function totals(slices) {
  /** @param {(row: Row) => number} of */
  const sum = (of) => slices.reduce((total, row) => total + of(row), 0);
  const steps = sum((row) => row.steps);
  const failed = sum((row) => row.failed_calls);
  const worst = slices.reduce((a, b) => ((b.p95 ?? -1) > (a.p95 ?? -1) ? b : a));
  return stats(
    stat("Steps", count(steps)),
    stat("Failed calls", percent(failed / steps), `${count(failed)} of those steps`),
    stat("Timeouts", count(sum((row) => row.timeouts)), `and ${count(sum((row) => row.slow))} slow calls`),
    stat(
      "Highest P95",
      duration(worst.p95),
      worst.p95 !== null && `at ${moment(worst.slice).slice(11, 16)} on ${shortDay(worst.slice)}`,
    ),
  );
}

/** @type {(route: Route, span: Span, list: string) => (start: number) => void} */
const toSessions =
  ({ agent, tool, model }, { width }, list) =>
  (start) =>
    visit(address({ page: "sessions", list, agent, tool, model, since: iso(start), until: iso(start + width) }));

/** @type {(route: Route, data: Span & { slices: Row[] }, charts: Charts) => HTMLElement} */
function failures(route, data, charts) {
  const { starts, slices, width } = data;
  if (!slices.some((row) => CLASSES.some(([name]) => row[name])))
    return empty("No failures", "Nothing failed or was slow in this range.");
  /** @type {import("../charts.js").Series[]} */
  const series = CLASSES.map(([name, , label, color]) => ({
    label,
    color,
    shape: "bar",
    values: bySlice(starts, slices, name, 0),
  }));
  const onPick = toSessions(route, data, "failed");
  return chart(charts, {
    name: "Failures by class",
    xs: starts,
    range: axisOf(starts, width),
    series: series.reverse(),
    show: count,
    showTick: compact,
    onPick,
  });
}

/** @type {(route: Route, data: Span & { slices: Row[] }, charts: Charts) => HTMLElement} */
function latency(route, data, charts) {
  const { starts, slices, width } = data;
  if (slices.every((row) => row.p50 === null))
    return empty("No durations", "Log ", code("duration_ms"), " with tool and model calls to see percentiles.");
  const lines = [
    ["p99", "violet"],
    ["p95", "accent"],
    ["p50", "teal"],
  ];
  const series = lines.map(([name, color]) => ({
    label: name.toUpperCase(),
    color,
    values: bySlice(starts, slices, name),
  }));
  const onPick = toSessions(route, data, "slowest");
  return chart(charts, {
    name: "Latency of calls",
    xs: starts,
    range: axisOf(starts, width),
    series,
    show: duration,
    onPick,
  });
}

/** @type {(callee: "tool" | "model", span: Route, rows: Row[]) => import("../dom.js").Content} */
function byCallee(callee, span, rows) {
  /** @type {(row: Row, more: Route, text: string) => HTMLElement} */
  const down = (row, more, text) =>
    link({ page: "sessions", ...span, agent: row.agent, [callee]: row[callee], ...more }, text);
  /** @type {(row: Row, name: string, kind: string) => string | HTMLElement} */
  const ofClass = (row, name, kind) => {
    /** @type {Route} */
    const list =
      kind === "SLOW" ? { list: "slowest" } : kind === "SCORE_LOW" ? { list: "low_scores" } : { failure_class: kind };
    return row[name] ? down(row, list, count(row[name])) : h("span", "muted zero", "0");
  };
  const columns = [
    column("Agent", ({ agent }) => filterLink({ agent }, agent)),
    column(callee === "tool" ? "Tool" : "Model", ({ agent, [callee]: name }) =>
      name === null ? h("span", "muted", "no call") : filterLink({ agent, [callee]: name }, name),
    ),
    figure(callee === "tool" ? "Steps" : "Calls", (row) => count(row.steps)),
    figure("Failed", (row) => percent(row.failed_calls / row.steps)),
    ...CLASSES.filter(([name]) => CLASSES_OF[callee].includes(name)).map(([name, kind, label]) =>
      figure(label, (row) => ofClass(row, name, kind)),
    ),
    ...["p50", "p95", "p99"].map((name) =>
      figure(name.toUpperCase(), (row) =>
        row[name] === null ? duration(null) : down(row, { list: "slowest" }, duration(row[name])),
      ),
    ),
  ];
  const more =
    rows.length === MOST_ROWS && note(`These are the ${MOST_ROWS} with the most failures. Pick an agent for others.`);
  return rows.length ? [table(columns, rows), more] : empty(`No ${callee} calls in this range`);
}

/** @param {Route} route */
const loadFindings = (route) =>
  sql(
    `WITH answers AS (
       SELECT agent AS of_agent, target_module, finding_class, finding_signature, last_value(id ORDER BY created_at) AS id
       FROM suggestions GROUP BY 1, 2, 3, 4
     )
     SELECT last_findings.*, id, status FROM last_findings
     LEFT JOIN answers ON of_agent = agent AND target_module = coalesce(tool, 'agent') AND finding_class = failure_class
       AND (finding_signature IS NOT DISTINCT FROM signature) AND NOT non_production
     LEFT JOIN (SELECT suggestion_id, status FROM rollouts) ON suggestion_id = id
     WHERE true${andEqual(route, "agent", "tool", "model")}
     ORDER BY non_production, harm DESC, failed_sessions DESC, sessions DESC, steps DESC, agent, tool, signature LIMIT 20`,
    route,
  );

/** @param {Row} finding */
export function sessionsOf({ agent, tool, capability, model, failure_class, signature, since }) {
  const all = { page: "sessions", agent, since };
  if (failure_class === "LOOP") return { ...all, list: "loops" };
  if (failure_class === "SCORE_LOW") return { ...all, list: "low_scores", capability, model };
  return { ...all, tool, model, failure_class, error_signature: signature === MANY_ERRORS ? null : signature };
}

/** @param {Row} finding */
function harmOf({ failed_sessions: failed, wasted_usd: wasted, score: scoreWith, score_without: scoreWithout }) {
  const lines = [
    failed >= 1 && `${counted(Math.round(failed), "more session")} failed`,
    wasted > 0 && `${dollars(wasted)} wasted`,
    scoreWith !== null && scoreWith < scoreWithout && `score ${score(scoreWith)} against ${score(scoreWithout)}`,
  ].filter(Boolean);
  return lines.length ? lines.map((line) => h("div", "", line)) : h("span", "muted", "none seen");
}

/** @param {Row[]} rows */
function findings(rows) {
  if (!rows.length) return empty("No findings", "A failure that keeps happening shows here, with what to do about it.");
  const columns = [
    column("Class", (row) => [
      badge(row.failure_class),
      " ",
      row.non_production && h("span", "badge", row.environment),
    ]),
    column(
      "What keeps failing",
      (row) => [
        h(
          "div",
          "strong",
          `${row.agent} / ${row.tool ?? (row.failure_class === "SCORE_LOW" ? row.signature : row.model)}`,
        ),
        h("div", "logged", row.example),
        row.concentrated_in && h("div", "", `Concentrated in ${row.concentrated_in}`),
        row.comparison && h("div", "", row.comparison),
        h("div", "muted", row.next_step),
      ],
      "wide",
    ),
    column("Harm", harmOf, "nowrap"),
    figure("Sessions", (row) => link(sessionsOf(row), count(row.sessions))),
    figure("Share", (row) => percent(row.share)),
    column("Example", (row) => sessionLink(row.example_session), "id"),
    column(
      "Suggestion",
      ({ id, status }) => (id ? [link({ page: "suggestion", id }, id), " ", status && badge(status)] : "–"),
      "nowrap",
    ),
  ];
  return [
    table(columns, rows),
    note(
      `By harm, against like sessions without it, from ${moment(rows[0].since)} to ${moment(rows[0].found_at)} UTC.`,
    ),
  ];
}

/** @param {Route} route */
async function loadDrift(route) {
  const order = "ORDER BY status = 'drifting' DESC, sessions DESC, agent, capability LIMIT 12";
  const rows = await sql(`SELECT * FROM drift WHERE true${andEqual(route, "agent")} ${order}`, route);
  const chosen = rows.find((row) => row.capability === route.capability) ?? rows[0];
  const span = spanOf([28 * 86400, 86400], route.until);
  const query = `SELECT date_trunc('day', start) AS slice, sum(score_sum) / 1e4 / sum(sessions) AS mean FROM score_panes
                 WHERE agent = $agent AND capability = $capability AND start >= $since GROUP BY 1 HAVING sum(sessions) > 0`;
  return { rows, chosen, starts: span.starts, days: chosen ? await sql(query, { ...chosen, since: span.since }) : [] };
}

/** @type {(data: Awaited<ReturnType<typeof loadDrift>>, charts: Charts) => HTMLElement} */
function drift({ rows, chosen, starts, days }, charts) {
  if (!chosen) return empty("No scores", "Log ", code("eval_score"), " for a session, and its agent gets a baseline.");
  const columns = [
    column("Agent and capability", ({ agent, capability }) =>
      filterLink({ agent, capability }, `${agent} / ${capability}`),
    ),
    column("Status", (row) => badge(row.status)),
    figure("Baseline", (row) => score(row.baseline)),
    figure("Recent", (row) => score(row.recent)),
    figure("Sessions", ({ agent, capability, sessions, period }) => [
      link(
        { page: "sessions", list: "low_scores", agent, capability, range: period === "15m" ? "1h" : period },
        count(sessions),
      ),
      h("span", "muted", ` in ${period}`),
    ]),
  ];
  const { agent, capability } = chosen;
  const plot = chart(charts, {
    name: "Mean score by day",
    xs: starts,
    range: axisOf(starts, 86400),
    series: [
      { label: `${agent} / ${capability}`, color: "accent", values: bySlice(starts, days, "mean") },
      { label: "Baseline", color: "grey", shape: "dashed", values: starts.map(() => chosen.baseline) },
    ],
    show: score,
    isDaily: true,
    leastSpan: 0.1,
    onPick: (day) =>
      visit(
        address({ page: "sessions", list: "low_scores", agent, capability, since: iso(day), until: iso(day + 86400) }),
      ),
  });
  return h("div", "pair", table(columns, rows), plot);
}
