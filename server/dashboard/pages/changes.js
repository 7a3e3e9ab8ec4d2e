// Every suggestion but the lessons, and how regulation is going as a whole.

import { andEqual, sql } from "../api.js";
import { badge, code, column, empty, figure, h, meter, note, stat, stats, table } from "../dom.js";
import { count, counted, dollars, moment, percent, valueText } from "../format.js";
import { panel } from "../panel.js";
import { filterLink, heading, link, picker, tabs } from "../route.js";

/** @typedef {import("../dom.js").Row} Row */
/** @typedef {import("../route.js").Route} Route */

const SHOWN = 50;
const JOINED = `(SELECT * FROM suggestions WHERE kind <> 'lesson') LEFT JOIN (
  SELECT suggestion_id, status, reason, sessions_needed FROM rollouts
) ON suggestion_id = id`;
/** @type {Record<string, string>} */
const STATES = {
  all: "true",
  held: "decision IN ('hold', 'queue')",
  running: "status IN ('waiting', 'running')",
  promoted: "status = 'promoted'",
  stopped: "(decision = 'reject' OR status IN ('rolled_back', 'expired'))",
};

/** @param {Route} route */
export function changes(route) {
  const [state, agents] = [Object.hasOwn(STATES, route.state ?? "") ? route.state : "all", picker("Agent", "agent")];
  const [ofAgent, skipped] = [andEqual(route, "agent"), /^\d{1,9}$/.test(route.skip ?? "") ? Number(route.skip) : 0];
  const counts = Object.entries(STATES).map(([name, condition]) => `count(*) FILTER (WHERE ${condition}) AS "${name}"`);
  const tally = `SELECT ${counts}, count(*) FILTER (WHERE decision IN ('approve', 'canary')) AS passed,
                        count(*) FILTER (WHERE status = 'rolled_back') AS rolled_back FROM ${JOINED} WHERE true${ofAgent}`;
  const list = `SELECT * FROM ${JOINED} WHERE ${STATES[state]}${ofAgent}
                ORDER BY created_at DESC, length(id) DESC, id DESC LIMIT ${SHOWN + 1} OFFSET ${skipped}`;
  const byAnchor = `SELECT anchor, shadow, count(*) AS asked, count(*) FILTER (WHERE outcome <> 'approve') AS objections
                    FROM verdicts JOIN suggestions ON id = suggestion_id WHERE true${ofAgent} GROUP BY 1, 2 ORDER BY 4 DESC, 1, 2`;
  return [
    heading("Changes", agents.element, tabs("State", "state", Object.keys(STATES), state)),
    panel(
      { size: "bare" },
      () => sql(tally, route),
      ([row]) => totals(row),
    ),
    panel(
      { title: "Suggestions" },
      () => sql(list, route),
      (rows) => {
        agents.offer(rows.map((row) => row.agent));
        const older = rows.length > SHOWN && note(filterLink({ skip: String(skipped + SHOWN) }, "Show older ones"));
        return [suggestions(rows.slice(0, SHOWN)), older];
      },
    ),
    panel({ title: "Objections by anchor", size: "half" }, () => sql(byAnchor, route), objections),
    panel(
      { title: "Today's refinement budgets", size: "half" },
      () => sql("SELECT budget, today_usd, limit_usd, last_7_days_usd FROM budgets ORDER BY budget DESC"),
      budgets,
    ),
    panel(
      { title: "Escalations" },
      () => sql(`SELECT * FROM escalations WHERE true${ofAgent} ORDER BY id DESC LIMIT 20`, route),
      escalations,
    ),
  ];
}

/** @param {Row} row */
const totals = (row) =>
  stats(
    stat(
      "Pass rate",
      percent(row.all ? row.passed / row.all : null),
      `${count(row.passed)} of ${counted(row.all, "suggestion")}`,
    ),
    stat("Held or queued", filterLink({ state: "held", skip: "" }, count(row.held))),
    stat("In rollout", count(row.running)),
    stat("Promoted", count(row.promoted), `and ${count(row.rolled_back)} rolled back`),
  );

/** @type {(old: Row, changed: Row) => HTMLElement[]} */
export const changeList = (old, changed) =>
  Object.entries(changed).map(([name, value]) =>
    h(
      "div",
      "logged",
      `${name}: `,
      old[name] !== null && [h("span", "muted", valueText(old[name])), " → "],
      valueText(value),
    ),
  );

/** @param {Row[]} rows */
function suggestions(rows) {
  if (!rows.length) {
    const advice = [
      "A finding makes one if its parameter is declared in ",
      code("task_config.yaml"),
      ". Anyone can make one with ",
      code("rrsi propose"),
      ".",
    ];
    return empty("No suggestions here", advice);
  }
  /** @param {Row} row */
  const progress = ({ status, sessions_needed }) =>
    status
      ? [badge(status), sessions_needed && h("div", "muted", `needs ${counted(sessions_needed, "more session")}`)]
      : "–";
  const columns = [
    column("Suggestion", ({ id }) => link({ page: "suggestion", id }, id)),
    column(
      "Change",
      (row) => [
        link({ page: "suggestion", id: row.id }, h("span", "strong", `${row.agent} / ${row.target_module}`)),
        h("div", "clamp", changeList(JSON.parse(row.old_values), JSON.parse(row.parameters))),
      ],
      "wide",
    ),
    column("From", (row) => row.source),
    column("Decision", (row) => badge(row.decision)),
    column("Rollout", progress, "nowrap"),
    column("Made (UTC)", (row) => moment(row.created_at), "nowrap"),
  ];
  return table(columns, rows);
}

/** @param {Row[]} rows */
function objections(rows) {
  const columns = [
    column("Anchor", ({ anchor, shadow }) => [anchor, " ", shadow && badge("shadow")]),
    column("Share", (row) => meter(row.objections / row.asked), "bar"),
    figure("Objections", (row) => `${count(row.objections)} of ${count(row.asked)}`),
  ];
  return rows.length ? table(columns, rows, "") : empty("No anchor has been asked yet");
}

/** @param {Row[]} rows */
function budgets(rows) {
  const columns = [
    column("Budget", (row) => row.budget),
    column("Used", (row) => meter(row.limit_usd ? row.today_usd / row.limit_usd : 1), "bar"),
    figure("Today", (row) => `${dollars(row.today_usd)} of ${dollars(row.limit_usd)}`),
    figure("7 days", (row) => dollars(row.last_7_days_usd)),
  ];
  return [
    table(columns, rows),
    note("What verifying changes has cost. A suggestion that does not fit waits for the next UTC day."),
  ];
}

/** @param {Row[]} rows */
function escalations(rows) {
  /** @param {Row} row */
  const one = ({ raised_at, agent, target_module, action, report }) => {
    const summary = h(
      "summary",
      "",
      h("strong", "", `${agent} / ${target_module}`),
      ` ${action ?? ""} `,
      h("span", "muted", moment(raised_at)),
    );
    return h("details", "", summary, h("pre", "", report));
  };
  return rows.length
    ? rows.map(one)
    : empty("Nothing has been escalated", "When rrsi cannot mend something alone, its report shows here.");
}
