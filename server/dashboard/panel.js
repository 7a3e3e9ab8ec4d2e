// A part of a page that loads by itself, and again for as long as it is shown.

import { Refusal } from "./api.js";
import { askForToken } from "./dialog.js";
import { h, nodes } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {import("./charts.js").Charts} Charts */

const LEAST_PAUSE_MS = 2000;
/** A panel rests this many times as long as it took, so an open tab costs rrsi little. */
const REST_FACTOR = 10;

/** @type {Set<() => void>} */
const reloads = new Set();

export function reloadPanels() {
  for (const reload of reloads) reload();
}

/** @param {unknown} error */
export function failure(error) {
  const needsToken = error instanceof Refusal && error.needsToken;
  const action = needsToken && h("button", { onclick: () => askForToken().then(reloadPanels) }, "Enter a token");
  const title = needsToken ? "This needs a token" : "This cannot be shown";
  return h(
    "div",
    "failure",
    h("strong", "", title),
    h("p", "", error instanceof Error ? error.message : String(error)),
    action,
  );
}

/**
 * Panels that ask at the same moment get one answer.
 * @template Data
 * @param {() => Promise<Data>} load
 */
export function shared(load) {
  /** @type {Promise<Data> | undefined} */
  let answer;
  const forget = () =>
    setTimeout(() => {
      answer = undefined;
    }, LEAST_PAUSE_MS / 4);
  return () => (answer ??= load().finally(forget));
}

/**
 * @template Data
 * @param {{ title?: string, size?: "half" | "bare" }} layout
 * @param {() => Promise<Data>} load
 * @param {(data: Data, charts: Charts) => Content} render
 */
export function panel({ title, size }, load, render) {
  const [body, problem] = [h("div", "body", h("div", "loading", "Loading…")), h("div", "")];
  const element = h("section", `panel ${size ?? ""}`, title && h("h2", "", title), problem, body);
  /** @type {Charts} */
  const charts = new Map();
  let [shown, timer, round] = ["", 0, 0];

  async function refresh() {
    const [began, mine] = [performance.now(), ++round];
    clearTimeout(timer);
    try {
      const data = await load();
      if (mine !== round) return;
      // Redrawing would drop what someone is selecting.
      const selection = getSelection();
      const isSelecting = selection?.isCollapsed === false && body.contains(selection.anchorNode);
      if (JSON.stringify(data) !== shown && !isSelecting) {
        redraw(body, nodes(render(data, charts)));
        shown = JSON.stringify(data);
      }
      problem.replaceChildren();
      element.dataset.state = "ready";
    } catch (error) {
      if (mine !== round) return;
      problem.replaceChildren(failure(error));
      if (!shown) body.replaceChildren();
      element.dataset.state = "error";
    }
    timer = setTimeout(again, Math.max(LEAST_PAUSE_MS, REST_FACTOR * (performance.now() - began)));
  }

  function again() {
    if (!element.isConnected) {
      reloads.delete(again);
      for (const chart of charts.values()) chart.destroy();
    } else if (!document.hidden) refresh();
  }

  element.dataset.state = "loading";
  reloads.add(again);
  refresh();
  return element;
}

/**
 * Keeps what is unfolded, and where the keyboard is.
 * @type {(body: HTMLElement, content: (Node | string)[]) => void}
 */
function redraw(body, content) {
  const folds = () => [...body.querySelectorAll("details")];
  const controls = () => /** @type {HTMLElement[]} */ ([...body.querySelectorAll("a, button, summary")]);
  const [wereOpen, focused] = [
    folds().map((fold) => fold.open),
    controls().find((control) => control === document.activeElement),
  ];
  body.replaceChildren(...content);
  for (const [at, fold] of folds().entries()) fold.open = wereOpen[at] ?? fold.open;
  if (focused)
    controls()
      .find((control) => control.isEqualNode(focused))
      ?.focus({ preventScroll: true });
}
