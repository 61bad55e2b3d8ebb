"""A tick's pictures as JSON data."""

from itertools import chain
from math import isfinite
from typing import Any

from msgspec import msgpack

from hubbub.bus.batches import Column, Picture
from hubbub.bus.roster import Roster
from hubbub.journal.ticks import Covered

# A recorded table with at least this many cells is a picture, and its cells are no measures.
SMALLEST_TABLE = 100

_CELLS = frozenset({int, float, bool, str, type(None)})


def is_table_of_cells(value: object) -> bool:
    """Whether a metric is a list of lists, all of one length, that is too large to be measures."""
    if type(value) is not list or len(value) < 2 or set(map(type, value)) != {list}:
        return False
    width = len(value[0])
    fits = width > 1 and width * len(value) >= SMALLEST_TABLE and set(map(len, value)) == {width}
    return fits and _CELLS.issuperset(map(type, chain.from_iterable(value)))


def pictures_in(covered: Covered, roster: Roster) -> list[dict[str, Any]]:
    """Those of `tick.picture`, and then the tables of cells among the metrics.

    `x`, `y` and `colour` have an entry for each of the `agents`. `cells` goes row by row.
    """
    found = [_shown(msgpack.decode(raw, type=Picture), roster) for raw in covered.more.pictures]
    for name, table in covered.metrics.items():
        if is_table_of_cells(table):
            shown = _shown(Picture(name, "grid", len(table[0]), len(table)), roster)
            found.append(shown | {"cells": list(chain.from_iterable(table))})
    return found


def _shown(picture: Picture, roster: Roster) -> dict[str, Any]:
    ends = _listed(picture.links) or []
    return {
        "name": picture.name,
        "kind": picture.kind,
        "width": picture.width,
        "height": picture.height,
        "wrap": picture.wrap,
        "directed": picture.directed,
        "agents": list(map(roster.name, _listed(picture.agents) or ())),
        "x": _listed(picture.x),
        "y": _listed(picture.y),
        "colour": _listed(picture.colour),
        "cells": _listed(picture.cells),
        "links": list(map(list, zip(ends[::2], ends[1::2], strict=True))),
    }


def _listed(column: Column | None) -> list[Any] | None:
    if column is None:
        return None
    numbers = column.numbers()
    if column.labels is not None:
        labels = [msgpack.decode(label) for label in column.labels]
        return [labels[number] for number in numbers]
    if column.code == "f":
        return [float(f"{number:.7g}") if isfinite(number) else None for number in numbers]
    return list(numbers)
