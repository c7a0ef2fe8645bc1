// A definition as text. It is checked on request only, since a check connects to whatever address the
// text has, and one that is half typed must not be sent a password.

import { call, canWrite, list, path } from "../api.js";
import { h, redraw, valueOf } from "../dom.js";
import { sentence } from "../format.js";
import { failure, field, select, toast } from "../parts/forms.js";
import { accessNotice, back, card, empty, heading, notice, table } from "../parts/widgets.js";

const MIRROR = {
  name: "shop",
  source: "SOURCE_CONNECTION",
  destination: "DESTINATION_CONNECTION",
  tables: ["public.*"],
};
const BLUEPRINT = {
  name: "hot-readings",
  nodes: [
    { id: "readings", type: "TableTrigger", config: { table: "readings" } },
    { id: "hot", type: "Filter", config: { expr: "celsius > 30" } },
    { id: "keep", type: "TableSink", config: { table: "hot_readings" } },
  ],
  edges: [
    { from: "readings.rows", to: "hot.in" },
    { from: "hot.rows", to: "keep.in" },
  ],
};
const WORKSPACE = `version: tapstate/v1
kind: source
id: shop
connector: postgres
mode: cdc
config:
  connection: SOURCE_CONNECTION
tables: [orders]
---
version: tapstate/v1
kind: pipeline
id: open-orders
source: shop
transforms:
  - type: filter
    from: orders
    expr: after.status == 'open'
view:
  primary_key: id
`;

/** @type {Fields} */
const TEMPLATES = {
  Workspace: WORKSPACE,
  Blueprint: `${JSON.stringify(BLUEPRINT, null, 2)}\n`,
  Mirror: `${JSON.stringify(MIRROR, null, 2)}\n`,
};

/** @type {{text: string, project: string} | null} */
let handedOver = null;

/** Opens the editor on a new definition. @param {string} text @param {string} project */
export function startFrom(text, project) {
  handedOver = { text, project };
  location.hash = "#/new/text";
}

/** @param {Diagnostic} diagnostic */
function jumpTo({ line, column }) {
  const area = /** @type {HTMLTextAreaElement} */ (document.querySelector(".editor textarea"));
  const offset = area.value
    .split("\n")
    .slice(0, line - 1)
    .reduce((sum, text) => sum + text.length + 1, column - 1);
  area.focus({ preventScroll: true });
  area.setSelectionRange(offset, offset);
  document.querySelector(".editor .lines")?.children[line - 1]?.scrollIntoView({ block: "center" });
}

/** The lines behind the text, which carry numbers and marks. @param {string} text @param {Diagnostic[]} diagnostics */
function underlay(text, diagnostics) {
  return h(
    "pre.lines",
    { "aria-hidden": "true" },
    text.split("\n").map((line, i) => {
      const own = diagnostics.filter((item) => item.line === i + 1);
      const worst = own.find(({ severity }) => severity === "error") ?? own[0];
      return h(
        `div.${worst ? (worst.severity === "error" ? "bad" : "warn") : ""}`,
        null,
        line,
        worst && h("em", null, sentence(worst.message)),
      );
    }),
  );
}

/** @param {NonNullable<Validation["nodes"]>} nodes */
function samples(nodes) {
  return nodes.map(({ id, type, table: name, columns, rows }) =>
    card(
      `After ${id}${name ? `: ${name}` : ""}`,
      h("span.muted", null, type),
      rows.length === 0
        ? empty("No rows", "None of those that were read gets here.")
        : table(
            rows,
            columns.map((column) => [
              column,
              (row) =>
                row[column] === null || row[column] === undefined
                  ? h("span.muted", null, "NULL")
                  : h("span.clamped", null, row[column]),
              "verbatim",
            ]),
          ),
    ),
  );
}

/** @param {string} [id] of the pipeline to edit @returns {Page} */
export function editorPage(id) {
  let { text, project } = handedOver ?? { text: WORKSPACE, project: "default" };
  let [original, version, edition, isBusy] = [text, 0, 0, false];
  /** @type {string[]} */
  let projects = [];
  /** @type {Fields} */
  const variables = {};
  /** @type {Validation | null} */
  let verdict = null;
  /** @type {unknown} */
  let fault = null;
  handedOver = null;

  const variableNames = () => [
    ...new Set([...text.matchAll(/\$\{(?:var:)?(\w+)/g)].map(([, name]) => name)),
  ];
  const given = () => ({
    text,
    variables: Object.fromEntries(
      variableNames()
        .filter((name) => variables[name])
        .map((name) => [name, variables[name]]),
    ),
  });

  /** @param {string} url */
  async function examine(url) {
    verdict = await call("POST", url, { ...given(), ...(id ? { pipeline: id } : { project }) });
  }

  async function publish() {
    await examine("/v1/validate");
    if (!verdict?.valid) return;
    const body = { ...given(), expect_version: version };
    const reply = await (id
      ? call("PUT", path`/v1/pipelines/${id}`, body)
      : call("POST", "/v1/pipelines", { ...body, project }));
    toast(
      `Version ${reply.version} is ${reply.changed ? "published" : "unchanged"}${reply.rebuilds?.length ? `; it rebuilds ${reply.rebuilds.join(", ")}` : ""}`,
    );
    original = text;
    location.hash = path`#/pipelines/${reply.id}`;
  }

  /** @param {() => Promise<unknown>} work */
  async function perform(work) {
    if (isBusy || !canWrite()) return;
    [isBusy, fault, verdict] = [true, null, null];
    redraw();
    await work().catch((error) => (fault = error));
    isBusy = false;
    redraw();
  }

  const check = () => perform(() => examine("/v1/validate"));

  /** @param {string} next */
  function change(next) {
    /* The marks would be on the wrong lines. */
    if (verdict?.valid || next.split("\n").length !== text.split("\n").length) verdict = null;
    text = next;
    redraw();
  }

  /** @param {string} name */
  function useTemplate(name) {
    if (text !== original && !confirm("Replace your text?")) return;
    [original, verdict] = [TEMPLATES[name], null];
    edition++;
    change(original);
  }

  /** @param {string} label @param {() => unknown} onclick @param {string} [classes] */
  const button = (label, onclick, classes = "") =>
    h(`button.${classes}`, { onclick, disabled: !canWrite() }, label);

  return {
    title: id ? `Edit ${id}` : "New definition",
    isDirty: () => text !== original,
    async load() {
      if (!id) projects = (await list("/v1/projects")).map((item) => item.id);
      else if (version === 0) {
        ({ text, version } = (await list(path`/v1/pipelines/${id}/versions`)).find(
          (item) => item.current,
        ));
        original = text;
      }
    },
    view: () => [
      id ? back(path`#/pipelines/${id}`, id) : back("#/new", "New pipeline"),
      heading(
        id ? `Edit ${id}` : "New definition",
        id
          ? "An address that is left as it is keeps its password."
          : "A workspace in YAML, or a blueprint or a mirror in JSON.",
        h(
          "div.actions",
          { "aria-busy": isBusy && "true" },
          button("Check", check),
          button("Preview rows", () => perform(() => examine("/v1/preview"))),
          button("Publish", () => perform(publish), "primary"),
        ),
      ),
      accessNotice(),
      h(
        "aside",
        { "data-key": "outcome" },
        fault !== null && failure(fault),
        verdict?.valid && notice("good", "The definition is valid."),
        verdict?.diagnostics.map((item) =>
          notice(item.severity === "error" ? "bad" : "warn", item.message, [
            h("button.plain", { onclick: () => jumpTo(item) }, `Line ${item.line}`),
            ` ${item.hint} `,
            h("code", null, item.code),
          ]),
        ),
      ),
      card(
        "Definition",
        !id && [
          projects.length > 1 &&
            select(
              {
                "aria-label": "Project",
                onchange: (/** @type {Event} */ event) => (project = valueOf(event)),
              },
              projects,
              project,
            ),
          h("span.muted", null, "Start from:"),
          Object.keys(TEMPLATES).map((name) =>
            h("button.small", { onclick: () => useTemplate(name) }, name),
          ),
        ],
        h(
          "div.scroll",
          null,
          h(
            "div.editor",
            { "data-key": edition },
            underlay(text, verdict?.diagnostics ?? []),
            h(
              "textarea",
              {
                "aria-label": "The definition's text",
                wrap: "off",
                spellcheck: "false",
                autocapitalize: "off",
                oninput: (/** @type {Event} */ event) => change(valueOf(event)),
                onkeydown: (/** @type {KeyboardEvent} */ event) => {
                  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) check();
                },
              },
              text,
            ),
          ),
        ),
      ),
      variableNames().length > 0 &&
        card(
          "Variables",
          null,
          h(
            "div.padded",
            null,
            h(
              "p.muted",
              null,
              "These are never shown again.",
              id && " Leave all of a webhook's empty to keep them.",
            ),
            variableNames().map((name) =>
              field(name, name, {
                type: "password",
                required: false,
                autocomplete: "new-password",
                oninput: (/** @type {Event} */ event) => (variables[name] = valueOf(event)),
              }),
            ),
          ),
        ),
      samples(verdict?.nodes ?? []),
    ],
  };
}
