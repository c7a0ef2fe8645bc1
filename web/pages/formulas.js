// The card of formulas, which two pages have.

import { call, path } from "../api.js";
import { h } from "../dom.js";
import { ask, field, labelled } from "../parts/forms.js";
import { action, card, empty, table } from "../parts/widgets.js";

/** @param {Formula} [former] */
function edit(former) {
  ask({
    title: former ? `Edit ${former.name}` : "New formula",
    verb: "Save",
    body: [
      field(
        "Table",
        "table",
        { value: former?.table, readonly: Boolean(former) },
        "The name that a CalcColumns node asks for.",
      ),
      field("Column", "name", { value: former?.name, readonly: Boolean(former) }),
      labelled(
        "Formula",
        h(
          "textarea",
          {
            name: "formula",
            required: true,
            rows: 3,
            spellcheck: "false",
            placeholder: "celsius * 1.8 + 32.0",
            autofocus: Boolean(former),
          },
          former?.formula,
        ),
        "CEL, over column names and other formulas.",
      ),
    ],
    run: ({ table: owner, name, formula }) =>
      call("PUT", path`/v1/formulas/${owner}/${name}`, { formula, is_new: !former }).then(
        () => "Saved. It applies from the next run.",
      ),
  });
}

/** @param {Formula} formula */
function remove(formula) {
  ask({
    title: `Remove ${formula.name}?`,
    verb: "Remove",
    isHarmful: true,
    body: h("p", null, "From the next run, that column is no longer calculated."),
    run: () =>
      call("DELETE", path`/v1/formulas/${formula.table}/${formula.name}`).then(() => "Removed"),
  });
}

/** @param {Formula[]} formulas */
export function formulasCard(formulas) {
  return card(
    "Formulas",
    action("New formula", () => edit(), "small"),
    formulas.length === 0
      ? empty("No formulas", "A formula is a column that a blueprint calculates from the others.")
      : table(formulas, [
          ["Column", (item) => item.name, "lead"],
          ["Table", (item) => item.table],
          ["Formula", (item) => h("code", null, item.formula)],
          [
            "",
            (item) => [
              action("Edit", () => edit(item), "small"),
              action("Remove", () => remove(item), "small"),
            ],
            "tools",
          ],
        ]),
  );
}
