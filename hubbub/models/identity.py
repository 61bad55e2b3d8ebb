"""What a backend of the user's own is, in a form that another process works out the same.

A backend is its code and all that the code reads, as it was given. What changes while a run uses
it, such as a list of replies that it pops, is its own doing and does not make another model.
"""

import gc
import hashlib
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from enum import Enum
from functools import cache, partial
from numbers import Number
from operator import length_hint
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple
from weakref import finalize

import hubbub.masking as masking
from hubbub.models.own_code import Names, globals_in, names_in, wording_of

# How many objects and functions deep a backend is followed. Collections do not count.
_DEPTH = 5
_PLAIN = (str, bytes, Number, type(None), Enum, PurePath, range, timedelta)
_MAKERS = ("__init__", "__post_init__")
# What tells one client of a model's API from another. The rest of a library's object is plumbing.
_TELLING = ("model", "model_name", "model_id", "name", "name_or_path", "base_url")


class _Seen(NamedTuple):
    """The hashes of a value that may change."""

    as_given: str
    as_left: str


_seen: dict[int, dict[str, _Seen]] = {}
"""By the id of the object or function that has the value, and then by its name there."""
_kept_alive: list[object] = []


def identity_of(backend: object) -> str:
    """Its `identity` attribute, or else its class and a hash of what it was set up with."""
    if isinstance(stated := getattr(backend, "identity", None), str):
        return stated
    described = _Describer(after_use=False).describe(backend, _DEPTH, Names())
    return f"{type(backend).__name__}:{_hash(described)[:12]}"


def note_use(backends: Iterable[object]) -> None:
    """A run has ended. These keep their identities until something else changes them."""
    for backend in backends:
        _Describer(after_use=True).describe(backend, _DEPTH, Names())


class _Describer:
    def __init__(self, *, after_use: bool) -> None:
        self._after_use = after_use
        self._met: dict[int, tuple[object, str]] = {}
        self._members_of = cache(_members_of)

    def describe(self, value: Any, depth: int, names: Names) -> Any:
        """`names` are those in the code of the value's owners."""
        if isinstance(value, _PLAIN):  # A new key does not make another model.
            return None if isinstance(value, str) and masking.holder_of(value) else value
        if id(value) not in self._met:
            self._met[id(value)] = value, ""  # It may lead back to itself.
            self._met[id(value)] = value, _hash(self._parts_of(value, depth, names))
        return self._met[id(value)][1]

    def _parts_of(self, value: Any, depth: int, names: Names) -> Any:
        inner = partial(self.describe, depth=depth, names=names)
        if isinstance(value, Mapping):
            return sorted(repr((inner(key), inner(it))) for key, it in list(value.items()))
        if isinstance(value, set | frozenset):
            return sorted(repr(inner(it)) for it in list(value))
        if isinstance(value, list | tuple | deque):
            return [inner(it) for it in list(value)]
        if isinstance(value, partial):
            return inner((value.func, value.args, value.keywords))
        if isinstance(value, MethodType | BuiltinFunctionType | MethodWrapperType):
            return value.__name__, inner(value.__self__)
        if isinstance(value, type | ModuleType):
            return value.__name__
        if depth < 0:
            return None
        if isinstance(value, FunctionType):
            return self._function(value, depth - 1)
        if isinstance(stated := getattr(value, "identity", None), str):
            return stated
        if not hasattr(value, "complete") and _is_from_library(type(value).__module__):
            return self.describe(_held_by(value), depth - 1, names)
        return self._object(value, depth - 1, names)

    def _object(self, value: object, depth: int, names: Names) -> Any:
        cls: type = type(value)
        fields, makers, methods, own_names = self._members_of(cls)
        names = names.union(own_names)
        settings = [
            (name, self._as_given(value, name, getattr(value, name, None), depth, names))
            for name in sorted({*fields, *getattr(value, "__dict__", ())})
            if not names.only_writes(name)
        ]
        return cls.__name__, settings, self.describe((makers, methods), depth, names)

    def _function(self, function: FunctionType, depth: int) -> Any:
        code = function.__code__
        names, words, variables = names_in(code), [], dict(_captured(function))
        if _is_users(function):
            words, space = wording_of(code), function.__globals__
            variables |= {name: space[name] for name in globals_in(code) if name in space}
            variables["__defaults__"] = function.__defaults__, function.__kwdefaults__
        read = [
            self._as_given(function, name, value, depth, names)
            for name, value in variables.items()
            if not (names.only_writes(name) or isinstance(value, ModuleType))
        ]
        return function.__name__, self.describe(words, depth, names), read

    def _as_given(self, owner: object, name: str, value: object, depth: int, names: Names) -> Any:
        """If the value is as the last run left it, it counts as what that run was given."""
        described = self.describe(value, depth, names)
        if isinstance(value, _PLAIN) and name not in names.written:
            return described
        now, seen = _hash(described), _seen_in(owner)
        before = seen.get(name)
        given = before.as_given if before and (self._after_use or before.as_left == now) else now
        seen[name] = _Seen(as_given=given, as_left=now)
        return given


def _seen_in(owner: object) -> dict[str, _Seen]:
    if id(owner) not in _seen:
        try:
            finalize(owner, _seen.pop, id(owner), None)
        except TypeError:  # It has no weak references, and no other object may get its id.
            _kept_alive.append(owner)
    return _seen.setdefault(id(owner), {})


def _members_of(cls: type) -> tuple[list[str], list[object], list[FunctionType], Names]:
    """Its fields, the wording of its `__init__`, its other methods, and the names in those."""
    fields, makers, methods, properties = [], [], [], {}
    for name, member in (item for base in cls.__mro__ for item in vars(base).items()):
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(function, FunctionType) and name in _MAKERS:
            makers += wording_of(function.__code__) if _is_users(function) else []
        elif name.startswith("__") and name != "__call__":
            continue
        elif isinstance(function, FunctionType):
            methods.append(function)
        elif isinstance(member, property) and isinstance(member.fget, FunctionType):
            properties[name] = member.fget
        elif isinstance(
            member, (*_PLAIN, MemberDescriptorType, list, tuple, dict, deque, Iterator)
        ):
            fields.append(name)
    names = Names().union(*(names_in(it.__code__) for it in methods))
    used = [it for name, it in properties.items() if name in names.read]
    names = names.union(*(names_in(it.__code__) for it in used))
    return fields, makers, [it for it in methods + used if _leads_to_users(it)], names


def _leads_to_users(function: FunctionType) -> bool:
    """A library's decorator may wrap one of the user's methods."""
    return _is_users(function) or _is_users(getattr(function, "__wrapped__", function))


def _captured(function: FunctionType) -> Iterator[tuple[str, object]]:
    """A library's function keeps its own things there too, such as a cache."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            value = cell.cell_contents
            if not _is_from_library(str(function.__globals__.get("__name__"))) or callable(value):
                yield name, value


def _held_by(value: Any) -> object:
    """What there is in a library's object that may decide a reply."""
    package, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if type(value) is random.Random:  # The global one is in another state in each process.
        return None if value is vars(random)["_inst"] else value.getstate()
    if isinstance(value, GeneratorType):
        return wording_of(value.gi_code), value.gi_frame and dict(value.gi_frame.f_locals)
    if isinstance(value, Iterator) and package in ("builtins", "itertools"):
        place = repr(value) if kind == "count" else length_hint(value)
        return kind, place, gc.get_referents(value)
    if package in ("queue", "asyncio") and kind.endswith("Queue"):
        return getattr(value, "queue", None) or getattr(value, "_queue", None)
    if package in ("types", "argparse") and kind.endswith("Namespace"):
        return vars(value)
    if package == "functools":
        return getattr(value, "__wrapped__", None)
    if package == "numpy" and kind == "ndarray":
        return value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
    if package == "numpy" and kind == "Generator":
        return value.bit_generator.state
    return [str(getattr(value, name)) for name in _TELLING if _has_text(value, name)]


def _hash(described: object) -> str:
    return hashlib.sha256(repr(described).encode(errors="replace")).hexdigest()


def _is_users(function: object) -> bool:
    module = str(getattr(function, "__globals__", {}).get("__name__", "hubbub"))
    return module.partition(".")[0] != "hubbub" and not _is_from_library(module)


def _is_from_library(module: str) -> bool:
    if (package := module.partition(".")[0]) in ("__main__", "hubbub"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return package in sys.stdlib_module_names or (file is not None and "-packages" in file)


def _has_text(value: object, name: str) -> bool:
    found = getattr(value, name, None)
    return isinstance(found, str) or (name == "base_url" and found is not None)
