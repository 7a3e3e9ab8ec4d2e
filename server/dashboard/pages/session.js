// One session, step by step.

import { sql } from "../api.js";
import { badge, empty, facts, h, note, stat, stats } from "../dom.js";
import { count, counted, dollars, duration, moment, score } from "../format.js";
import { panel } from "../panel.js";
import { filterLink, heading, link } from "../route.js";

/** @typedef {import("../dom.js").Row} Row */

const STEPS_AT_ONCE = 200;
const MOST_CHARACTERS = 10_000;
const TEXTS = [
  ["task", "Task"],
  ["input", "Input"],
  ["output", "Output"],
  ["final_output", "Answer"],
  ["extra", "Other fields"],
];

/** @type {(id: string, skipped: number) => Promise<{ summary: Row, steps: Row[] }>} */
async function load(id, skipped) {
  // The summaries tell which commits have its records, so few files are read.
  const [summary] = await sql(
    `SELECT min(commit_id) AS first, max(commit_id) AS last, last_value(score ORDER BY commit_id) AS score
     FROM session_summaries WHERE session_id = $id`,
    { id },
  );
  const texts = TEXTS.map(
    ([name]) => `left(${name}, ${MOST_CHARACTERS}) AS ${name}, length(${name}) AS ${name}_length`,
  );
  const query = `SELECT step_id, ts, agent, capability, tenant, model, config_version, environment, release,
                        tool, duration_ms, failure_class,
                        boundary_rule, input_tokens, output_tokens, cost_usd, ${texts}
                 FROM steps WHERE session_id = $id AND commit_id BETWEEN $first AND $last
                 ORDER BY step_id, ts, arrival LIMIT ${STEPS_AT_ONCE + 1} OFFSET ${skipped}`;
  return { summary, steps: summary.first === null ? [] : await sql(query, { id, ...summary }) };
}

/** @param {import("../route.js").Route} route */
export function session({ id = "", skip }) {
  const skipped = /^\d{1,9}$/.test(skip ?? "") ? Number(skip) : 0;
  /** @param {{ summary: Row, steps: Row[] }} data */
  const render = ({ summary, steps }) => {
    if (!steps.length)
      return empty("No step has this session id", "It may not be committed yet, or be past the retention.");
    const [shown, hasMore] = [steps.slice(0, STEPS_AT_ONCE), steps.length > STEPS_AT_ONCE];
    const next = hasMore && filterLink({ skip: String(skipped + STEPS_AT_ONCE) }, "Show the next steps.");
    const isPart = hasMore || skipped > 0;
    return [
      overview(summary, shown),
      isPart && note("These figures are of the steps shown. ", next),
      h("ol", "steps", shown.map(step)),
    ];
  };
  return [heading(["Session ", h("span", "logged", id)]), panel({ size: "bare" }, () => load(id, skipped), render)];
}

/** @type {(summary: Row, steps: Row[]) => HTMLElement} */
function overview(summary, steps) {
  /** @param {string} name */
  const label = (name) => steps.find((step) => step[name] && step[name] !== "default")?.[name];
  const [agent, priced] = [label("agent") ?? "default", steps.filter((step) => step.cost_usd !== null)];
  const unpriced = steps.filter((step) => step.cost_usd === null && (step.input_tokens || step.output_tokens));
  const failures = steps.filter((step) => !["OK", "SLOW"].includes(step.failure_class));
  const cost = priced.length ? priced.reduce((sum, step) => sum + step.cost_usd, 0) : null;
  return stats(
    stat(
      "Agent",
      link({ agent }, agent),
      ["capability", "tenant", "model", "config_version", "environment", "release"]
        .map(label)
        .filter(Boolean)
        .join(" · "),
    ),
    stat("Steps", count(steps.length), counted(failures.length, "failure")),
    stat("Score", score(summary.score)),
    stat("Cost", dollars(cost), counted(unpriced.length, "unpriced step")),
  );
}

/** @param {Row} row */
function step(row) {
  const tokens =
    (row.input_tokens || row.output_tokens) && `${count(row.input_tokens)} tokens in, ${count(row.output_tokens)} out`;
  const figures = [row.duration_ms !== null && duration(row.duration_ms), tokens, moment(row.ts)]
    .filter(Boolean)
    .join(" · ");
  const title = h("strong", "", `${row.step_id}. ${row.tool ?? row.model ?? "answer"}`);
  const broken = row.boundary_rule && h("span", "badge bad", `breaks ${row.boundary_rule}`);
  /** @param {string} name */
  const text = (name) => {
    const cut = row[`${name}_length`] - MOST_CHARACTERS;
    return (
      row[name] !== null && [
        h("pre", "", row[name] || " "),
        cut > 0 && note(`${counted(cut, "more character")}; SQL shows them all.`),
      ]
    );
  };
  const head = h("div", "step-head", title, badge(row.failure_class), broken, h("span", "muted", figures));
  return h("li", "panel", head, facts(TEXTS.map(([name, label]) => [label, text(name)])));
}
