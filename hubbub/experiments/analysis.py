"""The choices that turn a sweep's rows into its statistics. None of them runs an episode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.reports.naming import name_of

MAX_FAILED_SHARE = 0.2

Baseline = str | Mapping[str, Any]
Conditions = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Analysis:
    """`baseline` is a condition's name, or None for the first. No `measures` means all of them."""

    baseline: str | None = None
    measures: Sequence[str] = ()
    max_failed_share: float = MAX_FAILED_SHARE

    def revised(
        self,
        conditions: Conditions,
        baseline: Baseline | None = None,
        measures: str | Iterable[str] | None = None,
        max_failed_share: float | None = None,
    ) -> "Analysis":
        """With the choices that are given, once they are checked."""
        share = self.max_failed_share if max_failed_share is None else max_failed_share
        if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
            message = f"max_failed_share cannot be {share!r:.60}."
            raise BadInput(message, "Give a number from 0 to 1. With 1, no episode is left out.")
        wanted = self.measures if measures is None else measures
        names = list(wanted) if isinstance(wanted, Iterable) else [wanted]
        names = [wanted] if isinstance(wanted, str) else names
        if not all(isinstance(name, str) for name in names):
            raise BadInput(f"The measures cannot be {wanted!r:.80}.", "Give a list of their names.")
        chosen = self.baseline if baseline is None else _condition_named(baseline, conditions)
        return Analysis(chosen, names, share)

    def place_of_baseline(self, conditions: Conditions) -> int:
        return next((at for at, it in enumerate(conditions) if it["name"] == self.baseline), 0)


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """A name stands for itself and all that is nested under it, and `*` for any characters."""
    under = f"{pattern}."
    return [it for it in names if it == pattern or it.startswith(under) or fnmatchcase(it, pattern)]


def no_measure(name: str, known: Sequence[str]) -> BadInput:
    near = get_close_matches(name, known[:1000], n=1)
    listed = f"The measures are: {', '.join(known[:30]):.600}." if known else "It has none."
    fix = f"Did you mean {near[0]!r}?" if near else listed
    return BadInput(f"The sweep has no measure {name!r:.80}.", fix, "unknown_measure")


def _condition_named(baseline: Baseline, conditions: Conditions) -> str:
    """By its name, or by some of its values. The other factors are then at their first levels."""
    if isinstance(baseline, str) and any(it["name"] == baseline for it in conditions):
        return baseline
    parts: list[tuple[str, Any, Any]]
    if isinstance(baseline, Mapping):
        parts = [(name_of({key: value}), key, value) for key, value in baseline.items()]
    else:
        parts = [(part.strip(), None, None) for part in str(baseline).split(",")]
    for it in conditions:
        varied = it["varied"]
        levels = {name_of({key: value}) for key, value in varied.items()}
        if all(text in levels or (key in varied and varied[key] == v) for text, key, v in parts):
            return str(it["name"])
    names = "; ".join(it["name"] for it in conditions[:8]) + "; ..." * (len(conditions) > 8)
    raise BadInput(f"No condition is {baseline!r:.80}.", f"Give one of: {names:.600}")
