// What can be done to a pipeline. Each says what it will cost, and then asks.

import { call, get, path, withQuery } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { ask, choice, failure, tell } from "../parts/forms.js";
import { notice, table } from "../parts/widgets.js";

/** @param {string} id @param {(costs: Costs, url: string) => Parameters<typeof ask>[0]} question */
async function askAbout(id, question) {
  const url = path`/v1/pipelines/${id}`;
  try {
    ask(question(await get(`${url}/costs`), url));
  } catch (error) {
    tell(id, failure(error));
  }
}

/** @param {string} id */
export function pause(id) {
  askAbout(id, (costs, url) => ({
    title: `Pause ${id}?`,
    verb: "Pause",
    body: costs.has_slot
      ? [
          choice(
            "Release the slot",
            { type: "radio", name: "slot", value: "drop", checked: true },
            costs.pause,
          ),
          choice(
            "Keep the slot",
            { type: "radio", name: "slot", value: "keep" },
            costs.pause_keeping_slot,
          ),
        ]
      : h("p", null, costs.pause),
    run: ({ slot }) =>
      call("POST", `${url}/pause`, { keep_slot: slot === "keep" }).then(() => "Paused"),
  }));
}

/** @param {string} id */
export function resume(id) {
  askAbout(id, (costs, url) => ({
    title: `Resume ${id}?`,
    verb: "Resume",
    body: h("p", null, costs.resume),
    run: () => call("POST", `${url}/resume`).then(() => "Resumed"),
  }));
}

/** @param {string} id @param {CarriedTable} [only] */
export function recopy(id, only) {
  askAbout(id, (costs, url) => ({
    title: `Copy ${only?.name ?? id} again?`,
    verb: "Re-copy",
    body: h(
      "p",
      null,
      only
        ? `It reads about ${plural(Math.max(only.rows_copied, only.rows_estimated), "row")} from the source again. The old rows stay readable meanwhile.`
        : costs.recopy,
    ),
    run: () =>
      call("POST", `${url}/recopy`, { table: only?.name }).then(() => "The copy is requested"),
  }));
}

/** @param {Verdict} verdict */
function report({ equal, tables, not_carried: lost }) {
  const keys = tables.flatMap((item) =>
    item.keys.map(({ kind, key }) => `${item.name}: ${kind} ${JSON.stringify(key)}`),
  );
  return [
    equal
      ? notice("good", "The destination equals its source.")
      : notice(
          "bad",
          "The destination differs from its source.",
          "Verify again with repair, to mend these rows.",
        ),
    lost.map((name) => notice("warn", `${name} can no longer be carried.`)),
    table(tables, [
      ["Table", (item) => item.name, "lead"],
      ["Rows", (item) => count(item.source_rows), "number"],
      ["Missing", (item) => count(item.missing), "number"],
      ["Extra", (item) => count(item.extra), "number"],
      ["Differing", (item) => count(item.differing), "number"],
      ["Repaired", (item) => count(item.repaired ?? 0), "number"],
    ]),
    keys.length > 0 && h("pre.block", null, keys.join("\n")),
  ];
}

/** @param {string} id */
export function verify(id) {
  askAbout(id, (costs, url) => ({
    title: `Verify ${id}?`,
    verb: "Verify",
    body: [
      h("p", null, costs.verify, " Keep this page open until it ends."),
      choice(
        "Repair what differs",
        { name: "repair" },
        "Those rows are read from the source, and delivered again.",
      ),
    ],
    run: async ({ repair }) =>
      tell(
        `Verified ${id}`,
        report(await call("POST", `${url}/verify`, { repair: Boolean(repair) })),
      ),
  }));
}

/** @param {string} id @param {number} version */
export function rollBack(id, version) {
  askAbout(id, (costs, url) => ({
    title: `Roll back to version ${version}?`,
    verb: "Roll back",
    body: h("p", null, costs.rollback),
    run: () =>
      call("POST", `${url}/rollback`, { version }).then(
        (reply) => `Version ${reply.version} is published`,
      ),
  }));
}

/** @param {Pipeline} pipeline */
export function replay({ id, dead_letters: letters }) {
  ask({
    title: `Replay ${plural(letters, "dead letter")}?`,
    verb: "Replay",
    body: h(
      "p",
      null,
      "The source's present row for each is delivered. A table without a key is copied again whole.",
    ),
    async run() {
      const reply = await call("POST", path`/v1/pipelines/${id}/dead-letters/replay`);
      return `${count(reply.replayed)} replayed, ${count(reply.refused_again)} refused again`;
    },
  });
}

/** @param {string} id */
export function remove(id) {
  askAbout(id, (costs, url) => ({
    title: `Delete ${id}?`,
    verb: "Delete",
    isHarmful: true,
    body: [
      h("p", null, costs.delete, " Its versions and dead letters go too. This cannot be undone."),
      choice(
        "Even if the source cannot be reached",
        { name: "force" },
        "What it made there is then left for you to drop.",
      ),
    ],
    async run({ force }) {
      await call("DELETE", withQuery(url, { force: Boolean(force) }));
      history.replaceState(null, "", "#/");
      dispatchEvent(new Event("hashchange"));
      return `Deleted ${id}`;
    },
  }));
}
