// The first tab of a pipeline's page.

import { h } from "../dom.js";
import { clock, count, duration, short, size } from "../format.js";
import { chart } from "../parts/chart.js";
import { drawGraph } from "../parts/graph.js";
import { action, badge, card, empty, table } from "../parts/widgets.js";
import { recopy } from "./lifecycle.js";

const SAMPLE_MS = 5000;
const MIN_SPAN_MS = 60000;

/** @param {string} label @param {Child} value @param {Child} [detail] */
function tile(label, value, detail) {
  return h(
    "div.card.tile",
    null,
    h("dt", null, label),
    h("dd", null, h("strong", null, value), detail),
  );
}

/** @param {Pipeline} pipeline */
function retainedTile({ retained_bytes: used, slot_limit_bytes: limit }) {
  if (limit === 0 || used === null)
    return tile(
      "Retained log",
      "–",
      h("small", null, limit === 0 ? "It holds no slot" : "Unknown while it is stopped"),
    );
  return tile("Retained log", size(used), [
    h("small", null, `of ${size(limit)}`),
    h(`progress.${used > limit * 0.8 ? "bad" : used > limit / 2 ? "warn" : ""}`, {
      value: used,
      max: limit,
      "aria-label": "Retained log against its limit",
    }),
  ]);
}

/**
 * A pipeline that is quiet does not report. So a gap has no rows, and no lag if it starts with none.
 * @param {Samples} samples
 * @param {"lag_seconds" | "rows_per_second"} member
 * @param {boolean} isOwned
 */
function linesOf({ items, now_ms: now }, member, isOwned) {
  /** @type {{x: number, y: number}[][]} */
  const lines = [[]];
  items.forEach((sample, i) => {
    const line = lines[lines.length - 1];
    const until = items[i + 1]?.at_ms ?? now;
    line.push({ x: sample.at_ms, y: sample[member] });
    if (until - sample.at_ms <= 2 * SAMPLE_MS) return;
    if (member === "rows_per_second" || (sample.lag_seconds === 0 && (isOwned || until < now)))
      line.push(
        { x: sample.at_ms + SAMPLE_MS, y: 0 },
        { x: until < now ? until - SAMPLE_MS : now, y: 0 },
      );
    else lines.push([]);
  });
  return lines;
}

/** @param {CarriedTable} item */
function progressOf({ state, rows_copied: copied, rows_estimated: estimated }) {
  const isCopying = state === "copying";
  const isKnown = estimated > 0 && estimated >= copied;
  return [
    h("progress", {
      max: 1,
      value: isCopying
        ? isKnown && copied / estimated
        : Number(copied > 0 || state === "streaming" || state === "completed"),
      "aria-label": "Copy progress",
    }),
    h(
      "small",
      null,
      `${count(copied)}${isCopying && isKnown ? ` of about ${count(estimated)}` : ""} rows`,
    ),
  ];
}

/**
 * @param {Pipeline} pipeline
 * @param {{graph: Graph, former: Graph | null, samples: Samples}} seen
 * @param {Child} spanChoice
 */
export function overview(pipeline, { graph, former, samples }, spanChoice) {
  const to = samples.now_ms;
  const axis = {
    from: Math.min(samples.items[0]?.at_ms ?? to, to - MIN_SPAN_MS),
    to,
    formatX: clock,
    isFilled: true,
  };
  const isOwned = pipeline.owner !== null;
  return [
    h(
      "dl.tiles",
      null,
      tile("Lag", duration(pipeline.lag_seconds), h("small", null, "behind the source")),
      tile("Throughput", short(pipeline.rows_per_second), h("small", null, "rows a second")),
      tile("Rows", count(pipeline.rows), h("small", null, `about ${size(pipeline.bytes)} in all`)),
      retainedTile(pipeline),
    ),
    card(
      "Graph",
      null,
      graph.nodes.length > 0 ? drawGraph(graph, former) : empty("A draft", "It has no source yet."),
    ),
    h(
      "div.pair",
      null,
      card(
        "Lag",
        null,
        chart({
          ...axis,
          label: "Lag over time",
          lines: linesOf(samples, "lag_seconds", isOwned),
          atLeast: [0, 0.1],
          formatY: (value) => (value < 60 ? duration(value) : `${short(value)} s`),
        }),
      ),
      card(
        "Rows a second",
        spanChoice,
        chart({
          ...axis,
          label: "Throughput over time",
          lines: linesOf(samples, "rows_per_second", isOwned),
          atLeast: [0, 3],
          formatY: short,
        }),
      ),
    ),
    card(
      "Tables",
      null,
      pipeline.tables.length === 0
        ? empty("No tables yet", "They appear once a daemon has looked at the source.")
        : table(pipeline.tables, [
            ["Table", (item) => [item.name, item.to && h("small", null, `to ${item.to}`)], "lead"],
            [
              "State",
              (item) => badge(isOwned && pipeline.state !== "paused" ? item.state : pipeline.state),
            ],
            ["Copied", progressOf],
            ["Changes", (item) => count(item.changes), "number"],
            ["Refused", (item) => count(item.refused), "number"],
            ["", (item) => action("Re-copy", () => recopy(pipeline.id, item), "small"), "tools"],
          ]),
    ),
  ];
}
