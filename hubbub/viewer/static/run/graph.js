// Who talked to whom: a ring for a small cast, and a matrix for a large one.

import { get, lane } from "../common/api.js";
import { h, loader, svg } from "../common/dom.js";
import { number, plural, stubs } from "../common/format.js";
import { choices, colourOf, empty } from "../common/parts.js";
import { goes } from "../common/state.js";

const RING = 20;

// `heard` is told the topics that it has found.
export function graph(episode, heard) {
  const node = h("section.part.graph");
  const load = loader(node);
  const latest = lane();
  let whole = null;
  let counted = null;
  let scope = "run";

  function show(ticks, tick, agent) {
    // A long live run is counted again only when it has grown by a tenth.
    if (counted === null || ticks > counted * 1.1 || (ticks > counted && ticks < 100)) {
      [counted, whole] = [ticks, get("graph", { episode })];
    }
    const now = ticks ? latest("graph", { episode, tick }).catch(() => null) : null;
    const choose = (next) => {
      scope = next;
      show(ticks, tick, agent);
    };
    const draw = ([all, one]) => {
      const shown = scope === "run" ? all : (one ?? { ...all, edges: [] });
      heard(all.nodes.filter((it) => it.id.startsWith("topic:")).map((it) => it.name));
      const isRing = all.nodes.length <= RING && !all.nodes.some((it) => it.type === "group");
      const sampled = scope === "run" && all.ticks_counted < all.ticks_with_messages;
      return [
        h(
          "div.heading",
          h("h3", "Who talked to whom"),
          choices(
            "Messages of",
            [
              ["run", "run"],
              ["tick", "tick"],
            ],
            scope,
            choose,
          ),
        ),
        !all.edges.length && !one?.edges.length
          ? empty("No messages have been sent.")
          : isRing
            ? ring(all, scope === "run" ? all.edges : [], one, tick, agent)
            : matrix(shown),
        sampled &&
          h(
            "p.note",
            `Counted in ${number(all.ticks_counted)} of the ${number(all.ticks_with_messages)} ticks with messages.`,
          ),
        !one && ticks > 0 && h("p.note", "This tick's messages are not at hand."),
      ];
    };
    load(Promise.all([whole, now]), draw, [scope, tick, agent]);
  }
  return { node, show };
}

function label(node) {
  if (node.type === "group") return `${node.name} to ${node.last}`;
  return node.type === "topic" && node.id !== "topics" ? `#${node.name}` : node.name;
}

function ring(all, background, one, tick, agent) {
  const lit = one?.edges ?? [];
  const used = new Set([...all.edges, ...lit].flatMap((edge) => [edge.from, edge.to]));
  const known = new Map([...all.nodes, ...(one?.nodes ?? [])].map((node) => [node.id, node]));
  const nodes = [...known.values()].filter((node) => node.type === "agent" || used.has(node.id));
  // The arbiter and the topics stand in the middle, unless messages between agents cross it.
  const isCrossed = all.edges.some((edge) =>
    [edge.from, edge.to].every((id) => id.startsWith("agent:")),
  );
  const inner = nodes.filter((node) => node.type !== "agent" && !isCrossed && nodes.length > 3);
  const outer = nodes.filter((node) => !inner.includes(node));
  const places = new Map();
  const arrange = (group, radius, turn) =>
    group.forEach((node, i) => {
      const angle = 2 * Math.PI * ((i + turn) / group.length - 0.25);
      places.set(node.id, { node, x: radius * Math.cos(angle), y: radius * Math.sin(angle) });
    });
  arrange(outer, 108, outer.length === 2 ? 0.5 : 0);
  arrange(inner, inner.length > 1 ? 24 + 4 * inner.length : 0, 0.5);
  const most = Math.max(1, ...background.map((edge) => edge.count));

  const curve = (edge, active) => {
    const [a, b] = [places.get(edge.from), places.get(edge.to)];
    const title = svg(
      "title",
      `${label(a.node)} → ${label(b.node)}: ${plural(edge.count, "message")}`,
    );
    const width = active ? 1.5 : 0.6 + 2.6 * Math.sqrt(edge.count / most);
    const style = {
      "--line": active ? colourOf(a.node.name) : "var(--edge)",
      "stroke-width": width,
    };
    if (a === b)
      return svg(
        "g.edge",
        { style },
        title,
        svg("circle", { cx: a.x * 0.9, cy: a.y * 0.9 - 2, r: 8 }),
      );
    // Each direction bends to its own side.
    const bend = {
      x: (a.x + b.x) / 2 + (b.y - a.y) * 0.12,
      y: (a.y + b.y) / 2 - (b.x - a.x) * 0.12,
    };
    const angle = Math.atan2(b.y - bend.y, b.x - bend.x);
    const back = (by, turn = 0, from = b) => ({
      x: from.x - by * Math.cos(angle + turn),
      y: from.y - by * Math.sin(angle + turn),
    });
    const [tip, end] = [back(8), back(13)];
    const head = [tip, back(7, 0.42, tip), back(7, -0.42, tip)].map((p) => `${p.x} ${p.y}`);
    return svg(
      "g.edge",
      { style },
      title,
      svg("path", { d: `M${a.x} ${a.y}Q${bend.x} ${bend.y} ${end.x} ${end.y}` }),
      svg("path.head", { d: `M${head.join("L")}z` }),
    );
  };

  const labels = stubs(
    [...places.values()].map(({ node }) => label(node)),
    12,
  );
  const mark = ({ node, x, y }, i) => {
    const side = inner.includes(node) || Math.abs(x) < 12 ? 0 : Math.sign(x);
    const above = !inner.includes(node) && y < 0;
    const name = svg(
      "text",
      {
        x: x + side * 10,
        y: y + (side ? 4 : above ? -11 : 18),
        "text-anchor": ["end", "middle", "start"][side + 1],
      },
      labels[i],
    );
    const title = svg("title", label(node));
    if (node.type === "topic")
      return svg("g.topic", title, svg("circle", { cx: x, cy: y, r: 4.5 }), name);
    const attributes = { ...goes({ tick, agent: node.name, message: null }), "data-key": node.id };
    const style = { fill: colourOf(node.name) };
    return svg(
      "a",
      { ...attributes, "aria-current": node.name === agent },
      title,
      node.type === "arbiter"
        ? svg("rect", { x: x - 4.5, y: y - 4.5, width: 9, height: 9, rx: 1.5, style })
        : svg("circle", { cx: x, cy: y, r: 5.5, style }),
      name,
    );
  };
  return [
    svg(
      "svg.ring",
      { viewBox: "-192 -134 384 268", role: "group", "aria-label": "Who talked to whom" },
      background.map((edge) => curve(edge, false)),
      lit.map((edge) => curve(edge, true)),
      [...places.values()].map(mark),
    ),
    background.length > 0 &&
      h("p.note", `Grey is the whole run, and colour is tick ${number(tick)}.`),
  ];
}

function matrix({ nodes, edges }) {
  const used = new Set(edges.flatMap((edge) => [edge.from, edge.to]));
  const columns = nodes.filter((node) => node.id.startsWith("agent:") || used.has(node.id));
  const rows = columns.filter((node) => node.type !== "topic");
  const at = new Map(columns.map((node, index) => [node.id, index]));
  const most = Math.max(1, ...edges.map((edge) => edge.count));
  const side = 264 / columns.length;
  const every = Math.ceil(13 / side);
  const named = (node, i) => i % every === 0;
  const cell = (edge) =>
    svg(
      "rect.cell",
      {
        x: at.get(edge.to) * side,
        y: at.get(edge.from) * side,
        width: side - 0.6,
        height: side - 0.6,
        "fill-opacity": 0.08 + (0.92 * edge.count) / most,
      },
      svg(
        "title",
        `${label(columns[at.get(edge.from)])} → ${label(columns[at.get(edge.to)])}: ${plural(edge.count, "message")}`,
      ),
    );
  const labels = stubs(
    columns.map((it) => (it.type === "group" ? it.name : label(it))),
    15,
  );
  const short = (node) => [labels[at.get(node.id)], svg("title", label(node))];
  const size = nodes[0].size;
  return [
    svg(
      "svg.matrix",
      {
        viewBox: `-88 0 356 ${rows.length * side + 80}`,
        role: "img",
        "aria-label": "Messages from each row to each column",
      },
      svg("rect.ground", { width: 264, height: rows.length * side }),
      edges.map(cell),
      rows.map(
        (node, i) =>
          named(node, i) &&
          svg("text", { x: -6, y: (i + 0.5) * side + 3, "text-anchor": "end" }, short(node)),
      ),
      columns.map(
        (node, i) =>
          named(node, i) &&
          svg(
            "text",
            {
              transform: `translate(${(i + 0.5) * side + 3} ${rows.length * side + 6}) rotate(-70)`,
              "text-anchor": "end",
            },
            short(node),
          ),
      ),
    ),
    h(
      "p.note",
      `Rows send to columns${size ? `, in groups of ${number(size)} agents` : ""}. The fullest cell is ${plural(edges.length ? most : 0, "message")}.`,
    ),
  ];
}
