import { call, path } from "../api.js";
import { h } from "../dom.js";
import { ask, field } from "../parts/forms.js";

/** @param {string} [column] @param {Bounds} [bounds] */
function rangeRow(column, bounds) {
  /** @param {string} label @param {"lo" | "hi"} name */
  const bound = (label, name) =>
    field(label, name, { type: "number", step: "any", required: false, value: bounds?.[name] });
  return h(
    "div.triple",
    null,
    field("Column", "column", { value: column, required: false }),
    bound("Lowest", "lo"),
    bound("Highest", "hi"),
  );
}

/** What the form has no field for stays as it was. @param {FormData} data @param {Bucket} [former] */
function definitionOf(data, former) {
  const [columns, lows, highs] = ["column", "lo", "hi"].map((name) =>
    data.getAll(name).map(String),
  );
  /** @param {string} text */
  const bound = (text) => (text === "" ? undefined : Number(text));
  const kept = typeof former?.definition === "object" ? former.definition : {};
  const ranges = columns.map((column, i) => [
    column,
    { ...kept.cols?.[column], lo: bound(lows[i]), hi: bound(highs[i]) },
  ]);
  return {
    ...kept,
    cols: Object.fromEntries(ranges.filter(([column]) => column)),
    open_after: Number(data.get("open_after")),
    close_after: Number(data.get("close_after")),
  };
}

/** @param {Bucket} [former] */
export function editBucket(former) {
  const known = Object.entries(former?.definition.cols ?? {});
  const ranges = h(
    "div",
    null,
    known.length > 0 ? known.map(([column, bounds]) => rangeRow(column, bounds)) : rangeRow(),
  );
  /** @param {string} label @param {"open_after" | "close_after"} name @param {string} help */
  const counter = (label, name, help) =>
    field(label, name, { type: "number", min: 1, value: former?.definition[name] ?? 1 }, help);
  ask({
    title: former ? `Edit ${former.name}` : "New bucket",
    verb: "Save",
    body: [
      !former && h("div.pair", null, field("Name", "name"), field("Table", "table")),
      ranges,
      h(
        "p",
        null,
        h(
          "button.small",
          { type: "button", onclick: () => ranges.append(rangeRow()) },
          "Add a column",
        ),
      ),
      h(
        "div.pair",
        null,
        counter("Open after", "open_after", "Samples in a row out of range."),
        counter("Close after", "close_after", "Samples in a row in range."),
      ),
      !former &&
        h(
          "div.pair",
          null,
          field("Entity column", "entity", { required: false, placeholder: "entity" }),
          field("Time column", "ts", { required: false, placeholder: "ts" }),
        ),
    ],
    async run({ table = former?.table ?? "", name = former?.name ?? "", entity, ts }, data) {
      const body = {
        definition: definitionOf(data, former),
        type: former?.type,
        is_new: !former,
        entity: entity || undefined,
        ts: ts || undefined,
      };
      const { published } = await call("PUT", path`/v1/buckets/${table}/${name}`, body);
      return published
        ? `Saved. The pipeline ${published} checks it.`
        : "Saved. It applies from the next run.";
    },
  });
}

/** @param {Bucket} bucket */
export function removeBucket({ table, name }) {
  ask({
    title: `Remove ${name}?`,
    verb: "Remove",
    isHarmful: true,
    body: h("p", null, "From the next run it raises no incidents. Those that it has raised stay."),
    run: () => call("DELETE", path`/v1/buckets/${table}/${name}`).then(() => "Removed"),
  });
}
