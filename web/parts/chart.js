// A line over time. It stretches to any width without scaling its text.

import { h } from "../dom.js";

const TOP = 8;
const HEIGHT = 150;
const MAX_TIPS = 300;

/** @typedef {{x: number, y: number}} Point */

/** Round values that enclose the range. @param {number} low @param {number} high */
function ticksOf(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 3;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.floor(low / step);
  const steps = Math.min(Math.max(Math.ceil(high / step) - first, 1), 6);
  return Array.from({ length: steps + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

/**
 * @param {{label: string, lines: Point[][], from: number, to: number, atLeast?: number[],
 *   formatX: (x: number) => string, formatY: (y: number) => string, isFilled?: boolean,
 *   range?: Bounds, marks?: (Point & {tone: string, label: string})[]}} chart
 */
export function chart({
  label,
  lines,
  from,
  to,
  atLeast = [],
  formatX,
  formatY,
  isFilled,
  range,
  marks = [],
}) {
  const points = lines.flat();
  const values = [...points, ...marks].map(({ y }) => y).concat(atLeast);
  const ticks = values.length > 0 ? ticksOf(Math.min(...values), Math.max(...values)) : [0, 1];
  const [low, high] = [ticks[0], ticks[ticks.length - 1]];
  /** @param {number} value */
  const x = (value) => (to > from ? ((value - from) / (to - from)) * 100 : 50).toFixed(2);
  /** @param {number} value */
  const y = (value) => TOP + HEIGHT * (1 - (value - low) / (high - low));
  /** @param {Point[]} line */
  const trace = (line) =>
    `M${line.map((point) => `${x(point.x)} ${y(point.y).toFixed(1)}`).join("L")}h0`;
  const [bandTop, bandBottom] = [y(range?.hi ?? high), y(range?.lo ?? low)];
  const stride = Math.ceil(points.length / MAX_TIPS);
  return h(
    "figure.chart",
    null,
    h(
      "svg",
      { role: "img", "aria-label": label, height: TOP + HEIGHT + 24 },
      range &&
        h("rect.band", { y: bandTop, width: "100%", height: Math.max(bandBottom - bandTop, 1) }),
      ticks.map((tick) =>
        h(
          "g",
          null,
          h("line.grid", { x2: "100%", y1: y(tick), y2: y(tick) }),
          h("text", { x: -8, y: y(tick) + 4, "text-anchor": "end" }, formatY(tick)),
        ),
      ),
      ["start", "middle", "end"].map((anchor, i) =>
        h(
          `text.${anchor}`,
          { x: `${i * 50}%`, y: TOP + HEIGHT + 19, "text-anchor": anchor },
          formatX(from + ((to - from) * i) / 2),
        ),
      ),
      h(
        "svg",
        { viewBox: `0 0 100 ${TOP + HEIGHT + 24}`, preserveAspectRatio: "none" },
        lines
          .filter((line) => line.length > 0)
          .map((line) => [
            isFilled && h("path.area", { d: `${trace(line)}V${y(low)}H${x(line[0].x)}Z` }),
            h("path.line", { d: trace(line) }),
          ]),
      ),
      h(
        "g",
        null,
        points
          .filter((_, i) => i % stride === 0)
          .map((point) =>
            h(
              "circle.tip",
              { cx: `${x(point.x)}%`, cy: y(point.y).toFixed(1), r: 5 },
              h("title", null, `${formatY(point.y)} at ${formatX(point.x)}`),
            ),
          ),
      ),
      h(
        "g",
        null,
        marks.map((mark) =>
          h(
            `circle.mark.${mark.tone}`,
            { cx: `${x(mark.x)}%`, cy: y(mark.y), r: 5 },
            h("title", null, mark.label),
          ),
        ),
      ),
    ),
  );
}
