"""How instances of one user's class are taken apart and put together again.

Instances are rebuilt without validation: they were validated when they were made, and a validator
that changes its input must not run twice.
"""

import dataclasses
import hashlib
from collections.abc import Callable
from enum import Enum
from functools import cached_property, lru_cache
from keyword import iskeyword
from typing import Any

from msgspec import Struct
from pydantic import BaseModel, TypeAdapter

from hubbub.errors import Unsendable

SCALARS = frozenset({int, str, bool, type(None)})
_DECODED = SCALARS | {float}

# The last field of a class that can hold more than its declared fields.
REST = "*"

# Both are given the codec, for what is nested.
Pack = Callable[[Any, Any, int], Any]
Unpack = Callable[[list[Any], Any], Any]


class Described(Struct):
    """What the journal keeps of a class, so that its instances can be shown without it.

    A class without `fields` is a leaf, such as an enum or a date, and has one JSON value.
    """

    tag: bytes
    name: str
    fields: list[str] | None
    schema: dict[str, Any] | None


class Shape:
    def __init__(self, cls: type, home: str) -> None:
        self.cls = cls
        self.fields = _fields(cls)
        # The scenario's module has another name in a script than under the command line.
        module = "" if cls.__module__ in (home, "__main__") else cls.__module__
        identity = f"{module}:{cls.__qualname__}:{self.fields}"
        self.tag = hashlib.sha256(identity.encode()).digest()[:6]
        self.pack: Pack
        self.unpack: Unpack
        if self.fields is not None:
            self.pack, self.unpack = _compile(cls, self.tag, self.fields)
        elif issubclass(cls, Enum):
            self.pack = lambda value, codec, depth: (self.tag, codec.field(value.value, depth))
            self.unpack = lambda tree, codec: cls(codec.revive(tree[1]))
        else:
            self._as_leaf()

    @cached_property
    def described(self) -> Described:
        try:
            schema = TypeAdapter(self.cls).json_schema()
        except Exception:  # Many a sendable class has no JSON Schema.
            schema = None
        return Described(self.tag, self.cls.__name__, self.fields, schema)

    def _as_leaf(self) -> None:
        """Dates, decimals, paths and the like: whatever pydantic brings back from JSON intact."""
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(self.cls)
        except Exception:
            raise not_data(self.cls) from None

        def pack(value: Any, codec: object, depth: int) -> Any:
            try:
                data = adapter.dump_python(value, mode="json")
                if adapter.validate_python(data) == value:
                    return self.tag, data
            except Exception:
                pass
            raise not_data(self.cls)

        self.pack = pack
        self.unpack = lambda tree, codec: adapter.validate_python(tree[1])


shape_of: Callable[[type, str], Shape] = lru_cache(maxsize=4096)(Shape)


def is_record(cls: type) -> bool:
    return issubclass(cls, BaseModel | Struct) or dataclasses.is_dataclass(cls)


def not_data(cls: type) -> Unsendable:
    fix = {
        "ndarray": "Send its .tolist().",
        "set": "Send sorted(it).",
        "coroutine": "Await it.",
    }.get(cls.__name__.removeprefix("frozen"), "Send a pydantic model, a dataclass or JSON data.")
    return Unsendable(f"A value of type {cls.__name__} cannot be sent.", fix)


def _fields(cls: type) -> list[str] | None:
    if issubclass(cls, BaseModel):
        more = cls.__private_attributes__ or cls.model_config.get("extra") == "allow"
        return [*cls.model_fields, *([REST] if more else [])]
    if dataclasses.is_dataclass(cls):
        more = hasattr(cls, "__post_init__")
        return [*(field.name for field in dataclasses.fields(cls)), *([REST] if more else [])]
    if issubclass(cls, Struct):
        return list(cls.__struct_fields__)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return list(cls._fields)
    return None


def _undeclared(value: Any, fields: list[str]) -> dict[str, Any]:
    cls = type(value)
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if name not in fields and not isinstance(getattr(cls, name, None), cached_property)
    }


def _unless(slot: str, types: str) -> str:
    return f"type({slot}) is not int and type({slot}) not in {types}"


def _compile(cls: type, tag: bytes, fields: list[str]) -> tuple[Pack, Unpack]:
    """Straight-line code, as `dataclasses` makes: it runs twice for every message."""
    slots = [f"v{i}" for i in range(len(fields))]
    declared = {name: slot for name, slot in zip(fields, slots, strict=True) if name != REST}
    rest = slots[-1] if REST in fields else None
    if issubclass(cls, BaseModel):
        reads = [f"o.__dict__[{name!r}]" for name in declared]
        reads.append("[o.__pydantic_extra__, o.__pydantic_private__]")
        build = [
            "o = new(cls)",
            f"put(o, '__dict__', {{{', '.join(f'{n!r}: {s}' for n, s in declared.items())}}})",
            "given = set(declared)",
            "if unset: given.difference_update(declared[place] for place in unset[0])",
            *([f"given.update({rest}[0] or ())"] if rest else []),
            "put(o, '__pydantic_fields_set__', given)",
        ]
        if not cls.__pydantic_root_model__:
            build.append(f"put(o, '__pydantic_extra__', {f'{rest}[0]' if rest else None})")
        if rest or not cls.__pydantic_root_model__:
            build.append(f"put(o, '__pydantic_private__', {f'{rest}[1]' if rest else None})")
    else:
        if not all(name.isidentifier() and not iskeyword(name) for name in declared):
            raise not_data(cls)
        reads = [*(f"o.{name}" for name in declared), "undeclared(o, declared)"]
        if dataclasses.is_dataclass(cls):
            plain = getattr(cls, "__setattr__") is object.__setattr__  # noqa: B009
            assign = "o.{0} = {1}" if plain else "put(o, {0!r}, {1})"
            build = ["o = new(cls)", *(assign.format(n, s) for n, s in declared.items())]
            if rest:
                build.append(f"for name, item in {rest}.items(): put(o, name, item)")
        else:
            build = [f"o = cls({', '.join(f'{n}={s}' for n, s in declared.items())})"]
    lines = ["def pack(o, codec, depth):"]
    for slot, read in zip(slots, reads, strict=False):
        lines.append(f" {slot} = {read}")
        lines.append(f" if {_unless(slot, 'SCALARS')}: {slot} = codec.field({slot}, depth)")
    values = "".join(f"{slot}, " for slot in slots)
    if issubclass(cls, BaseModel):
        lines.append(" given = o.__pydantic_fields_set__")
        lines.append(" if not given.issuperset(declared) and codec.notes_unset:")
        lines.append(
            f"  return (tag, {values}[i for i, n in enumerate(declared) if n not in given])"
        )
    lines.append(f" return (tag, {values})")
    more = "*unset" if issubclass(cls, BaseModel) else ""
    lines += ["def unpack(tree, codec):", f" [_, {values}{more}] = tree"]
    lines += [f" if {_unless(slot, 'DECODED')}: {slot} = codec.revive({slot})" for slot in slots]
    lines += [f" {line}" for line in [*build, "return o"]]
    scope: dict[str, Any] = {
        "cls": cls,
        "tag": tag,
        "declared": list(declared),
        "new": object.__new__,
        "put": object.__setattr__,
        "undeclared": _undeclared,
        "SCALARS": SCALARS,
        "DECODED": _DECODED,
    }
    exec("\n".join(lines), scope)
    return scope["pack"], scope["unpack"]
