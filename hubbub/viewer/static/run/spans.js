// A tick's spans as a tree, each with a bar for when it ran.

import { lane } from "../common/api.js";
import { h, icon, loader, percent } from "../common/dom.js";
import { compact, duration, usd } from "../common/format.js";
import { empty, pager } from "../common/parts.js";
import { goes } from "../common/state.js";

const PAGE = 200;

export function spans(episode) {
  const node = h("div.spans");
  const load = loader(node);
  const latest = lane();

  let at = {};
  function read(ticks, tick, offset) {
    at = { tick, offset };
    if (!ticks) return load(null, () => empty("No tick has ended yet."));
    return load(latest("spans", { episode, tick, offset, limit: PAGE }), (page) => [
      tree(page),
      pager(page.total, offset, PAGE, (to) => read(ticks, tick, to)),
      page.total <= 3 &&
        empty(
          "A turn has a span when it calls a model or a tool, or opens a span of its own. None did in this tick.",
        ),
    ]);
  }
  return { node, show: (ticks, tick) => read(ticks, tick, at.tick === tick ? at.offset : 0) };
}

function tree({ rows, start, seconds }) {
  const folded = new Set();
  const refold = () => {
    let under = Infinity;
    rows.forEach((span, i) => {
      lines[i].hidden = span.depth > under;
      if (span.depth <= under) under = folded.has(i) ? span.depth : Infinity;
    });
  };
  const lines = rows.map((span, i) => {
    const onclick = ({ currentTarget }) => {
      if (!folded.delete(i)) folded.add(i);
      currentTarget.setAttribute("aria-expanded", !folded.has(i));
      refold();
    };
    const caret =
      rows[i + 1]?.depth > span.depth
        ? h(
            "button.caret",
            { onclick, "aria-expanded": true, "aria-label": `Spans under ${span.name}` },
            icon("M4.5 6.5L8 10l3.5-3.5"),
          )
        : h("span.caret");
    const left = Math.max(0, (span.start - start) / (seconds || 1));
    const style = {
      left: percent(left),
      width: percent(Math.min(1 - left, span.seconds / (seconds || 1))),
    };
    const name = h("bdi", span.name);
    return h(
      "li.span",
      { class: span.status === "error" && "failed", "data-kind": span.kind },
      h(
        "div.name",
        { style: { "padding-left": `${Math.min(span.depth, 10) * 12}px` } },
        caret,
        span.agent
          ? h("a", goes({ tick: span.tick, agent: span.agent, message: null }), name)
          : name,
        span.depth > 2 && h("span.faint", detail(span)),
      ),
      h("div.lane", span.depth > 1 && h("div.bar", { style })),
      h("div.num", duration(span.seconds)),
    );
  });
  return h("ul", lines);
}

function detail(span) {
  const used =
    span.kind === "model" &&
    `${compact(span.input_tokens)} → ${compact(span.output_tokens)} tokens`;
  const parts = [
    span.kind,
    span.status === "error" && "failed",
    used,
    span.cost_usd && usd(span.cost_usd),
  ];
  return parts.filter(Boolean).join(" · ");
}
