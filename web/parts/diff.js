// The difference between two texts, line by line.

import { h } from "../dom.js";
import { plural } from "../format.js";

const CONTEXT = 3;
const MAX_CELLS = 4e6;

/**
 * By the longest common subsequence. Texts too long for that are shown as replaced whole.
 * @param {string[]} old
 * @param {string[]} next
 * @returns {[string, string][]} each line, with "-", "+" or " "
 */
function compare(old, next) {
  const width = next.length + 1;
  const isSmall = old.length * next.length <= MAX_CELLS;
  const common = new Uint32Array(isSmall ? (old.length + 1) * width : 0);
  for (let i = old.length - 1; isSmall && i >= 0; i--)
    for (let j = next.length - 1; j >= 0; j--)
      common[i * width + j] =
        old[i] === next[j]
          ? common[(i + 1) * width + j + 1] + 1
          : Math.max(common[(i + 1) * width + j], common[i * width + j + 1]);
  /** @type {[string, string][]} */
  const lines = [];
  for (let i = 0, j = 0; i < old.length || j < next.length;) {
    if (old[i] === next[j]) lines.push([" ", old[(j++, i++)]]);
    else if (
      i < old.length &&
      (j === next.length || !(common[(i + 1) * width + j] < common[i * width + j + 1]))
    )
      lines.push(["-", old[i++]]);
    else lines.push(["+", next[j++]]);
  }
  return lines;
}

/** @param {string | null} old NULL to show the other whole @param {string} next */
export function drawDifference(old, next) {
  const lines = compare((old ?? next).trimEnd().split("\n"), next.trimEnd().split("\n"));
  /** @param {number} i */
  const isShown = (i) =>
    old === null ||
    lines.slice(Math.max(i - CONTEXT, 0), i + CONTEXT + 1).some(([sign]) => sign !== " ");
  const shown = [];
  for (let i = 0, hidden = 0; i <= lines.length; i++) {
    if (i < lines.length && !isShown(i)) {
      hidden++;
      continue;
    }
    if (hidden > 0) shown.push(h("span.skipped", null, `⋯ ${plural(hidden, "unchanged line")}`));
    hidden = 0;
    if (i < lines.length)
      shown.push(h({ "-": "del", "+": "ins" }[lines[i][0]] ?? "span", null, lines[i].join(" ")));
  }
  return h("div.scroll", { tabindex: 0 }, h("pre.difference", null, shown));
}
