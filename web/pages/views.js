import { ApiError, call, list, path, withQuery } from "../api.js";
import { h, reload } from "../dom.js";
import { plural, sentence } from "../format.js";
import { ask, field, labelled, select } from "../parts/forms.js";
import { Pager, back, empty, heading, table } from "../parts/widgets.js";
import { pipelineLink } from "./pipelines.js";

/** @type {Fields} */
const OPERATORS = { eq: "=", ne: "≠", lt: "<", le: "≤", gt: ">", ge: "≥" };
const PAGE_ROWS = 25;

/** Keeps a number's digits, which a double may not hold. @type {NonNullable<Parameters<typeof call>[3]>} */
function keepDigits(_, value, context) {
  return typeof value === "number" && context && JSON.rawJSON
    ? JSON.rawJSON(context.source)
    : value;
}

/** @param {unknown} value */
function glance(value) {
  if (Array.isArray(value)) return plural(value.length, "item");
  return typeof value === "object" && value !== null && !JSON.isRawJSON?.(value)
    ? "{…}"
    : JSON.stringify(value);
}

/** @param {View} view @param {Record<string, unknown>} document */
function drawDocument(view, document) {
  const key = view.key.map((name) => glance(document[name])).join(", ");
  const rest = Object.entries(document).filter(([name]) => !view.key.includes(name));
  return h(
    "details.document",
    { "data-key": key },
    h(
      "summary",
      null,
      h("strong", null, key),
      h("span.muted", null, rest.map(([name, value]) => `${name}: ${glance(value)}`).join(" · ")),
    ),
    h("pre.block", null, JSON.stringify(document, null, 2)),
  );
}

/** @returns {Page} */
export function viewsPage() {
  /** @type {View[]} */
  let views = [];
  return {
    title: "Views",
    every: 5000,
    load: async () => (views = await list("/v1/views")),
    view: () => [
      heading("Views", "Documents that pipelines keep current in the store."),
      h(
        "section.card",
        null,
        views.length === 0
          ? empty("No views yet", [
              "Give a workspace's pipeline a ",
              h("code", null, "view"),
              ". ",
              h("a", { href: "#/new/text" }, "Start from an example"),
              ".",
            ])
          : table(views, [
              ["View", ({ id }) => h("a", { href: path`#/views/${id}` }, id), "lead"],
              ["Key", (view) => h("code", null, view.key.join(", "))],
              ["Columns", (view) => view.columns.length, "number"],
              [
                "Pipeline",
                (view) =>
                  view.pipeline ? pipelineLink(view.pipeline) : h("span.muted", null, "deleted"),
              ],
            ]),
      ),
    ],
  };
}

/** @param {string} id @returns {Page} */
export function viewPage(id) {
  const pager = new Pager();
  /** @type {View} */
  let view;
  /** @type {Listing<Record<string, unknown>>} */
  let documents;
  /** @type {Fields[]} */
  let filters = [];
  let unbuilt = "";

  /** @param {Fields[]} wanted @param {string} [after] */
  function read(wanted, after) {
    const conditions = wanted.map(
      ({ column, operator, value }) =>
        `&${new URLSearchParams({ [`${column}[${operator}]`]: value })}`,
    );
    return call(
      "GET",
      withQuery(path`/v1/views/${id}`, { limit: PAGE_ROWS, after }) + conditions.join(""),
      undefined,
      keepDigits,
    );
  }

  const addFilter = () =>
    ask({
      title: "Add a filter",
      verb: "Add",
      body: h(
        "div.triple",
        null,
        labelled(
          "Column",
          select(
            { name: "column" },
            view.columns.filter((column) => !column.is_nested).map(({ name }) => name),
          ),
        ),
        labelled("Is", select({ name: "operator" }, OPERATORS)),
        field("Value", "value", { required: false }),
      ),
      async run(filter) {
        await read([filter]);
        [filters, pager.trail] = [[...filters, filter], []];
      },
    });

  /** @param {Fields} filter */
  function dropFilter(filter) {
    [filters, pager.trail] = [filters.filter((other) => other !== filter), []];
    reload();
  }

  return {
    title: id,
    every: 5000,
    async load() {
      const found = (await list("/v1/views")).find((item) => item.id === id);
      if (!found) throw new ApiError(404, "There is no such view", "");
      view = found;
      unbuilt = "";
      documents = await read(filters, pager.after).catch((error) => {
        if (error.status !== 404) throw error;
        unbuilt = sentence(error.message);
        return { items: [] };
      });
    },
    view: () => [
      back("#/views", "Views"),
      heading(id, [
        "Served at ",
        h("code", null, path`/v1/views/${id}`),
        view.pipeline && [", and kept by ", pipelineLink(view.pipeline)],
      ]),
      h(
        "section.card",
        null,
        h(
          "div.filters",
          null,
          h("button.small", { onclick: addFilter }, "Add a filter"),
          filters.map((filter) =>
            h(
              "button.small.chip",
              { onclick: () => dropFilter(filter), title: "Remove this filter" },
              `${filter.column} ${OPERATORS[filter.operator]} ${filter.value} ✕`,
            ),
          ),
        ),
        h(
          "div",
          { "data-key": "documents" },
          documents.items.length === 0
            ? empty(
                "No documents",
                unbuilt ||
                  (filters.length > 0
                    ? "None passes these filters."
                    : "The pipeline has written none so far."),
              )
            : documents.items.map((document) => drawDocument(view, document)),
        ),
        pager.view(documents),
      ),
    ],
  };
}
