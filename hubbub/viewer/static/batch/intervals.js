// One measure of a sweep: its factors' effects, and each condition's mean and difference.

import { h, percent } from "../common/dom.js";
import { axisLabel, niceTicks, number } from "../common/format.js";
import { colour, figure } from "../common/parts.js";
import { goes } from "../common/state.js";

const METHODS = { t: "Student's t", wilson: "Wilson", "bonett-price": "Bonett–Price" };

// An axis for some estimates. All its figures have the same places: about a hundredth of it.
function axisFor(estimates, ...included) {
  const known = estimates.flatMap((it) => [it?.mean, it?.low, it?.high]).filter((it) => it != null);
  if (!known.length) return null;
  const marks = niceTicks(Math.min(...known, ...included), Math.max(...known, ...included), 4);
  const span = marks.at(-1) - marks[0];
  const places = Math.max(0, 2 - Math.floor(Math.log10(span)));
  const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
  const writer = (signDisplay) => {
    const form = places > 8 ? { notation: "scientific" } : digits;
    const format = new Intl.NumberFormat("en", { signDisplay, ...form });
    return (it) => (it == null ? "–" : figure(it, format.format(it).replace("-", "−")));
  };
  const share = (amount) => (amount - marks[0]) / span;
  return { marks, share, plain: writer("auto"), signed: writer("exceptZero") };
}

function at(axis, amount) {
  return { style: { left: percent(axis.share(amount)) } };
}

function whisker(axis, it, { zero = false } = {}) {
  const range = it?.low != null && {
    left: percent(axis.share(it.low)),
    width: percent(axis.share(it.high) - axis.share(it.low)),
  };
  return h(
    "td.whisker",
    h(
      "div",
      axis.marks.map((mark) => h(zero && mark === 0 ? "i.rule.zero" : "i.rule", at(axis, mark))),
      range && h("i.range", { style: range }),
      it?.mean != null && h("i.mean", at(axis, it.mean)),
    ),
  );
}

function forest(axis, [first, ...headings], rows) {
  const marks = axis.marks.map((mark) => h("span", at(axis, mark), axisLabel(mark)));
  const head = h(
    "tr",
    h("th", first),
    h("td.whisker", h("div.axis", marks)),
    headings.map((it) => it && h("th.num", it)),
  );
  return h("table", h("thead", head), h("tbody", rows));
}

function bounds(low, high, write, label) {
  return h("small", label, low == null ? "no interval" : [write(low), " to ", write(high)]);
}

function difference(it, axis) {
  if (it?.mean == null) return "–";
  const excludesZero = it.low !== null && (it.low > 0 || it.high < 0);
  return [
    h(excludesZero ? "b" : "span.faint", axis.signed(it.mean)),
    bounds(it.low, it.high, axis.signed),
  ];
}

function adjusted(it, axis) {
  const isWider = it?.adjusted_low != null && it.comparisons > 1;
  return isWider && bounds(it.adjusted_low, it.adjusted_high, axis.signed, "adjusted ");
}

function leftOut(counts) {
  return Object.entries(counts).map(
    ([why, count]) => count > 0 && h("small.counted", `${number(count)} ${why}`),
  );
}

function effectsTable(effects, terms) {
  const axis = axisFor(Object.values(effects), 0);
  const row = ([name, it]) => {
    const parts = terms[name];
    const isMain = parts.length === 1;
    return h(
      "tr",
      { style: { "--line": isMain ? "var(--ink)" : "var(--faint)" } },
      h(
        "th",
        { scope: "row" },
        h("bdi", parts.map((part) => part.level).join(" × ")),
        h("small", isMain ? ["against ", h("bdi", parts[0].against)] : "interaction"),
      ),
      whisker(axis, it, { zero: true }),
      h("td.num", difference(it, axis), adjusted(it, axis)),
      h("td.num", number(it.n), leftOut({ lost: it.lost })),
    );
  };
  const rows = () => Object.entries(effects).map(row);
  return axis && h("div.effects", forest(axis, ["main effects", "effect", "n"], rows()));
}

function conditionsTable(name, conditions, isCompared) {
  const axis = axisFor(conditions.map((it) => it.means[name]));
  const row = (condition, i) => {
    const [it, compared] = [condition.means[name], condition.differences[name]];
    const { failed, unfinished, excluded } = condition;
    const link = h(
      "a",
      goes({ condition: condition.name, offset: null }),
      h("bdi", condition.name),
    );
    return h(
      "tr",
      { style: { "--line": colour(i) } },
      h("th", { scope: "row" }, link),
      whisker(axis, it),
      h(
        "td.num",
        h("b", axis.plain(it?.mean)),
        it?.mean != null && bounds(it.low, it.high, axis.plain),
      ),
      h(
        "td.num",
        number(it?.n ?? 0),
        leftOut({ failed, "not ended": unfinished, excluded, missing: it?.missing }),
      ),
      isCompared &&
        h(
          "td.num",
          condition.baseline
            ? h("span.faint", "baseline")
            : [
                difference(compared, axis),
                adjusted(compared, axis),
                leftOut({ lost: compared?.lost }),
              ],
        ),
    );
  };
  const headings = ["conditions", "mean", "n", isCompared && "difference"];
  return axis && h("div.conditions", forest(axis, headings, conditions.map(row)));
}

export function measure(name, conditions, sweep) {
  const means = conditionsTable(name, conditions, sweep.conditions.length > 1);
  const methods = conditions.map((it) => it.means[name]?.method).filter(Boolean);
  const named = [...new Set(methods)].map((it) => METHODS[it] ?? it).join(", ");
  return (
    means &&
    h(
      "figure.measure",
      h("figcaption", h("bdi", name), h("span.faint", named)),
      Object.hasOwn(sweep.effects, name) && effectsTable(sweep.effects[name], sweep.terms),
      means,
    )
  );
}
