"""What a value holds at one moment, so that a change can be noticed and taken back."""

import gc
import io
import os
import pickle
import sys
import sysconfig
import zlib
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property, partial, partialmethod
from itertools import chain
from operator import is_, length_hint
from random import Random, SystemRandom
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from hubbub.actors.hosting.sets import fill_exactly, layout_of
from hubbub.actors.variables.caches import CACHED, is_filled, is_getter, per_class

ATOMS = frozenset(
    {int, float, complex, str, bytes, bool, type(None), range}
    | {date, datetime, time, timedelta, Decimal, Fraction}
)
COLLECTIONS = (list, dict, set, deque)

_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})
# Their objects change as they are used, and hold nothing that a world's result is made of.
_PLUMBING = frozenset(
    {"anyio", "asyncio", "concurrent", "logging", "pathlib", "structlog", "threading", "typing"}
    | {"pydantic", "sqlalchemy", "weakref"}
)
# A larger array is known by its checksum, and so a change to it cannot be taken back.
_COPIED_BYTES = 64 << 20
_flat = chain.from_iterable


def is_library(module: str, file: str) -> bool:
    installed = file.startswith(_LIBRARIES) or f"{os.sep}site-packages{os.sep}" in file
    return installed or module.partition(".")[0] == "hubbub"


def is_users(module: object, home: str = "") -> bool:
    """Whether the named module is the user's own. The package of the scenario's `home` is."""
    top = str(module).partition(".")[0]
    if top == "hubbub":
        return False
    if top in ("__main__", home.partition(".")[0]):
        return True
    file = getattr(sys.modules.get(str(module)), "__dict__", {}).get("__file__")
    return not is_library(top, file) if isinstance(file, str) else _is_unknown(top)


def _is_unknown(top: str) -> bool:
    return top not in sys.stdlib_module_names and not hasattr(sys.modules.get(top), "__path__")


class _Kind(NamedTuple):
    """How to take the state of one sort of object, and how to put it back if that can be done."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object] | None
    holds_objects: bool = True


class Contents:
    """Everything that can be reached from a value, short of code.

    Of a library's object it sees the collections and arrays that the object itself holds.
    With `only_code`, arrays and the like are not copied, and so are not watched.
    """

    def __init__(self, value: object, home: str = "", *, only_code: bool = False) -> None:
        self.code: list[Any] = []
        """The functions, classes and modules that it holds."""
        self.classes_of_objects: list[type] = []
        self.objects: list[Any] = []
        """All that has an identity of its own, in an order that a copy shares."""
        self.has_foreign = False
        """Whether it holds a library's object, which may mean nothing in another process."""
        self.caches: list[Any] = []
        """Its functions that are under `functools.cache`."""
        self.empty_getters: list[Any] = []
        self._home, self._only_code = home, only_code
        self._dicts: list[dict[Any, Any]] = []
        self._lists: list[list[Any]] = []
        self._others: list[tuple[Any, _Kind, Any]] = []
        level, seen = [value], set[int]()
        while not ATOMS.issuperset(map(type, level)):
            fresh = {id(it): it for it in level if type(it) not in ATOMS and id(it) not in seen}
            seen.update(fresh)
            level = self._take(list(fresh.values()))
        self.classes_of_objects = list(dict.fromkeys(self.classes_of_objects))
        self._sizes = list(map(len, chain(self._dicts, self._lists)))
        self._items = list(self._plain_items())
        self.size = len(self._items) + sum(10 + _size_of(it[2]) for it in self._others)
        """Roughly how many comparisons `changed` makes."""

    @property
    def is_outdated(self) -> bool:
        """Whether a cached getter has since made its result. That is no change, but more to see."""
        return any(map(is_filled, self.empty_getters))

    @property
    def has_iterator(self) -> bool:
        """What is taken from one cannot be put back."""
        return any(issubclass(cls, Iterator) for cls in self.classes_of_objects)

    def changed(self) -> bool:
        if self._sizes:
            if self._sizes != list(map(len, chain(self._dicts, self._lists))):
                return True
            identical = all(map(is_, self._plain_items(), self._items))
            if not (identical or all(map(same, self._plain_items(), self._items))):
                return True
        return any(_differs(*it) for it in self._others)

    def restore(self) -> bool:
        """Put everything back, in the same objects. False if some of it cannot be."""
        keys = sum(self._sizes[: len(self._dicts)])
        key_at, value_at = 0, keys
        for node, size in zip(chain(self._dicts, self._lists), self._sizes, strict=True):
            values = self._items[value_at : value_at + size]
            value_at += size
            if isinstance(node, dict):
                node.clear()
                node.update(zip(self._items[key_at : key_at + size], values, strict=True))
                key_at += size
            elif isinstance(node, list):
                node[:] = values
        for node, kind, state in self._others:
            if kind.write is not None and _differs(node, kind, state):
                kind.write(node, state)
        return not self.changed()

    def _plain_items(self) -> Iterator[Any]:
        dicts = self._dicts
        return chain(_flat(dicts), _flat(map(dict.values, dicts)), _flat(self._lists))

    def _take(self, level: list[Any]) -> list[Any]:
        """Returns what these hold. A large table is mostly plain dicts and lists, taken in bulk."""
        dicts = [it for it in level if type(it) is dict]
        lists = [it for it in level if type(it) is list]
        self._dicts += dicts
        self._lists += lists
        self.objects += dicts + lists
        held = [*_flat(dicts), *_flat(map(dict.values, dicts)), *_flat(lists)]
        for item in level:
            if type(item) is tuple:
                held += item
            elif type(item) is not dict and type(item) is not list:
                held += self._take_one(item)
        return held

    def _take_one(self, item: Any) -> list[Any]:
        cls = type(item)
        if issubclass(cls, type | FunctionType | ModuleType):
            self.code.append(item)
            return []
        if cls is CACHED:
            return [item.__wrapped__, *self._take_cache(item)]
        if (wrapped := _wrapped_by(item)) is not None:
            return wrapped
        self.classes_of_objects.append(cls)
        if issubclass(cls, Enum):
            return []
        self.objects.append(item)
        held = list(item) if issubclass(cls, tuple | frozenset) else []
        kinds, foreign = _kinds_of(cls, self._home)
        self.has_foreign |= foreign
        for kind in kinds:
            if kind.holds_objects or not self._only_code:
                state = kind.read(item)
                self._others.append((item, kind, state))
                held += state if kind.holds_objects else ()
        return held

    def _take_cache(self, function: Any) -> list[Any]:
        """Returns a getter's result, unless that is a library's object, such as a loaded model."""
        if not is_users(getattr(function, "__module__", "hubbub"), self._home):
            return []
        self.caches.append(function)
        if not is_getter(function):
            return []
        if not is_filled(function):
            self.empty_getters.append(function)
            return []
        return [] if _kinds_of(type(result := function()), self._home)[1] else [result]


def same(left: object, right: object) -> bool:
    return left is right or (type(left) is type(right) and type(left) in ATOMS and left == right)


def _size_of(state: Any) -> int:
    if type(state) is tuple and type(state[-1]) is bytes:  # An array's.
        return len(state[-1]) // 100
    is_large = isinstance(state, _Table) or (type(state) is tuple and type(state[-1]) is int)
    return 1000 if is_large else len(state) if isinstance(state, list | bytearray | array) else 0


def _differs(node: Any, kind: _Kind, state: Any) -> bool:
    now = kind.read(node)
    if not kind.holds_objects:
        return bool(now != state)
    return len(now) != len(state) or not all(map(same, now, state))


def _wrapped_by(item: Any) -> list[Any] | None:
    """What a method, a property or the like is made of."""
    cls = type(item)
    if cls is MethodType:
        return [item.__func__, item.__self__]
    if cls is BuiltinFunctionType or cls is MethodWrapperType:
        return [item.__self__]
    if issubclass(cls, staticmethod | classmethod):
        return [item.__func__]
    if issubclass(cls, property):
        return [item.fget, item.fset, item.fdel]
    if issubclass(cls, cached_property):
        return [item.func]
    if issubclass(cls, partial | partialmethod):
        return [item.func, *item.args, *item.keywords.values()]
    if cls is MappingProxyType:
        return gc.get_referents(item)
    return [item.__wrapped__] if hasattr(cls, "cache_info") else None


@per_class
def _kinds_of(cls: type, home: str) -> tuple[list[_Kind], bool]:
    """Also whether the class is foreign."""
    package = str(cls.__module__).partition(".")[0]
    lineage = {f"{str(it.__module__).partition('.')[0]}.{it.__name__}" for it in cls.__mro__}
    kinds = [kind for name, kind in _LIBRARY_KINDS.items() if name in lineage]
    if issubclass(cls, dict):
        kinds = [_Kind(lambda it: [*it.keys(), *it.values()], _write_mapping)]
    elif issubclass(cls, list | deque):
        kinds = [_Kind(list, _write_sequence)]
    elif issubclass(cls, set):
        kinds = [_Kind(lambda it: [*it, pickle.dumps(layout_of(it))], _write_set)]
    elif issubclass(cls, bytearray | array):
        kinds = [_Kind(lambda it: it[:], lambda it, old: it.__setitem__(slice(None), old), False)]
    elif issubclass(cls, Random) and not issubclass(cls, SystemRandom):
        kinds = [_Kind(lambda it: it.getstate(), lambda it, old: it.setstate(old), False)]
    is_own = is_users(cls.__module__, home)
    if is_own or package == "hubbub" or cls is SimpleNamespace or "argparse.Namespace" in lineage:
        return [*kinds, _Kind(_attributes, _write_attributes)], package == "hubbub"
    if kinds or issubclass(cls, tuple | frozenset):
        return kinds, False
    if package in _PLUMBING or issubclass(cls, io.IOBase):
        return [], True
    if issubclass(cls, Iterator):
        position = _Kind(lambda it: f"{it!r} {length_hint(it)}", None, False)
        return [position, _Kind(gc.get_referents, None)], True
    return [_Kind(_collections_in, None)], True


def _write_mapping(node: Any, state: list[Any]) -> None:
    node.clear()
    for key, value in zip(state[: len(state) // 2], state[len(state) // 2 :], strict=True):
        node[key] = value


def _write_sequence(node: Any, state: list[Any]) -> None:
    node.clear()
    node.extend(state)


def _write_set(node: Any, state: list[Any]) -> None:
    node.clear()
    fill_exactly(node, state[:-1], pickle.loads(state[-1]))


def attributes_of(node: object) -> dict[str, Any]:
    """Slots too, and not what a `cached_property` has kept."""
    cls = type(node)
    slots, cached = _slots_and_caches(cls)
    found = dict(object.__getattribute__(node, "__dict__")) if cls.__dictoffset__ else {}
    for slot in slots:
        try:
            found[slot.__name__] = slot.__get__(node)
        except AttributeError:
            continue
    return {name: it for name, it in found.items() if name not in cached} if cached else found


@per_class
def _slots_and_caches(cls: type) -> tuple[list[Any], frozenset[str]]:
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    return (
        [it for name, it in members if type(it) is MemberDescriptorType and name != "__dict__"],
        frozenset(name for name, it in members if issubclass(type(it), cached_property)),
    )


def _attributes(node: object) -> list[Any]:
    found = attributes_of(node)
    return [*found, *found.values()]


def _write_attributes(node: object, state: list[Any]) -> None:
    for name in attributes_of(node):
        object.__delattr__(node, name)
    for name, value in zip(state[: len(state) // 2], state[len(state) // 2 :], strict=True):
        object.__setattr__(node, name, value)


def _collections_in(node: object) -> list[Any]:
    """Such as the edges of a graph, or the items of a queue."""
    return [
        value
        for name, value in attributes_of(node).items()
        if "cache" not in name and (type(value) in COLLECTIONS or type(value).__name__ == "ndarray")
    ]


def _read_array(node: Any) -> object:
    if node.dtype.hasobject:
        return node.shape, list(map(id, node.flat))
    if node.nbytes <= _COPIED_BYTES:
        return node.shape, node.tobytes()
    if not node.flags.writeable:
        return None
    return node.shape, zlib.crc32(node.ravel(order="K").view("u1"))


def _write_array(node: Any, state: Any) -> None:
    if isinstance(state[1], bytes) and node.shape == state[0]:
        node[...] = sys.modules["numpy"].frombuffer(state[1], node.dtype).reshape(node.shape)


class _Table:
    """A copy of a DataFrame or Series, which compares as a whole."""

    def __init__(self, table: Any) -> None:
        self.table = table.copy()

    def __ne__(self, other: Any) -> bool:
        return not self.table.equals(other.table)


_LIBRARY_KINDS: Mapping[str, _Kind] = {
    "asyncio.Queue": _Kind(lambda it: [it._queue], None),
    "_thread._local": _Kind(lambda it: [vars(it)], None),
    "numpy.ndarray": _Kind(_read_array, _write_array, False),
    "numpy.Generator": _Kind(
        lambda it: pickle.dumps(it.bit_generator.state),
        lambda it, old: setattr(it.bit_generator, "state", pickle.loads(old)),
        False,
    ),
    "numpy.RandomState": _Kind(
        lambda it: pickle.dumps(it.get_state(legacy=False)),
        lambda it, old: it.set_state(pickle.loads(old)),
        False,
    ),
    "numpy.generic": _Kind(lambda it: None, None, False),
    "pandas.NDFrame": _Kind(_Table, lambda it, old: it._update_inplace(old.table.copy()), False),
}
