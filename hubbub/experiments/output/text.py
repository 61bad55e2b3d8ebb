"""A sweep's summary as tables of text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hubbub.experiments.analysis import Conditions
from hubbub.journal.reader import VALIDITY
from hubbub.journal.reports.naming import label

_MEASURES = 16
_COUNTS = ("finished", "failed", "unfinished", "failures")

# A heading, and the lines under it.
Block = list[list[str]]
Effects = Mapping[str, Mapping[str, Mapping[str, Any]]]


def blocks_of(
    conditions: Conditions, effects: Effects, only: Sequence[str] | None = None
) -> list[Block]:
    """The means, the effects of several factors, and what each condition's episodes were like.

    With `only`, just the figures of those measures.
    """
    measures = [it for it in conditions[0]["means"] if only is None or it in only][:_MEASURES]
    blocks = [
        _means(conditions, measures),
        _effects({k: effects[k] for k in measures if k in effects}),
    ]
    blocks += [_health(conditions)] if only is None else []
    return [_without_empty_columns(block) for block in blocks if len(block) > 1]


def remarks_on(conditions: Conditions) -> list[str]:
    more = len(conditions[0]["means"]) - _MEASURES
    return [f"summary.csv has {more:,} more measures. Choose some with --measure."] * (more > 0)


def aligned(lines: Block) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _means(conditions: Conditions, measures: list[str]) -> Block:
    heading = ["measure", "condition", "mean [95% interval]", "n", "left out", "difference"]
    lines = [[*heading, "adjusted"]]
    for measure in measures:
        for place, it in enumerate(conditions):
            mean, change = it["means"][measure], it["differences"].get(measure)
            counts = {name: it[name] for name in ("failed", "unfinished", "excluded")}
            counts["missing"] = mean["missing"]
            left_out = ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
            names = ["" if place else label(measure), label(it["name"])]
            figures = [interval_text(mean), f"{mean['n']:,}", left_out or "0"]
            lines.append([*names, *figures, *(_compared(change) if change else ["", ""])])
    return lines


def _effects(effects: Effects) -> Block:
    lines = [["measure", "factor", "effect [95% interval]", "adjusted"]]
    for measure, terms in effects.items():
        for place, (term, effect) in enumerate(terms.items()):
            lines.append(["" if place else label(measure), label(term), *_compared(effect)])
    return lines


def _health(conditions: Conditions) -> Block:
    lines = [["condition", *_COUNTS, *VALIDITY, "cost"]]
    for it in conditions:
        figures = [*(it[name] for name in _COUNTS), *(it["validity"][name] for name in VALIDITY)]
        cost = "unpriced" if it["cost_usd"] is None else f"${it['cost_usd']:.4f}"
        lines.append([label(it["name"]), *(f"{n:,}" for n in figures), cost])
    return lines


def _compared(change: Mapping[str, Any]) -> list[str]:
    """A difference with the pairs that it has lost, and its adjusted interval."""
    plain, lost = interval_text(change, "+"), change["lost"]
    if lost:
        plain += f" ({lost:,} of {lost + change['n']:,} pairs lost)"
    if change["comparisons"] == 1 or change["adjusted_low"] is None:
        return [plain, ""]
    wide = {"mean": change["mean"], "low": change["adjusted_low"], "high": change["adjusted_high"]}
    return [plain, interval_text(wide).partition(" ")[2]]


def interval_text(estimate: Mapping[str, Any], sign: str = "") -> str:
    mean, low, high = estimate["mean"], estimate["low"], estimate["high"]
    if mean is None:
        return "-"
    if low is None or low == high:
        return f"{mean:{sign}.6g}" + ("" if low is None else f" [{low:.6g}, {high:.6g}]")
    # Three digits of the interval's width say all that is known.
    places = max(0, 2 - math.floor(math.log10(high / 2 - low / 2 or high - low) + math.log10(2)))
    form = f".{places}f" if places <= 8 and abs(mean) < 1e12 else ".4g"
    return f"{mean:{sign}{form}} [{low:{form}}, {high:{form}}]"


def _without_empty_columns(lines: Block) -> Block:
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*columns, strict=True)]
