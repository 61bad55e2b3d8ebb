"""Each condition's means and differences, beside what was left out of them."""

from collections import Counter
from functools import cached_property
from typing import Any

from hubbub.experiments import intervals
from hubbub.experiments.analysis import Analysis, Conditions, matching, no_measure
from hubbub.experiments.factors import Factors
from hubbub.experiments.rows import Row, is_number, shallowest_first, total_usd
from hubbub.journal.reader import VALIDITY
from hubbub.journal.reports.naming import leaves

MAX_MEASURES = 1000
# A summary holds the effects of this many measures and terms. `effects` gives any others.
_MAX_EFFECTS = 2000

Values = dict[str, Any]


class Summary:
    """`groups` has, for each condition, a row for each seed."""

    def __init__(self, conditions: Conditions, groups: list[list[Row]], analysis: Analysis) -> None:
        self._conditions, self._groups, self._analysis = conditions, groups, analysis
        self._baseline = analysis.place_of_baseline(conditions)
        numbers = [[_numbers(row) for row in rows] for rows in groups]
        self._everyone = [found for group in numbers for found in group if found]
        self._values = [
            [None if self.is_excluded(row) else found for row, found in zip(*it, strict=True)]
            for it in zip(groups, numbers, strict=True)
        ]
        scored = (name for rows in groups for row in rows for name in row.get("scores", ()))
        outcomes = shallowest_first(name for found in self._everyone for name in found)
        # Someone has asked for each score, so it is not crowded out by a large outcome.
        self.known = list(dict.fromkeys([*scored, *outcomes]))
        chosen = [name for it in analysis.measures for name in matching(it, self.known)]
        self._chosen = list(dict.fromkeys(chosen)) or self.known
        self.measures = self._chosen[:MAX_MEASURES]

    def is_excluded(self, row: Row) -> bool:
        too_many = row.get("failed_share", 0) > self._analysis.max_failed_share
        return bool(row["status"] == "finished" and too_many)

    def notes(self) -> list[str]:
        notes = [
            str(no_measure(it, self.known))
            for it in self._analysis.measures
            if self.known and not matching(it, self.known)
        ]
        if len(self._chosen) > MAX_MEASURES:
            notes.append(
                f"The outcomes hold {len(self._chosen):,} numbers, and only the first "
                f"{MAX_MEASURES:,} have means. Choose others with --measure."
            )
        if excluded := sum(self.is_excluded(row) for rows in self._groups for row in rows):
            notes.append(
                f"{excluded:,} finished episodes are excluded from the means and differences, "
                f"since more than {self._analysis.max_failed_share * 100:g}% of their steps or "
                "asks failed. To count them, raise --max-failed-share."
            )
        return notes

    def conditions(self) -> list[dict[str, Any]]:
        """Only finished episodes have outcomes. `missing` counts those that lack a measure."""
        return [
            {"name": condition["name"], "varied": condition["varied"]}
            | {"baseline": place == self._baseline}
            | self.counts_of(rows)
            | {"cost_usd": total_usd([row["cost_usd"] for row in rows])}
            | {"validity": validity_of(rows), "episodes": [row["episode"] for row in rows]}
            | {"means": self._means(own)}
            | {"differences": {} if place == self._baseline else self._differences(own)}
            for place, (condition, rows, own) in enumerate(
                zip(self._conditions, self._groups, self._values, strict=True)
            )
        ]

    def counts_of(self, rows: list[Row]) -> dict[str, int]:
        """The `excluded` are among the `finished`."""
        statuses = Counter(row["status"] for row in rows)
        return {
            "finished": statuses["finished"],
            "excluded": sum(map(self.is_excluded, rows)),
            "failed": statuses["failed"],
            "unfinished": statuses["paused"],
            "failures": sum(row["failures"] for row in rows),
        }

    def effects(self, measure: str) -> dict[str, dict[str, Any]]:
        if measure not in self.known:
            raise no_measure(str(measure), self.known)
        values = [[(found or {}).get(measure) for found in own] for own in self._values]
        measures = len({*self.measures, measure})
        return self._factors.effects(
            values, shares=self._is_share(measure), comparisons=measures * len(self._factors.terms)
        )

    def all_effects(self) -> dict[str, dict[str, dict[str, Any]]]:
        """With one factor, the differences say it all."""
        if len(self._factors.levels) < 2:
            return {}
        room = _MAX_EFFECTS // len(self._factors.terms)
        return {measure: self.effects(measure) for measure in self.measures[:room]}

    @cached_property
    def _factors(self) -> Factors:
        return Factors(self._conditions, self._baseline)

    @cached_property
    def _shares(self) -> dict[str, bool]:
        return {name: self._is_share(name) for name in self.measures}

    def _is_share(self, name: str) -> bool:
        return is_share([found[name] for found in self._everyone if name in found])

    def _means(self, group: list[Values | None]) -> dict[str, Any]:
        counted = [found for found in group if found is not None]
        means = {}
        for name, share in self._shares.items():
            sample = [float(found[name]) for found in counted if name in found]
            estimate = intervals.of_share(sample) if share else intervals.of_mean(sample)
            means[name] = estimate._asdict() | {"missing": len(counted) - len(sample)}
        return means

    def _differences(self, group: list[Values | None]) -> dict[str, Any]:
        sides = zip(self._values[self._baseline], group, strict=True)
        counted = [(a, b) for a, b in sides if a is not None and b is not None]
        comparisons = len(self.measures) * (len(self._conditions) - 1)
        differences = {}
        for name, share in self._shares.items():
            pairs = [
                (float(a[name]), float(b[name])) for a, b in counted if name in a and name in b
            ]
            estimate = intervals.compared(pairs, shares=share, comparisons=comparisons)
            left_out = {"missing": len(counted) - len(pairs), "lost": len(group) - len(pairs)}
            differences[name] = estimate | left_out
        return differences


def validity_of(rows: list[Row]) -> dict[str, int]:
    return {name: sum(row["validity"].get(name, 0) for row in rows) for name in VALIDITY}


def is_share(values: list[Any]) -> bool:
    """True and false; or the whole numbers 0 and 1, if both occur and no other does."""
    kinds = set(map(type, values))
    return kinds == {bool} or (float not in kinds and set(values) == {0, 1})


def _numbers(row: Row) -> Values | None:
    if row["status"] != "finished":
        return None
    found = [*leaves(row["outcome"]), *row.get("scores", {}).items()]
    return {name: value for name, value in found if is_number(value)}
