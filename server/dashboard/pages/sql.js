// An editor, with the tables beside it.

import { get, post, request } from "../api.js";
import { column, h, nodes, note, table } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { failure, panel } from "../panel.js";
import { address, heading } from "../route.js";

/** @typedef {import("../dom.js").Row} Row */

const EXAMPLE =
  "SELECT agent, tool, steps, timeouts, p95_ms\nFROM tool_health\nWHERE period = '24h'\nORDER BY steps DESC";
/** A longer address would be refused when it is opened. */
const LONGEST_IN_URL = 6000;

/** What has been typed outlasts a visit to another page. */
let draft = EXAMPLE;

/** @param {import("../route.js").Route} route */
export function editor({ q }) {
  draft = q ?? draft;
  const text = h("textarea", {
    value: draft,
    rows: 9,
    spellcheck: false,
    autocapitalize: "off",
    "aria-label": "Query",
  });
  const [results, runButton] = [h("div", "results"), h("button", { className: "primary", onclick: run }, "Run")];
  const csvButton = h("button", { onclick: () => attempt(csvButton, download) }, "Download CSV");
  text.oninput = () => {
    draft = text.value;
  };
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !runButton.disabled) run();
  };

  /** @type {(button: HTMLButtonElement, work: () => Promise<void>) => Promise<void>} */
  async function attempt(button, work) {
    button.disabled = true;
    await work().catch((error) => {
      results.replaceChildren(failure(error));
      pointAt(text, error.message);
    });
    button.disabled = false;
  }

  function run() {
    const [url, began] = [
      address({ page: "sql", q: text.value.length < LONGEST_IN_URL ? text.value : "" }),
      performance.now(),
    ];
    if (url !== location.search) history.pushState(null, "", url);
    results.replaceChildren(h("div", "loading", "Running…"));
    return attempt(runButton, async () => {
      const answer = await post("v1/sql?format=grid", { query: text.value });
      results.replaceChildren(...nodes(grid(answer, performance.now() - began)));
    });
  }

  async function download() {
    const csv = await (await request("v1/sql?format=csv", { query: text.value })).blob();
    // Excel needs the mark to read it as UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
    h("a", { href, download: "rrsi.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** @param {string} name */
  function insert(name) {
    text.setRangeText(
      /^[a-z_][a-z0-9_]*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`,
      text.selectionStart,
      text.selectionEnd,
      "end",
    );
    draft = text.value;
    text.focus();
  }

  if (q) run();
  const actions = h(
    "div",
    "actions start",
    runButton,
    csvButton,
    h("span", "muted", "Ctrl+Enter runs it. It only reads."),
  );
  const tables = panel(
    { title: "Tables" },
    () => get("v1/tables"),
    (all) => schema(all, insert),
  );
  return [heading("SQL"), h("div", "workbench", h("section", "panel", text, actions, results), tables)];
}

/** Puts the caret where the error says. @type {(text: HTMLTextAreaElement, message: string) => void} */
function pointAt(text, message) {
  const [, line, column] = /^line (\d+), column (\d+)/.exec(message)?.map(Number) ?? [];
  if (!line) return;
  const start = text.value
    .split("\n")
    .slice(0, line - 1)
    .reduce((sum, before) => sum + before.length + 1, column - 1);
  text.focus();
  text.setSelectionRange(start, start + (/^[\w$]+/.exec(text.value.slice(start))?.[0].length ?? 1));
}

/** @type {(answer: { columns: Row[], rows: Row[], row_count: number }, ms: number) => import("../dom.js").Content} */
function grid({ columns, rows, row_count }, ms) {
  const shown = columns.map(({ name, is_number }, at) =>
    column(
      name,
      (row) => (row[at] === null ? h("span", "muted", "NULL") : h("div", "cell", row[at])),
      is_number ? "number" : "",
    ),
  );
  const cut = row_count > rows.length && `. The first ${count(rows.length)} are shown, and the CSV has all`;
  return [note(`${counted(row_count, "row")} in ${duration(ms)}`, cut), table(shown, rows, "grid")];
}

/** @type {(tables: Row[], insert: (name: string) => void) => HTMLElement} */
function schema(tables, insert) {
  /** @type {(name: string, title: string) => HTMLElement} */
  const word = (name, title) => h("button", { className: "word", title, onclick: () => insert(name) }, name);
  /** @param {Row} column */
  const line = ({ name, type, about }) => h("li", "", word(name, about), h("span", "muted", type));
  /** @param {Row} table */
  const one = ({ name, about, columns }) =>
    h(
      "details",
      "",
      h("summary", "", name),
      note(about, ". ", h("button", { className: "word", onclick: () => insert(name) }, "Insert its name")),
      h("ul", "", columns.map(line)),
    );
  return h("div", "schema", tables.filter((table) => !table.is_internal).map(one));
}
