"""Mail, views and decisions in memory, between their arrival and their reading."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hubbub.actors.arrays.columns import Array, joined, repeated, take, unpacked
from hubbub.bus.batches import Batch
from hubbub.bus.codec import Codec
from hubbub.bus.message import Letter


class Head(NamedTuple):
    """What some entries have in common. They are read by `rank`, then sender, then number.

    `crowd` is the senders' crowd. A `letter` is one ordinary message, whose body is the only piece.
    """

    rank: tuple[int, int, int]
    pieces: tuple[bytes, ...]
    crowd: str = ""
    tick: int = 0
    kind: int = 0
    letter: Letter | None = None


@dataclass
class Part:
    """Entries that belong to the rows in `index`. `which` picks each one's head.

    A part has either one head and its columns, or the heads of letters.
    """

    heads: list[Head]
    which: Array
    index: Array
    sender: Array
    number: Array
    columns: list[Any] = field(default_factory=list)
    replies: list[Array] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, chosen: Array) -> "Part":
        return Part(
            self.heads,
            take(self.which, chosen),
            take(self.index, chosen),
            take(self.sender, chosen),
            take(self.number, chosen),
            [take(column, chosen) for column in self.columns],
            [take(column, chosen) for column in self.replies],
        )

    def where(self, mask: Array) -> "Part":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def layout(self) -> tuple[Any, ...]:
        """Parts of batches with the same layout can be joined."""
        kinds = [
            (it.dtype.kind.replace("u", "i"), it.shape[1:]) if type(it) is np.ndarray else None
            for it in self.columns
        ]
        return self.heads[0], len(self.replies), *kinds


def part_of(batch: Batch, rank: tuple[int, int, int], codec: Codec) -> Part:
    own, address = unpacked(batch.index, codec), batch.address
    zeros, pieces = repeated(0, len(own)), tuple(batch.pieces)
    columns = [unpacked(column, codec) for column in batch.columns]
    if address is None:
        return Part([Head(rank, pieces)], zeros, own, own, zeros, columns)
    return Part(
        [Head(rank, pieces, batch.crowd, address.tick, address.kind)],
        zeros,
        unpacked(address.to, codec),
        own,
        unpacked(address.numbers, codec),
        columns,
        [unpacked(column, codec) for column in address.replies],
    )


def part_of_letters(heads: list[Head], which: Array, index: Array) -> Part:
    numbers = np.array([head.letter.number for head in heads if head.letter is not None])
    return Part(heads, which, index, repeated(0, len(index)), numbers[which])


def merged(parts: Sequence[Part]) -> list[Part]:
    """Parts of batches, joined into as few as their layouts allow."""
    alike: dict[tuple[Any, ...], list[Part]] = {}
    for part in parts:
        alike.setdefault(part.layout(), []).append(part)
    return [
        Part(
            group[0].heads,
            joined([it.which for it in group]),
            joined([it.index for it in group]),
            joined([it.sender for it in group]),
            joined([it.number for it in group]),
            [joined(same) for same in zip(*(it.columns for it in group), strict=True)],
            [joined(same) for same in zip(*(it.replies for it in group), strict=True)],
        )
        for group in alike.values()
    ]


def reading_order(parts: list[Part]) -> Array | None:
    """The order in which to read the entries of all the parts, or None if they are in it."""
    if not parts:
        return None
    sender = joined([part.sender for part in parts])
    if len(parts) == len(parts[0].heads) == 1 and (sender[1:] > sender[:-1]).all():
        return None
    ranks = sorted({head.rank for part in parts for head in part.heads})
    places = {rank: place for place, rank in enumerate(ranks)}
    rank = joined([np.array([places[it.rank] for it in part.heads])[part.which] for part in parts])
    return np.lexsort((joined([part.number for part in parts]), sender, rank))
