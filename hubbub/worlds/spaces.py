"""What a grid, a plane and a network have in common: members, neighbours, views and pictures."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.actors.arrays.arbiter import places_of, show_at
from hubbub.actors.arrays.columns import Array, Neighbours, ascending, mask_of, packed_whole
from hubbub.actors.arrays.entries import Entries
from hubbub.actors.arrays.pictures import drawn
from hubbub.actors.arrays.random_numbers import RowRandom
from hubbub.actors.arrays.turn import ArrayTurn
from hubbub.actors.arrays.values import values_of
from hubbub.actors.crowd import Crowd
from hubbub.bus.batches import Picture
from hubbub.bus.roster import Roster, check_name
from hubbub.errors import BadInput, UnknownAgent

if TYPE_CHECKING:
    from hubbub.actors.tick import Tick
    from hubbub.actors.turn import Turn

# A query past this would take gigabytes, and is nearly always a radius in the wrong unit.
MAX_PAIRS = 200_000_000

Agents = Crowd | str | Iterable[str]


class Space(ABC):
    """The arbiter holds a space. Its members are agents of either kind, numbered as they are added.

    Wherever a method takes `who`, it can be a name, a list of names, a crowd, members' numbers, a
    boolean array with an entry for each number, or `tick.crowd(...).decisions`.
    """

    def __init__(self) -> None:
        self._present: Array = np.zeros(0, bool)
        self._crowds: dict[str, tuple[int, int]] = {}
        """The first number and the count of each crowd that was added whole."""
        self._named: dict[str, int] = {}
        self._runs: list[tuple[int, str | list[str]]] = []
        self._places: Array = np.zeros(0, np.int64)

    @property
    def size(self) -> int:
        """How many numbers have been given out. A removed member's is not given out again."""
        return len(self._present)

    def __len__(self) -> int:
        return int(self._present.sum())

    def __contains__(self, name: object) -> bool:
        number = self._number_of(name) if isinstance(name, str) else None
        return number is not None and bool(self._present[number])

    def members(self, who: Any = None) -> Array:
        """The numbers of some members, or of all that are present."""
        if who is None:
            return np.flatnonzero(self._present)
        if isinstance(who, Entries):
            numbers = self._at_places(places_of(who), who._state.roster)
        elif isinstance(who, Crowd):
            if who.prefix not in self._crowds:
                message = f"The crowd {who.prefix!r} is not in this space."
                raise UnknownAgent(message, "Add it first.")
            first, count = self._crowds[who.prefix]
            return first + np.flatnonzero(self._present[first : first + count])
        else:
            listed = isinstance(who, Iterable) and not hasattr(who, "__array__")
            ordered = sorted(who) if isinstance(who, set | frozenset) else who
            given = np.atleast_1d(list(ordered) if listed and not isinstance(who, str) else who)
            if given.dtype == bool and given.shape == (self.size,):
                return np.flatnonzero(given & self._present)
            if given.ndim > 1 or (given.size and given.dtype.kind not in "iuUTO"):
                raise BadInput(
                    f"Members cannot be picked by {given.dtype} values of shape {given.shape}.",
                    f"Give names, numbers, or True or False for each of the {self.size:,} numbers.",
                )
            named = given.dtype.kind in "UTO"
            numbers = np.array(list(map(self._find, given.tolist())) if named else given, np.int64)
        known = (numbers >= 0) & (numbers < self.size)
        if not known.all():
            fix = f"Add it first. The members' numbers are below {self.size:,}."
            raise UnknownAgent(f"An agent is not in this {type(self).__name__}.", fix)
        if not (present := self._present[numbers]).all():
            name = self._name_of(int(numbers[~present][0]))
            raise UnknownAgent(f"{name} has been removed from this space.", "Leave it out.")
        return numbers

    def names(self, who: Any = None) -> list[str]:
        return list(map(self._name_of, self.members(who).tolist()))

    def remove(self, who: Any) -> None:
        """Take members out of the space. They stay in the world."""
        numbers = ascending(self.members(who))
        self._leave(numbers)
        self._present[numbers] = False

    def pairs(self, radius: float = 1, *, of: Any = None) -> tuple[Array, Array]:
        """Two columns: each member in `of`, and beside it each of its neighbours. Both ascend."""
        own, other = self._pairs(ascending(self.members(of)), radius)
        keys = keys_of(own, other)
        return (own, other) if (keys[1:] > keys[:-1]).all() else pairs_in(np.sort(keys))

    def neighbours(self, name: str, radius: float = 1) -> list[str]:
        """The names of the others within `radius` of one member, in the order of their numbers."""
        return self.names(self.pairs(radius, of=[name])[1])

    def sum_around(self, values: Any = 1, radius: float = 1) -> Array:
        """For each number, the total of its neighbours' `values`. By default that counts them."""
        weights = self._per_member(values, "`values`")
        if weights.dtype.kind not in "biuf":
            raise BadInput(f"{weights.dtype} values cannot be added up.", "Pass numbers.")
        wide = np.float64 if weights.dtype.kind == "f" else np.int64
        return self._sum_around(weights.astype(wide), radius)

    def show(
        self, tick: "Tick[Any, Any]", *, to: Any = None, radius: float | None = None, **columns: Any
    ) -> None:
        """In `open`: show each member a dict with its own entry of each column.

        A column has an entry for each number. With `radius`, the dict also has `neighbours`.
        """
        numbers = ascending(self.members(to))
        places = self._places_in(tick._state.roster)
        if radius is not None:
            own, other = self.pairs(radius, of=numbers)
            columns["neighbours"] = Neighbours(np.bincount(own, minlength=self.size), places[other])
        chosen = None if len(numbers) == self.size else numbers
        show_at(
            tick,
            tick._rows,
            places[numbers],
            values_of(columns, self.size, tick._state.codec, chosen),
        )

    @abstractmethod
    def _pairs(self, numbers: Array, radius: float) -> tuple[Array, Array]:
        """As `pairs`, in any order."""

    @abstractmethod
    def _leave(self, numbers: Array) -> None: ...

    @abstractmethod
    def _outline(self, name: str, numbers: Array, cells: Any) -> Picture:
        """The picture without its agents and their colours."""

    def _sum_around(self, weights: Array, radius: float) -> Array:
        own, other = self.pairs(radius)
        total = np.zeros_like(weights)
        np.add.at(total, own, weights[other])
        return total

    def _picture(self, name: str, colour: Any, cells: Any, roster: Roster) -> Picture:
        numbers = self.members()
        picture = self._outline(name, numbers, cells)
        picture.agents = packed_whole(self._places_in(roster)[numbers])
        if colour is not None:
            picture.colour = drawn(self._per_member(colour, "`colour`")[numbers])
        return picture

    def _listed(self, agents: Agents) -> tuple[Crowd | list[str], int]:
        """Agents that may be added, and how many they are."""
        if isinstance(agents, Crowd):
            taken = [f"{agents.prefix}-0"] * (agents.prefix in self._crowds)
            taken += [name for name in self._named if name.rpartition("-")[0] == agents.prefix]
            listed: Crowd | list[str] = agents
        else:
            ordered = sorted(agents) if isinstance(agents, set | frozenset) else agents
            listed = [ordered] if isinstance(ordered, str) else list(ordered)
            seen: set[str] = set()
            taken = []
            for name in listed:
                check_name(name)
                if name in seen or self._number_of(name) is not None:
                    taken.append(name)
                seen.add(name)
        if taken:
            fix = "Add each agent once. A removed member cannot come back."
            raise BadInput(f"{taken[0]} has been added to this space already.", fix)
        return listed, listed.count if isinstance(listed, Crowd) else len(listed)

    def _enrol(self, listed: Crowd | list[str], count: int) -> Array:
        first = self.size
        if isinstance(listed, Crowd):
            self._crowds[listed.prefix] = first, count
        else:
            listed = list(map(str.__str__, listed))
            self._named.update(zip(listed, range(first, first + count), strict=True))
        if count:
            self._runs.append((first, listed.prefix if isinstance(listed, Crowd) else listed))
        self._present = np.concatenate([self._present, np.ones(count, bool)])
        return np.arange(first, first + count)

    def _distinct(self, who: Any) -> Array:
        numbers = self.members(who)
        if not (numbers[1:] > numbers[:-1]).all():
            unique, counts = np.unique(numbers, return_counts=True)
            if len(unique) < len(numbers):
                name = self._name_of(int(unique[counts.argmax()]))
                raise BadInput(f"{name} is moved twice at once.", "Name each member once.")
        return numbers

    def _per_member(self, values: Any, what: str) -> Array:
        column = np.asarray(values)
        if column.shape not in ((), (self.size,)):
            raise BadInput(
                f"{what} has the shape {column.shape}.",
                f"Give an entry for each of the space's {self.size:,} numbers, or one for all.",
            )
        return np.broadcast_to(column, self.size)

    def _number_of(self, name: str) -> int | None:
        if name in self._named:
            return self._named[name]
        prefix, _, digits = name.rpartition("-")
        first, count = self._crowds.get(prefix, (0, 0))
        exact = digits.isascii() and digits.isdecimal() and str(int(digits)) == digits
        return first + int(digits) if exact and int(digits) < count else None

    def _find(self, name: str) -> int:
        if not isinstance(name, str) or (number := self._number_of(name)) is None:
            raise UnknownAgent(f"{name!r:.80} is not in this space.", "Add it first.")
        return number

    def _name_of(self, number: int) -> str:
        first, run = self._runs[bisect_right(self._runs, number, key=itemgetter(0)) - 1]
        return f"{run}-{number - first}" if isinstance(run, str) else run[number - first]

    def _places_in(self, roster: Roster) -> Array:
        """Each number's place in the roster, which never changes."""
        if len(self._places) < self.size:
            found = [self._places]
            start = bisect_right(self._runs, len(self._places) - 1, key=itemgetter(0))
            for _, run in self._runs[start:]:
                if isinstance(run, str):
                    count = self._crowds[run][1]
                    found.append(np.arange(1 - count, 1) + roster.find(f"{run}-{count - 1}"))
                else:
                    found.append(np.array(list(map(roster.find, run)), np.int64))
            self._places = np.concatenate(found)
        return self._places

    def _at_places(self, places: Array, roster: Roster) -> Array:
        numbers = np.full(roster.base + len(roster.spawned), -1)
        numbers[self._places_in(roster)] = np.arange(self.size)
        if len(strangers := places[numbers[places] < 0]):
            self._find(roster.name(int(strangers[0])))
        return np.asarray(numbers[places])


def tell_neighbours(
    turn: "Turn[Any, Any] | ArrayTurn", payload: object, kind: str = "task", *, where: Any = True
) -> None:
    """Send to each neighbour that `space.show(tick, radius=...)` has shown, from either kind.

    `where`, a boolean column, limits it to some rows.
    """
    if isinstance(turn, ArrayTurn):
        shown = turn.views.where(mask_of(where, len(turn))[turn.views.row])
        if len(shown):
            turn.send(shown["neighbours"], payload, kind, where=shown.count() > 0)
    elif not where:
        return
    elif isinstance(turn.view, dict) and "neighbours" in turn.view:
        for name in turn.view["neighbours"]:
            turn.send(name, payload, kind)
    elif turn._slot.index in turn._state.views:
        fix = "Have the arbiter call space.show(tick, radius=...) in open."
        raise BadInput(f"The view of {turn.name} has no neighbours.", fix)


def draws(rng: Random | None, numbers: Array) -> Array:
    """A random number for each member, whatever the order in which they are listed."""
    if not isinstance(rng, Random):
        fix = "Pass rng=tick.rng, or in set-up the `rng` that the scenario declares."
        raise BadInput("This needs a seeded generator.", fix)
    return RowRandom((rng.getrandbits(64),), numbers).random()


def points(given: Any, count: int, dtype: Any) -> Array:
    """An x and a y for each of some members."""
    at = np.asarray(given)
    whole = np.dtype(dtype).kind == "i"
    if not count and not at.size:
        return np.zeros((0, 2), dtype)
    if at.shape not in ((2,), (count, 2)) or at.dtype.kind not in ("iu" if whole else "iuf"):
        raise BadInput(
            f"Positions cannot be {at.dtype} values of shape {at.shape}.",
            f"Give (x, y) in {'whole ' * whole}numbers: once, or for each of the {count:,} agents.",
        )
    if not np.isfinite(at).all():
        raise BadInput("A position is NaN or infinite.", "Give finite numbers.")
    return np.broadcast_to(at, (count, 2)).astype(dtype)


def keys_of(first: Array, second: Array | int) -> Array:
    """One number for each pair of members' numbers, which sorts as the pairs do."""
    return np.asarray(first << 32 | second)


def pairs_in(keys: Array) -> tuple[Array, Array]:
    return keys >> 32, keys & 0xFFFFFFFF


def check_pairs(count: float) -> None:
    if count > MAX_PAIRS:
        raise BadInput(
            f"This query has about {count:,.0f} pairs to look at, and the limit is {MAX_PAIRS:,}.",
            "Use a smaller radius, or ask about fewer members at a time.",
        )
