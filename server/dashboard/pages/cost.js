// Spend, where it is heading, and what it would be with other prices or models.

import { get, now } from "../api.js";
import { chart } from "../charts.js";
import { code, column, empty, field, figure, h, meter, note, stat, stats, table } from "../dom.js";
import { compact, count, counted, dollars, iso, percent, seconds, shortDay } from "../format.js";
import { panel, shared } from "../panel.js";
import { change, chips, filterLink, heading, toggles } from "../route.js";
import { axisOf } from "../span.js";

/** @typedef {import("../dom.js").Row} Row */
/** @typedef {import("../dom.js").Content} Content */
/** @typedef {import("../route.js").Route} Route */
/** @typedef {import("../charts.js").Charts} Charts */

const LABELS = ["agent", "tenant", "model", "tool"];
const SHOWN = 25;

/** @type {(usd: number | null) => string} */
const roughly = (usd) => (usd === null || usd < 100 ? dollars(usd) : `$${count(usd)}`);
/** @type {(usd: number | null) => string} */
const tick = (usd) => `$${compact(usd)}`;
/** @type {(estimate: Row) => string} */
const range = ({ low, high }) => `80%: ${roughly(low)} to ${roughly(high)}`;

/** @param {Route} route */
export function cost(route) {
  const { since, until, agent, tenant, model, tool } = route;
  const by = (route.by ?? "agent").split(",");
  const question = { by: route.by, since, until, agent, tenant, model, tool, top: SHOWN };
  const lastDay = until ?? iso(now()).slice(0, 10);
  const spend = shared(() => get("v1/cost", question));
  /** @param {string} label */
  const toggled = (label) => (by.includes(label) ? by.filter((other) => other !== label) : [...by, label]).join(",");
  const labels = toggles(
    "By",
    [...LABELS, "day"].map((label) => [label, { by: toggled(label) }, by.includes(label)]),
  );
  return [
    heading(
      "Cost",
      chips(...LABELS),
      day("From", "since", since ?? `${lastDay.slice(0, 8)}01`),
      day("To", "until", lastDay),
      labels,
    ),
    panel({ size: "bare" }, spend, totals),
    panel({ title: "This month, and where it is heading", size: "half" }, spend, (all, charts) =>
      forecast(all.forecast, charts),
    ),
    panel({ title: "This month, by day", size: "half" }, spend, (all, charts) => daily(all.forecast, charts)),
    panel({ title: "Spend" }, spend, byLabels),
    panel({ title: "Cost per successful session", size: "half" }, () => get("v1/cost/sessions", question), perSuccess),
    whatIf(route, question),
  ];
}

/** @type {(label: string, name: string, value: string) => HTMLElement} */
function day(label, name, value) {
  // A year that is still being typed is a date too.
  const onchange = () => input.value[0] !== "0" && change({ [name]: input.value });
  const input = h("input", { type: "date", value, onchange });
  return field(label, input);
}

/** @param {Row} all */
function totals({ since, until, total, forecast }) {
  const { month_end: end, growth_per_day: growth } = forecast;
  return stats(
    stat("Spend", dollars(total.cost_usd), `${shortDay(since)} to ${shortDay(until)}`),
    stat("Unpriced", percent(total.unpriced_share), `${counted(total.unpriced_steps, "step")}, in no sum here`),
    stat("By the end of this month", roughly(end?.middle ?? null), end ? range(end) : "needs three whole days"),
    stat(
      "Trend",
      growth === null ? "–" : `${growth < 0 ? "" : "+"}${(100 * growth).toFixed(1)}% a day`,
      growth !== null && `from ${counted(forecast.history_days, "day")}`,
    ),
  );
}

const nothingPriced = () =>
  empty(
    "Nothing priced this month",
    "Log ",
    code("cost_usd"),
    ", or give the models a price in ",
    code("prices.yaml"),
    ".",
  );

/** @type {(forecast: { days: Row[] } & Row, charts: Charts) => Content} */
function forecast({ days, spent_usd, month_end, unpriced_share }, charts) {
  if (!spent_usd && !month_end) return nothingPriced();
  const upTo = (/** @type {number} */ at) => days.slice(0, at + 1).reduce((sum, day) => sum + day.spent_usd, 0);
  const spent = days.map((day, at) => (day.spent_usd === null ? null : upTo(at)));
  /** @param {string} name */
  const ahead = (name) => days.map((day) => day.by_then?.[name] ?? null);
  const xs = days.map((day) => seconds(day.day));
  /** @type {import("../charts.js").Series[]} */
  const series = [
    { label: "Spent", color: "accent", values: spent },
    { label: "Forecast", color: "violet", shape: "dashed", values: ahead("middle") },
    { label: "High", color: "violet", shape: "edge", values: ahead("high") },
    { label: "Low", color: "violet", shape: "edge", values: ahead("low") },
  ];
  const plot = chart(charts, {
    name: "Spend so far, and its forecast",
    xs,
    range: axisOf(xs, 86400),
    series,
    show: dollars,
    showTick: tick,
    isDaily: true,
  });
  return [plot, note(`${percent(unpriced_share ?? 0)} of this month's steps are unpriced.`)];
}

/** @type {(forecast: { days: Row[] } & Row, charts: Charts) => Content} */
function daily({ days, spent_usd, month_end }, charts) {
  if (!spent_usd && !month_end) return nothingPriced();
  const xs = days.map((day) => seconds(day.day));
  const spentBefore = (/** @type {number} */ at) => days[at - 1]?.by_then?.middle ?? spent_usd;
  /** @type {import("../charts.js").Series[]} */
  const series = [
    {
      label: "Still expected",
      color: "pale",
      shape: "bar",
      values: days.map((day, at) => (day.by_then ? day.by_then.middle - spentBefore(at) : null)),
    },
    { label: "Spent", color: "accent", shape: "bar", values: days.map((day) => day.spent_usd) },
  ];
  return chart(charts, {
    name: "Spend by day",
    xs,
    range: axisOf(xs, 86400),
    series,
    show: dollars,
    showTick: tick,
    isDaily: true,
  });
}

/** @param {string} name */
function labelColumn(name) {
  /** @param {Row} row */
  const cell = ({ [name]: value }) =>
    value === null
      ? h("span", "muted", "none")
      : filterLink(name === "day" ? { since: value, until: value } : { [name]: value }, value);
  return column(name[0].toUpperCase() + name.slice(1), cell);
}

/** @param {Row} all */
function byLabels({ by, rows, total, has_more }) {
  if (!rows.length) return empty("No steps on these days", "Pick other days, or remove a filter.");
  const columns = [
    ...by.map(labelColumn),
    column("Share", (row) => meter(total.cost_usd ? row.cost_usd / total.cost_usd : 0), "bar"),
    figure("Cost", (row) => h("span", "strong", dollars(row.cost_usd))),
    figure("Unpriced", (row) => h("span", row.unpriced_share ? "warning" : "muted", percent(row.unpriced_share))),
    figure("Steps", (row) => count(row.steps)),
    figure("Tokens in", (row) => compact(row.input_tokens)),
    figure("Tokens out", (row) => compact(row.output_tokens)),
  ];
  return [
    table(columns, rows),
    has_more && note(`Only ${SHOWN} are shown. `, code("rrsi cost --format csv"), " lists all."),
  ];
}

/** @param {Row} all */
function perSuccess({ by, one_in, total, rows }) {
  if (!total.priced_sessions)
    return empty("No priced session on these days", "A session counts once all its tokens have a price.");
  const columns = [
    ...by.map(labelColumn),
    figure("Per success", (row) => h("span", "strong", dollars(row.cost_per_success_usd))),
    figure("Successful", (row) => percent(row.priced_sessions ? row.successes / row.priced_sessions : null)),
    figure("Unpriced", (row) => percent(1 - row.priced_sessions / row.sessions)),
  ];
  const basis = `${counted(total.priced_sessions, "priced session")}${one_in > 1 ? `, a sample of one in ${one_in}` : ""}`;
  return [
    table(columns, rows),
    note(`${dollars(total.cost_per_success_usd)} overall, from ${basis}. Failed sessions' cost is included.`),
  ];
}

/** @type {(route: Route, question: Row) => HTMLElement} */
function whatIf(route, question) {
  const switched = h("input", { value: route.switch ?? "", placeholder: "large=medium", spellcheck: false });
  const priced = h("input", {
    value: route.price ?? "",
    placeholder: "large=0.8x, medium:output=10",
    spellcheck: false,
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    change({ switch: switched.value.trim(), price: priced.value.trim() });
  };
  const form = h(
    "form",
    { className: "inline", onsubmit },
    field("Switch a model", switched),
    field("Change a price", priced),
    h("button", "", "Work it out"),
  );
  const answer =
    route.switch || route.price
      ? panel(
          { size: "bare" },
          () => get("v1/cost", { ...question, switch: route.switch, price: route.price }),
          outcome,
        )
      : note("It prices the last week's steps again, and carries that to the end of the month.");
  return h("section", "panel half", h("h2", "", "What if"), form, answer);
}

/** @param {Row} all */
function outcome({ what_if: { since, actual_usd, what_if_usd, month_end, steps_left_as_is: left }, forecast }) {
  return [
    stats(
      stat(`Since ${shortDay(since)}`, roughly(what_if_usd), `in place of ${roughly(actual_usd)}`),
      month_end &&
        stat("This month, from now on", roughly(month_end.middle), `in place of ${roughly(forecast.month_end.middle)}`),
    ),
    note(
      "For the same tokens. ",
      month_end && `${range(month_end)}. `,
      left > 0 && `${counted(left, "step")} could not be priced again, and are left as they are.`,
    ),
  ];
}
