import { get } from "../api.js";
import { h } from "../dom.js";
import { Pager, heading, table, time } from "../parts/widgets.js";

/** @returns {Page} */
export function auditPage() {
  const pager = new Pager();
  /** @type {Listing<Fields>} */
  let entries;
  return {
    title: "Audit",
    every: 5000,
    load: async () => (entries = await get("/v1/audit", { after: pager.after })),
    view: () => [
      heading(
        "Audit",
        "Every change by the console, the API or the command line, the latest first.",
      ),
      h(
        "section.card",
        null,
        table(entries.items, [
          ["Action", (entry) => h("code", null, entry.action), "lead"],
          ["Subject", (entry) => [entry.subject, entry.detail && h("small", null, entry.detail)]],
          ["By", (entry) => entry.actor],
          ["When", (entry) => time(entry.at)],
        ]),
        pager.view(entries),
      ),
    ],
  };
}
