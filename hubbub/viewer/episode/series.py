"""An episode's ticks as a few hundred points, however long it is."""

from collections import defaultdict
from collections.abc import Iterator
from math import fsum, isfinite
from typing import Any

from msgspec import json

from hubbub.journal.pictures import is_table_of_cells
from hubbub.journal.reader import RunFolder
from hubbub.journal.sql.ticks import COUNTS
from hubbub.journal.ticks import WORLD_TIME
from hubbub.viewer.paging import Row

MAX_POINTS = 512
MAX_CHARTS = 48
MAX_LINES = 12
MAX_PHASES = 100

_Line = tuple[str, str | None]
_Bucket = tuple[Row, dict[_Line, tuple[float, float, float]]]


class Series:
    """Full buckets are kept, so following a live run reads only its new ticks."""

    def __init__(self, folder: RunFolder, episode: int) -> None:
        self._folder, self._episode = folder, episode
        self._width = 1
        self._full: list[_Bucket] = []
        self._phases: dict[str, None] = {}

    def up_to(self, ticks: int) -> Row:
        while ticks > self._width * MAX_POINTS:
            self._width, self._full = self._width * 2, []
        width, buckets = self._width, list(self._full)
        for first in range(len(buckets) * width, ticks, width):
            buckets.append(self._bucket(first, min(ticks, first + width)))
        self._full = buckets[: ticks // width]
        costs = self._folder.ledger_rows.costs_by_ticks(self._episode, width)
        charts: dict[str, list[_Line]] = defaultdict(list)
        for line in dict.fromkeys(line for _, lines in buckets for line in lines):
            charts[line[0]].append(line)
        return {
            "ticks": ticks,
            "width": width,
            "phases": list(self._phases)[:MAX_PHASES],
            "points": [
                point | {"cost_usd": costs.get(at, 0.0)} for at, (point, _) in enumerate(buckets)
            ],
            "metrics": [
                {
                    "name": name,
                    "lines": [_line(line, buckets) for line in lines[:MAX_LINES]],
                    "more_lines": len(lines) > MAX_LINES,
                }
                for name, lines in list(charts.items())[:MAX_CHARTS]
            ],
            "more_metrics": list(charts)[MAX_CHARTS:],
        }

    def _bucket(self, first: int, end: int) -> _Bucket:
        rows = self._folder.tick_rows.figures(self._episode, first, end)
        _, phases, metrics, _, *counts = zip(*rows, strict=True)
        if len(self._phases) < MAX_PHASES:
            self._phases |= dict.fromkeys(filter(None, phases))
        point = {"tick": first, "phase": phases[0] if len(set(phases)) == 1 else None}
        point |= dict(zip(COUNTS, map(sum, counts), strict=True))
        values: dict[_Line, list[float]] = defaultdict(list)
        for recorded in json.decode(f"[{','.join(filter(None, metrics))}]"):
            recorded.pop(WORLD_TIME, None)
            for name, value in recorded.items():
                if _is_number(value):
                    values[name, None].append(value)
                elif not is_table_of_cells(value):
                    for part, number in _parts(value):
                        values[name, part].append(number)
        return point, {
            line: (fsum(v / len(found) for v in found), float(min(found)), float(max(found)))
            for line, found in values.items()
        }


def _is_number(value: Any) -> bool:
    if isinstance(value, int):
        return value.bit_length() < 1000
    return isinstance(value, float) and isfinite(value)


def _parts(value: Any) -> Iterator[tuple[str, float]]:
    """The numbers of a mapping or a list. One more than is drawn tells that there are more."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        numbers = ((str(key), item) for key, item in items if _is_number(item))
        for _, part in zip(range(MAX_LINES + 1), numbers, strict=False):
            yield part


def _line(line: _Line, buckets: list[_Bucket]) -> Row:
    mean, low, high = zip(*(lines.get(line, (None,) * 3) for _, lines in buckets), strict=True)
    return {"name": line[1], "mean": mean, "min": low, "max": high}
