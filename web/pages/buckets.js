import { ApiError, get, list, path } from "../api.js";
import { h, reload, valueOf } from "../dom.js";
import { instant, plural } from "../format.js";
import { chart } from "../parts/chart.js";
import { select } from "../parts/forms.js";
import {
  accessNotice,
  action,
  back,
  badge,
  card,
  empty,
  heading,
  table,
} from "../parts/widgets.js";
import { editBucket, removeBucket } from "./bucket_form.js";
import { formulasCard } from "./formulas.js";

const MAX_INCIDENTS = 100;

/** @param {Bounds} bounds */
function describeRange({ lo, hi }) {
  const [hasLow, hasHigh] = [typeof lo === "number", typeof hi === "number"];
  return hasLow && hasHigh
    ? `${lo} to ${hi}`
    : hasLow
      ? `at least ${lo}`
      : hasHigh
        ? `at most ${hi}`
        : "any";
}

/** @param {number} value */
function digits(value) {
  return String(Number(value.toPrecision(6)));
}

/** @param {Incident[]} incidents @param {Bucket[]} buckets */
function incidentTable(incidents, buckets) {
  /** @param {Incident} item */
  function subject({ bucket, channel, entity }) {
    const owner = buckets.find(
      ({ name, definition }) => name === bucket && definition.cols?.[channel],
    );
    const label = `${bucket}: ${channel}`;
    return owner
      ? h("a", { href: path`#/buckets/${owner.table}/${bucket}/${channel}/${entity ?? ""}` }, label)
      : label;
  }
  return table([...incidents].reverse(), [
    ["Channel", subject, "lead"],
    ["Entity", (item) => item.entity ?? "–"],
    ["Event", (item) => badge(item.event, item.event === "open" ? "bad" : "good")],
    ["Value", ({ value }) => (typeof value === "number" ? digits(value) : value), "number"],
    ["Range", describeRange],
    ["Time", (item) => h("span.whole", null, item.ts?.replace(/(:\d\d)\.\d+/, "$1"))],
  ]);
}

/** @returns {Page} */
export function bucketsPage() {
  /** @type {[Bucket[], Incident[], Formula[]]} */
  let [buckets, incidents, formulas] = [[], [], []];
  return {
    title: "Buckets",
    every: 3000,
    async load() {
      [buckets, incidents, formulas] = await Promise.all([
        list("/v1/buckets"),
        list("/v1/incidents", { open: true, limit: MAX_INCIDENTS }),
        list("/v1/formulas"),
      ]);
    },
    view: () => [
      heading(
        "Buckets and formulas",
        "A bucket raises an incident when a value leaves its range.",
        action("New bucket", () => editBucket(), "primary"),
      ),
      accessNotice(),
      card(
        "Open incidents",
        incidents.length > 0 &&
          badge(
            incidents.length < MAX_INCIDENTS
              ? String(incidents.length)
              : `the latest ${incidents.length}`,
            "bad",
          ),
        incidents.length > 0
          ? incidentTable(incidents, buckets)
          : empty(
              "No open incidents",
              buckets.length > 0
                ? "No bucket has found a value out of range."
                : "Add a bucket to watch a table.",
            ),
      ),
      card(
        "Buckets",
        null,
        buckets.length === 0
          ? empty(
              "No buckets",
              "Name a table of the store's database, and the normal range of its columns.",
            )
          : table(buckets, [
              [
                "Bucket",
                (item) => [
                  h("a", { href: path`#/buckets/${item.table}/${item.name}` }, item.name),
                  " ",
                  item.type !== "fixed" && badge(item.type),
                ],
                "lead",
              ],
              ["Table", (item) => item.table],
              [
                "Ranges",
                (item) =>
                  Object.entries(item.definition.cols ?? {}).map(([column, bounds]) =>
                    h("div", null, h("code", null, column), ` ${describeRange(bounds ?? {})}`),
                  ),
              ],
              [
                "",
                (item) => [
                  action("Edit", () => editBucket(item), "small"),
                  action("Remove", () => removeBucket(item), "small"),
                ],
                "tools",
              ],
            ]),
      ),
      formulasCard(formulas),
    ],
  };
}

/** @param {string} channel @param {Bounds} range @param {Series} series @param {Incident[]} incidents */
function channelChart(channel, range, series, incidents) {
  const line = series.points
    .map(({ ts, value }) => ({ x: instant(ts), y: value }))
    .filter(({ x }) => Number.isFinite(x));
  const marks = incidents
    .map(({ ts, value, event }) => ({
      x: instant(ts ?? "?"),
      y: Number(value ?? NaN),
      tone: event === "open" ? "bad" : "good",
      label: `${event} at ${ts}: ${value}`,
    }))
    .filter(({ x, y }) => Number.isFinite(y) && x >= (line[0]?.x ?? -Infinity));
  const times = [...line, ...marks].map(({ x }) => x);
  if (times.length === 0)
    return empty(
      "Nothing to draw yet",
      series.read_from
        ? `${series.read_from} has no samples of this channel.`
        : "No table that a pipeline checks has this column, so only incidents are drawn.",
    );
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const isNumbered = Number.isFinite(Number(series.points[0]?.ts ?? incidents[0].ts));
  /** @param {number} x */
  const formatX = (x) =>
    isNumbered
      ? String(Math.round(x))
      : new Date(x)
          .toISOString()
          .slice(...(to - from > 86400000 ? [0, 16] : [11, 19]))
          .replace("T", " ");
  const atLeast = [range.lo, range.hi].filter((bound) => typeof bound === "number");
  return [
    chart({
      label: `${channel} over time`,
      lines: [line],
      from,
      to,
      formatX,
      formatY: digits,
      range,
      marks,
      atLeast,
    }),
    h(
      "p.legend",
      null,
      h("span.in-range", null, `In range: ${describeRange(range)}`),
      h("span.opened", null, "Opened"),
      h("span.closed", null, "Closed"),
      `${series.read_from ? `The last ${plural(line.length, "sample")} of ${series.read_from}` : "Incidents only"}${isNumbered ? "" : ", in UTC"}`,
    ),
  ];
}

/** @param {string} owner the table @param {string} name @param {string} [channel] @param {string} [entity] @returns {Page} */
export function bucketPage(owner, name, channel = "", entity = "") {
  /** @type {Bucket} */
  let bucket;
  /** @type {Series} */
  let series = { read_from: null, entity: null, entities: [], points: [] };
  /** @type {[string[], Incident[]]} */
  let [entities, incidents] = [[], []];
  const url = path`/v1/buckets/${owner}/${name}/series`;
  return {
    title: name,
    every: 3000,
    async load() {
      const found = (await list("/v1/buckets", { table: owner })).find(
        (item) => item.name === name,
      );
      if (!found) throw new ApiError(404, "There is no such bucket", "");
      bucket = found;
      if (!bucket.definition.cols?.[channel])
        channel = Object.keys(bucket.definition.cols ?? {})[0] ?? "";
      if (channel && entities.length === 0)
        entities = (await get(url, { channel, limit: 1 })).entities;
      entity ||= entities[0] ?? "";
      if (channel) series = await get(url, { channel, entity });
      incidents = (await list("/v1/incidents", { bucket: name, entity })).filter(
        (item) => item.channel === channel,
      );
    },
    view: () => [
      back("#/buckets", "Buckets"),
      heading(
        name,
        `Watches ${owner}`,
        action("Edit", () => editBucket(bucket)),
      ),
      accessNotice(),
      card(
        "Channel",
        [
          select(
            {
              "aria-label": "Channel",
              onchange: (/** @type {Event} */ event) => ((channel = valueOf(event)), reload()),
            },
            Object.keys(bucket.definition.cols ?? {}),
            channel,
          ),
          entity &&
            select(
              {
                "aria-label": "Entity",
                onchange: (/** @type {Event} */ event) => ((entity = valueOf(event)), reload()),
              },
              [...new Set([...entities, entity])],
              entity,
            ),
        ],
        channelChart(channel, bucket.definition.cols?.[channel] ?? {}, series, incidents),
      ),
      card(
        "Incidents",
        null,
        incidents.length > 0
          ? incidentTable(incidents, [])
          : empty("No incidents", "This channel has raised none for that entity."),
      ),
    ],
  };
}
