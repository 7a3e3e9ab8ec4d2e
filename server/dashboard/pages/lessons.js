// What rrsi has learned: lessons for agents, its own settings, and how far to trust its evaluator.

import { andEqual, sql } from "../api.js";
import { confirmAct } from "../dialog.js";
import { badge, code, column, empty, facts, figure, h, meter, note, stat, stats, table } from "../dom.js";
import { count, counted, moment, percent, score } from "../format.js";
import { panel, reloadPanels } from "../panel.js";
import { filterLink, heading, link, picker, sessionLink, tabs } from "../route.js";

/** @typedef {import("../dom.js").Row} Row */

const SHOWN = 20;
/** @type {Record<string, string>} */
const STATES = {
  open: "status IN ('waiting', 'trial', 'active')",
  waiting: "status = 'waiting'",
  trial: "status = 'trial'",
  active: "status = 'active'",
  ended: "status IN ('rejected', 'withdrawn')",
  all: "true",
};
const EVALUATOR = `SELECT *, auc >= $evaluator_min_auc AS counts, $evaluator_min_auc AS min_auc
                   FROM evaluators ORDER BY entry DESC LIMIT 1`;

/** @param {import("../route.js").Route} route */
export function lessons(route) {
  const [state, agents] = [Object.hasOwn(STATES, route.state ?? "") ? route.state : "open", picker("Agent", "agent")];
  const [ofAgent, skipped] = [andEqual(route, "agent"), /^\d{1,9}$/.test(route.skip ?? "") ? Number(route.skip) : 0];
  const counts = Object.entries(STATES).map(([name, condition]) => `count(*) FILTER (WHERE ${condition}) AS "${name}"`);
  const list = `SELECT * FROM lessons WHERE ${STATES[state]}${ofAgent}
                ORDER BY status <> 'waiting', length(id) DESC, id DESC LIMIT ${SHOWN + 1} OFFSET ${skipped}`;
  /** @param {Row[]} rows */
  const cards = (rows) => {
    agents.offer(rows.map((row) => row.agent));
    const advice = [
      "rrsi drafts one when sessions get past an error in the same way. Anyone can add one with ",
      code("rrsi lessons propose"),
      ".",
    ];
    const older = rows.length > SHOWN && note(filterLink({ skip: String(skipped + SHOWN) }, "Show older ones"));
    return rows.length ? [h("ol", "steps", rows.slice(0, SHOWN).map(card)), older] : empty("No lessons here", advice);
  };
  return [
    heading("Lessons", agents.element, tabs("State", "state", Object.keys(STATES), state)),
    panel({ size: "bare" }, () => sql(`SELECT ${counts} FROM lessons WHERE true${ofAgent}`, route), totals),
    panel({ size: "bare" }, () => sql(list, route), cards),
    panel(
      { title: "Settings that rrsi tuned", size: "half" },
      () => sql("SELECT * FROM tunings ORDER BY changed_at DESC LIMIT 20"),
      tunings,
    ),
    panel({ title: "The evaluator", size: "half" }, () => sql(EVALUATOR), evaluator),
  ];
}

/** @param {Row[]} rows */
const totals = ([row]) =>
  stats(
    stat("Waiting", count(row.waiting), "for a person to read them"),
    stat("On trial", count(row.trial), "half of the sessions get them"),
    stat("Active", count(row.active), "proven to help"),
    stat("Ended", count(row.ended), "rejected or withdrawn"),
  );

/** @param {Row} row */
function card(row) {
  const tenants = row.widened_by ? "every tenant" : row.tenant === null ? "no tenant" : `tenant ${row.tenant}`;
  const about = [row.kind.replace("_", " "), row.agent, tenants, row.capability, `from ${row.source}`];
  const title = link({ page: "suggestion", id: row.id }, h("strong", "logged", row.id));
  const head = h("div", "step-head", title, badge(row.status), h("span", "logged", about.filter(Boolean).join(" · ")));
  const sessions = row.sources.map((/** @type {string} */ id) => h("div", "logged", sessionLink(id)));
  const lines = facts([
    ["When", h("div", "logged", row.condition)],
    ["Do", h("div", "logged strong", row.action)],
    ["Verified by", h("div", "logged", row.verification)],
    [
      "Learned from",
      sessions.length > 0 && h("details", "", h("summary", "", counted(sessions.length, "session")), sessions),
    ],
    ["State", h("span", "muted", row.reason)],
  ]);
  return h(
    "li",
    "panel lesson",
    h("div", "split", head, h("div", "actions", actions(row))),
    lines,
    row.confidence !== null && results(row),
  );
}

/** @param {Row} row */
function results(row) {
  /** @type {(change: number | null, scale?: number, unit?: string) => string} */
  const signed = (change, scale = 1, unit = "") =>
    change === null ? "–" : `${change < 0 ? "−" : "+"}${Math.abs(scale * change).toFixed(unit ? 1 : 2)}${unit}`;
  return stats(
    stat("Confidence", percent(row.confidence), meter(row.confidence)),
    stat(
      "Success",
      signed(row.success_change, 100, " points"),
      `${count(row.sessions_with)} sessions against ${count(row.sessions_without)}`,
    ),
    stat("Errors a session", signed(row.errors_change), `and retries ${signed(row.retries_change)}`),
    stat("Quality", score(row.quality), `used in ${percent(row.use_rate)}`),
  );
}

/** @param {Row} row */
function actions({ id, agent, status, widened_by }) {
  /** @type {(action: string, path: string, kind: string, effect: string) => HTMLElement} */
  const button = (action, path, kind, effect) => {
    const act = { action, title: `${action} ${id}?`, effect, path: `v1/${path}`, takesReason: kind === "danger" };
    return h("button", { className: kind, onclick: () => confirmAct(act).then(reloadPanels) }, action);
  };
  const [isWaiting, isServed] = [status === "waiting", ["trial", "active"].includes(status)];
  return [
    isWaiting &&
      button(
        "Approve",
        `suggestions/${id}/approve`,
        "primary",
        "Its text goes into the prompts of half the sessions that it fits. It may come from a log, so read it first.",
      ),
    isWaiting && button("Reject", `suggestions/${id}/reject`, "danger", "It will not be served, or drafted again."),
    isServed &&
      !widened_by &&
      button(
        "Widen",
        `lessons/${id}/widen`,
        "",
        `Every tenant of ${agent} can recall its text, and its trial starts again.`,
      ),
    isServed && button("Withdraw", `suggestions/${id}/reject`, "danger", "No session gets it any more."),
  ];
}

/** @param {Row[]} rows */
function tunings(rows) {
  const columns = [
    column(
      "Change",
      (row) => [link({ page: "suggestion", id: row.suggestion_id }, row.setting), h("div", "muted", row.reason)],
      "wide",
    ),
    figure("Value", (row) => `${row.old_value} → ${row.new_value}`),
    column("Status", (row) => badge(row.status)),
  ];
  return rows.length
    ? table(columns, rows)
    : empty("None so far", "It proposes a change when past repairs or recalls would have gone better with it.");
}

/** @param {Row[]} rows */
function evaluator([row]) {
  if (!row)
    return empty(
      "None has been fitted",
      code("rrsi evaluator fit"),
      " learns to score the sessions that have no score.",
    );
  const weight = row.counts ? "count in decisions" : `count in no decision, which takes an AUC of ${row.min_auc}`;
  return [
    stats(
      stat("AUC", score(row.auc), `on ${counted(row.tasks, "held-out task")}`),
      stat("Baseline", score(row.baseline_auc), "from steps and errors alone"),
    ),
    note(`Measured ${moment(row.fitted_at)} UTC. Its scores are model-labelled, and ${weight}.`),
  ];
}
