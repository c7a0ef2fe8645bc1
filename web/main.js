// The shell: which page the address names, its frame, and keeping it current.

import { ApiError, call, forgetSession, get, isLoggedIn, loadSession, session } from "./api.js";
import { h, patch, valueOf } from "./dom.js";
import { accountPage } from "./pages/account.js";
import { auditPage } from "./pages/audit.js";
import { bucketPage, bucketsPage } from "./pages/buckets.js";
import { connectionsPage } from "./pages/connections.js";
import { editorPage } from "./pages/editor.js";
import { loginPage, welcomePage } from "./pages/gate.js";
import { mfaPage } from "./pages/mfa.js";
import { pipelinePage } from "./pages/pipeline.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { teamPage } from "./pages/team.js";
import { viewPage, viewsPage } from "./pages/views.js";
import { wizardPage } from "./pages/wizard.js";
import { failure, select } from "./parts/forms.js";
import { brand, empty, icon, link } from "./parts/widgets.js";

const RETRY_MS = 3000;
const SESSION_MS = 60000;

/** @type {[RegExp, (...parts: string[]) => Page][]} */
const ROUTES = [
  [/^(?:pipelines)?$/, pipelinesPage],
  [/^pipelines\/([^/]+)\/edit$/, editorPage],
  [/^pipelines\/([^/]+)(?:\/(versions|dead-letters))?$/, pipelinePage],
  [/^new$/, wizardPage],
  [/^new\/text$/, editorPage],
  [/^buckets$/, bucketsPage],
  [/^buckets\/([^/]+)\/([^/]+)(?:\/([^/]+)\/([^/]*))?$/, bucketPage],
  [/^views$/, viewsPage],
  [/^views\/([^/]+)$/, viewPage],
  [/^connections$/, connectionsPage],
  [/^audit$/, auditPage],
  [/^team$/, teamPage],
  [/^account$/, accountPage],
  [/^account\/mfa$/, mfaPage],
];

const SECTIONS = [
  ["pipelines", "Pipelines"],
  ["buckets", "Buckets"],
  ["views", "Views"],
  ["connections", "Connections"],
  ["audit", "Audit"],
  ["team", "Team"],
  ["account", "Account"],
];

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {Page | null} */
let page = null;
/** @type {unknown} */
let fault = null;
/** What was being typed when the login ended. @type {{page: Page, place: string, user: string} | null} */
let unsaved = null;
let shownTo = "";
let [place, isReady, isFramed, timer, turn, sessionTime] = ["", false, false, 0, 0, 0];

/** @param {Event} event */
function chooseTheme(event) {
  localStorage.setItem("theme", valueOf(event));
  document.documentElement.dataset.theme = valueOf(event);
}

async function logOut() {
  await call("DELETE", "/v1/session").catch(() => null);
  forgetSession();
  open();
}

function sidebar() {
  const section = place.split("/")[0].replace(/^(new)?$/, "pipelines");
  const { user, organization } = session();
  const themes = { system: "Auto theme", light: "Light", dark: "Dark" };
  return h(
    "header.side",
    null,
    h("a.brand", { href: "#/" }, brand()),
    h(
      "nav",
      { "aria-label": "Sections" },
      SECTIONS.filter(([id]) => id !== "team" || user.role === "admin").map(([id, label]) =>
        h("a", { href: `#/${id}`, "aria-current": id === section && "page" }, icon(id), label),
      ),
    ),
    h(
      "div.who",
      null,
      h(
        "div.identity",
        null,
        h("strong", { title: user.email }, user.email),
        h("small", null, `${user.role} in ${organization.id}`),
      ),
      select(
        { "aria-label": "Theme", onchange: chooseTheme },
        themes,
        document.documentElement.dataset.theme,
      ),
      h("button", { onclick: logOut }, "Log out"),
    ),
  );
}

function content() {
  const isGone = fault instanceof ApiError && fault.status === 404;
  if (page === null || isGone)
    return empty(
      "There is nothing here",
      "It may have been deleted, or the address is mistyped.",
      link("#/", "Go to pipelines"),
    );
  if (!isReady) return fault ? failure(fault) : h("p.loading", null, "Loading…");
  return [
    fault !== null && h("aside.stale", null, failure(fault, "What is shown may be out of date. ")),
    page.view(),
  ];
}

function draw() {
  if (isFramed && !isLoggedIn()) return;
  const skip = () => root.querySelector("main")?.focus();
  const main = h(
    `main.${isFramed ? "page" : "gate"}`,
    { "data-key": place, tabindex: -1 },
    content(),
  );
  patch(root, [
    isFramed && [h("button.skip", { onclick: skip }, "Skip to content"), sidebar()],
    main,
  ]);
}

/** A hidden tab asks for nothing. An answer that has been overtaken is dropped. */
async function refresh() {
  const own = ++turn;
  /** @type {unknown} */
  let outcome = null;
  clearTimeout(timer);
  try {
    if (isFramed && Date.now() - sessionTime > SESSION_MS) {
      await loadSession();
      sessionTime = Date.now();
    }
    await page?.load?.();
  } catch (error) {
    outcome = error;
  }
  if (own !== turn) return;
  fault = outcome;
  isReady ||= fault === null;
  draw();
  const isFinal = fault instanceof ApiError && fault.status >= 400 && fault.status < 429;
  const wait = fault ? (isFinal ? 0 : RETRY_MS) : page?.every;
  if (wait) timer = setTimeout(() => document.hidden || refresh(), wait);
}

/** @returns {Promise<Page | null>} */
async function choosePage() {
  isFramed = false;
  if (place.startsWith("welcome/")) return welcomePage(place.slice("welcome/".length));
  if (!isLoggedIn()) {
    const status = await get("/auth/status");
    if (!status.logged_in) return loginPage(status.has_users);
    await loadSession();
    sessionTime = Date.now();
  }
  isFramed = true;
  const kept = unsaved;
  unsaved = null;
  if (kept?.place === place && kept.user === session().user.id) return kept.page;
  shownTo = session().user.id;
  for (const [pattern, make] of ROUTES) {
    const parts = pattern.exec(place)?.slice(1);
    if (parts) return make(...parts.filter((part) => part !== undefined).map(decodeURIComponent));
  }
  return null;
}

async function open() {
  const wanted = location.hash.replace(/^#\/?/, "");
  if (wanted !== place && page?.isDirty?.() && !confirm("Leave, and lose your changes?")) {
    history.pushState(null, "", `#/${place}`);
    return;
  }
  const own = ++turn;
  clearTimeout(timer);
  [place, isReady, fault] = [wanted, false, null];
  try {
    const chosen = await choosePage();
    if (own !== turn) return;
    page = chosen;
  } catch (error) {
    page = error instanceof URIError ? null : { title: "Unreachable", view: () => failure(error) };
    if (page) timer = setTimeout(open, RETRY_MS);
    isReady = true;
    draw();
    return;
  }
  document.title = `${page?.title ?? "Not found"} · Tailrace`;
  document.querySelector("dialog")?.close();
  draw();
  scrollTo(0, 0);
  await refresh();
  const first = root.querySelector("[autofocus]") ?? root.querySelector("main");
  if (first instanceof HTMLElement && document.activeElement?.tagName !== "INPUT")
    first.focus({ preventScroll: true });
}

addEventListener("hashchange", open);
addEventListener("loggedin", open);
addEventListener("loggedout", () => {
  if (page?.isDirty?.()) unsaved = { page, place, user: shownTo };
  open();
});
addEventListener("redraw", draw);
addEventListener("resize", draw);
addEventListener("reload", refresh);
addEventListener("beforeunload", (event) => page?.isDirty?.() && event.preventDefault());
document.addEventListener("visibilitychange", () => !document.hidden && page?.every && refresh());
addEventListener("keydown", (event) => {
  const search = root.querySelector("input[type=search]");
  const isTyping =
    event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
open();
