"""What array crowds did in a tick, read one agent at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from heapq import merge
from operator import itemgetter
from typing import Any

from msgspec import Raw, msgpack

from hubbub.bus.batches import MAIL, Batch, Use, decode_batch
from hubbub.bus.message import ARBITER, Letter
from hubbub.bus.roster import Roster

# A batch, and a position in it.
_Entry = tuple[Batch, int]


class Rows:
    """Values come as the bytes and letters that ordinary agents would have made."""

    def __init__(self, batches: list[Raw], groups: list[bytes], roster: Roster) -> None:
        self.encoded, self._groups, self._roster = batches, groups, roster

    def __bool__(self) -> bool:
        return bool(self.encoded)

    def body(self, use: Use, name: str) -> bytes | None:
        """An agent's view or decision. A later view replaces an earlier one."""
        found = self.bodies(use, name)
        return found[-1] if found else None

    def bodies(self, use: Use, name: str) -> list[bytes]:
        return [batch.body(at, self._roster.name) for batch, at in self._entries(use, name)]

    def is_woken(self, name: str) -> bool:
        return bool(self._entries(Use.WAKE, name))

    def groups(self, name: str) -> list[str]:
        """The groups that were asked on an agent's behalf."""
        return [msgpack.decode(body) for body in self.bodies(Use.GROUP, name)]

    def names(self, use: Use) -> Iterator[str]:
        """Who has such a value, crowd by crowd and by index."""
        for crowd, (_, runs) in self._runs[use].items():
            for run in runs:
                last = -1
                for index in merge(*(batch.index.numbers() for batch in run)):
                    if index != last:
                        yield f"{crowd}-{index}"
                    last = index

    def count(self, use: Use) -> int:
        """How many agents have such a value."""
        return sum(
            run[0].index.count
            if len(run) == 1
            else len(set().union(*(batch.index.numbers() for batch in run)))
            for _, runs in self._runs[use].values()
            for run in runs
        )

    def letters(self, use: Use) -> Iterator[Letter]:
        """By sender, and then in the order of sending."""
        for _, runs in self._runs[use].values():
            for run in runs:
                yield from map(itemgetter(1), merge(*map(self._keyed, run), key=itemgetter(0)))

    def letters_from(self, name: str) -> list[Letter]:
        found = [self._letter(*entry) for use in MAIL for entry in self._entries(use, name)]
        return sorted(found, key=lambda letter: letter.number)

    def letters_to(self, use: Use, name: str) -> list[Letter]:
        crowd, index = _parted(name)
        letters = []
        for _, runs in self._runs[use].values():
            for run in runs:
                found = [
                    (batch.index.numbers()[at], address.numbers.numbers()[at], batch, at)
                    for batch in run
                    if (address := batch.address) is not None and address.crowd == crowd
                    for at in address.to.find(index)
                ]
                letters += [self._letter(*it[2:]) for it in sorted(found, key=itemgetter(0, 1))]
        return letters

    @cached_property
    def _runs(self) -> dict[Use, dict[str, tuple[list[int], list[list[Batch]]]]]:
        """By use and crowd: runs of batches whose indices overlap, and where each run starts."""
        listed: dict[tuple[Use, str], list[tuple[int, int, Batch]]] = {}
        for at, batch in enumerate(map(decode_batch, [*self.encoded, *self._groups])):
            own = listed.setdefault((batch.use, batch.crowd), [])
            own.append((batch.index.numbers()[0], at, batch))
        runs: dict[Use, dict[str, tuple[list[int], list[list[Batch]]]]] = {use: {} for use in Use}
        for (use, crowd), batches in listed.items():
            starts: list[int] = []
            found: list[list[tuple[int, Batch]]] = []
            end = -1
            for first, at, batch in sorted(batches, key=itemgetter(0, 1)):
                if first > end:
                    starts.append(first)
                    found.append([])
                found[-1].append((at, batch))
                end = max(end, batch.index.numbers()[batch.index.count - 1])
            in_order = [[batch for _, batch in sorted(run, key=itemgetter(0))] for run in found]
            runs[use][crowd] = starts, in_order
        return runs

    def _entries(self, use: Use, name: str) -> list[_Entry]:
        crowd, index = _parted(name)
        starts, runs = self._runs[use].get(crowd, ([], []))
        at = bisect_right(starts, index) - 1
        run = runs[at] if at >= 0 else []
        return [(batch, at) for batch in run for at in batch.index.between(index)]

    def _keyed(self, batch: Batch) -> Iterator[tuple[tuple[int, int], Letter]]:
        for at, index in enumerate(batch.index.numbers()):
            letter = self._letter(batch, at)
            yield (index, letter.number), letter

    def _letter(self, batch: Batch, at: int) -> Letter:
        address = batch.address
        assert address is not None
        sender, receiver = batch.crowd, f"{address.crowd}-{address.to.numbers()[at]}"
        if sender != ARBITER:
            sender += f"-{batch.index.numbers()[at]}"
        asked = [column.numbers()[at] for column in address.replies]
        return Letter(
            self._roster.find(receiver),
            sender,
            address.tick,
            address.numbers.numbers()[at],
            batch.body(at, self._roster.name),
            address.kind,
            reply_to=f"{asked[0]}:{receiver}:{asked[1]}" if asked else None,
        )


class ByName(Mapping[str, Any]):
    """Ordinary agents' values and then rows', which are decoded only when they are read."""

    def __init__(
        self, ordinary: dict[str, Any], rows: Rows, use: Use, read: Callable[[list[bytes]], Any]
    ) -> None:
        self._ordinary, self._rows, self._use, self._read = ordinary, rows, use, read

    def __len__(self) -> int:
        return len(self._ordinary) + self._rows.count(self._use)

    def __iter__(self) -> Iterator[str]:
        yield from self._ordinary
        yield from self._rows.names(self._use)

    def __getitem__(self, name: str) -> Any:
        if name not in self._ordinary and (bodies := self._rows.bodies(self._use, name)):
            return self._read(bodies)
        return self._ordinary[name]


def _parted(name: str) -> tuple[str, int]:
    """A row's crowd and index. The arbiter's batches have the index 0."""
    crowd, _, digits = name.rpartition("-")
    if digits.isascii() and digits.isdecimal() and len(digits) < 19 and str(int(digits)) == digits:
        return crowd, int(digits)
    return (ARBITER, 0) if name == ARBITER else ("", -1)
