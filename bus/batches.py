"""Many rows' values as columns, as they travel and are kept. Reading them needs no NumPy.

The order of every struct's fields is part of the format.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from math import isfinite
from struct import pack
from typing import Any

from msgspec import Struct, msgpack

from hubbub.bus.packets import encode

# In the order of a tick's packets, those of array crowds start here, after all ordinary agents'.
ROWS_FIRST = 2**62


class Column(Struct, array_like=True, omit_defaults=True, gc=False):
    """`count` little-endian numbers whose `struct` format is `code`.

    With no code there is no data, and the numbers are `start`, `start + step` and so on.
    """

    count: int
    code: str
    data: memoryview | None = None
    start: int = 0
    step: int = 0
    width: int = 0
    """If it is not 0, each entry is a list of this many numbers."""
    labels: list[bytes] | None = None
    """The encoded values that the numbers stand for."""
    ends: "Column | None" = None
    """If it is given, the numbers are places in the roster, and each entry is a list of agents."""

    def numbers(self) -> Sequence[Any]:
        if self.data is not None:
            return self.data.cast(self.code)  # type: ignore[call-overload,no-any-return]
        if self.step:
            return range(self.start, self.start + self.count)
        return _Repeated(self.start, self.count)

    def body(self, at: int, name_of: Callable[[int], str]) -> bytes:
        """One entry, encoded as the codec would encode it. NaN and infinity are None."""
        numbers = self.numbers()
        if self.labels is not None:
            return self.labels[numbers[at]]  # type: ignore[no-any-return]
        if self.ends is not None:
            ends = self.ends.numbers()
            return encode([name_of(numbers[i]) for i in range(ends[at - 1] if at else 0, ends[at])])
        if self.width:
            own = range(at * self.width, (at + 1) * self.width)
            return encode([_finite(numbers[i]) for i in own])
        return encode(_finite(numbers[at]))

    def between(self, number: int) -> range:
        """Where a number is, in a column that ascends."""
        numbers = self.numbers()
        return range(bisect_left(numbers, number), bisect_right(numbers, number))

    def find(self, number: int) -> Iterator[int]:
        """Where a number is, in a column in any order."""
        if self.data is None:
            yield from self.between(number)
            return
        wide, size = pack("<q", number), len(self.data) // self.count
        if memoryview(wide[:size]).cast(self.code)[0] != number:  # type: ignore[call-overload]
            return
        data, at = bytes(self.data), -1
        while (at := data.find(wide[:size], at + 1)) >= 0:
            if not at % size:
                yield at // size


class Use(IntEnum):
    VIEW = 0
    WAKE = 1
    OPENING_MAIL = 2
    MAIL = 3
    DECISION = 4
    RECORD = 5
    CLOSING_MAIL = 6
    OUTCOME = 7
    GROUP = 8


MAIL = (Use.OPENING_MAIL, Use.MAIL, Use.CLOSING_MAIL)


class Address(Struct, array_like=True, gc=False):
    """Where each of a batch's messages goes. `numbers` count the sender's earlier ones.

    `replies` is empty, or has the ticks and the numbers of the messages that these answer.
    """

    crowd: str
    to: Column
    tick: int
    numbers: Column
    kind: int
    replies: list[Column]


class Batch(Struct, array_like=True, gc=False):
    """A value for each of some rows, whose `index` ascends. The arbiter's mail has the index 0.

    A row's encoded value is the `pieces` with that row's entry of each column between them.
    """

    use: Use
    crowd: str
    index: Column
    pieces: list[bytes]
    columns: list[Column]
    address: Address | None = None

    def body(self, at: int, name_of: Callable[[int], str]) -> bytes:
        entries = [column.body(at, name_of) for column in self.columns]
        return splice(self.pieces, entries)


class Picture(Struct, omit_defaults=True):
    """A grid, plane or network in one tick. `agents` are places in the roster."""

    name: str
    kind: str
    width: float = 0
    height: float = 0
    wrap: bool = False
    directed: bool = False
    agents: Column | None = None
    x: Column | None = None
    y: Column | None = None
    colour: Column | None = None
    cells: Column | None = None
    """A value for each cell of a grid, row by row."""
    links: Column | None = None
    """Pairs of positions in `agents`."""


decode_batch = msgpack.Decoder(Batch).decode


def splice(pieces: Sequence[bytes], entries: Sequence[bytes]) -> bytes:
    woven = [b""] * (2 * len(pieces) - 1)
    woven[::2], woven[1::2] = pieces, entries
    return b"".join(woven)


class _Repeated(Sequence[int]):
    def __init__(self, number: int, count: int) -> None:
        self._number, self._count = number, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        if at >= self._count:
            raise IndexError(at)
        return self._number


def _finite(number: Any) -> Any:
    return number if isfinite(number) else None
