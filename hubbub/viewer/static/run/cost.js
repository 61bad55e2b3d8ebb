// What an episode cost, and how far its answers can be trusted.

import { h, loader, percent } from "../common/dom.js";
import { costOf, number, usd } from "../common/format.js";
import { VALIDITY, empty, section, table, who } from "../common/parts.js";

function spending(title, rows, name) {
  const most = Math.max(...rows.map((row) => row.cost_usd));
  const share = (row) =>
    h("div.share", { style: { width: percent(most ? row.cost_usd / most : 0) } });
  return table(
    [
      [title, name],
      ["calls", (row) => number(row.calls), "num"],
      ["tokens in", (row) => number(row.input_tokens), "num"],
      ["tokens out", (row) => number(row.output_tokens), "num"],
      ["cost", (row) => costOf(row), "num"],
      ["", share, "shares"],
    ],
    rows,
  );
}

export function cost(current) {
  const node = h("div.cost");
  const load = loader(node);
  const draw = ({ usage, by_model, by_agent, paying_agents, validity, failures }) => [
    section(
      "Cost",
      !by_model.length
        ? empty("No model was called.")
        : [
            spending("model", by_model, (row) => row.model),
            spending("agent", by_agent, (row) => who(row.agent)),
            paying_agents > by_agent.length &&
              h("p.note", `The ${by_agent.length} dearest of ${number(paying_agents)} agents.`),
            usage.unconfirmed_usd > 0 &&
              h(
                "p.note",
                `Up to ${usd(usage.unconfirmed_usd)} more may have been billed for calls whose end is not known.`,
              ),
          ],
    ),
    section(
      "Validity",
      table(
        [
          ["", ([name]) => name],
          ["count", ([, count]) => h(count ? "b.counted" : "span.faint", number(count)), "num"],
          [
            "meaning",
            ([name]) => VALIDITY[name] ?? "steps that raised, or gave the wrong type of decision",
            "meaning",
          ],
        ],
        [...Object.entries(validity), ["failures", failures]],
      ),
    ),
  ];
  return { node, show: () => load(current(), draw) };
}
