"""A continuous space in two dimensions."""

from math import inf
from numbers import Real
from random import Random
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hubbub.actors.arrays.columns import Array, ascending
from hubbub.actors.arrays.pictures import drawn
from hubbub.bus.batches import Picture
from hubbub.errors import BadInput
from hubbub.worlds.spaces import MAX_PAIRS, Agents, Space, check_pairs, draws, points

_TRIES = 200
# The size of a large query is estimated from this many of its points.
_SAMPLED = 1000


class Plane(Space):
    """Points from (0, 0) to (`width`, `height`). With `wrap`, opposite edges meet.

    With a `spacing`, any two agents are always further apart than that.
    """

    def __init__(
        self, width: float, height: float, *, wrap: bool = False, spacing: float = 0.0
    ) -> None:
        super().__init__()
        if not all(isinstance(side, Real) and 0 < side < inf for side in (width, height)):
            raise BadInput(f"A plane cannot be {width!r} by {height!r}.", "Give numbers above 0.")
        self.width, self.height, self.wrap = float(width), float(height), wrap
        self.spacing = _distance(spacing, "spacing")
        self._at: Array = np.zeros((0, 2))
        self._tree: tuple[Array, KDTree] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tree": None}

    @property
    def positions(self) -> Array:
        """(x, y) for each number. A removed member's is the last that it had."""
        return self._at.copy()

    def position(self, name: str) -> tuple[float, float]:
        x, y = self._at[self.members([name])[0]].tolist()
        return x, y

    def offsets(self, start: Any, end: Any) -> Array:
        """The shortest (dx, dy) from each member in `start` to the one beside it in `end`."""
        offsets: Array = self._at[self.members(end)] - self._at[self.members(start)]
        return offsets - self._sides * np.round(offsets / self._sides) if self.wrap else offsets

    def add(self, agents: Agents, at: Any = None, *, rng: Random | None = None) -> Array:
        """Put agents at positions, or at random ones. Returns their numbers."""
        listed, count = self._listed(agents)
        numbers = np.arange(self.size, self.size + count)
        if at is None:
            where = self._random_points(numbers, self._at[self.members()], rng)
        else:
            where, inside = self._onto(points(at, count, float))
            if not inside.all():
                fix = f"Give positions from (0, 0) to ({self.width:g}, {self.height:g})."
                raise BadInput("An agent is put off the plane.", fix)
            if self._clashing(where, numbers, self._at[self.members()]).any():
                fix = f"Keep them more than the spacing of {self.spacing:g} apart."
                raise BadInput("Two agents are put too near each other.", fix)
        self._at, self._tree = np.concatenate([self._at, where]), None
        return self._enrol(listed, count)

    def move(self, who: Any, to: Any, *, rng: Random | None = None) -> Array:
        """Move members all at once. Returns, for each, whether it is now where it wanted to be.

        One stays if it would leave the plane, or come within the spacing of where another was.
        Of two that would come within the spacing of each other, `rng` picks one to stay.
        """
        numbers = self._distinct(who)
        where, moved = self._onto(points(to, len(numbers), float))
        if self.spacing:
            luck, (present, tree) = draws(rng, numbers), self._searchable()
            mover, other = _near(self._tree_of(where), tree, self.spacing)
            moved[mover[present[other] != numbers[mover]]] = False
            free = np.flatnonzero(moved)
            moved[free[self._clashing(where[free], luck[free], where[:0])]] = False
        self._at[numbers[moved]], self._tree = where[moved], None
        return moved

    def scatter(self, who: Any, *, rng: Random) -> None:
        """Lift members all at once, and put them down at random."""
        numbers = ascending(self.members(who))
        others = self._at[np.setdiff1d(self.members(), numbers)]
        self._at[numbers], self._tree = self._random_points(numbers, others, rng), None

    @property
    def _sides(self) -> Array:
        return np.array([self.width, self.height])

    def _pairs(self, numbers: Array, radius: float) -> tuple[Array, Array]:
        present, tree = self._searchable()
        asking = tree if len(numbers) == len(present) else self._tree_of(self._at[numbers])
        own, other = _near(asking, tree, _distance(radius, "radius"))
        own, other = numbers[own], present[other]
        return own[own != other], other[own != other]

    def _leave(self, numbers: Array) -> None:
        self._tree = None

    def _outline(self, name: str, numbers: Array, cells: Any) -> Picture:
        if cells is not None:
            raise BadInput("A plane has no cells.", "Keep them as a picture of their own.")
        x, y = map(drawn, self._at[numbers].T)
        return Picture(name, "plane", self.width, self.height, bool(self.wrap), x=x, y=y)

    def _onto(self, at: Array) -> tuple[Array, Array]:
        """The points, wrapped, and whether each is on the plane."""
        if not self.wrap:
            return at, np.asarray(((at >= 0) & (at <= self._sides)).all(axis=1))
        at = at % self._sides
        # The remainder of a tiny negative number rounds up to the side itself.
        return np.where(at < self._sides, at, 0.0), np.ones(len(at), bool)

    def _tree_of(self, at: Array) -> KDTree:
        return KDTree(at, boxsize=self._sides if self.wrap else None, balanced_tree=False)

    def _searchable(self) -> tuple[Array, KDTree]:
        if self._tree is None:
            present = self.members()
            self._tree = present, self._tree_of(self._at[present])
        return self._tree

    def _clashing(self, at: Array, luck: Array, fixed: Array) -> Array:
        """Which points are within the spacing of a fixed one, or of one with more luck."""
        clashing = np.zeros(len(at), bool)
        if self.spacing:
            tree = self._tree_of(at)
            clashing[_near(tree, self._tree_of(fixed), self.spacing)[0]] = True
            own, other = _near(tree, tree, self.spacing)
            clashing[own[(own != other) & (luck[own] <= luck[other])]] = True
        return clashing

    def _random_points(self, numbers: Array, others: Array, rng: Random | None) -> Array:
        where, waiting = np.zeros((len(numbers), 2)), np.ones(len(numbers), bool)
        for _ in range(_TRIES):
            own = numbers[waiting]
            tried = self._onto(np.column_stack([draws(rng, own), draws(rng, own)]) * self._sides)[0]
            fixed = np.concatenate([others, where[~waiting]])
            where[waiting] = tried
            waiting[np.flatnonzero(waiting)] = self._clashing(tried, draws(rng, own), fixed)
            if not waiting.any():
                return where
        message = f"After {_TRIES} tries, {waiting.sum():,} agents have found no room on the plane."
        raise BadInput(message, "Use a larger plane, or a smaller spacing.")


def _near(left: KDTree, right: KDTree, distance: float) -> tuple[Array, Array]:
    """The positions, in each tree, of the pairs of points that are within a distance."""
    if left.n * right.n > MAX_PAIRS:
        stride = 1 + left.n // _SAMPLED
        counts = right.query_ball_point(left.data[::stride], distance, return_length=True)
        check_pairs(stride * int(np.sum(counts)))
    found = left.sparse_distance_matrix(right, distance, output_type="ndarray")
    return found["i"], found["j"]


def _distance(value: object, what: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < inf:
        raise BadInput(f"A {what} cannot be {value!r:.60}.", "Give a number of 0 or more.")
    return float(value)
