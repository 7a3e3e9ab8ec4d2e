// Elements. A string always becomes a text node, so logged text cannot become markup.

/** @typedef {Record<string, any>} Row */
/** @typedef {Node | string | number | null | undefined | false} Part */
/** @typedef {Part | Part[] | Part[][]} Content */
/** @typedef {{ heading: string, cell: (row: Row) => Content, kind?: string }} Column */

/** @param {Content[]} content */
export function nodes(...content) {
  const parts = /** @type {Part[]} */ (content.flat(3)).filter((part) => part || part === 0);
  return parts.map((part) => (part instanceof Node ? part : String(part)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Row} properties A class, or properties and `aria-` attributes.
 * @param {Content[]} content
 */
export function h(tag, properties, ...content) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof properties === "string" ? { className: properties } : properties)) {
    if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== "" || name === "value") Object.assign(element, { [name]: value });
  }
  element.append(...nodes(...content));
  return element;
}

/** @type {(heading: string, cell: Column["cell"], kind?: string) => Column} */
export const column = (heading, cell, kind = "") => ({ heading, cell, kind });

/** @type {(heading: string, cell: Column["cell"]) => Column} */
export const figure = (heading, cell) => column(heading, cell, "number");

/**
 * On a phone, each row is a card whose cells name their columns.
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows, kind = "cards") {
  /** @type {(row: Row, column: Column) => Part} */
  const cell = (row, { heading, cell, kind }) => {
    const element = h("td", kind ?? "", cell(row));
    element.dataset.heading = heading;
    return element;
  };
  const headings = columns.map(({ heading, kind }) => h("th", { className: kind, scope: "col" }, heading));
  const lines = rows.map((row) =>
    h(
      "tr",
      "",
      columns.map((column) => cell(row, column)),
    ),
  );
  return h("div", "scroll", h("table", kind, h("thead", "", h("tr", "", headings)), h("tbody", "", lines)));
}

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["approve", "promoted", "stable", "OK", "active", "kept"],
  busy: ["canary", "running", "waiting", "trial"],
  warn: ["hold", "queue", "expired", "SLOW", "EMPTY_OUTPUT", "SCORE_LOW", "TRUNCATED", "LOOP", "high risk"],
  bad: [
    "reject",
    "rolled_back",
    "drifting",
    "TIMEOUT",
    "TOOL_ERROR",
    "MODEL_ERROR",
    "withdrawn",
    "rejected",
    "reverted",
  ],
};

/** @param {string} state */
export function badge(state) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(state));
  return h("span", `badge ${tone ?? ""}`, state.toLowerCase().replaceAll("_", " "));
}

/** @type {(label: string, value: Content, note?: Content) => HTMLElement} */
export const stat = (label, value, note) =>
  h("div", "stat", h("div", "label", label), h("div", "value", value), h("div", "muted", note));

/** @type {(...stats: Part[]) => HTMLElement} */
export const stats = (...stats) => h("div", "stats", stats);

/** @type {(title: string, ...advice: Content[]) => HTMLElement} */
export const empty = (title, ...advice) => h("div", "empty", h("strong", "", title), h("p", "muted", ...advice));

/** @type {(text: Content) => HTMLElement} */
export const code = (text) => h("code", "", text);

/** @type {(...text: Content[]) => HTMLElement} */
export const note = (...text) => h("p", "muted note", ...text);

/** @type {(pairs: [string, Content][]) => HTMLElement} */
export const facts = (pairs) =>
  h(
    "dl",
    "facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
  );

/** @type {(share: number, tone?: string) => HTMLElement} */
export function meter(share, tone = "") {
  const fill = h("span", tone);
  fill.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return h("span", { className: "meter", "aria-hidden": "true" }, fill);
}

/** @type {(label: string, control: Content) => HTMLElement} */
export const field = (label, control) => h("label", "field", h("span", "label", label), control);
