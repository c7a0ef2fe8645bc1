// A pipeline's nodes in layers: left to right, or on a phone top to bottom.

import { h } from "../dom.js";
import { count } from "../format.js";

const WIDTH = 196;
const HEIGHT = 66;

/** @param {string} text @param {number} most */
function cut(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/**
 * Each node goes one layer past the furthest that feeds it, and level with those as far as it can.
 * @param {Graph} graph
 */
function arrange({ nodes, wires, events }) {
  const links = [...wires, ...events];
  const depths = new Map(nodes.map(({ id }) => [id, 0]));
  for (let round = 0, hasMoved = true; hasMoved && round < nodes.length; round++) {
    hasMoved = false;
    for (const { from, to } of links) {
      const depth = (depths.get(from) ?? 0) + 1;
      hasMoved ||= depth > (depths.get(to) ?? 0);
      depths.set(to, Math.max(depth, depths.get(to) ?? 0));
    }
  }
  /** @type {Map<string, {depth: number, lane: number}>} */
  const places = new Map();
  const taken = new Set();
  /** A wire that skips layers needs its lane free in them. @param {string} id */
  const reachOf = (id) =>
    Math.max(
      0,
      ...links.filter(({ from }) => from === id).map(({ to }) => (depths.get(to) ?? 0) - 1),
    );
  for (const [id, depth] of [...depths].sort((a, b) => a[1] - b[1])) {
    const feeders = links
      .filter(({ to }) => to === id)
      .map(({ from }) => places.get(from)?.lane ?? 0);
    let lane = feeders.length > 0 ? Math.min(...feeders) : 0;
    while (taken.has(`${depth} ${lane}`)) lane++;
    places.set(id, { depth, lane });
    for (let at = depth; at <= Math.max(depth, reachOf(id)); at++) taken.add(`${at} ${lane}`);
  }
  return places;
}

/** @param {Graph} graph @param {Graph | null} former as it was a moment ago */
export function drawGraph(graph, former) {
  const isUpright = innerWidth < 760;
  const [stepX, stepY] = isUpright ? [WIDTH + 16, HEIGHT + 64] : [WIDTH + 104, HEIGHT + 22];
  const corners = new Map(
    [...arrange(graph)].map(([id, { depth, lane }]) => [
      id,
      isUpright ? [lane * stepX, depth * stepY] : [depth * stepX, lane * stepY],
    ]),
  );
  /** @param {string} id */
  const corner = (id) => corners.get(id) ?? [0, 0];

  /** @param {{from: string, to: string}} wire @param {string} label @param {string} classes */
  function drawWire({ from, to }, label, classes) {
    const [[fromX, fromY], [toX, toY]] = [corner(from), corner(to)];
    const [x1, y1] = isUpright
      ? [fromX + WIDTH / 2, fromY + HEIGHT]
      : [fromX + WIDTH, fromY + HEIGHT / 2];
    const [x2, y2] = isUpright ? [toX + WIDTH / 2, toY] : [toX, toY + HEIGHT / 2];
    const [bendX, bendY] = isUpright ? [x1, y2 - 64] : [x2 - 104, y1];
    const [x, y] = [(bendX + x2) / 2, (bendY + y2) / 2];
    const curve = isUpright
      ? `C${x1} ${y} ${x2} ${y} ${x2} ${y2}`
      : `C${x} ${y1} ${x} ${y2} ${x2} ${y2}`;
    const half = label.length * 3.5 + 7;
    return h(
      `g.wire.${classes}`,
      null,
      h("path", { d: `M${x1} ${y1}L${bendX} ${bendY}${curve}` }),
      h("path.head", { d: `M${x2} ${y2}${isUpright ? "l-4-7h8z" : "l-7-4v8z"}` }),
      h("rect", { x: x - half, y: y - 10, width: 2 * half, height: 20, rx: 10 }),
      h("text", { x, y: y + 4, "text-anchor": "middle" }, label),
    );
  }

  const width = Math.max(0, ...[...corners.values()].map(([x]) => x)) + WIDTH + 2;
  const height = Math.max(0, ...[...corners.values()].map(([, y]) => y)) + HEIGHT + 2;
  return h(
    "div.scroll.graph",
    { tabindex: 0, role: "group", "aria-label": "Nodes, and the rows that have passed each wire" },
    h(
      `svg.${width < 1400 && !isUpright ? "fitted" : ""}`,
      { width, height, viewBox: `-1 -1 ${width} ${height}` },
      graph.wires.map((wire, i) =>
        drawWire(
          wire,
          count(wire.rows),
          wire.rows > (former?.wires[i]?.rows ?? wire.rows) ? "flowing" : "",
        ),
      ),
      graph.events.map((wire) => drawWire(wire, wire.event, "event")),
      graph.nodes.map((node) =>
        h(
          `g.node.${node.role}`,
          { transform: `translate(${corner(node.id).join(" ")})` },
          h("title", null, `${node.title} (${node.type}) ${node.detail}`),
          h("rect", { width: WIDTH, height: HEIGHT, rx: 9 }),
          h("text.kind", { x: 12, y: node.detail ? 19 : 27 }, cut(node.type, 26)),
          h("text.name", { x: 12, y: node.detail ? 37 : 45 }, cut(node.title, 22)),
          h("text.detail", { x: 12, y: 54 }, cut(node.detail.replace(/^.*@|^.*:\/\//, ""), 28)),
        ),
      ),
    ),
  );
}
