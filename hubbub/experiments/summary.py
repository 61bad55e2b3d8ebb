"""Each condition's means and differences, beside what was left out of them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from hubbub.experiments import intervals
from hubbub.experiments.design import Design
from hubbub.experiments.rows import MAX_COLUMNS, Row, is_number, leaves, shallowest_first, total_usd
from hubbub.journal.reader import VALIDITY

Values = dict[str, Any]


def summarise(design: Design, groups: list[list[Row]], notes: list[str]) -> list[dict[str, Any]]:
    """Only finished episodes have outcomes. `missing` counts those of them that lack a measure."""
    values = [[_numbers(row) for row in rows] for rows in groups]
    everyone = [found for group in values for found in group if found]
    measures = shallowest_first(name for found in everyone for name in found)
    if len(measures) > MAX_COLUMNS:
        notes.append(
            f"The outcomes hold {len(measures):,} numbers, and only the first {MAX_COLUMNS:,} have "
            "means. results.jsonl has them all."
        )
    shares = {
        name: is_share([found[name] for found in everyone if name in found])
        for name in measures[:MAX_COLUMNS]
    }
    return [
        {"name": condition.name, "varied": condition.varied}
        | counts_of(rows)
        | {"cost_usd": total_usd([row["cost_usd"] for row in rows])}
        | {"validity": validity_of(rows), "episodes": [row["episode"] for row in rows]}
        | {"means": _means(own, shares)}
        | {"differences": {} if own is values[0] else _differences(values[0], own, shares)}
        for condition, rows, own in zip(design.conditions, groups, values, strict=True)
    ]


def counts_of(rows: list[Row]) -> dict[str, int]:
    statuses = Counter(row["status"] for row in rows)
    return {
        "finished": statuses["finished"],
        "failed": statuses["failed"],
        "unfinished": statuses["paused"],
        "failures": sum(row["failures"] for row in rows),
    }


def validity_of(rows: list[Row]) -> dict[str, int]:
    return {name: sum(row["validity"][name] for row in rows) for name in VALIDITY}


def is_share(values: list[Any]) -> bool:
    """True and false; or the whole numbers 0 and 1, if both occur and no other does."""
    kinds = set(map(type, values))
    return kinds == {bool} or (float not in kinds and set(values) == {0, 1})


def _numbers(row: Row) -> Values | None:
    if row["status"] != "finished":
        return None
    return {name: value for name, value in leaves(row["outcome"]) if is_number(value)}


def _means(group: list[Values | None], shares: Mapping[str, bool]) -> dict[str, Any]:
    finished = [found for found in group if found is not None]
    means = {}
    for name, share in shares.items():
        sample = [float(found[name]) for found in finished if name in found]
        estimate = intervals.of_share(sample) if share else intervals.of_mean(sample)
        means[name] = estimate._asdict() | {"missing": len(finished) - len(sample)}
    return means


def _differences(
    first: list[Values | None], group: list[Values | None], shares: Mapping[str, bool]
) -> dict[str, Any]:
    finished = [(a, b) for a, b in zip(first, group, strict=True) if None not in (a, b)]
    differences = {}
    for name, share in shares.items():
        pairs = [
            (float(a[name]), float(b[name]))
            for a, b in finished
            if a and b and name in a and name in b
        ]
        estimate = intervals.of_difference(pairs, shares=share)
        differences[name] = estimate._asdict() | {"missing": len(finished) - len(pairs)}
    return differences
