"""Where two episodes part, and how their metrics differ."""

from bisect import bisect_left
from dataclasses import asdict
from typing import Any

from hubbub.bus.message import ARBITER
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.records import Difference, first_difference
from hubbub.journal.reports.overview import brief

Side = tuple[RunFolder, Episode]


def compare(left: Side, right: Side) -> dict[str, Any]:
    """`difference` is the first, or None. `metrics` has every metric, with its last values."""
    sides = left, right
    common = min(episode.ticks for _, episode in sides)
    # Digests are chained, so once two differ all later ones do.
    shared = bisect_left(range(common), True, key=lambda t: _digest(left, t) != _digest(right, t))
    difference = _first(left, right, shared)
    about: list[dict[str, Any]] = [
        brief(episode) | {"path": str(folder.path), "outcome": episode.outcome}
        for folder, episode in sides
    ]
    setups = [
        {name: side[name] for name in ("scenario", "seed", "model")}
        | {f"params.{name}": value for name, value in side["params"].items()}
        for side in about
    ]
    return {
        "same": difference is None,
        "shared_ticks": shared,
        "difference": difference and asdict(difference),
        "setup": [
            {"name": name, "left": setups[0].get(name), "right": setups[1].get(name)}
            for name in setups[0] | setups[1]
            if setups[0].get(name) != setups[1].get(name)
        ],
        "metrics": _metrics(left, right, common),
        "left": about[0],
        "right": about[1],
    }


def _digest(side: Side, tick: int) -> object:
    sql = "SELECT digest FROM ticks WHERE episode = ? AND tick = ?"
    return [row[0] for row in side[0].query(sql, [side[1].number, tick])]


def _first(left: Side, right: Side, shared: int) -> Difference | None:
    sides, (a, b) = (left, right), (left[1], right[1])
    rosters = [folder.cast(episode.number).groups for folder, episode in sides]
    if rosters[0] != rosters[1] and a.ticks and b.ticks:
        return Difference(0, "the world", "roster", *rosters)
    if shared < min(a.ticks, b.ticks):
        found = first_difference(*(folder.tick(it.number, shared) for folder, it in sides))
        return found or Difference(shared, ARBITER, "record", None, None)
    courses = ["goes on" if it.ticks > shared else it.status for it in (a, b)]
    if courses[0] != courses[1]:
        return Difference(shared, "the world", "course", *courses)
    if a.digest != b.digest:
        return Difference(shared, ARBITER, "outcome", a.outcome, b.outcome)
    return None


def _metrics(left: Side, right: Side, common: int) -> list[dict[str, Any]]:
    """`first_tick` is the first that both have and in which the metric differs."""
    series: dict[str, tuple[dict[int, Any], dict[int, Any]]] = {}
    for side, (folder, episode) in enumerate((left, right)):
        for row in folder.metrics(episode.number):
            tick = row.pop("tick")
            for name, value in row.items():
                series.setdefault(name, ({}, {}))[side][tick] = value
    rows = []
    for name, (a, b) in series.items():
        differing = [t for t in a.keys() | b.keys() if t < common and a.get(t) != b.get(t)]
        last = [next(reversed(values.values()), None) for values in (a, b)]
        numbers: list[Any] = [value for value in last if type(value) in (int, float)]
        rows.append(
            {
                "name": name,
                "left": last[0],
                "right": last[1],
                "change": numbers[1] - numbers[0] if len(numbers) == 2 else None,
                "first_tick": min(differing, default=None),
                "ticks_differing": len(differing),
            }
        )
    return rows
