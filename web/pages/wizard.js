// A new mirror in four steps: source, tables, destination, check.

import { call, canWrite, get, list, path } from "../api.js";
import { h, redraw, valueOf } from "../dom.js";
import { plural } from "../format.js";
import { choice, failure, field, labelled, select, toast } from "../parts/forms.js";
import { accessNotice, action, back, empty, heading, link, notice } from "../parts/widgets.js";
import { CONNECTORS, SOURCES, editConnection } from "./connections.js";
import { startFrom } from "./editor.js";

const STEPS = ["Source", "Tables", "Destination", "Check"];
const MAX_LISTED = 500;

/** A table's name as --tables takes it. @param {SourceTable} item */
function selectorOf({ schema, table }) {
  return [schema, table]
    .map((name) => (/^[a-z_][a-z0-9_]*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`))
    .join(".");
}

/** @returns {Page} */
export function wizardPage() {
  const chosen = {
    project: "default",
    source: "",
    destination: "",
    name: "",
    search: "",
    on_full_load: "fail",
    error_policy: "fail",
  };
  /** @type {[Connection[], Project[]]} */
  let [connections, projects] = [[], []];
  /** @type {{items: SourceTable[], warnings: Fields[]}} */
  let found = { items: [], warnings: [] };
  /** @type {Set<string>} */
  let ticked = new Set();
  /** @type {Validation | null} */
  let verdict = null;
  /** @type {unknown} */
  let fault = null;
  let [step, isBusy, listedSource] = [0, false, ""];

  /** @param {keyof typeof chosen} name */
  const setter = (name) => (/** @type {Event} */ event) => {
    chosen[name] = valueOf(event);
    if (name === "project") chosen.source = chosen.destination = "";
    verdict = null;
    redraw();
  };

  function text() {
    const { name, source, destination, on_full_load, error_policy } = chosen;
    return `${JSON.stringify({ name, source, destination, tables: [...ticked], on_full_load, error_policy }, null, 2)}\n`;
  }

  async function listTables() {
    const { source } = chosen;
    if (listedSource === source) return;
    found = await get(path`/v1/connections/${source}/tables`);
    ticked = new Set(found.items.filter(({ key }) => key.length > 0).map(selectorOf));
    listedSource = source;
  }

  async function check() {
    chosen.name ||= `${chosen.source}-to-${chosen.destination}`;
    verdict = await call("POST", "/v1/validate", { text: text(), project: chosen.project });
  }

  async function start() {
    await call("POST", "/v1/pipelines", {
      text: text(),
      project: chosen.project,
      expect_version: 0,
    });
    toast(`${chosen.name} is starting`);
    location.hash = path`#/pipelines/${chosen.name}`;
  }

  /** @param {number} next @param {() => Promise<unknown>} [work] */
  async function go(next, work) {
    [isBusy, fault] = [true, null];
    redraw();
    try {
      await work?.();
      step = next;
    } catch (error) {
      fault = error;
    }
    isBusy = false;
    redraw();
  }

  /** @param {"source" | "destination"} end */
  function pickConnection(end) {
    /** @param {Connection} item */
    const fits = ({ id, connector, project }) =>
      project === chosen.project &&
      (end === "source"
        ? SOURCES.includes(connector)
        : id !== chosen.source && !["csv", "webhook", "stdout"].includes(connector));
    const add = () =>
      editConnection({
        projects: [chosen.project],
        connectors: end === "source" ? ["postgres", "mysql"] : undefined,
        onSaved: (id) => (chosen[end] = id),
      });
    return [
      h("h2", null, end === "source" ? "Where do the tables come from?" : "Where should they go?"),
      connections.some(fits)
        ? h(
            "div.options",
            null,
            connections.filter(fits).map(({ id, connector, address }) =>
              choice(
                id,
                {
                  type: "radio",
                  name: end,
                  value: id,
                  checked: chosen[end] === id,
                  onchange: setter(end),
                },
                `${CONNECTORS[connector] ?? connector} · ${address}`,
              ),
            ),
          )
        : empty("No saved connection fits", "Add one. Its password is asked for once."),
      h("p", null, action("New connection", add)),
    ];
  }

  function pickTables() {
    const shown = found.items.filter(({ name }) =>
      name.toLowerCase().includes(chosen.search.toLowerCase()),
    );
    /** @param {SourceTable[]} items @param {boolean} isOn */
    const tick = (items, isOn) => (
      items.forEach((item) => ticked[isOn ? "add" : "delete"](selectorOf(item))),
      redraw()
    );
    return [
      h("h2", null, "Which tables?"),
      found.warnings.map(({ message, hint }) => notice("warn", message, hint)),
      h(
        "div.filters",
        null,
        h("input", {
          type: "search",
          name: "search",
          value: chosen.search,
          placeholder: "Search",
          "aria-label": "Search tables",
          oninput: setter("search"),
        }),
        h("button.small", { onclick: () => tick(shown, true) }, "All"),
        h("button.small", { onclick: () => tick(shown, false) }, "None"),
        h("span.muted", null, `${ticked.size} of ${found.items.length} ticked`),
      ),
      shown.length === 0 &&
        empty(
          "No tables",
          found.items.length > 0
            ? "None has that in its name."
            : "This login sees none in that database.",
        ),
      h(
        "div.options",
        null,
        shown.slice(0, MAX_LISTED).map((item) =>
          choice(
            item.name,
            {
              checked: ticked.has(selectorOf(item)),
              onchange: () => tick([item], !ticked.has(selectorOf(item))),
            },
            `${plural(item.columns.length, "column")} · ${item.key.length > 0 ? `key ${item.key.join(", ")}` : "no key"}`,
          ),
        ),
      ),
      shown.length > MAX_LISTED &&
        h("p.muted", null, `Search to see the other ${shown.length - MAX_LISTED}.`),
    ];
  }

  function review() {
    const asText = () => startFrom(text(), chosen.project);
    return [
      h(
        "h2",
        null,
        `${plural(ticked.size, "table")} from ${chosen.source} to ${chosen.destination}`,
      ),
      field("Name", "name", { value: chosen.name, oninput: setter("name") }),
      h(
        "div.pair",
        null,
        labelled(
          "If a destination table has rows",
          select(
            { onchange: setter("on_full_load") },
            { fail: "Stop", clear: "Delete them first", append: "Keep them" },
            chosen.on_full_load,
          ),
        ),
        labelled(
          "If a row is refused",
          select(
            { onchange: setter("error_policy") },
            { fail: "Stop", dead_letter: "Set it aside, and go on", skip: "Skip it" },
            chosen.error_policy,
          ),
        ),
      ),
      h(
        "div",
        { "data-key": "findings" },
        verdict?.diagnostics.map(({ severity, message, hint }) =>
          notice(
            severity === "error" ? "bad" : "warn",
            message,
            hint.includes("--on-full-load")
              ? 'Choose above what to do with them. Or edit as text, and give a "prefix".'
              : hint,
          ),
        ),
        verdict?.valid &&
          notice(
            "good",
            "Both ends are ready.",
            "Starting copies these tables, and then follows their changes.",
          ),
      ),
      h("p", null, action("Edit as text", asText)),
    ];
  }

  /** @returns {[string, unknown, () => unknown]} its label, whether it can be pressed, and its work */
  function mainButton() {
    if (step === 0) return ["Next", chosen.source, () => go(1, listTables)];
    if (step === 1) return ["Next", ticked.size, () => go(2)];
    if (step === 2) return ["Check", chosen.destination, () => go(3, check)];
    return verdict?.valid
      ? ["Start pipeline", true, () => go(3, start)]
      : ["Check again", true, () => go(3, check)];
  }

  return {
    title: "New pipeline",
    load: async () =>
      ([connections, projects] = await Promise.all([
        list("/v1/connections"),
        list("/v1/projects"),
      ])),
    view() {
      const [label, isPossible, onclick] = mainButton();
      return [
        back("#/", "Pipelines"),
        heading(
          "New pipeline",
          "Copy tables, and keep them current.",
          link("#/new/text", "Write a definition instead"),
        ),
        accessNotice(),
        h(
          "ol.steps",
          null,
          STEPS.map((name, i) =>
            h(`li.${i < step ? "done" : ""}`, { "aria-current": i === step && "step" }, name),
          ),
        ),
        h(
          "section.card.padded",
          { "aria-busy": isBusy && "true" },
          h(
            "div",
            { "data-key": step, inert: isBusy },
            step === 0 &&
              projects.length > 1 &&
              labelled(
                "Project",
                select(
                  { onchange: setter("project") },
                  projects.map(({ id }) => id),
                  chosen.project,
                ),
              ),
            [
              () => pickConnection("source"),
              pickTables,
              () => pickConnection("destination"),
              review,
            ][step](),
          ),
          fault !== null && failure(fault),
          h(
            "footer.actions",
            null,
            h("button", { disabled: step === 0, onclick: () => isBusy || go(step - 1) }, "Back"),
            h(
              "button.primary",
              { disabled: !isPossible || !canWrite(), onclick: () => isBusy || onclick() },
              label,
            ),
          ),
        ),
      ];
    },
  };
}
