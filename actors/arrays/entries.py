"""Values that belong to rows, read as columns: decisions, views, outcomes and mail."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from hubbub.actors.arrays.columns import (
    Array,
    column_of,
    joined,
    mask_of,
    take,
    widened,
)
from hubbub.actors.arrays.directory import Directory
from hubbub.actors.arrays.parts import Head, Part, reading_order
from hubbub.actors.arrays.values import Values, hole_number, template_of
from hubbub.actors.hosting.state import HostState
from hubbub.bus.message import ARBITER, KIND_CODES, Kind, Letter, Message
from hubbub.errors import BadInput


class Entries:
    """A table in which each entry belongs to a row. A row may have none, one or many.

    `entries["field"]` and `entries.values` have an item for each entry. `count`, `sum`, `mean`,
    `min`, `max` and `last` have one for each row. Every array is the reader's own.
    """

    def __init__(
        self,
        parts: list[Part],
        crowd: str,
        rows: int,
        row_of: Callable[[Array], Array],
        state: HostState,
    ) -> None:
        self._parts = [part for part in parts if len(part)]
        self._crowd, self._rows, self._row_of, self._state = crowd, rows, row_of, state

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} for {self._rows:,} rows of {self._crowd}>"

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} are read as columns, such as .values, ['field'] or "
            ".sum('field'). To go through them one by one, use .items()."
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"Keep the columns that you need, and not the {type(self).__name__}")

    def __getitem__(self, field: str) -> Any:
        """One field of each entry. "a.b" is the field b of the field a."""
        if not isinstance(field, str):
            raise BadInput(f"{field!r:.60} is not a field's name.", "To pick entries, use .where.")
        return self._column(field)

    @property
    def values(self) -> Any:
        """The entries themselves, when each is a number, a row of numbers or text."""
        return self._column(None)

    @property
    def index(self) -> Array:
        """For each entry, the index in the crowd of the row that it belongs to."""
        return np.asarray(widened(self._gather(lambda part: part.index)))

    @property
    def row(self) -> Array:
        """For each entry, its row's position in this step's columns."""
        return self._row.copy()

    def count(self) -> Array:
        return np.bincount(self._row, minlength=self._rows)

    def sum(self, field: str | None = None, *, default: Any = None) -> Array:
        """Each row's total, added in the order of the entries. It is 0 for a row that has none.

        If each entry is a row of numbers, a `default` such as (0, 0) keeps the result's shape in
        a step without any entry.
        """
        values = self._numbers(field)
        total = np.zeros((self._rows, *values.shape[1:]), values.dtype)
        np.add.at(total, self._row, values)
        return total if default is None else _or_else(total, self.count() > 0, default)

    def mean(self, field: str | None = None, *, default: Any) -> Array:
        """`default`, a number, a tuple or a column, is for the rows that have no entry."""
        total, count = self.sum(field), self.count()
        return _or_else((total.T / np.maximum(count, 1)).T, count > 0, default)

    def min(self, field: str | None = None, *, default: Any) -> Array:
        return self._extreme(np.minimum, field, default)

    def max(self, field: str | None = None, *, default: Any) -> Array:
        return self._extreme(np.maximum, field, default)

    def last(self, field: str | None = None, *, default: Any) -> Array:
        latest = np.full(self._rows, -1)
        np.maximum.at(latest, self._row, np.arange(len(self)))
        values = self._column(field) if self._parts else np.zeros(1, np.int64)
        return _or_else(values[latest], latest >= 0, default)

    def of(self, cls: type) -> Self:
        """The entries whose values are instances of a class."""

        def matching(part: Part) -> Array:
            return np.array([_is_of(cls, part, it) for it in self._templates(part)])[part.which]

        return self._with([part.where(matching(part)) for part in self._parts])

    def where(self, mask: Array) -> Self:
        """The entries for which `mask`, which has an item for each entry, is True."""
        kept = mask_of(mask, len(self))
        if self._order is not None:
            kept = kept[np.argsort(self._order)]
        masks = np.split(kept, np.cumsum([len(part) for part in self._parts], dtype=int))
        return self._with([part.where(own) for part, own in zip(self._parts, masks, strict=False)])

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each entry's agent and value, as ordinary Python objects. This is slow for many."""
        names = [f"{self._crowd}-{i}" for i in self.index.tolist()]
        return zip(names, map(self._state.decode, self._bodies()), strict=True)

    @cached_property
    def _order(self) -> Array | None:
        return reading_order(self._parts)

    @cached_property
    def _row(self) -> Array:
        return self._row_of(self._gather(lambda part: part.index))

    def _with(self, parts: list[Part]) -> Self:
        return type(self)(parts, self._crowd, self._rows, self._row_of, self._state)

    def _gather(self, read: Callable[[Part], Any]) -> Any:
        if not self._parts:
            return np.zeros(0, np.int64)
        whole = joined([read(part) for part in self._parts])
        return whole if self._order is None else take(whole, self._order)

    def _by_head(self, read: Callable[[Head], Any]) -> Array:
        return np.asarray(self._gather(lambda it: column_of(list(map(read, it.heads)))[it.which]))

    def _bodies(self) -> list[bytes]:
        def of_part(part: Part) -> Array:
            if not part.columns:
                return column_of([head.pieces[0] for head in part.heads])[part.which]
            values = Values(len(part), list(part.heads[0].pieces), part.columns)
            return column_of(values.bodies(self._state.codec, self._state.roster, gaps=True))

        return list(self._gather(of_part))

    def _templates(self, part: Part) -> list[Any]:
        return [template_of(head.pieces, self._state.codec) for head in part.heads]

    def _column(self, field: str | None) -> Any:
        def of_part(part: Part) -> Any:
            templates, which = self._templates(part), part.which
            if len(templates) > 1:
                used, which = np.unique(which, return_inverse=True)
                templates = [templates[at] for at in used]
            leaves = [_leaf(template, field) for template in templates]
            if part.columns and (number := hole_number(leaves[0])) is not None:
                return part.columns[number]
            if part.columns and (names := _fields(leaves[0])):
                first = ".".join(filter(None, [field, names[0]]))
                message = f"These values have the fields {', '.join(names)}."
                raise BadInput(message, f"Read one at a time, as in [{first!r}].")
            return column_of(leaves)[which]

        return widened(self._gather(of_part))

    def _numbers(self, field: str | None) -> Array:
        values = self._column(field)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "ifb":
            raise BadInput(
                f"{'The values are' if field is None else f'The field {field!r} is'} not all "
                "numbers.",
                "Name a field that is, or pick the entries with .of(...) first.",
            )
        return values.astype(np.int64) if values.dtype.kind == "b" else values

    def _extreme(self, better: np.ufunc, field: str | None, default: Any) -> Array:
        values = self._numbers(field)
        best = np.zeros((self._rows, *values.shape[1:]), values.dtype)
        best[self._row] = values
        better.at(best, self._row, values)
        return _or_else(best, self.count() > 0, default)


class Inbox(Entries):
    """The unread mail of a step's rows. Each entry is one message to one row."""

    @property
    def sender(self) -> Array:
        """For each message, its sender's index in its own crowd, or -1 if it is in none."""

        def of_part(part: Part) -> Array:
            if part.heads[0].letter is None and part.heads[0].crowd != ARBITER:
                return part.sender
            return np.array([self._origin(head)[1] for head in part.heads])[part.which]

        return np.asarray(widened(self._gather(of_part)))

    def of(
        self,
        cls: type | None = None,
        *,
        kind: str | None = None,
        topic: str | None = None,
        sender: str | None = None,
    ) -> Self:
        """The messages that match all that is given. `sender` is a name, or a crowd's prefix."""
        if kind is not None and kind not in KIND_CODES:
            raise BadInput(f"A message's kind cannot be {kind!r}.", f"Use {', '.join(Kind)}.")
        prefix, _, digits = (sender or "").rpartition("-")

        def matching(part: Part) -> Array:
            heads = part.heads
            kept = [
                (kind is None or head.kind == KIND_CODES[kind])
                and (topic is None or (head.letter is not None and head.letter.topic == topic))
                for head in heads
            ]
            mask: Array = np.array(kept)[part.which]
            if sender is None:
                return mask
            if heads[0].letter is None and heads[0].crowd == prefix and digits.isdecimal():
                return np.asarray(mask & (part.sender == int(digits)))
            named = [
                sender in (self._origin(it)[0], it.letter and it.letter.sender) for it in heads
            ]
            return np.asarray(mask & np.array(named)[part.which])

        chosen = self._with([part.where(matching(part)) for part in self._parts])
        return chosen if cls is None else Entries.of(chosen, cls)

    def messages(self) -> Iterator[tuple[int, Message]]:
        """Each message's row, and the message as an ordinary agent gets it. It is slow for many."""

        def of_part(part: Part) -> Array:
            head = part.heads[0]
            if head.letter is not None:
                return column_of([it.letter for it in part.heads])[part.which]
            names = [head.crowd] * len(part)
            if head.crowd != ARBITER:
                names = [f"{head.crowd}-{i}" for i in part.sender.tolist()]
            numbered = zip(names, part.number.tolist(), strict=True)
            letters = [Letter(0, name, head.tick, n, b"", head.kind) for name, n in numbered]
            for letter, *asked in zip(letters, part.index, *part.replies, strict=True):
                if part.replies:
                    letter.reply_to = f"{asked[1]}:{self._crowd}-{asked[0]}:{asked[2]}"
            return column_of(letters)

        lined_up = self._row.tolist(), self.index.tolist(), self._gather(of_part), self._bodies()
        for row, index, letter, body in zip(*lined_up, strict=True):
            letter.body = body
            yield row, self._state.codec.read([letter], f"{self._crowd}-{index}")[0]

    def _return_addresses(self, directory: Directory) -> list[Array]:
        """For each message: its sender's place, its tick, its number and its task id."""

        def places(part: Part) -> Array:
            head = part.heads[0]
            if head.letter is None and head.crowd != ARBITER:
                return directory.extent(head.crowd).places(part.sender)
            names = [it.letter.sender if it.letter else ARBITER for it in part.heads]
            return np.array(list(map(self._state.roster.find, names)))[part.which]

        def task_ids(part: Part) -> Array:
            ids = [head.letter and head.letter.task_id for head in part.heads]
            return np.fromiter(ids, object, len(ids))[part.which]

        ticks, numbers = self._by_head(lambda head: head.tick), self._gather(lambda it: it.number)
        return [self._gather(places), ticks, numbers, self._gather(task_ids)]

    def _origin(self, head: Head) -> tuple[str, int]:
        """The sender's crowd and index, or its name and -1."""
        if head.letter is None:
            return head.crowd, -1
        prefix, _, digits = head.letter.sender.rpartition("-")
        crowds = (group[0] for group in self._state.roster.groups if isinstance(group, tuple))
        in_crowd = digits.isdecimal() and prefix in crowds
        return (prefix, int(digits)) if in_crowd else (head.letter.sender, -1)


def _or_else(values: Array, present: Array, default: Any) -> Array:
    if isinstance(default, str):
        default = np.array(default, object)
    elif isinstance(default, tuple):  # As in a payload, it is one value for all the rows.
        default = np.array([default])
    wide = max(values.ndim, np.ndim(default)) == 2
    if wide and values.ndim == 1:  # There was no entry to take the width from.
        values = values[:, None]
    return np.where(present[:, None] if wide else present, values, default)


def _is_of(cls: type, part: Part, template: Any) -> bool:
    if not part.columns or hole_number(template) is None:
        return isinstance(template, cls)
    first = part.columns[0][:1]
    return isinstance(first.tolist()[0] if isinstance(first, np.ndarray) else [], cls)


def _fields(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return list(value)
    cls = type(value)
    for listing in ("model_fields", "__dataclass_fields__", "__struct_fields__", "_fields"):
        if hasattr(cls, listing):
            return list(getattr(cls, listing))
    return []


def _leaf(value: Any, field: str | None) -> Any:
    if field is None or (isinstance(value, Mapping) and field in value):
        return value if field is None else value[field]
    name, _, rest = field.partition(".")
    if name not in (names := _fields(value)):
        what = "number or text" if hole_number(value) is not None else type(value).__name__
        raise BadInput(
            f"An entry is a {what}, which has no field {name!r}.",
            f"Its fields are: {', '.join(names) or 'none'}. If the entries are of several types, "
            "pick one with .of(...) first.",
        )
    return _leaf(value[name] if isinstance(value, Mapping) else getattr(value, name), rest or None)
