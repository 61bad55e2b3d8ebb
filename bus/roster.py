"""Who is in a world, in which order, and on which host."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice

from hubbub.bus.message import ARBITER, TO_ARBITER
from hubbub.errors import BadInput, UnknownAgent

# A group is a list of names, or a crowd's prefix and count.
Group = list[str] | tuple[str, int]

MAX_NAME = 200
# Past this size, a table of every name would not stay in the CPU's cache.
_REMEMBERED = 16_384
_LAST_DIGITS = {f"{offset:03}": offset for offset in range(1000)}


def check_name(name: object) -> None:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME):
        raise BadInput(
            f"{name!r:.80} cannot be an agent's name.",
            f"Use a string of 1 to {MAX_NAME} printable characters.",
        )
    if name == ARBITER:
        raise BadInput("The name 'arbiter' is the arbiter's address.", "Rename the agent.")


class Roster:
    """Names and their places. A crowd's names are computed, so a million cost no memory."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self.spawned: list[str] = []
        self.gone: set[int] = set()
        self.known: dict[str, int] = {ARBITER: TO_ARBITER}
        """Every listed name, and in a small world the crowd names that have been looked up."""
        self._crowds: dict[str, tuple[int, int]] = {}
        self._starts: list[int] = []
        self._newcomers: list[int] = []
        """Who was left of the first `_looked_at` spawned, so that no walk passes them all again."""
        self._looked_at = 0
        self._thousands: dict[str, int] = {}
        """In a large crowd, the place of "agent-12000" under "agent-12"."""
        self.base = 0
        for group in groups:
            self._starts.append(self.base)
            if isinstance(group, tuple):
                if group[0] in self._crowds:
                    raise _taken(f"{group[0]}-0")
                self._crowds[group[0]] = (self.base, group[1])
            self.base += group[1] if isinstance(group, tuple) else len(group)
        for start, group in zip(self._starts, groups, strict=True):
            if isinstance(group, list):
                for index, name in enumerate(group, start):
                    self._enter(name, index)

    def __len__(self) -> int:
        return self.base + len(self.spawned) - len(self.gone)

    def __iter__(self) -> Iterator[str]:
        everyone, gone, base = self.everyone(), self.gone, self.base
        if not gone:
            return everyone
        places = chain(self._newcomers, range(base + self._looked_at, base + len(self.spawned)))
        self._newcomers = [index for index in places if index not in gone]
        self._looked_at = len(self.spawned)
        first = (name for index, name in enumerate(islice(everyone, base)) if index not in gone)
        return chain(first, [self.spawned[index - base] for index in self._newcomers])

    def everyone(self) -> Iterator[str]:
        """Every name there has been, in order, the removed ones too."""
        for group in self.groups:
            if isinstance(group, tuple):
                prefix = group[0]
                yield from (f"{prefix}-{i}" for i in range(group[1]))
            else:
                yield from group
        yield from self.spawned

    def get(self, name: str) -> int | None:
        if self._thousands:
            first = self._thousands.get(name[:-3])
            if first is not None and (offset := _LAST_DIGITS.get(name[-3:])) is not None:
                return first + offset
        if name in self.known:
            return self.known[name]
        prefix, _, digits = name.rpartition("-")
        try:
            start, count = self._crowds[prefix]
            index = int(digits)
        except (KeyError, ValueError):
            return None
        if index >= count or f"{index}" != digits:
            return None
        if self.base <= _REMEMBERED:
            self.known[name] = start + index
        elif 1000 <= index < count - count % 1000:
            self._thousands[name[:-3]] = start + index - index % 1000
        return start + index

    def quick_look_up(self) -> Callable[[str], int | None]:
        """As `get`, but it may miss a name until `find` has been asked for it."""
        return self.known.get if self.base <= _REMEMBERED else self.get

    def find(self, name: str) -> int:
        index = self.get(name) if isinstance(name, str) else None
        if index is None:
            names = list(islice(self, 1000))
            near = get_close_matches(str(name)[:MAX_NAME], [*names, ARBITER], n=1)
            some = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
            fix = f"Did you mean {near[0]!r}?" if near else f"The names are: {some}."
            raise UnknownAgent(f"No agent is named {name!r:.80}.", fix)
        return index

    def name(self, index: int) -> str:
        if index < 0:
            return ARBITER
        if index >= self.base:
            return self.spawned[index - self.base]
        at = bisect_right(self._starts, index) - 1
        group, offset = self.groups[at], index - self._starts[at]
        return f"{group[0]}-{offset}" if isinstance(group, tuple) else group[offset]

    def add(self, name: str) -> int:
        index = self.base + len(self.spawned)
        self._enter(name, index)
        self.spawned.append(name)
        return index

    def _enter(self, name: str, index: int) -> None:
        check_name(name)
        if self.get(name) is not None:
            raise _taken(name)
        self.known[name] = index


def _taken(name: str) -> BadInput:
    return BadInput(
        f"Two agents are named {name!r}.",
        "Give each its own name; a removed agent's name stays taken.",
    )


@dataclass(frozen=True, slots=True)
class Placement:
    """Hosts own contiguous ranges of the first roster, and take later agents in turn.

    The `rows` of array crowds are dealt out apart, and do not count towards a host's share.
    """

    base: int
    hosts: int
    rows: tuple[range, ...] = ()

    def host_of(self, index: int) -> int:
        if index >= self.base:
            return index % self.hosts
        if not self.rows:
            return index * self.hosts // self.base
        before = index - sum(len(range(it.start, min(it.stop, index))) for it in self.rows)
        return min(before * self.hosts // max(1, self._ordinary()), self.hosts - 1)

    def range_of(self, host: int) -> range:
        return range(self._start(host), self._start(host + 1))

    def _ordinary(self) -> int:
        return self.base - sum(map(len, self.rows))

    def _start(self, host: int) -> int:
        place = -(-host * self._ordinary() // self.hosts)
        for rows in self.rows:
            place += len(rows) * (rows.start <= place)
        return place
