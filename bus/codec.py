"""Values to canonical bytes and back.

A value is MessagePack. Whatever JSON cannot say is an array that starts with a binary tag: one
byte for the built-in forms below, six for a user's class. Encoding is the snapshot that keeps a
sender's later changes from its receivers, and every decoding is a private copy.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from math import isfinite
from typing import Any

from msgspec import msgpack

from hubbub.bus.message import KINDS, Letter, Message
from hubbub.bus.shapes import (
    REST,
    SCALARS,
    Described,
    Pack,
    Shape,
    Unpack,
    is_record,
    not_data,
    shape_of,
)
from hubbub.errors import Unsendable

MAX_DEPTH = 100

_DECODED = SCALARS | {float}
_TEXT = frozenset({str})
_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder().decode

_INT, _BYTES, _PAIRS = b"i", b"b", b"d"
_COLLECTIONS: dict[bytes, Callable[[Iterable[Any]], Any]] = {
    b"t": tuple,
    b"s": set,
    b"f": frozenset,
    b"q": deque,
}


class Codec:
    """Encodes for one episode. `home` is the name of the scenario's module.

    With `notes_unset`, a pydantic model ends with a list of the fields that were not set, if any.
    """

    def __init__(self, home: str = "", limit: int = sys.maxsize, notes_unset: bool = True) -> None:
        self.home, self.limit, self.notes_unset = home, limit, notes_unset
        self.shapes: dict[bytes, Shape] = {}
        self.fresh: list[Shape] = []
        """The classes that were first seen here, until the host announces them."""
        self._packers: dict[type, Pack] = {}
        self._unpackers: dict[bytes, Unpack] = {}
        self._any_float = False

    @contextmanager
    def with_any_float(self) -> Iterator[None]:
        """Let NaN and infinity through, for a measure that may be missing. Do not await inside."""
        self._any_float = True
        try:
            yield
        finally:
            self._any_float = False

    def encode(self, value: object) -> bytes:
        pack = self._packers.get(type(value))
        tree = self._plain(value, 0) if pack is None else pack(value, self, 1)
        try:
            try:
                body = _encode(tree)
            except OverflowError:
                body = _encode(_spell_large_integers(tree))
        except UnicodeEncodeError:
            raise Unsendable(
                "A string holds a lone surrogate, which is not text.",
                "Decode its source with the right encoding, or with errors='replace'.",
            ) from None
        if len(body) > self.limit:
            raise Unsendable(
                f"A value of {len(body):,} bytes is past the limit of {self.limit:,}.",
                "Send it in parts, or raise --max-message-bytes.",
            )
        return body

    def decode(self, body: bytes) -> Any:
        return self.revive(_decode(body))

    def read(self, letters: list[Letter], reader: str) -> list[Message]:
        """One reader's own copies of its mail."""
        inbox = []
        for it in letters:
            tree = _decode(it.body)
            # Nearly every letter holds a user's class, so that case is spared a call.
            if type(tree) is list and tree and type(tag := tree[0]) is bytes and len(tag) > 1:
                payload = self._unpackers[tag](tree, self)
            else:
                payload = self.revive(tree)
            inbox.append(
                Message(
                    KINDS[it.kind],
                    it.sender,
                    reader if it.topic is None else None,
                    it.topic,
                    payload,
                    it.task_id,
                    it.reply_to,
                    it.tick,
                    {} if it.metadata is None else self.decode(it.metadata),
                    it.number,
                )
            )
        return inbox

    def revive(self, tree: Any) -> Any:
        """The value of a decoded MessagePack tree, which is used up."""
        if type(tree) is list and tree:
            tag = tree[0]
            if type(tag) is not bytes:
                flat = _DECODED.issuperset(map(type, tree))
                return tree if flat else list(map(self.revive, tree))
            if len(tag) > 1:
                return self._unpackers[tag](tree, self)
            if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](map(self.revive, tree[1:]))
            if tag == _PAIRS:
                return dict(map(self.revive, tree[1:]))
            return int(tree[1], 16) if tag == _INT else tree[1]
        if type(tree) is dict and not _DECODED.issuperset(map(type, tree.values())):
            return dict(zip(tree, map(self.revive, tree.values()), strict=True))
        return tree

    def learn(self, cls: type) -> None:
        """Take in a class that another host has announced."""
        shape = shape_of(cls, self.home)
        if shape.tag not in self.shapes:
            self.shapes[shape.tag], self._unpackers[shape.tag] = shape, shape.unpack

    def to_json(self, value: object) -> Any:
        """A value as JSON data, whatever its size."""
        scratch = Codec(self.home)
        scratch._any_float = self._any_float
        body = scratch.encode(value)
        return show(body, {tag: shape.fields for tag, shape in scratch.shapes.items()})

    def announce(self, cls: type) -> Shape:
        """Take in a class, and if it is new have the other hosts told."""
        shape = shape_of(cls, self.home)
        if shape.tag not in self.shapes:
            self.learn(cls)
            self.fresh.append(shape)
        if is_record(cls):
            if len(self._packers) > 4096:  # Some programs make a class for every ask.
                self._packers.clear()
            self._packers[cls] = shape.pack
        return shape

    def _plain(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return value
        if cls is float:
            return value if self._any_float else _finite(value)
        depth = _deeper(depth)
        if (pack := self._packers.get(cls)) is not None:
            return pack(value, self, depth)
        if isinstance(value, list | tuple):
            if SCALARS.issuperset(map(type, value)):
                return list(value)
            return [self._plain(item, depth) for item in value]
        if cls is not dict and (is_record(cls) or isinstance(value, Enum)):
            return self.announce(cls).pack(value, self, depth)
        if isinstance(value, Mapping):
            return {_key(key): self._plain(item, depth) for key, item in value.items()}
        return self._plain(_scalar(value), depth)

    def field(self, value: Any, depth: int) -> Any:
        """Inside a model or dataclass, a tuple stays a tuple and a date a date."""
        cls, typed = type(value), self.field
        if cls in SCALARS:
            return value
        if cls is float:
            return value if self._any_float else _finite(value)
        depth = _deeper(depth)
        if (pack := self._packers.get(cls)) is not None:
            return pack(value, self, depth)
        if isinstance(value, list):
            return [typed(item, depth) for item in value]
        if isinstance(value, Mapping) and not is_record(cls):
            if _TEXT.issuperset(map(type, value)):
                return {key: typed(item, depth) for key, item in value.items()}
            return [_PAIRS, *([typed(k, depth), typed(v, depth)] for k, v in value.items())]
        if cls is tuple or cls is deque:
            return [b"t" if cls is tuple else b"q", *(typed(item, depth) for item in value)]
        if cls is set or cls is frozenset:
            items = sorted((typed(item, depth) for item in value), key=repr)
            return [b"s" if cls is set else b"f", *items]
        if cls is bytes:
            return [_BYTES, value]
        if not isinstance(value, Enum) and (_is_numpy(value) or isinstance(value, str | float)):
            return typed(_scalar(value), depth)
        return self.announce(cls).pack(value, self, depth)


def show(body: bytes, fields: Mapping[bytes, list[str] | None]) -> Any:
    """Encoded bytes as JSON data, given each class's field names. This runs no user's code."""
    return show_tree(_decode(body), fields)


def show_tree(tree: Any, fields: Mapping[bytes, list[str] | None]) -> Any:
    if type(tree) is dict:
        return {key: show_tree(item, fields) for key, item in tree.items()}
    if type(tree) is not list:
        return tree.hex() if type(tree) is bytes else tree
    if not tree or type(tree[0]) is not bytes:
        return [show_tree(item, fields) for item in tree]
    tag, items = tree[0], [show_tree(item, fields) for item in tree[1:]]
    if tag in _COLLECTIONS:
        return items
    if tag == _PAIRS:
        return {str(key): item for key, item in items}
    if tag == _INT:
        return int(items[0], 16)
    names = fields.get(tag)
    if names is None or names == ["root"]:
        return items[0] if len(items) == 1 or names else items
    shown = dict(zip(names, items[: len(names)], strict=True))
    rest = shown.pop(REST, None)
    return shown | ((rest[0] if isinstance(rest, list) else rest) or {})


def type_name(tree: Any, described: Mapping[bytes, Described]) -> str | None:
    """The name of the class of a decoded tree, if it is of a user's class."""
    tagged = type(tree) is list and tree and type(tree[0]) is bytes and tree[0] in described
    return described[tree[0]].name if tagged else None


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise Unsendable(
            f"A value is nested more than {MAX_DEPTH} levels deep, or contains itself.",
            "Flatten it.",
        )
    return depth + 1


def _finite(value: float) -> float:
    if not isfinite(value):
        raise Unsendable(f"The number {value} cannot be sent.", "Send None for a missing number.")
    return value


def _key(key: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    raise Unsendable(f"The key {key!r:.40} is not a string.", "Use str(key), or a list of pairs.")


def _is_numpy(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic)


def _scalar(value: Any) -> Any:
    if _is_numpy(value) and not _is_numpy(item := value.item()):
        return item
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise not_data(type(value))


def _spell_large_integers(tree: Any) -> Any:
    if type(tree) is int and not -(2**63) <= tree < 2**64:
        return [_INT, hex(tree)]
    if isinstance(tree, list | tuple):
        return [_spell_large_integers(item) for item in tree]
    if isinstance(tree, dict):
        return {key: _spell_large_integers(item) for key, item in tree.items()}
    return tree
