"""Which agents are rows of which crowd, and which host holds each row."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from hubbub.actors.arrays.columns import Array
from hubbub.actors.protocol import Setup
from hubbub.bus.batches import ROWS_FIRST
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput, UnknownAgent

# With this few, a pass for each key is quicker than a sort.
_FEW_KEYS = 4


@dataclass(eq=False)
class Extent:
    """A crowd's part of the roster. An ordinary crowd has no `block_rows`."""

    prefix: str
    number: int
    first: int
    founders: int
    block_rows: int
    later: "array[int]" = field(default_factory=lambda: array("q"))
    """The places of the rows that were spawned."""

    @property
    def size(self) -> int:
        """How many indices have been given out."""
        return self.founders + len(self.later)

    def order(self, index: int) -> int:
        """Where the packets of the block that starts at `index` stand among a tick's."""
        return ROWS_FIRST + (self.number << 40) + index

    def stretches(self, index: Array) -> Array:
        """Which stretch of `block_rows` each index lies in. A narrow `index` stays narrow."""
        return np.asarray(index // np.min_scalar_type(self.block_rows).type(self.block_rows))

    def names(self, index: Array) -> list[str]:
        return [f"{self.prefix}-{i}" for i in index.tolist()]

    def places(self, index: Array) -> Array:
        places = index.astype(np.int64) + self.first
        if self.later:
            late = index >= self.founders
            places[late] = np.asarray(self.later)[index[late].astype(np.int64) - self.founders]
        return places

    def checked(self, index: Any) -> Array:
        """Indices that a user gave."""
        given = np.asarray(index)
        if not given.size:
            return given.astype(np.int64)
        if given.dtype.kind not in "iu":
            raise BadInput(
                f"Agents of the crowd {self.prefix!r} are given as {given.dtype} values.",
                "Give their indices, as whole numbers.",
            )
        for extreme in (given.min(), given.max()):
            if not 0 <= extreme < self.size:
                message = f"No agent is named '{self.prefix}-{extreme}'."
                raise UnknownAgent(message, f"The crowd's indices are 0 to {self.size - 1:,}.")
        return given


class Directory:
    """It follows its roster: a spawned agent with the next name of an array crowd is a row."""

    def __init__(self, roster: Roster, setup: Setup) -> None:
        self._roster, self.hosts = roster, setup.hosts
        self._extents: dict[str, Extent] = {}
        first = 0
        for group in roster.groups:
            if isinstance(group, tuple):
                prefix, count = group
                block_rows = setup.arrays.get(prefix, 0)
                self._extents[prefix] = Extent(prefix, len(self._extents), first, count, block_rows)
            first += group[1] if isinstance(group, tuple) else len(group)
        self._arrays = {it.number: it for it in self._extents.values() if it.block_rows}
        # For each spawned agent: its crowd's number and its index, or -1 twice.
        self._crowds, self._indices = array("q"), array("q")

    def extent(self, prefix: str) -> Extent:
        self._catch_up()
        if not isinstance(prefix, str) or prefix not in self._extents:
            near = get_close_matches(str(prefix), self._extents, n=1)
            known = ", ".join(self._extents) or "none"
            fix = f"Did you mean {near[0]!r}?" if near else f"The crowds are: {known}."
            raise UnknownAgent(f"No crowd is named {prefix!r:.80}.", fix)
        return self._extents[prefix]

    def row_at(self, place: int) -> tuple[Extent, int] | None:
        if (late := place - self._roster.base) >= 0:
            self._catch_up()
            extent = self._arrays.get(self._crowds[late])
            return None if extent is None else (extent, self._indices[late])
        for extent in self._arrays.values():
            if 0 <= place - extent.first < extent.founders:
                return extent, place - extent.first
        return None

    def split(self, places: Array) -> Iterator[tuple[Extent | None, Array, Array]]:
        """For each array crowd: which of `places` are its rows, and their indices.

        Last come those that are no rows, with None and their places.
        """
        self._catch_up()
        crowds, index = np.full(len(places), -1), places.astype(np.int64)
        for extent in self._arrays.values():
            own = (places >= extent.first) & (places < extent.first + extent.founders)
            crowds[own] = extent.number
            index[own] -= extent.first
        if self._crowds:
            late = places >= self._roster.base
            at = index[late] - self._roster.base
            crowds[late] = np.asarray(self._crowds)[at]
            index[late] = np.where(crowds[late] < 0, places[late], np.asarray(self._indices)[at])
        for number in (*self._arrays, -1):
            if len(chosen := np.flatnonzero(crowds == number)):
                yield self._arrays.get(number), chosen, index[chosen]

    def host_of(self, extent: Extent, index: Any) -> Any:
        """Blocks are dealt to the hosts in turn."""
        return (index // extent.block_rows + extent.number) % self.hosts

    def _catch_up(self) -> None:
        spawned = self._roster.spawned
        for late in range(len(self._crowds), len(spawned)):
            prefix, _, digits = spawned[late].rpartition("-")
            extent = self._extents.get(prefix)
            if extent is not None and extent.block_rows and digits == str(extent.size):
                self._crowds.append(extent.number)
                self._indices.append(extent.size)
                extent.later.append(self._roster.base + late)
            else:
                self._crowds.append(-1)
                self._indices.append(-1)


def grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each of some small whole numbers, with its positions in ascending order."""
    low, high = int(keys.min()), int(keys.max())
    if low == high:
        yield low, np.arange(len(keys))
        return
    if high - low < _FEW_KEYS:
        found = ((key, np.flatnonzero(keys == key)) for key in range(low, high + 1))
        yield from (it for it in found if len(it[1]))
        return
    # NumPy sorts one or two bytes by radix, in time that is in proportion to the count.
    narrow = keys.astype(np.min_scalar_type(high), copy=False)
    order = np.argsort(narrow, kind="stable")
    bounds = np.searchsorted(narrow, np.arange(low, high + 1, dtype=narrow.dtype), sorter=order)
    for key, chosen in enumerate(np.split(order, bounds[1:]), low):
        if len(chosen):
            yield key, chosen
