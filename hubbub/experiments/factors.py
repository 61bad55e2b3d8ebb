"""Main effects and interactions of a factorial design, paired by seed."""

import math
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

from hubbub.experiments import intervals
from hubbub.experiments.analysis import Conditions
from hubbub.journal.reports.naming import name_of

# Interactions of more factors than this are not worked out.
MAX_ORDER = 3

# For each factor of a term, its axis and the level that is compared with its baseline level.
Term = tuple[tuple[int, int], ...]


class Factors:
    """What a sweep varies over two levels or more. The baseline has each one's reference level."""

    def __init__(self, conditions: Conditions, baseline: int) -> None:
        named = [{k: name_of({k: v}) for k, v in it["varied"].items()} for it in conditions]
        levels = {key: list(dict.fromkeys(it[key] for it in named)) for key in named[0]}
        self.levels = {key: listed for key, listed in levels.items() if len(listed) > 1}
        places = {level: at for listed in levels.values() for at, level in enumerate(listed)}
        self._cells = [tuple(places[it[key]] for key in self.levels) for it in named]
        self._reference = self._cells[baseline]
        choices = [
            [(f"{key}" if len(listed) == 2 else listed[at], (axis, at)) for at in others]
            for axis, (key, listed) in enumerate(self.levels.items())
            if (others := [at for at in range(len(listed)) if at != self._reference[axis]])
        ]
        self.terms: dict[str, Term] = {
            ":".join(name for name, _ in parts): tuple(level for _, level in parts)
            for order in range(1, MAX_ORDER + 1)
            for factors in combinations(choices, order)
            for parts in product(*factors)
        }

    def effects(
        self, values: Sequence[Sequence[float | None]], *, shares: bool, comparisons: int
    ) -> dict[str, dict[str, Any]]:
        """`values` has each condition's value for each seed, or None where it is lost.

        A seed counts for a term only if it has every condition that the term is made of.
        """
        import numpy

        seeds = len(values[0])
        cube = numpy.full([*map(len, self.levels.values()), seeds], math.nan)
        for cell, own in zip(self._cells, values, strict=True):
            cube[cell] = [math.nan if value is None else value for value in own]
        found = {}
        for name, term in self.terms.items():
            part, (first, level) = cube, term[0]
            with numpy.errstate(all="ignore"):
                for axis, at in term[1:]:
                    part = part.take([at], axis) - part.take([self._reference[axis]], axis)
                sides = [part.take([at], first) for at in (self._reference[first], level)]
                before, after = (side.reshape(-1, seeds).mean(axis=0).tolist() for side in sides)
            pairs = [it for it in zip(before, after, strict=True) if not any(map(math.isnan, it))]
            # An average of shares is no longer a zero or a one.
            alone = shares and len(self.levels) == 1
            estimate = intervals.compared(pairs, shares=alone, comparisons=comparisons)
            found[name] = estimate | {"lost": seeds - len(pairs)}
        return found
