"""One `Population` with what the runtime keeps for it: its rows, their topics and their mail."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from hubbub.actors.arrays.columns import Array, joined, repeated
from hubbub.actors.arrays.parts import Head, Part, merged, part_of_letters
from hubbub.actors.asking.ladder import Wanted
from hubbub.actors.hosting.state import HostState
from hubbub.bus.topics import matches, patterns
from hubbub.errors import BadInput

# Reading more would take gigabytes. It is what a crowd does in which all publish to all.
MAX_HEARD = 100_000_000

_TABLES = "Keep any other array in a class attribute, a tuple or a dict."
_PLAIN = (int, float, str, bytes, type(None), Enum, np.generic, range, set, frozenset)


class Stepped(Protocol):
    """What a block needs of its `Population`."""

    topics: Sequence[str]
    system: str
    model: Wanted | None

    def step(self, turn: Any) -> Any: ...

    def outcome(self) -> Any: ...


class Block:
    """Its `index` ascends, and has the rows that are in the world now."""

    def __init__(self, crowd: str, index: Array, population: Stepped, state: HostState) -> None:
        for name in ("tools", "sdk_options", "keep_last"):
            if getattr(population, name, None):
                message = f"{type(population).__name__} sets `{name}`, and rows cannot have that."
                raise BadInput(message, "Leave it out, or use ordinary agents.")
        self.crowd, self.index = crowd, index
        shared = set[str]().union(*map(vars, type(population).__mro__))
        self._tables = sorted(shared - vars(population).keys())
        """A class's attributes become the block's own in the copy, and still are no columns."""
        self.population = state.copier.private(population, self.title)
        self.topics = dict.fromkeys(patterns(population.topics), index)
        """The rows that hear each pattern."""
        self.mail: list[Part] = []
        self.published: list[tuple[Head, Array]] = []
        """Each published letter, with the rows that heard it."""
        self.columns(len(index))

    @property
    def title(self) -> str:
        return f"{self.crowd}-{self.index[0]} to {self.crowd}-{self.index[-1]}"

    def columns(self, rows: int) -> dict[str, Array]:
        found = {}
        for name, value in vars(self.population).items():
            if not hasattr(value, "__array__") or name in self._tables or not np.ndim(value):
                continue
            what = f"{type(self.population).__name__}.{name}"
            if not isinstance(value, np.ndarray):
                raise BadInput(
                    f"{what} is a {type(value).__name__}, which cannot follow its rows.",
                    f"Keep each column as a NumPy array, which .to_numpy() gives. {_TABLES}",
                )
            if len(value) != rows:
                raise BadInput(
                    f"{what} has {len(value):,} entries, and its block has {rows:,} rows.",
                    f"An attribute that is an array needs one entry for each row. {_TABLES}",
                )
            found[name] = value
        return found

    def holds(self, index: Array) -> Array:
        """Which of some indices are rows here."""
        first, last = self.index[0], self.index[-1]
        if last - first == len(self.index) - 1:
            return np.asarray((index >= first) & (index <= last))
        return np.isin(index, self.index, kind="table")

    @contextmanager
    def narrowed(self, awake: Array | None) -> Iterator[None]:
        """For a step, the columns have the awake rows alone, so a sleeping row cannot change."""
        if awake is None:
            yield
            self.columns(len(self.index))
            return
        attributes, whole = vars(self.population), self.columns(len(self.index))
        attributes.update({name: column[awake] for name, column in whole.items()})
        yield
        stepped = self.columns(int(awake.sum()))
        for name in sorted(whole.keys() | stepped.keys()):
            before, now = whole.get(name), stepped.get(name)
            if before is None or now is None or before.shape[1:] != now.shape[1:]:
                raise BadInput(
                    f"The column {name!r} was added, dropped or reshaped while some rows slept.",
                    "Make every column in __init__, and keep its shape.",
                )
            attributes[name] = before.astype(np.result_type(before, now))
            attributes[name][awake] = now

    def audience(self, topic: str) -> Array:
        heard = [rows for pattern, rows in self.topics.items() if matches(pattern, topic)]
        return heard[0] if len(heard) == 1 else np.unique(np.concatenate([self.index[:0], *heard]))

    def take_mail(self, awake: Array | None) -> Callable[[], list[Part]]:
        """Empty the awake rows' mailboxes. A published letter is spread out only if it is read."""
        parts, published = self.mail, self.published
        self.mail, self.published = [], []
        if awake is not None:
            self.mail, self.published = _only(parts, published, self.index[~awake])
            parts, published = _only(parts, published, self.index[awake])
            lone = [part for part in self.mail if part.heads[0].letter is not None]
            self.mail = lone + merged([part for part in self.mail if part.heads[0].letter is None])

        def read() -> list[Part]:
            if not published:
                return parts
            if (heard := sum(len(rows) for _, rows in published)) > MAX_HEARD:
                raise BadInput(
                    f"These rows hear {heard:,} published messages in all, and the limit is "
                    f"{MAX_HEARD:,}.",
                    "Have the rows decide, and the arbiter show them a summary.",
                )
            which = joined([repeated(at, len(rows)) for at, (_, rows) in enumerate(published)])
            index = joined([rows for _, rows in published])
            return [*parts, part_of_letters([head for head, _ in published], which, index)]

        return read

    def fullest(self, limit: int) -> int | None:
        """The index of a row that has more unread messages than `limit`."""
        if sum(map(len, self.mail)) + len(self.published) <= limit:
            return None
        first, counts = self.index[0], np.zeros(self.index[-1] - self.index[0] + 1, np.int64)
        for index in [part.index for part in self.mail] + [rows for _, rows in self.published]:
            counts += np.bincount(index - first, minlength=len(counts))
        return int(first + counts.argmax()) if counts.max() > limit else None

    def keep(self, staying: Array) -> int:
        """Remove the rows where `staying` is False. Returns how many messages they leave unread."""
        columns, unread = self.columns(len(self.index)), self._unread()
        vars(self.population).update({name: column[staying] for name, column in columns.items()})
        self.index = self.index[staying]
        self.topics = {
            pattern: rows[np.isin(rows, self.index)] for pattern, rows in self.topics.items()
        }
        self.mail, self.published = _only(self.mail, self.published, self.index)
        return unread - self._unread()

    def absorb(self, other: "Block") -> bool:
        """Append the rows of a new block, unless it differs in more than its columns' entries."""
        ours, theirs = self.columns(len(self.index)), other.columns(len(other.index))
        if not _same(self._outline(ours), other._outline(theirs)):
            return False
        vars(self.population).update({k: np.concatenate([ours[k], theirs[k]]) for k in ours})
        self.index = np.concatenate([self.index, other.index])
        for pattern, rows in other.topics.items():
            self.topics[pattern] = np.concatenate([self.topics.get(pattern, rows[:0]), rows])
        return True

    def _outline(self, columns: dict[str, Array]) -> list[Any]:
        cls = type(self.population)
        rest = {k: v for k, v in vars(self.population).items() if k not in columns}
        shapes = {k: (v.shape[1:], v.dtype.kind in "biuf") for k, v in columns.items()}
        return [cls.__qualname__, rest, shapes]

    def _unread(self) -> int:
        return sum(map(len, self.mail)) + sum(len(rows) for _, rows in self.published)


def positions(index: Array) -> Callable[[Array], Array]:
    """A function that finds where some of the ascending `index` stand in it."""
    first = int(index[0])
    if index[-1] - first == len(index) - 1:
        return lambda some: np.subtract(some, first, dtype=np.int64)

    def look_up(some: Array) -> Array:
        table = np.zeros(index[-1] - first + 1, np.int64)
        table[index - first] = np.arange(len(index))
        return table[np.subtract(some, first, dtype=np.int64)]

    return look_up


def _only(
    parts: list[Part], published: list[tuple[Head, Array]], index: Array
) -> tuple[list[Part], list[tuple[Head, Array]]]:
    """The mail of some of the rows."""
    parts = [part.where(np.isin(part.index, index)) for part in parts]
    audiences = {id(rows): rows for _, rows in published}
    audiences = {key: rows[np.isin(rows, index)] for key, rows in audiences.items()}
    published = [(head, audiences[id(rows)]) for head, rows in published]
    return [part for part in parts if len(part)], [it for it in published if len(it[1])]


def _same(left: Any, right: Any) -> bool:
    """Only plain data can be the same, so that the answer does not depend on where it is asked."""
    if type(left).__qualname__ != type(right).__qualname__:
        return False
    if isinstance(left, np.ndarray):
        return bool(np.array_equal(left, right))
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, BaseModel) or (
        dataclasses.is_dataclass(left) and hasattr(left, "__dict__")
    ):
        return not isinstance(left, type) and _same(vars(left), vars(right))
    return isinstance(left, _PLAIN) and bool(left == right)
