// The registry, with cursors, formulas and leases.

import { canWrite, get, list, path } from "../api.js";
import { h, reload, valueOf } from "../dom.js";
import { count, duration, plural, sentence, short } from "../format.js";
import { choice, select } from "../parts/forms.js";
import { Pager, accessNotice, badge, card, empty, heading, link, table } from "../parts/widgets.js";
import { formulasCard } from "./formulas.js";

const SIDE_ROWS = 10;

/** @param {string} id */
export function pipelineLink(id) {
  return h("a", { href: path`#/pipelines/${id}` }, id);
}

/** @param {Pipeline} pipeline */
function trouble({ last_error: error, dead_letters: letters, warning_count: warnings }) {
  if (error) return h("span.error.clamped", { title: error }, sentence(error));
  const notes = [
    letters && plural(letters, "dead letter"),
    warnings && plural(warnings, "warning"),
  ].filter(Boolean);
  return notes.length > 0 ? h("span.caution", null, notes.join(", ")) : h("span.muted", null, "–");
}

/** @param {Pipeline[]} pipelines */
function registry(pipelines) {
  return table(pipelines, [
    [
      "Pipeline",
      ({ id, source, destination }) => [
        pipelineLink(id),
        h(
          "small.clamped",
          { title: `${source} → ${destination}` },
          `${source} → ${destination}`.replace(/(?<=:\/\/)[^@/ ]*@/g, ""),
        ),
      ],
      "lead.wide",
    ],
    ["State", (item) => badge(item.state)],
    ["Lag", (item) => duration(item.lag_seconds), "number"],
    ["Rows/s", (item) => short(item.rows_per_second), "number"],
    ["Last error", trouble],
    ["Owner", (item) => h("span.muted.whole", null, item.owner ?? "–")],
  ]);
}

/** @returns {Page} */
export function pipelinesPage() {
  const [pager, cursorPager, leasePager] = [new Pager(), new Pager(), new Pager()];
  const filter = { q: "", project: "", failing: false };
  /** @type {[Listing<Pipeline>, Listing<Fields>, Listing<Fields>, Formula[], Project[]]} */
  let data;
  let loads = 0;

  /** @param {Partial<typeof filter>} change */
  function narrow(change) {
    Object.assign(filter, change);
    pager.trail = [];
    reload();
  }

  /** @param {Project[]} projects */
  const filters = (projects) =>
    h(
      "div.filters",
      null,
      h("input", {
        type: "search",
        name: "q",
        placeholder: "Search ( / )",
        "aria-label": "Search pipelines",
        oninput: (/** @type {Event} */ event) => narrow({ q: valueOf(event) }),
      }),
      projects.length > 1 &&
        select(
          {
            "aria-label": "Project",
            onchange: (/** @type {Event} */ event) => narrow({ project: valueOf(event) }),
          },
          { "": "All projects", ...Object.fromEntries(projects.map(({ id }) => [id, id])) },
          filter.project,
        ),
      choice("Only failing", {
        checked: filter.failing,
        onchange: () => narrow({ failing: !filter.failing }),
      }),
    );

  return {
    title: "Pipelines",
    every: 2000,
    async load() {
      const own = ++loads;
      const loaded = await Promise.all([
        get("/v1/pipelines", { ...filter, after: pager.after }),
        get("/v1/cursors", { limit: SIDE_ROWS, after: cursorPager.after }),
        get("/v1/leases", { limit: SIDE_ROWS, after: leasePager.after }),
        list("/v1/formulas"),
        data?.[4] ?? list("/v1/projects"),
      ]);
      if (own === loads) data = loaded;
    },
    view() {
      const [pipelines, cursors, leases, formulas, projects] = data;
      const isFiltered = Boolean(filter.q || filter.project || filter.failing);
      const create = canWrite() && link("#/new", "New pipeline", "primary");
      return [
        heading(
          "Pipelines",
          `${count(pipelines.total ?? 0)} ${isFiltered ? "found" : "in all"}`,
          create,
        ),
        accessNotice(),
        h(
          "section.card",
          { "aria-label": "Registry" },
          pipelines.total === 0 && !isFiltered
            ? empty("No pipelines yet", [
                "A pipeline copies tables and keeps them current. Start one here, or with ",
                h("code", null, "tailrace replicate SOURCE DEST"),
                ".",
              ])
            : [
                filters(projects),
                pipelines.items.length > 0
                  ? registry(pipelines.items)
                  : empty("Nothing matches", "Try another search, or clear the filters."),
                pager.view(pipelines),
              ],
        ),
        card(
          "Cursors",
          null,
          cursors.items.length === 0
            ? empty("No cursors", "A cursor is how far a pipeline has read.")
            : table(cursors.items, [
                [
                  "Key",
                  (item) => h("a", { href: path`#/pipelines/${item.pipeline}` }, item.key),
                  "lead",
                ],
                ["Mode", (item) => item.mode],
                ["Epoch", (item) => item.epoch, "number"],
                ["Cursor", (item) => h("code.clamped", { title: item.cursor }, item.cursor || "–")],
              ]),
          cursorPager.view(cursors),
        ),
        formulasCard(formulas),
        card(
          "Leases",
          null,
          leases.items.length === 0
            ? empty("No live leases", "A daemon takes one for each pipeline that it runs.")
            : table(leases.items, [
                ["Pipeline", (item) => pipelineLink(item.key), "lead"],
                ["Owner", (item) => item.owner],
                ["Token", (item) => item.token, "number"],
                ["Expires", (item) => new Date(item.expires_at).toLocaleTimeString()],
              ]),
          leasePager.view(leases),
        ),
      ];
    },
  };
}
