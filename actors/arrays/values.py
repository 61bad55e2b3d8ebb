"""A payload, view or decision whose leaves are columns, taken apart into a template and those."""

import copy
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.ma import MaskedArray
from pydantic import BaseModel

from hubbub.actors.arrays.columns import (
    AnyColumn,
    Array,
    Neighbours,
    packed,
    packed_whole,
    repeated,
    take,
)
from hubbub.bus.batches import Address, Batch, Use, splice
from hubbub.bus.codec import MAX_DEPTH, Codec
from hubbub.bus.packets import encode
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput, Unsendable

MAX_COLUMNS = 1000

# While a value is encoded, each column's place in it is held by one of these strings.
_HOLES = [f"\0column\0{number:03}" for number in range(MAX_COLUMNS)]
_HOLE_NUMBERS = {hole: number for number, hole in enumerate(_HOLES)}
_ENCODED_HOLE = re.compile(rb"\xab\x00column\x00(\d{3})")


@dataclass
class Values:
    """`count` values. Each is encoded as the `pieces` with an entry of each column between them."""

    count: int
    pieces: list[bytes]
    columns: list[AnyColumn]

    def take(self, chosen: Array) -> "Values":
        return Values(len(chosen), self.pieces, [take(column, chosen) for column in self.columns])

    def batch(
        self, use: Use, crowd: str, index: Array, codec: Codec, address: Address | None = None
    ) -> Batch:
        gaps = use in (Use.RECORD, Use.OUTCOME)
        columns = [packed(column, codec, gaps=gaps) for column in self.columns]
        return Batch(use, crowd, packed_whole(index), self.pieces, columns, address)

    def bodies(self, codec: Codec, roster: Roster, *, gaps: bool = False) -> list[bytes]:
        """Each value by itself, as an ordinary agent would have encoded it."""
        columns = [packed(column, codec, gaps=gaps) for column in self.columns]
        return [
            splice(self.pieces, [column.body(at, roster.name) for column in columns])
            for at in range(self.count)
        ]


def values_of(value: object, count: int, codec: Codec, chosen: Array | None = None) -> Values:
    """Each column has `count` entries, of which those at `chosen` are kept.

    A column may also have just those.
    """
    found: list[AnyColumn] = []
    kept = count if chosen is None else len(chosen)
    parts = _ENCODED_HOLE.split(codec.encode(_with_holes(value, found, kept, 0)))
    numbers = list(map(int, parts[1::2]))
    if sorted(numbers) != list(range(len(found))):
        raise Unsendable("A column is in a place that is not sent.", "Give it a field of its own.")
    columns = [found[number] for number in numbers]
    for at, column in enumerate(columns):
        if chosen is not None and len(column) == count:
            columns[at] = take(column, chosen)
        elif len(column) != kept:
            raise BadInput(
                f"A column has {len(column):,} entries, and there are {count:,} rows.",
                "Give one entry for each row. Pass a tuple to give every row the same list.",
            )
    return Values(kept, parts[::2], columns)


def template_of(pieces: tuple[bytes, ...], codec: Codec) -> Any:
    """The value, with a hole in the place of each column."""
    return codec.decode(splice(pieces, [encode(hole) for hole in _HOLES[: len(pieces) - 1]]))


def hole_number(leaf: object) -> int | None:
    return _HOLE_NUMBERS.get(leaf) if type(leaf) is str else None


def _with_holes(value: Any, found: list[AnyColumn], count: int, depth: int) -> Any:
    if isinstance(value, MaskedArray):
        raise Unsendable("A masked array cannot be sent.", "Leave rows out with `where`.")
    if hasattr(value, "__array__") and hasattr(type(value), "columns"):  # A data frame.
        value = {name: value[name] for name in value.columns}
    if hasattr(value, "__array__") and not np.ndim(value):
        value = np.asarray(value).item()
    if isinstance(value, Neighbours):
        return _hole(value, found)
    if hasattr(value, "__array__"):
        return _hole(np.asarray(value), found)
    # As columns, numbers that differ from block to block do not keep the blocks' mail apart.
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and isfinite(value)):
        return _hole(repeated(value, count), found)
    if isinstance(value, list):
        raise BadInput(
            "A list could be an entry for each row, or one value for all of them.",
            "Pass numpy.array(it) for the first, or tuple(it) for the second.",
        )
    if depth > MAX_DEPTH:
        return value  # The codec refuses it.

    def inner(item: Any) -> Any:
        return _with_holes(item, found, count, depth + 1)

    if isinstance(value, Mapping):
        return {key: inner(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(inner, value))
    if isinstance(value, tuple) and any(np.ndim(it) for it in value if hasattr(it, "__array__")):
        raise Unsendable("A tuple of columns cannot be sent.", "Send numpy.column_stack(it).")
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.keys() & vars(value).keys()
        clone = copy.copy(value)
        vars(clone).update({name: inner(vars(value)[name]) for name in sorted(fields)})
        return clone
    if isinstance(value, Struct):
        return structs.replace(value, **{k: inner(v) for k, v in structs.asdict(value).items()})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(twin, field.name, inner(getattr(value, field.name)))
        return twin
    return value


def _hole(column: AnyColumn, found: list[AnyColumn]) -> str:
    if len(found) == MAX_COLUMNS:
        fix = "Put a row of numbers for each agent in one two-dimensional array."
        raise Unsendable(f"A value has more than {MAX_COLUMNS:,} columns.", fix)
    found.append(column)
    return _HOLES[len(found) - 1]
