"""A tick's grids, planes and networks, small enough to draw and coloured alike in every tick."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from math import ceil, sqrt
from typing import Any

import numpy as np
from msgspec import msgpack

from hubbub.actors.arrays.columns import numbers_in
from hubbub.actors.arrays.pictures import cells_of
from hubbub.bus.batches import Column, Picture
from hubbub.journal.pictures import is_table_of_cells
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.viewer.episode.layout import Layout, scattered
from hubbub.viewer.paging import Row, runs_of

MAX_AGENTS = 50_000
MAX_CELLS = 160_000
MAX_NODES = 5000
MAX_LINKS = 20_000
MAX_PICTURES = 8

# Whole numbers with at most this many different values are kinds, and not amounts.
_KINDS = 10
_LABELS = 200
# Colours and layouts are settled from evenly spread ticks, with about this many steps in all.
_SAMPLED_STEPS = 2_000_000
_SAMPLED_TICKS = 48
_SAMPLES_KEPT = 8
_LOOK_BACK = 50

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class _Values:
    """With `labels`, the numbers are positions in it."""

    numbers: Array
    labels: list[Any] | None


@dataclass
class _Reduced:
    """What is drawn of a picture. `counts` say how much of it there is in all."""

    head: Row
    counts: Row
    places: Array
    x: Array | None = None
    y: Array | None = None
    links: Array | None = None
    colour: _Values | None = None
    cells: _Values | None = None


def picture_names(record: TickRecord) -> list[str]:
    return [picture.name for picture in _kept(record)]


class Pictures:
    def __init__(self, folder: RunFolder, episode: int, read: Callable[[int], TickRecord]) -> None:
        self._folder, self._episode, self._read = folder, episode, read
        self._names_at = lru_cache(4096)(lambda tick: picture_names(read(tick))[:MAX_PICTURES])
        self._sampled_at = 0
        self._ticks: list[int] = []
        self._samples: dict[str, list[_Reduced]] = {}
        self._layouts: dict[str, Layout] = {}

    def names(self) -> list[str]:
        """Of the pictures in the sampled ticks."""
        self._sample()
        return list(self._samples)[:MAX_PICTURES]

    def of(self, tick: int) -> Row:
        """`earlier` has, for each picture that this tick lacks, a tick before it that has it."""
        found = list(_kept(self._read(tick)))
        own = [it.name for it in found]
        earlier = {name: self._earlier(name, tick) for name in self.names() if name not in own}
        return {
            "tick": tick,
            "pictures": [self._shown(_reduced(it)) for it in found[:MAX_PICTURES]],
            "more_pictures": own[MAX_PICTURES:],
            "earlier": {name: at for name, at in earlier.items() if at is not None},
        }

    def _earlier(self, name: str, tick: int) -> int | None:
        recent = range(tick - 1, max(-1, tick - _LOOK_BACK), -1)
        sampled = (it for it in reversed(self._ticks) if it < tick)
        return next((it for it in chain(recent, sampled) if name in self._names_at(it)), None)

    def _sample(self) -> None:
        """A live run is sampled again each time that it has doubled in length."""
        ticks = self._folder.tick_rows.count(self._episode)
        if ticks < max(1, 2 * self._sampled_at):
            return
        agents = max(1, self._folder.episode(self._episode).agents)
        count = min(_SAMPLED_TICKS, max(2, _SAMPLED_STEPS // agents))
        spread = sorted({round(at * (ticks - 1) / (count - 1)) for at in range(count)})
        self._ticks = [tick for tick in spread if self._names_at(tick)]
        every = ceil(len(self._ticks) / _SAMPLES_KEPT) or 1
        last_of_each = {name: tick for tick in self._ticks for name in self._names_at(tick)}
        samples = defaultdict(list)
        for tick in sorted({*self._ticks[::every], *last_of_each.values()}):
            for picture in islice(_kept(self._read(tick)), MAX_PICTURES):
                samples[picture.name].append(_reduced(picture))
        self._sampled_at, self._samples, self._layouts = ticks, dict(samples), {}

    def _shown(self, it: _Reduced) -> Row:
        name = it.head["name"]
        peers = [*self._samples.get(name, ()), it]
        if it.links is not None:
            if name not in self._layouts:
                graphs = [(peer.places, peer.links) for peer in peers if peer.links is not None]
                self._layouts[name] = Layout(graphs[:-1] or graphs)
            it.x, it.y = self._layouts[name].of(it.places, it.links)
        # Beneath agents, numbers are amounts of something, however few their values.
        has_kinds = not len(it.places)
        return it.head | {
            "agents": runs_of(map(self._folder.roster(self._episode).name, it.places.tolist())),
            "x": _listed(it.x),
            "y": _listed(it.y),
            "links": None if it.links is None else it.links.reshape(-1).tolist(),
            "colour": _keyed(it.colour, (peer.colour for peer in peers), has_kinds=True),
            "cells": _keyed(it.cells, (peer.cells for peer in peers), has_kinds=has_kinds),
            **it.counts,
        }


def _kept(record: TickRecord) -> Iterator[Picture]:
    for raw in record.covered.more.pictures:
        yield msgpack.decode(raw, type=Picture)
    for name, table in record.covered.metrics.items():
        if is_table_of_cells(table):
            kinds = {type(cell) for row in table for cell in row}
            numeric = bool(kinds & {int, float}) and str not in kinds
            cells = np.array(table, (float if kinds - {int} else None) if numeric else object)
            height, width, column = cells_of(cells)
            yield Picture(name, "grid", width, height, cells=column)


def _reduced(picture: Picture) -> _Reduced:
    head = {key: getattr(picture, key) for key in ("name", "kind", "width", "height", "directed")}
    places = np.zeros(0, np.int64) if picture.agents is None else numbers_in(picture.agents)
    it = _Reduced(head, {"agents_count": len(places), "links_count": 0, "cell_step": 1}, places)
    if picture.links is not None:
        links = numbers_in(picture.links).astype(np.int64).reshape(-1, 2)
        chosen, it.links = _best_connected(len(places), links)
        it.counts["links_count"] = len(links)
    else:
        # By place, so that the same agents are followed from tick to tick.
        chosen = np.flatnonzero(scattered(places) * len(places) < MAX_AGENTS)
    it.places = places[chosen].astype(np.int64)
    if picture.x is not None and picture.y is not None:
        it.x, it.y = numbers_in(picture.x)[chosen], numbers_in(picture.y)[chosen]
    if (colour := picture.colour) is not None:
        it.colour = _values(colour, numbers_in(colour)[:: colour.width or 1][chosen])
    if (cells := picture.cells) is not None:
        table = numbers_in(cells).reshape(int(picture.height), int(picture.width))
        step = ceil(sqrt(table.size / MAX_CELLS))
        while table[::step, ::step].size > MAX_CELLS or max(table.shape) > 4000 * step:
            step += 1
        it.cells = _values(cells, table[::step, ::step].reshape(-1))
        it.counts["cell_step"] = step
    return it


def _best_connected(count: int, links: Array) -> tuple[Array, Array]:
    """The nodes to draw, and their links as positions among them."""
    degrees = np.bincount(links.reshape(-1), minlength=count)
    chosen = np.sort(np.argsort(-degrees, kind="stable")[:MAX_NODES])
    position = np.full(count, -1)
    position[chosen] = np.arange(len(chosen))
    kept = position[links]
    kept = kept[(kept >= 0).all(axis=1)]
    return chosen, kept[:: ceil(len(kept) / MAX_LINKS) or 1]


def _values(column: Column, numbers: Array) -> _Values:
    if column.labels is not None:
        used, numbers = np.unique(numbers, return_inverse=True)
        return _Values(numbers, [msgpack.decode(column.labels[at]) for at in used.tolist()])
    if column.code == "?":
        return _Values(numbers.astype(np.int8), [False, True])
    return _Values(numbers.copy(), None)


def _keyed(own: _Values | None, peers: Iterable[_Values | None], *, has_kinds: bool) -> Row | None:
    """`values`, with the `labels` that they are positions in, or else their `low` and `high`."""
    if own is None:
        return None
    alike = [it for it in peers if it and (it.labels is None) == (own.labels is None)]
    if own.labels is not None:
        known = {repr(label): label for it in alike for label in it.labels or ()}
        if len(known) > _LABELS:
            return {"values": own.numbers.tolist(), "labels": own.labels}
        order = sorted(known)
        positions = np.array([order.index(repr(label)) for label in own.labels], int)
        return {"values": positions[own.numbers].tolist(), "labels": [known[it] for it in order]}
    seen = np.unique(np.concatenate([it.numbers for it in alike]))
    seen = seen[np.isfinite(seen)]
    if has_kinds and len(seen) <= _KINDS and (seen == seen.round()).all():
        positions = np.where(np.isfinite(own.numbers), seen.searchsorted(own.numbers), np.nan)
        return {"values": _listed(positions), "labels": _listed(seen)}
    low, high = _listed(seen[[0, -1]]) or [] if len(seen) else [0, 0]
    return {"values": _listed(own.numbers), "low": low, "high": high}


def _listed(numbers: Array | None) -> list[Any] | None:
    """A picture's floats are good to six digits. NaN is None."""
    if numbers is None or numbers.dtype.kind != "f":
        return None if numbers is None else numbers.tolist()
    return [
        None if it != it else int(it) if it.is_integer() and abs(it) < 1e15 else float(f"{it:.6g}")
        for it in numbers.tolist()
    ]
