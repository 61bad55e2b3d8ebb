// One measure of a sweep: each condition's mean and interval, and its difference from the first.

import { h, percent } from "../common/dom.js";
import { compact, niceTicks, number } from "../common/format.js";
import { colour } from "../common/parts.js";
import { goes } from "../common/state.js";

const METHODS = { t: "Student's t", wilson: "Wilson", "bonett-price": "Bonett–Price" };

// Every figure of a measure has the same places: about a hundredth of its axis.
function writer(scale, signDisplay) {
  const places = Math.max(0, 2 - Math.floor(Math.log10(scale.at(-1) - scale[0])));
  const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
  const format = new Intl.NumberFormat("en", {
    signDisplay,
    ...(places > 8 ? { notation: "scientific" } : digits),
  });
  return (amount) => (amount == null ? "–" : format.format(amount).replace("-", "−"));
}

function leftOut(condition, estimate) {
  const counts = {
    failed: condition.failed,
    "not ended": condition.unfinished,
    missing: estimate?.missing,
  };
  return Object.entries(counts).map(
    ([why, count]) => count > 0 && h("small.counted", `${number(count)} ${why}`),
  );
}

function bounds(estimate, write) {
  return estimate.low === null
    ? "no interval"
    : `${write(estimate.low)} to ${write(estimate.high)}`;
}

export function intervals(measure, conditions) {
  const estimates = conditions.map((condition) => condition.means[measure]);
  const known = estimates.flatMap((it) => [it?.mean, it?.low, it?.high]).filter((it) => it != null);
  if (!known.length) return null;
  known.sort((a, b) => a - b);
  const scale = niceTicks(known[0], known.at(-1), 4);
  const share = (amount) => (amount - scale[0]) / (scale.at(-1) - scale[0]);
  const [plain, signed] = [writer(scale, "auto"), writer(scale, "exceptZero")];
  const at = (amount) => ({ style: { left: percent(share(amount)) } });

  const row = (condition, i) => {
    const it = estimates[i];
    const has = it?.mean != null;
    const difference = condition.differences[measure];
    const excludesZero = difference?.low != null && (difference.low > 0 || difference.high < 0);
    return h(
      "tr",
      { style: { "--line": colour(i) } },
      h(
        "th",
        { scope: "row" },
        h("a", goes({ condition: condition.name, offset: null }), h("bdi", condition.name)),
      ),
      h(
        "td.whisker",
        h(
          "div",
          scale.map((mark) => h("i.rule", at(mark))),
          has &&
            it.low !== null &&
            h("i.range", {
              style: {
                left: percent(share(it.low)),
                width: percent(share(it.high) - share(it.low)),
              },
            }),
          has && h("i.mean", at(it.mean)),
        ),
      ),
      h("td.num", h("b", plain(it?.mean)), has && h("small", bounds(it, plain))),
      h("td.num", number(it?.n ?? 0), leftOut(condition, it)),
      conditions.length > 1 &&
        h(
          "td.num",
          difference?.mean != null && [
            h(excludesZero ? "b" : "span.faint", signed(difference.mean)),
            h("small", bounds(difference, signed)),
          ],
        ),
    );
  };
  const methods = new Set(estimates.map((it) => METHODS[it?.method] ?? it?.method).filter(Boolean));
  return h(
    "figure.measure",
    h("figcaption", h("bdi", measure), h("span.faint", [...methods].join(", "))),
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          h("td"),
          h(
            "td.whisker",
            h(
              "div.axis",
              scale.map((mark) => h("span", at(mark), compact(mark))),
            ),
          ),
          h("th.num", "mean"),
          h("th.num", "n"),
          conditions.length > 1 && h("th.num", "difference"),
        ),
      ),
      h("tbody", conditions.map(row)),
    ),
  );
}
