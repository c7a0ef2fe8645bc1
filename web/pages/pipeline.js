// One pipeline: its heading, and three tabs.

import { canWrite, get, list, path } from "../api.js";
import { h, redraw, reload, valueOf } from "../dom.js";
import { count, plural, sentence } from "../format.js";
import { drawDifference } from "../parts/diff.js";
import { select } from "../parts/forms.js";
import {
  Pager,
  accessNotice,
  action,
  back,
  badge,
  card,
  empty,
  heading,
  link,
  notice,
  table,
  time,
} from "../parts/widgets.js";
import { pause, recopy, remove, replay, resume, rollBack, verify } from "./lifecycle.js";
import { overview } from "./overview.js";

/** @typedef {{load: (pipeline: Pipeline) => Promise<unknown>, view: (pipeline: Pipeline) => Child}} Tab */

/** @param {string} url @returns {Tab} */
function overviewTab(url) {
  /** @type {Parameters<typeof overview>[1]} */
  let seen;
  let minutes = "15";
  /** @param {Event} event */
  const onchange = (event) => ((minutes = valueOf(event)), reload());
  return {
    async load() {
      const [graph, samples] = await Promise.all([
        get(`${url}/graph`),
        get(`${url}/samples`, { minutes }),
      ]);
      seen = { graph, samples, former: seen?.graph ?? null };
    },
    view: (pipeline) =>
      overview(
        pipeline,
        seen,
        select(
          { "aria-label": "Span of the charts", onchange },
          { 5: "5 minutes", 15: "15 minutes", 60: "1 hour" },
          minutes,
        ),
      ),
  };
}

/** @param {string} url @returns {Tab} */
function versionsTab(url) {
  /** @type {Version[]} */
  let versions = [];
  let [chosen, base] = [0, 0];
  /** @param {number} version @param {number} [against] */
  const choose = (version, against = version - 1) => ([chosen, base] = [version, against]);
  /** @param {number} number */
  const textOf = (number) => versions.find(({ version }) => version === number)?.text ?? null;
  return {
    async load({ version }) {
      if (versions.at(-1)?.version === version) return;
      versions = await list(`${url}/versions`);
      choose(version);
    },
    view: ({ id }) => [
      card(
        `Version ${chosen}`,
        select(
          {
            "aria-label": "Compare with",
            onchange: (/** @type {Event} */ event) => (
              choose(chosen, Number(valueOf(event))),
              redraw()
            ),
          },
          {
            0: "The whole text",
            ...Object.fromEntries(
              versions
                .filter(({ version }) => version !== chosen)
                .map(({ version }) => [version, `Changes from version ${version}`]),
            ),
          },
          String(base),
        ),
        drawDifference(textOf(base), textOf(chosen) ?? ""),
      ),
      card(
        "History",
        null,
        table([...versions].reverse(), [
          [
            "Version",
            (item) => [`Version ${item.version} `, item.current && badge("current", "good")],
            "lead",
          ],
          ["Published", (item) => time(item.published_at)],
          ["By", (item) => item.author],
          [
            "",
            ({ version, current }) => [
              h(
                "button.small",
                { onclick: () => (choose(version), redraw(), scrollTo(0, 0)) },
                "Show",
              ),
              !current && action("Roll back", () => rollBack(id, version), "small"),
            ],
            "tools",
          ],
        ]),
      ),
    ],
  };
}

/** @param {string} url @returns {Tab} */
function lettersTab(url) {
  const pager = new Pager();
  /** @type {Listing<DeadLetter>} */
  let letters;
  return {
    load: async () => (letters = await get(`${url}/dead-letters`, { after: pager.after })),
    view: (pipeline) =>
      card(
        "Dead letters",
        pipeline.dead_letters > 0 && action("Replay all", () => replay(pipeline), "small"),
        letters.items.length === 0
          ? empty(
              "No dead letters",
              "With the error policy dead_letter, rows that fail are kept here, and the others go on.",
            )
          : table(letters.items, [
              [
                "Row",
                (item) =>
                  h(
                    "details",
                    null,
                    h(
                      "summary",
                      null,
                      `${item.op} ${item.table} `,
                      h("code", null, JSON.stringify(item.key)),
                    ),
                    h("pre.block", null, JSON.stringify(item.row, null, 2)),
                  ),
                "wide",
              ],
              ["Reason", (item) => sentence(item.reason)],
              ["When", (item) => time(item.stored_at)],
            ]),
        pager.view(letters),
      ),
  };
}

/** @param {Pipeline} pipeline */
function notices(pipeline) {
  return h(
    "aside",
    { "data-key": "notices" },
    pipeline.last_error &&
      notice(
        "bad",
        pipeline.last_error,
        pipeline.hint ?? (pipeline.state === "retrying" && "It keeps trying by itself."),
      ),
    pipeline.last_reset &&
      notice(
        "warn",
        `It has had to copy again ${plural(pipeline.resets, "time")}.`,
        sentence(pipeline.last_reset),
      ),
    pipeline.substitutions > 0 &&
      notice(
        "warn",
        `${plural(pipeline.substitutions, "value")} had to be substituted.`,
        "The destination cannot hold them as they are.",
      ),
    pipeline.warnings.length > 0 &&
      h(
        "details.notice.warn",
        null,
        h("summary", null, plural(pipeline.warnings.length, "warning")),
        pipeline.warnings.map((warning) => h("p", null, sentence(warning))),
      ),
  );
}

/** @param {string} id @param {string} [section] @returns {Page} */
export function pipelinePage(id, section = "") {
  const [url, href] = [path`/v1/pipelines/${id}`, path`#/pipelines/${id}`];
  const tab = ({ versions: versionsTab, "dead-letters": lettersTab }[section] ?? overviewTab)(url);
  /** @type {Pipeline} */
  let pipeline;
  return {
    title: id,
    every: 1500,
    async load() {
      /* A dialog may be deleting it. */
      if (pipeline && document.querySelector("dialog [aria-busy]")) return;
      const loaded = await get(url);
      await tab.load(loaded);
      pipeline = loaded;
    },
    view: () => [
      back("#/", "Pipelines"),
      heading(
        [id, " ", badge(pipeline.state)],
        [
          `${pipeline.kind === "replicate" ? "mirror" : pipeline.kind}, version ${pipeline.version}`,
          `project ${pipeline.project}`,
          pipeline.owner ? `run by ${pipeline.owner}` : "run by no process",
        ].join(" · "),
        canWrite() && link(`${href}/edit`, "Edit"),
        pipeline.state === "paused"
          ? action("Resume", () => resume(id), "primary")
          : action("Pause", () => pause(id)),
        action("Re-copy", () => recopy(id)),
        pipeline.kind !== "blueprint" && action("Verify", () => verify(id)),
        action("Delete", () => remove(id), "risky"),
      ),
      accessNotice(),
      notices(pipeline),
      h(
        "nav.tabs",
        { "aria-label": "Parts of the pipeline" },
        [
          ["", "Overview"],
          ["versions", "Versions"],
          ["dead-letters", "Dead letters"],
        ].map(([name, label]) =>
          h(
            "a",
            { href: name ? `${href}/${name}` : href, "aria-current": name === section && "page" },
            label,
            name === "dead-letters" &&
              pipeline.dead_letters > 0 &&
              badge(count(pipeline.dead_letters), "warn"),
          ),
        ),
      ),
      tab.view(pipeline),
    ],
  };
}
