// Pieces that many pages show.

import { canWrite, session } from "../api.js";
import { h, reload } from "../dom.js";
import { moment, sentence } from "../format.js";

/** @type {Fields} */
const ICONS = {
  pipelines: "M2 5h4c4 0 4 10 8 10h4M2 15h4c4 0 4-10 8-10h4",
  buckets: "M2 10h3l2-6 4 12 2-6h5",
  views: "M3 4h14v12H3zM3 8h14M8 8v8",
  connections: "M7 2v4M13 2v4M5 6h10v3a5 5 0 0 1-10 0zM10 14v4",
  audit: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4l3 2",
  team: "M7 4a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM2 16c0-5 10-5 10 0M13 4a2.5 2.5 0 0 1 0 5M15 12c2 1 3 2 3 4",
  account: "M10 3a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM4 17c0-7 12-7 12 0",
};

/** @type {Fields} */
const TONES = {
  streaming: "good",
  completed: "good",
  copying: "busy",
  new: "busy",
  retrying: "warn",
  failed: "bad",
};

/** @param {string} name */
export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 20 20", "aria-hidden": "true" },
    h("path", { d: ICONS[name] }),
  );
}

export function brand() {
  return [h("img", { src: "/assets/icon.svg", alt: "", width: 26, height: 26 }), "Tailrace"];
}

/** @param {string} text @param {string} [tone] good, busy, warn or bad */
export function badge(text, tone = TONES[text] ?? "") {
  return h(`span.badge.${tone}`, null, text);
}

/** @param {string} when */
export function time(when) {
  return h("time", { datetime: when, title: when }, moment(when));
}

/** @param {Child} title @param {Child} subtitle @param {...Child} actions */
export function heading(title, subtitle, ...actions) {
  return h(
    "header.heading",
    null,
    h("div", null, h("h1", null, title), subtitle && h("p", null, subtitle)),
    h("div.actions", null, actions),
  );
}

/** @param {string} href @param {string} label */
export function back(href, label) {
  return h("a.back", { href }, `← ${label}`);
}

/** @param {string} title @param {Child} actions @param {...Child} children */
export function card(title, actions, ...children) {
  return h(
    "section.card",
    { "data-key": title, "aria-label": title },
    h("header", null, h("h2", null, title), h("div.actions", null, actions)),
    children,
  );
}

/** @param {string} title @param {Child} text @param {Child} [remedy] */
export function empty(title, text, remedy) {
  return h("div.empty", null, h("strong", null, title), h("p", null, text), remedy);
}

/** @param {string} tone @param {string} message @param {Child} [hint] */
export function notice(tone, message, hint) {
  return h(
    `blockquote.notice.${tone}`,
    { role: tone === "bad" && "alert" },
    h("strong", null, sentence(message)),
    hint && h("p", null, hint),
  );
}

/** @param {string} href @param {string} label @param {string} [classes] */
export function link(href, label, classes = "") {
  return h(`a.button.${classes}`, { href }, label);
}

/** One that only those who may change things can press. @param {string} label @param {() => unknown} onclick @param {string} [classes] */
export function action(label, onclick, classes = "") {
  return h(`button.${classes}`, { type: "button", onclick, disabled: !canWrite() }, label);
}

/** Says why those cannot be pressed. */
export function accessNotice() {
  if (canWrite()) return null;
  return session().user.role === "viewer"
    ? h("aside.muted.readonly", null, "You are a viewer. An admin can let you make changes.")
    : notice(
        "warn",
        "Changes need two-factor authentication.",
        h("a", { href: "#/account/mfa" }, "Set it up now"),
      );
}

/**
 * On a phone, each row becomes a block with its headings.
 * @template T
 * @param {T[]} rows
 * @param {[string, (row: T) => Child, string?][]} columns a heading, a cell, and its classes
 */
export function table(rows, columns) {
  return h(
    "div.scroll",
    null,
    h(
      "table.rows",
      null,
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          columns.map(([label, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, label)),
        ),
      ),
      h(
        "tbody",
        null,
        rows.map((row) =>
          h(
            "tr",
            null,
            columns.map(([label, cell, classes = ""]) =>
              h(`td.${classes}`, { "data-label": label }, h("div", null, cell(row))),
            ),
          ),
        ),
      ),
    ),
  );
}

/** Where one is in a list that comes in pages. */
export class Pager {
  /** @type {string[]} */
  trail = [];

  get after() {
    return this.trail.at(-1);
  }

  /** @param {Listing<unknown>} listing */
  view({ next }) {
    /** @param {string} label @param {boolean} isPossible @param {() => unknown} move */
    const button = (label, isPossible, move) =>
      h("button.small", { disabled: !isPossible, onclick: () => (move(), reload()) }, label);
    return (
      (next || this.trail.length > 0) &&
      h(
        "footer.pager",
        null,
        h("span.muted", null, `Page ${this.trail.length + 1}`),
        button("Previous", this.trail.length > 0, () => this.trail.pop()),
        button("Next", Boolean(next), () => next === this.after || this.trail.push(String(next))),
      )
    );
  }
}
