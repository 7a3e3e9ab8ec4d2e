// One suggestion, from its finding through the verdicts to its rollout.

import { get } from "../api.js";
import { chart } from "../charts.js";
import { confirmAct } from "../dialog.js";
import { badge, column, empty, facts, figure, h, meter, note, stat, stats, table } from "../dom.js";
import { count, counted, dollars, duration, moment, percent, score, valueText } from "../format.js";
import { panel, reloadPanels, shared } from "../panel.js";
import { filterLink, heading, link, sessionLink } from "../route.js";
import { changeList } from "./changes.js";
import { sessionsOf } from "./health.js";

/** @typedef {import("../dom.js").Row} Row */
/** @typedef {import("../dom.js").Content} Content */
/** @typedef {import("../charts.js").Charts} Charts */

/** @type {(share: number | null) => string} */
const share = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
/** Any other built-in measure is a share. @type {Record<string, (value: number | null) => string>} */
const UNITS = { score, cost: dollars, latency: duration };
/** @type {(value: number | null) => string} */
const plain = (value) => value?.toLocaleString("en-US", { maximumSignificantDigits: 4 }) ?? "–";
/** Only a metric of the user's says which way is better. @param {Row} metric */
const unitOf = (metric) => (metric.better ? plain : (UNITS[metric.measure] ?? share));
const BETTER_HIGH = ["score", "failure_free"];
/** @param {string} measure */
const nameOf = (measure) => (measure === "cost" ? "cost per success" : measure.replaceAll("_", " "));

/** @param {import("../route.js").Route} route */
export function suggestion({ id = "", measure }) {
  const load = shared(() => get(`v1/suggestions/${encodeURIComponent(id)}`));
  return [
    heading([link({ page: "changes" }, "Changes"), ` / ${id}`]),
    panel({}, () => get(`v1/suggestions/${encodeURIComponent(id)}`), overview),
    panel({ title: "1. Why it was made" }, load, origin),
    panel({ title: "2. What the anchors said" }, load, (all) => all.decisions.map(decision)),
    panel({ title: "3. What the sessions showed" }, load, (all, charts) =>
      rollout(all, measure ?? all.verification, charts),
    ),
  ];
}

/** @param {Row} all */
function overview(all) {
  const last = all.rollout.at(-1);
  const title = h(
    "div",
    "step-head",
    h("strong", "large", `${all.agent} / ${all.target_module}`),
    badge(all.standing?.[0] ?? last?.status ?? all.decision),
    all.high_risk && badge("high risk"),
  );
  const state = h("p", "muted", all.standing?.[1] ?? last?.reason ?? all.decisions.at(-1).reason);
  return h(
    "div",
    "split",
    h("div", "", title, changeList(all.old_values, all.parameters), state),
    h("div", "actions", actions(all)),
  );
}

/** @param {Row} all */
function actions({ id, agent, decision, decisions, rollout, standing, is_in_force }) {
  const phase = rollout.at(-1)?.phase;
  const [isRunning, isOpen] = [
    ["canary", "even"].includes(phase),
    [undefined, "waiting", "canary", "even"].includes(phase),
  ];
  /** @type {(action: string, verb: string, kind: string, effect: string) => HTMLElement} */
  const button = (action, verb, kind, effect) => {
    const act = { action, title: `${action} ${id}?`, effect, path: `v1/suggestions/${encodeURIComponent(id)}/${verb}` };
    return h(
      "button",
      { className: kind, onclick: () => confirmAct({ ...act, takesReason: kind === "danger" }).then(reloadPanels) },
      action,
    );
  };
  const undone = isRunning
    ? `Its rollout stops, and every session of ${agent} gets the promoted config.`
    : `${agent} returns to the config before it.`;
  return [
    isOpen &&
      decisions.at(-1).decision === "hold" &&
      button("Approve", "approve", "primary", "The anchors are asked again, and a rollout must still prove it."),
    (phase === "waiting" || (!phase && decision !== "reject" && [undefined, "waiting"].includes(standing?.[0]))) &&
      button("Reject", "reject", "danger", "It will not be tried."),
    (isRunning || is_in_force) && button("Roll back", "rollback", "danger", undone),
  ];
}

/** @param {Row} all */
function origin({ finding, source, trigger, justification, expected_gain, risk, verification, cost_usd }) {
  const found = finding && [
    h(
      "div",
      "",
      badge(finding.failure_class),
      " in ",
      link(sessionsOf(finding), counted(finding.sessions, "session")),
      ", such as ",
      sessionLink(finding.example_session),
    ),
    h("div", "logged", finding.example),
  ];
  return facts([
    ["Finding", found],
    ["From", source],
    ["Trigger", trigger],
    ["Figures", justification],
    ["Expected gain", expected_gain],
    ["Risk", risk],
    ["Verified by", `${verification.replaceAll("_", " ")}, at a cost of ${dollars(cost_usd)}`],
  ]);
}

/** @type {(past: Row, at: number, all: Row[]) => HTMLElement} */
function decision(past, at, all) {
  /** @param {Row} verdict */
  const grounds = ({ anchor, reason, evidence }) => {
    const names = Object.keys(evidence[0] ?? {}).filter((name) => name !== "outcome");
    const rows =
      evidence.length > 0 &&
      table(
        names.map((name) => column(name, (row) => valueText(row[name]))),
        evidence,
        "grid",
      );
    const sql = Object.hasOwn(past.sql, anchor) && h("pre", "sql", past.sql[anchor]);
    return rows || sql
      ? [reason, h("details", "", h("summary", "muted", "Evidence and SQL"), rows, sql)]
      : h("span", "muted", reason);
  };
  const columns = [
    column("Anchor", (verdict) => verdict.anchor),
    column("Verdict", (verdict) => [badge(verdict.outcome), " ", verdict.shadow && badge("shadow")], "nowrap"),
    column("Reason", grounds, "wide"),
  ];
  const when = `${moment(past.written_at)} UTC, on commit ${past.commit}${past.person ? `, by ${past.person}` : ""}`;
  const summary = h(
    "summary",
    "",
    h("strong", "", `At its ${past.stage} `),
    badge(past.decision),
    h("span", "muted", ` ${when}`),
  );
  const open = at === all.findLastIndex((other) => other.stage === "proposal");
  /** @type {Row[]} */
  const spoken = past.verdicts.filter(
    (/** @type {Row} */ verdict) => verdict.outcome !== "approve" || verdict.evidence.length,
  );
  const silent = past.verdicts.flatMap((/** @type {Row} */ verdict) =>
    spoken.includes(verdict) ? [] : verdict.anchor,
  );
  const others = silent.length > 0 && h("p", "muted", `No objection from ${silent.join(", ")}.`);
  return h("details", { className: "decision", open }, summary, spoken.length > 0 && table(columns, spoken), others);
}

/** @type {(all: Row, measure: string, charts: Charts) => Content} */
function rollout({ rollout: states, verification, standing }, measure, charts) {
  if (standing)
    return empty("It needs no rollout", "Its trial is under ", link({ page: "lessons", state: "all" }, "Lessons"), ".");
  const last = states.at(-1);
  if (!last)
    return empty("It has had no rollout", "Only what the anchors approve, or pass as a canary, is tried on sessions.");
  // The watch after a promotion compares across time, so the chart ends with the split.
  const promotedAt = states.findIndex((/** @type {Row} */ state) => state.status === "promoted");
  /** @type {Row[]} */
  const checks = states.slice(0, promotedAt < 0 ? undefined : promotedAt + 1);
  const {
    trial_sessions: trial,
    control_sessions: control,
    left_out_sessions: leftOut,
    metrics,
  } = checks[checks.length - 1];
  const needed = last.status === "running" ? last.sessions_needed : null;
  const figures = stats(
    stat(
      "Sessions with the change",
      count(trial),
      last.status === "running" && `${percent(last.share)} of new sessions get it`,
    ),
    stat("Without it", count(control), leftOut > 0 && `and ${count(leftOut)} left out`),
    stat(
      "Still needed",
      count(needed),
      needed
        ? meter((trial + control) / (trial + control + needed))
        : last.status === "running"
          ? "no estimate yet"
          : `it is ${last.status.replace("_", " ")}`,
    ),
  );
  if (!metrics.length) return [figures, note("There is no estimate until each arm has enough settled sessions.")];
  const chosen = metrics.some((/** @type {Row} */ metric) => metric.measure === measure) ? measure : metrics[0].measure;
  return [figures, h("div", "pair", measures(metrics, chosen, verification), interval(checks, chosen, charts))];
}

/** @type {(metrics: Row[], chosen: string, verification: string) => HTMLElement} */
function measures(metrics, chosen, verification) {
  /** @type {(metric: Row, value: number) => string} */
  const show = (metric, value) => unitOf(metric)(value);
  /** @param {Row} metric */
  const name = ({ measure }) => [
    filterLink({ measure }, h("span", measure === chosen ? "strong" : "", nameOf(measure))),
    " ",
    measure === verification && badge("must improve"),
  ];
  const columns = [
    column("Measure", name),
    figure("Without", (metric) => show(metric, metric.control_mean)),
    figure("With", (metric) => show(metric, metric.trial_mean)),
    figure("Give or take", (metric) => show(metric, metric.half_width)),
  ];
  return table(columns, metrics, "");
}

/** @type {(checks: Row[], measure: string, charts: Charts) => HTMLElement} */
function interval(checks, measure, charts) {
  /** @type {Row[]} */
  const all = checks.flatMap((check) => check.metrics).filter((metric) => metric.measure === measure);
  const bySessions = new Map(all.map((metric) => [metric.control_sessions + metric.trial_sessions, metric]));
  const points = [...bySessions].sort(([a], [b]) => a - b);
  // One check would be a band with no width.
  if (points.length === 1) points.push([points[0][0] + 1, points[0][1]]);
  /** @param {number} widths */
  const line = (widths) =>
    points.map(([, metric]) => metric.trial_mean - metric.control_mean + widths * metric.half_width);
  const plot = chart(charts, {
    name: `Confidence interval of ${measure}`,
    xLabel: "sessions",
    xs: points.map(([sessions]) => sessions),
    series: [
      { label: "At most", color: "accent", shape: "edge", values: line(1) },
      { label: "Difference", color: "accent", values: line(0) },
      { label: "At least", color: "accent", shape: "edge", values: line(-1) },
      { label: "No change", color: "grey", shape: "dashed", values: points.map(() => 0) },
    ],
    show: unitOf(all[0]),
    leastSpan: 0,
  });
  const side = BETTER_HIGH.includes(measure) || all[0].better === "higher" ? "above" : "below";
  return h(
    "div",
    "",
    plot,
    note(
      `The change in ${nameOf(measure)}, as sessions came. It is proven better once the whole band is ${side} the dashed line.`,
    ),
  );
}
