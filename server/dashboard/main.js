// Shows the page that the URL names, and the state of rrsi itself.

import { get, token } from "./api.js";
import { askForToken } from "./dialog.js";
import { empty, h, nodes } from "./dom.js";
import { capacity } from "./pages/capacity.js";
import { changes } from "./pages/changes.js";
import { cost } from "./pages/cost.js";
import { health } from "./pages/health.js";
import { lessons } from "./pages/lessons.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { editor } from "./pages/sql.js";
import { suggestion } from "./pages/suggestion.js";
import { reloadPanels } from "./panel.js";
import { address, current, link, visit } from "./route.js";

/** @typedef {(route: import("./route.js").Route) => import("./dom.js").Content} Page */

const STATUS_EVERY_MS = 3000;

/** By name: the tab that it is under, and the page. A tab leads to its first. @type {Map<string, [string, Page]>} */
const PAGES = new Map([
  ["health", ["Health", health]],
  ["sessions", ["Sessions", sessions]],
  ["session", ["Sessions", session]],
  ["changes", ["Changes", changes]],
  ["suggestion", ["Changes", suggestion]],
  ["lessons", ["Lessons", lessons]],
  ["cost", ["Cost", cost]],
  ["capacity", ["Capacity", capacity]],
  ["sql", ["SQL", editor]],
]);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let shownPage = "";

function show() {
  const route = current();
  const [tab, page] = PAGES.get(route.page ?? "health") ?? [
    "",
    () => empty("There is no such page", link({}, "Go to Health")),
  ];
  const tabs = [...PAGES].filter(([, [title]], at, all) => all[at - 1]?.[1][0] !== title);
  const links = tabs.map(([page, [title]]) =>
    h("a", { href: address({ page }), "aria-current": title === tab && "page" }, title),
  );
  byId("pages").replaceChildren(...links);
  // A new filter must not move the reader, though the panels are short while they load.
  const [main, isSamePage] = [byId("page"), shownPage === `${route.page} ${route.id}`];
  main.style.minHeight = isSamePage && scrollY > 0 ? `${main.offsetHeight}px` : "";
  main.replaceChildren(...nodes(page(route)));
  if (!isSamePage) scrollTo(0, 0);
  shownPage = `${route.page} ${route.id}`;
  document.title = `${route.id ?? tab} · rrsi`;
}

async function showStatus() {
  const state = await get("healthz").catch((error) => ({ status: "offline", problems: { rrsi: error.message } }));
  const text = state.status === "ok" ? (state.catching_up ? "catching up" : "live") : state.status;
  byId("status").replaceChildren(h("span", `status ${text === "live" ? "good" : "warn"}`, text));
  const problems = Object.entries(state.problems ?? {}).map(([part, problem]) =>
    h("p", "", h("strong", "", `${part}: `), problem),
  );
  if (byId("problems").textContent !== problems.map((line) => line.textContent).join(""))
    byId("problems").replaceChildren(...problems);
  setTimeout(showStatus, STATUS_EVERY_MS);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("rrsi-theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
}

/** @param {MouseEvent} event */
function followLink(event) {
  const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (href && href[0] === "?" && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    visit(href);
  }
}

const givenToken = new URLSearchParams(location.hash.slice(1)).get("token");
if (givenToken) {
  token.set(givenToken);
  history.replaceState(null, "", address(current()));
}
// Charts take their colours when they are made.
const restyle = () => [applyTheme(), show()];
byId("theme").onclick = () => {
  localStorage.setItem("rrsi-theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  restyle();
};
prefersDark.onchange = restyle;
byId("token").onclick = () => askForToken().then(reloadPanels);
addEventListener("popstate", show);
document.addEventListener("click", followLink);
document.addEventListener("visibilitychange", reloadPanels);
applyTheme();
// Its answer sets the clock.
await showStatus();
show();
