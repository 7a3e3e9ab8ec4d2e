// The page and its filters, which are all in the URL, and the controls that change them.

import { field, h } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {Record<string, string>} Route */
/** @typedef {Record<string, string | null | undefined>} Changes */

/** @returns {Route} */
export const current = () => Object.fromEntries(new URLSearchParams(location.search));

/** @param {Changes} route */
export function address(route) {
  const given = /** @type {[string, string][]} */ (Object.entries(route).filter(([, value]) => value));
  return `?${new URLSearchParams(given)}`;
}

/** @param {string} url */
export function visit(url) {
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @type {(changes: Changes) => void} */
export const change = (changes) => visit(address({ ...current(), ...changes }));

/** @type {(route: Changes, ...content: Content[]) => HTMLAnchorElement} */
export const link = (route, ...content) => h("a", { href: address(route) }, ...content);

/** @type {(changes: Changes, ...content: Content[]) => HTMLAnchorElement} */
export const filterLink = (changes, ...content) => link({ ...current(), ...changes }, ...content);

/** @type {(id: string) => HTMLAnchorElement} */
export const sessionLink = (id) => link({ page: "session", id }, id);

/** @type {(label: string, options: [string, Changes, boolean][]) => HTMLElement} */
export function toggles(label, options) {
  const links = options.map(([text, changes, isOn]) =>
    h("a", { href: address({ ...current(), ...changes }), "aria-current": isOn }, text),
  );
  return h(
    "div",
    "field",
    h("span", "label", label),
    h("div", { className: "toggles", role: "group", "aria-label": label }, links),
  );
}

/** @type {(label: string, name: string, values: string[], chosen: string) => HTMLElement} */
export const tabs = (label, name, values, chosen) =>
  toggles(
    label,
    values.map((value) => [value.replaceAll("_", " "), { [name]: value }, value === chosen]),
  );

/** @type {Map<string, Set<string>>} */
const offered = new Map();

/**
 * Its options grow with what the pages have shown, since listing every label would be a query of its own.
 * @param {string} label
 * @param {string} name
 */
export function picker(label, name) {
  const [chosen, known] = [current()[name] ?? "", offered.get(name) ?? new Set()];
  offered.set(name, known);
  const select = h("select", { name, onchange: () => change({ [name]: select.value }) });
  /** @param {(string | null)[]} values */
  const offer = (values) => {
    for (const value of values) if (value) known.add(value);
    if (select.options.length === known.size + 1) return;
    select.replaceChildren(new Option("All", ""), ...[...known].sort().map((value) => new Option(value, value)));
    select.value = chosen;
  };
  offer([chosen]);
  return { element: field(label, select), offer };
}

/**
 * Each filter that is set and has no control of its own, with a way to lift it.
 * @param {string[]} names
 */
export function chips(...names) {
  const route = current();
  /** @param {string} name */
  const chip = (name) => {
    const href = address({ ...route, [name]: "" });
    return h(
      "a",
      { className: "chip", href, title: "Remove this filter" },
      h("span", "", `${name}: ${route[name]}`),
      "×",
    );
  };
  return names.filter((name) => route[name]).map(chip);
}

/** @type {(title: Content, ...filters: Content[]) => HTMLElement} */
export const heading = (title, ...filters) => h("div", "heading", h("h1", "", title), h("div", "filters", ...filters));
