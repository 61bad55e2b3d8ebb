"""Private copies of agents: each shares nothing that can change with any other."""

import copy
import gc
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import WRAPPER_ASSIGNMENTS, partial
from itertools import count
from logging import Logger
from types import (
    BuiltinFunctionType,
    CellType,
    FrameType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, TypeVar

from hubbub.actors.hosting.pickling import LOCKS, count_like
from hubbub.actors.hosting.sets import holds_text, in_sorted_order
from hubbub.actors.variables.contents import ATOMS, COLLECTIONS, attributes_of, is_users
from hubbub.errors import BadInput

T = TypeVar("T")
Memo = dict[int, Any]

_UNCHANGING = ATOMS | {type, FunctionType}
_NOT_ENTERED = (type, Enum, Logger, FrameType, GeneratorType)

if sys.version_info >= (3, 14):
    # deepcopy now returns a function before it looks in the memo, so agents would share
    # `rng.random`. This restores the earlier order. A function not in the memo is still kept.
    for _kind in (FunctionType, BuiltinFunctionType):
        vars(copy)["_atomic_types"] = vars(copy)["_atomic_types"] - {_kind}
        vars(copy)["_deepcopy_dispatch"][_kind] = lambda function, memo: function


class Copier:
    """Makes the copies of one world, in one process.

    An object that has no copy, such as a connection, may belong to one agent. A second agent that
    holds it is refused. Episodes of format 1 were not `strict`, and shared it.
    """

    def __init__(self, *, strict: bool = True) -> None:
        self._strict = strict
        self._owners: dict[int, tuple[str, object]] = {}
        self._class_attributes: dict[type, list[str]] = {}

    def private(self, thing: T, name: str, *, fresh: bool = False, closures: bool = False) -> T:
        """A copy for the agent `name`, with its own copy of each mutable class attribute.

        A `fresh` object has no other owner, and needs no copy unless it holds something mutable.
        With `closures`, inner functions get their own copies of what they close over.
        """
        # get_referents reads the attributes without making a __dict__ for each of a million agents.
        if closures or not _UNCHANGING.issuperset(map(type, gc.get_referents(thing))):
            thing = self._deep(thing, name, closures and self._strict)
        elif not fresh:
            thing = _shallow(thing)
        cls = type(thing)
        if cls not in self._class_attributes:
            self._class_attributes[cls] = _mutable_attributes(cls)
        for attribute in self._class_attributes[cls]:
            if attribute not in vars(thing):
                value = getattr(cls, attribute)
                try:
                    vars(thing)[attribute] = self._copy(value, {})
                except Exception:
                    vars(thing)[attribute] = self._copy(value, self._kept(value, name, attribute))
        return thing

    def _deep(self, thing: T, name: str, closures: bool) -> T:
        try:
            return self._copy(thing, {}, closures)
        except Exception:
            clone, held = _shallow(thing), attributes_of(thing)
            memo: Memo = {id(thing): clone}
            for attribute, value in held.items():
                memo |= self._kept(value, name, attribute, {id(thing): clone})
            for attribute, value in self._copy(held, memo, closures).items():
                object.__setattr__(clone, attribute, value)
            return clone

    def _kept(self, value: object, name: str, attribute: str, memo: Memo | None = None) -> Memo:
        """The parts of a value that have no copy. They now belong to `name`."""
        memo, visited = dict(memo or {}), set[int]()

        def fails(part: object) -> bool:
            try:
                self._copy(part, dict(memo))
            except Exception:
                return True
            return False

        def search(part: object, depth: int) -> None:
            if type(part) in ATOMS or id(part) in visited or not fails(part):
                return
            visited.add(id(part))
            for inner in _parts(part) if depth < 20 else ():
                search(inner, depth + 1)
            if fails(part):
                memo[id(part)] = part
                self._claim(part, name, attribute)

        search(value, 0)
        return memo

    def _claim(self, part: object, name: str, attribute: str) -> None:
        owner, _ = self._owners.setdefault(id(part), (name, part))
        if owner != name and self._strict:
            raise BadInput(
                f"The attribute `{attribute}` of {name} holds a {type(part).__name__}, which "
                f"cannot be copied, and {owner} holds the same one.",
                "Give each its own, opened in its first step, or keep it in a global that only a "
                "@tool uses.",
                "shared_object",
            )

    def _copy(self, value: T, memo: Memo, closures: bool = False) -> T:
        """As `deepcopy`, which would share a built-in method, and refuse a lock or a module."""
        later = []
        for it in _reachable(value, memo, closures):
            cls = type(it)
            if cls in LOCKS:
                memo[id(it)] = LOCKS[cls]()
            elif cls is count:
                memo[id(it)] = count_like(repr(it))
            elif (
                issubclass(cls, ModuleType | MappingProxyType)
                or it is sys.stdout
                or it is sys.stderr
            ):
                memo[id(it)] = it
            elif cls is FunctionType:
                memo[id(it)] = _with_empty_cells(it, memo)
                later.append(it)
            elif self._strict and cls in (set, frozenset, BuiltinFunctionType):
                later.append(it)
        for it in reversed(later):
            if type(it) is FunctionType:
                continue
            if type(it) is BuiltinFunctionType:
                memo[id(it)] = getattr(copy.deepcopy(it.__self__, memo), it.__name__)
            elif holds_text(it):
                memo[id(it)] = type(it)(copy.deepcopy(in_sorted_order(it), memo))
        for cell in (c for it in later if type(it) is FunctionType for c in it.__closure__ or ()):
            for held in gc.get_referents(cell):
                memo[id(cell)].cell_contents = copy.deepcopy(held, memo)
        return copy.deepcopy(value, memo)


def _reachable(value: object, memo: Memo, closures: bool) -> Iterator[Any]:
    """The objects that a deep copy would meet, other than plain collections, outermost first."""
    level, seen = [value], set(memo)
    while level:
        inner: list[Any] = []
        for it in level:
            cls = type(it)
            if cls in ATOMS or id(it) in seen:
                continue
            seen.add(id(it))
            if cls is list or cls is dict or cls is tuple:
                inner.append(it)
            elif cls is FunctionType:
                if closures and _is_inner_function(it):
                    yield it
                    inner += it.__closure__  # type: ignore[attr-defined]
            elif cls is BuiltinFunctionType:
                if _is_bound(it):
                    yield it
                    inner.append(it)
            elif not issubclass(cls, _NOT_ENTERED):
                yield it
                if not issubclass(cls, ModuleType):
                    inner.append(it)
        level = gc.get_referents(*inner)
        if ATOMS.issuperset(map(type, level)):
            return


def _is_bound(function: Any) -> bool:
    return not (function.__self__ is None or isinstance(function.__self__, ModuleType | type))


def _is_inner_function(function: Any) -> bool:
    is_inner = function.__closure__ and "<locals>" in function.__qualname__
    return bool(is_inner) and "_hubbub_tool" not in vars(function)


def _with_empty_cells(function: FunctionType, memo: Memo) -> FunctionType:
    cells = tuple(memo.setdefault(id(it), CellType()) for it in function.__closure__ or ())
    clone = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, cells
    )
    for name in (*WRAPPER_ASSIGNMENTS, "__kwdefaults__"):
        setattr(clone, name, getattr(function, name))
    vars(clone).update(vars(function))
    return clone


def _parts(value: Any) -> list[Any]:
    """A library's object has none: it is copied whole, or not at all."""
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, (*COLLECTIONS, tuple, frozenset)):
        return list(value)
    if isinstance(value, MethodType | BuiltinFunctionType):
        return [value.__self__]
    module = type(value).__module__
    is_ours = is_users(module) or module.startswith("hubbub.")
    return list(attributes_of(value).values()) if is_ours else []


def _shallow(thing: T) -> T:
    try:
        return copy.copy(thing)
    except Exception:  # Its class refuses to be pickled, which `copy` goes through.
        clone = object.__new__(type(thing))
        vars(clone).update(vars(thing))
        return clone


def _mutable_attributes(cls: type) -> list[str]:
    found = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return [
        name
        for name, value in found.items()
        if type(value) not in _UNCHANGING
        and not name.startswith(("__", "_abc_"))
        and name != "accepts"
        and _can_change(value)
    ]


def _can_change(value: object) -> bool:
    if type(value) is frozenset and holds_text(value):  # Its order is to be settled.
        return True
    if isinstance(value, tuple | frozenset):
        return any(map(_can_change, value))
    if isinstance(value, BuiltinFunctionType):
        return _is_bound(value)
    return isinstance(value, MethodType | partial) or not (
        type(value) in _UNCHANGING
        or isinstance(value, type | Enum | ModuleType)
        or hasattr(type(value), "__get__")
    )
