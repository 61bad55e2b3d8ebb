"""A space of square cells."""

from numbers import Integral
from random import Random
from typing import Any, Literal

import numpy as np
from scipy import ndimage

from hubbub.actors.arrays.columns import Array, ascending, packed_whole, ranks
from hubbub.actors.arrays.pictures import MAX_CELLS, cells_of
from hubbub.bus.batches import Picture
from hubbub.errors import BadInput
from hubbub.worlds.spaces import Agents, Space, check_pairs, draws, points

_MAX_RADIUS = 1000


class Grid(Space):
    """`width` by `height` cells, each with room for `capacity` agents, or any number with None.

    Within a radius are the cells of a square or, without `diagonal`, of a diamond. Agents in one
    cell are neighbours too. With `wrap`, opposite edges meet.
    """

    def __init__(
        self,
        width: int,
        height: int,
        *,
        wrap: bool = False,
        capacity: int | None = 1,
        diagonal: bool = True,
    ) -> None:
        super().__init__()
        whole = isinstance(width, Integral) and isinstance(height, Integral)
        if not whole or min(width, height) < 1 or int(width) * int(height) > MAX_CELLS:
            message = f"A grid cannot be {width!r} by {height!r}."
            raise BadInput(message, f"Give whole numbers that make 1 to {MAX_CELLS:,} cells.")
        if capacity is not None and (not isinstance(capacity, Integral) or capacity < 1):
            raise BadInput(f"A cell cannot hold {capacity!r} agents.", "Give 1 or more, or None.")
        self.width, self.height, self.wrap = int(width), int(height), wrap
        self.capacity, self.diagonal = capacity, diagonal
        self._cell: Array = np.zeros(0, np.int64)
        self._counts: Array = np.zeros(self.width * self.height, np.int32)
        self._by_cell: tuple[Array, Array] | None = None

    @property
    def positions(self) -> Array:
        """(x, y) for each number. A removed member's is the last that it had."""
        return np.column_stack([self._cell % self.width, self._cell // self.width])

    @property
    def counts(self) -> Array:
        """How many agents are in each cell, as `counts[y, x]`."""
        return self._counts.reshape(self.height, self.width).astype(np.int64)

    def position(self, name: str) -> tuple[int, int]:
        y, x = divmod(int(self._cell[self.members([name])[0]]), self.width)
        return x, y

    def agents_at(self, x: int, y: int) -> list[str]:
        cell, inside = self._cells(points((x, y), 1, np.int64))
        return self.names(self._occupants(cell[inside]))

    def add(self, agents: Agents, at: Any = None, *, rng: Random | None = None) -> Array:
        """Put agents at positions, or in random cells that have room. Returns their numbers."""
        listed, count = self._listed(agents)
        if at is None:
            cells = self._random_cells(np.arange(self.size, self.size + count), self._counts, rng)
        else:
            cells, inside = self._cells(points(at, count, np.int64))
            wanted, many = np.unique(cells, return_counts=True)
            if not inside.all() or (self._room(wanted) < many).any():
                raise BadInput(
                    "An agent is put " + ("in a full cell." if inside.all() else "off the grid."),
                    f"The grid is {self.width} by {self.height}, with capacity={self.capacity}.",
                )
        self._cell, self._by_cell = np.concatenate([self._cell, cells]), None
        np.add.at(self._counts, cells, np.int32(1))
        return self._enrol(listed, count)

    def move(self, who: Any, to: Any, *, rng: Random) -> Array:
        """Move members all at once. Returns, for each, whether it is now where it wanted to be.

        A cell takes as many as it had room for before anyone moved, and `rng` picks them. The
        others stay where they were, as do those who would step off the grid.
        """
        numbers = self._distinct(who)
        cells, inside = self._cells(points(to, len(numbers), np.int64))
        luck, arrived = draws(rng, numbers), inside & (cells == self._cell[numbers])
        movers = np.flatnonzero(inside & ~arrived)
        if self.capacity is not None:
            movers = movers[self._room(cells[movers]) > 0]
            movers = movers[np.lexsort((numbers[movers], luck[movers], cells[movers]))]
            queues = np.unique(cells[movers], return_counts=True)[1]
            movers = movers[ranks(queues) < self._room(cells[movers])]
        self._put(numbers[movers], cells[movers])
        arrived[movers] = True
        return np.asarray(arrived)

    def scatter(self, who: Any, *, rng: Random) -> None:
        """Lift members all at once, and put them down in random cells that then have room."""
        numbers = ascending(self.members(who))
        counts = self._counts.copy()
        np.subtract.at(counts, self._cell[numbers], np.int32(1))
        self._put(numbers, self._random_cells(numbers, counts, rng))

    def _pairs(self, numbers: Array, radius: float) -> tuple[Array, Array]:
        steps = self._steps(radius)
        check_pairs(len(numbers) * len(steps))
        y, x = np.divmod(self._cell[numbers], self.width)
        cells, inside = self._cells((np.column_stack([x, y])[:, None] + steps).reshape(-1, 2))
        cells, own = cells[inside], np.repeat(numbers, len(steps))[inside]
        check_pairs(self._counts[cells].sum(dtype=np.int64))
        own, other = np.repeat(own, self._counts[cells]), self._occupants(cells)
        return own[own != other], other[own != other]

    def _sum_around(self, weights: Array, radius: float) -> Array:
        steps, numbers = self._steps(radius), self.members()
        # SciPy adds in floating point, and a member's own weight has to come out again exactly.
        exact = weights.dtype.kind == "i" and np.abs(weights.astype(float)).sum() < 2**53
        if not exact or len(self._counts) > 16 * len(numbers):
            return super()._sum_around(weights, radius)
        cells = self._cell[numbers]
        table = np.bincount(cells, weights[numbers], len(self._counts)).reshape(self.height, -1)
        reach = np.abs(steps).max(axis=0)
        kernel = np.zeros(2 * reach[::-1] + 1)
        kernel[steps[:, 1] + reach[1], steps[:, 0] + reach[0]] = 1
        mode: Literal["wrap", "constant"] = "wrap" if self.wrap else "constant"
        if kernel.all():  # A square is a row and then a column, which is much less work.
            for axis in (0, 1):
                table = ndimage.correlate1d(table, np.ones(kernel.shape[axis]), axis, mode=mode)
        else:
            table = ndimage.correlate(table, kernel, mode=mode)
        total = np.zeros_like(weights)
        total[numbers] = table.reshape(-1)[cells].astype(np.int64) - weights[numbers]
        return total

    def _leave(self, numbers: Array) -> None:
        np.subtract.at(self._counts, self._cell[numbers], np.int32(1))
        self._by_cell = None

    def _outline(self, name: str, numbers: Array, cells: Any) -> Picture:
        y, x = map(packed_whole, np.divmod(self._cell[numbers], self.width))
        picture = Picture(name, "grid", self.width, self.height, bool(self.wrap), x=x, y=y)
        if cells is not None:
            height, width, picture.cells = cells_of(cells)
            if (height, width) != (self.height, self.width):
                fix = f"Give a table of shape {self.height, self.width}, indexed as [y, x]."
                raise BadInput(f"`cells` has the shape {height, width}.", fix)
        return picture

    def _cells(self, at: Array) -> tuple[Array, Array]:
        """Each position's cell, and whether it is on the grid."""
        x, y = at[:, 0], at[:, 1]
        if self.wrap:
            return y % self.height * self.width + x % self.width, np.ones(len(at), bool)
        inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return np.where(inside, y * self.width + x, 0), inside

    def _steps(self, radius: float) -> Array:
        """From a cell to each one within the radius. Wrapping reaches none twice."""
        if not isinstance(radius, Integral) or not 0 <= radius <= _MAX_RADIUS:
            fix = f"Give a whole number of cells from 0 to {_MAX_RADIUS:,}."
            raise BadInput(f"A radius on a grid cannot be {radius!r:.60}.", fix)
        spans = [
            (-((side - 1) // 2), side // 2) if self.wrap else (1 - side, side - 1)
            for side in (self.width, self.height)
        ]
        reach = int(radius)
        dx, dy = np.meshgrid(*(np.arange(max(a, -reach), min(b, reach) + 1) for a, b in spans))
        within = np.abs(dx) + np.abs(dy) <= (2 * reach if self.diagonal else reach)
        return np.column_stack([dx[within], dy[within]])

    def _occupants(self, cells: Array) -> Array:
        """The members in each of some cells, one cell after another."""
        if self._by_cell is None:
            numbers = self.members()
            numbers = numbers[np.argsort(self._cell[numbers], kind="stable")]
            self._by_cell = numbers, np.cumsum(self._counts) - self._counts
        (numbers, starts), many = self._by_cell, self._counts[cells]
        return np.asarray(numbers[np.repeat(starts[cells], many) + ranks(many)])

    def _room(self, cells: Array) -> Array:
        return np.asarray((self.capacity or np.inf) - self._counts[cells].astype(np.int64))

    def _put(self, numbers: Array, cells: Array) -> None:
        self._leave(numbers)
        self._cell[numbers] = cells
        np.add.at(self._counts, cells, np.int32(1))

    def _random_cells(self, numbers: Array, counts: Array, rng: Random | None) -> Array:
        luck = draws(rng, numbers)
        if self.capacity is None:
            return (luck * len(counts)).astype(np.int64)
        ends = np.cumsum(self.capacity - counts.astype(np.int64))
        if (room := int(ends[-1])) < len(numbers):
            fix = "Use a larger grid, or a larger capacity."
            raise BadInput(
                f"The grid has room for {room:,} more agents, not {len(numbers):,}.", fix
            )
        assert rng is not None
        if room > 8 * len(numbers):
            slots = np.array(rng.sample(range(room), len(numbers)), np.int64)
        else:
            slots = np.argsort(draws(rng, np.arange(room)), kind="stable")[: len(numbers)]
        return np.searchsorted(ends, slots, side="right")
