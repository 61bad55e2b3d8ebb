"""Requests without the history that an earlier request of the same agent has shown already."""

from collections import defaultdict
from sqlite3 import Row
from typing import Any, NamedTuple

from msgspec import json

from hubbub.journal.ticks import expand

# How many of an agent's conversations are followed at once.
_CONVERSATIONS = 4


class _Seen(NamedTuple):
    where: dict[str, int]
    names: str
    """The names of its entries, each followed by a space."""


class ShortRequests:
    """Give it one episode's calls in order.

    A shortened request has `earlier`, which names a call by `tick`, `number` and `step`. Entries
    from `start` up to `stop` of that call's whole request go before this one's own.
    """

    def __init__(self) -> None:
        self._seen: defaultdict[str, list[_Seen]] = defaultdict(list)

    def __call__(self, row: Row) -> dict[str, Any]:
        call = dict(row)
        if row["kind"] != "model":
            return call
        outline, seen = json.decode(expand(row["request"])), self._seen[row["agent"]]
        entries = outline["entries"]
        if len(entries) == 1:
            return call
        names, width = " ".join([*entries, ""]), len(entries[0]) + 1
        overlaps = [(*_overlap(names[:-width], it.names, width), it) for it in seen]
        count, start, earlier = max(overlaps, key=lambda it: it[0], default=(0, 0, None))
        if earlier is not None and count:
            seen.remove(earlier)
            outline["entries"] = entries[count:]
            outline["earlier"] = earlier.where | {"start": start, "stop": start + count}
        seen.append(_Seen({name: row[name] for name in ("tick", "number", "step")}, names))
        del seen[:-_CONVERSATIONS]
        return call | {"request": json.encode(outline)}


def _overlap(names: str, earlier: str, width: int) -> tuple[int, int]:
    """How many of the first entries stand in a row in the earlier request, and from where."""
    if names.startswith(earlier):
        return len(earlier) // width, 0
    low, high = 0, len(names) // width
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if names[: middle * width] in earlier else (low, middle - 1)
    return low, earlier.find(names[: low * width]) // width
