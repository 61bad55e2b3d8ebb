"""NumPy arrays to the columns of `hubbub.bus.batches`, and back."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hubbub.bus.batches import Column
from hubbub.bus.codec import Codec
from hubbub.errors import BadInput, Unsendable

Array = NDArray[Any]

_WHOLE = [(code, np.iinfo(code).min, np.iinfo(code).max) for code in "BbHhIiq"]
_UNCHANGING = (str, int, float, type(None), Enum, np.generic)
# With this few, a pass over the column for each is quicker than a dict.
_FEW_LABELS = 8


class Neighbours:
    """A list of agents for each row, as a space shows it. `turn.send` takes it as `to`."""

    def __init__(self, count: Array, places: Array) -> None:
        self.count = count
        """How many each row has."""
        self._places = places

    def __len__(self) -> int:
        return len(self.count)

    def __repr__(self) -> str:
        return f"<Neighbours of {len(self):,} rows>"

    def __getitem__(self, chosen: Any) -> "Neighbours":
        count = self.count[chosen]
        starts = (np.cumsum(self.count) - self.count)[chosen]
        return Neighbours(count, self._places[np.repeat(starts, count) + ranks(count)])


AnyColumn = Array | Neighbours


def ranks(count: Array) -> Array:
    """0, 1, 2... within each run, for runs of these lengths."""
    return np.asarray(np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count))


def ascending(numbers: Array) -> Array:
    """Each whole number once. `numpy.unique` hashes them, which takes many times as long."""
    if (numbers[1:] > numbers[:-1]).all():
        return numbers
    numbers = np.sort(numbers)
    return np.asarray(numbers[np.concatenate([[True], numbers[1:] > numbers[:-1]])])


def repeated(value: Any, count: int) -> Array:
    """A read-only column of one number, which takes no memory."""
    one = np.array([value])
    column = np.ndarray((count,), one.dtype, one, 0, (0,))
    column.flags.writeable = False
    return column


def is_repeated(column: Any) -> bool:
    return type(column) is np.ndarray and column.strides == (0,) and len(column) > 0


def take(column: Any, chosen: Array) -> Any:
    """The entries at some positions."""
    if type(column) is not np.ndarray:
        return column[chosen]
    if is_repeated(column) and column.dtype.kind != "O":
        return repeated(column[0], len(chosen))
    return column.take(chosen, axis=0)


def joined(columns: Sequence[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    if all(isinstance(it, Neighbours) for it in columns):
        counts, places = [it.count for it in columns], [it._places for it in columns]
        return Neighbours(np.concatenate(counts), np.concatenate(places))
    if all(map(is_repeated, columns)) and len({(it.dtype, it[0]) for it in columns}) == 1:
        return repeated(columns[0][0], sum(map(len, columns)))
    return np.concatenate(columns)


def widened(column: Any) -> Any:
    """A reader's own copy, in which sums do not overflow."""
    if isinstance(column, Neighbours):
        return Neighbours(column.count.copy(), column._places)
    wide = {"i": np.int64, "u": np.int64, "f": np.float64}.get(column.dtype.kind, column.dtype)
    return column.astype(wide)


def column_of(values: list[Any]) -> Array:
    """Python values as a column: of numbers if they all are, and otherwise of objects."""
    types = set(map(type, values))
    if types <= {int, float, bool}:
        return np.array(values) if values else np.zeros(0, np.int64)
    if types <= {list, tuple} and len(set(map(len, values))) == 1:
        flat = column_of([item for value in values for item in value])
        if flat.dtype.kind != "O" and len(flat):
            return flat.reshape(len(values), -1)
    return np.fromiter(values, object, len(values))


def mask_of(where: Any, count: int) -> Array:
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise BadInput(
            f"`where` has the type {mask.dtype} and the shape {mask.shape}.",
            f"Give True or False for each of the {count:,} rows.",
        )
    return np.broadcast_to(mask, count)


def packed(column: AnyColumn, codec: Codec, *, gaps: bool = False) -> Column:
    """Whole numbers take as few bytes as they need. With `gaps`, NaN and infinity are let in."""
    if isinstance(column, Neighbours):
        return _packed_neighbours(column)
    kind, flat = column.dtype.kind, column if column.ndim == 1 else column.reshape(-1)
    if kind in "UTO" and column.ndim == 1:
        return _labelled(column, codec)
    if kind not in "iufb" or column.ndim > 2 or column.shape[1:] == (0,):
        raise Unsendable(
            f"A column of type {column.dtype} and shape {column.shape} cannot be sent.",
            "Send numbers, booleans or text, or a row of numbers for each agent.",
        )
    if kind in "iu":
        made = packed_whole(flat)
    elif kind == "b":
        made = _plain(flat != 0, "?")
    elif not (gaps or np.isfinite(flat).all()):
        fix = "Leave those rows out with `where`, or replace it with numpy.nan_to_num."
        raise Unsendable(f"The number {flat[~np.isfinite(flat)][0]} cannot be sent.", fix)
    else:
        # NaN has many forms, and which one an operation gives depends on the processor.
        flat = np.where(np.isfinite(flat), flat, np.nan) if gaps else flat
        made = _plain(flat, "f" if flat.itemsize <= 4 else "d")
    made.width = column.shape[1] if column.ndim == 2 else 0
    return made


def packed_whole(numbers: Array) -> Column:
    count = len(numbers)
    if not count or is_repeated(numbers):
        low = high = int(numbers[0]) if count else 0
    else:
        low, high = int(numbers.min()), int(numbers.max())
    code = _code_for(low, high)
    if low == high:
        return Column(count, "", start=low)
    if high - low == count - 1 and (numbers[1:] > numbers[:-1]).all():
        return Column(count, "", start=low, step=1)
    return _plain(numbers, code)


def numbers_in(column: Column) -> Array:
    """They may be narrow and read-only."""
    if column.data is not None:
        return np.frombuffer(column.data, column.code)
    if column.step:
        stop = column.start + column.count
        return np.arange(column.start, stop, dtype=_code_for(column.start, stop - 1))
    return repeated(column.start, column.count)


def unpacked(column: Column, codec: Codec) -> Any:
    numbers = numbers_in(column)
    if column.labels is not None:
        labels = np.fromiter(map(codec.decode, column.labels), object, len(column.labels))
        return labels[numbers]
    if column.ends is not None:
        return _neighbours(column, column.ends)
    return numbers.reshape(-1, column.width) if column.width else numbers


def subset(column: Column, chosen: Array) -> Column:
    """The entries at some positions, without unpacking them."""
    if column.ends is not None:
        return _packed_neighbours(_neighbours(column, column.ends)[chosen])
    if column.data is None and not column.step:
        return replace(column, count=len(chosen) * (column.width or 1))
    numbers = numbers_in(column)
    numbers = (numbers.reshape(-1, column.width) if column.width else numbers).take(chosen, axis=0)
    made = _plain(
        numbers.reshape(-1), column.code or _code_for(column.start, column.start + column.count - 1)
    )
    made.width, made.labels = column.width, column.labels
    return made


def _neighbours(places: Column, ends: Column) -> Neighbours:
    count = np.diff(widened(numbers_in(ends)), prepend=0)
    return Neighbours(count, widened(numbers_in(places)))


def _packed_neighbours(neighbours: Neighbours) -> Column:
    made = packed_whole(neighbours._places)
    made.ends = packed_whole(np.cumsum(neighbours.count))
    return made


def _code_for(low: int, high: int) -> str:
    """The narrowest format that holds these numbers."""
    for code, least, most in _WHOLE:
        if least <= low and high <= most:
            return code
    raise Unsendable(f"The number {high} in a column needs more than 63 bits.", "Send floats.")


def _plain(numbers: Array, code: str) -> Column:
    data = np.ascontiguousarray(numbers, code)
    return Column(len(data), code, data.view(np.uint8).data)


def _labelled(column: Array, codec: Codec) -> Column:
    """Each value is encoded once. The labels come in the order of first use."""
    if column.dtype.kind == "U" and (few := _few_labels(column, codec)) is not None:
        return few
    values = column.tolist()
    types = set(map(type, values))
    for cls in types:
        if not issubclass(cls, _UNCHANGING):
            raise Unsendable(
                f"A column holds a value of type {cls.__name__}.",
                "A column can hold numbers, booleans, text, enums and None.",
            )
    # 1, 1.0 and True are equal, and must stay apart.
    keys = values if len(types) == 1 else list(zip(map(type, values), values, strict=True))
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    made = packed_whole(np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys)))
    made.labels = [codec.encode(key if len(types) == 1 else key[1]) for key in codes]
    return made


def _few_labels(text: Array, codec: Codec) -> Column | None:
    """As `_labelled`, with no Python object for each entry. None if there are many labels."""
    codes, left = np.zeros(len(text), np.uint8), np.ones(len(text), bool)
    labels: list[bytes] = []
    while left.any():
        if len(labels) == _FEW_LABELS:
            return None
        codes += left * bool(labels)
        label = text[left.argmax()]
        left &= text != label
        labels.append(codec.encode(str(label)))
    return replace(packed_whole(codes), labels=labels)
