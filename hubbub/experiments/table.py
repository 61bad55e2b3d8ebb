"""A sweep's summary as plain text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hubbub.journal.reader import VALIDITY

_MEASURES = 16
_COUNTS = ("finished", "failed", "unfinished", "failures")


def table_of(conditions: Sequence[Mapping[str, Any]]) -> str:
    """The means, and under them what each condition's episodes were like."""
    measures, compared = list(conditions[0]["means"]), len(conditions) > 1
    means = [["measure", "condition", "mean [95% interval]", "n", "left out", "difference"]]
    for measure in measures[:_MEASURES]:
        for place, it in enumerate(conditions):
            mean, change = it["means"][measure], it["differences"].get(measure)
            counts = {name: it[name] for name in ("failed", "unfinished")}
            counts["missing"] = mean["missing"]
            left_out = ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
            difference = _interval(change, "+") if change else ""
            if change and change["n"] != mean["n"]:
                difference += f" ({change['n']:,} paired)"
            names = ["" if place else label(measure), label(it["name"])]
            means.append([*names, _interval(mean), f"{mean['n']:,}", left_out or "0", difference])
    blocks = [_aligned([line if compared else line[:-1] for line in means])] if measures else []
    if len(measures) > _MEASURES:
        blocks[0] += f"\nsummary.csv has {len(measures) - _MEASURES:,} more measures."
    health = [["condition", *_COUNTS, *VALIDITY, "cost"]]
    for it in conditions:
        figures = [*(it[name] for name in _COUNTS), *(it["validity"][name] for name in VALIDITY)]
        cost = "unpriced" if it["cost_usd"] is None else f"${it['cost_usd']:.4f}"
        health.append([label(it["name"]), *(f"{n:,}" for n in figures), cost])
    return "\n\n".join([*blocks, _aligned(health)])


def label(text: str, limit: int = 70) -> str:
    """Users' text on one short line. It is cut in the middle, since names differ at their ends."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return shown if len(shown) <= limit else f"{shown[: limit // 2]}…{shown[1 - limit // 2 :]}"


def _interval(estimate: Mapping[str, Any], sign: str = "") -> str:
    mean, low, high = estimate["mean"], estimate["low"], estimate["high"]
    if mean is None:
        return "-"
    if low is None or low == high:
        return f"{mean:{sign}.6g}" + ("" if low is None else f" [{low:.6g}, {high:.6g}]")
    # Three digits of the interval's width say all that is known.
    places = max(0, 2 - math.floor(math.log10(high / 2 - low / 2 or high - low) + math.log10(2)))
    form = f".{places}f" if places <= 8 and abs(mean) < 1e12 else ".4g"
    return f"{mean:{sign}{form}} [{low:{form}}, {high:{form}}]"


def _aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
