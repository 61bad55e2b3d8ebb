"""What a backend of the user's own is, in a form that another process works out the same."""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

import hubbub.masking as masking

_DEPTH = 4
_ITEMS = 1000
_CHANGING = {"append", "appendleft", "extend", "add", "update", "setdefault", "pop", "popleft"}
_PLAIN = (str, bytes, int, float, type(None), Enum, PurePath)
# What tells one client of a model's API from another. The rest of a library's object is plumbing.
_TELLING = ("model", "model_name", "model_id", "name", "name_or_path", "base_url")

_first_seen: WeakKeyDictionary[FunctionType, dict[str, str]] = WeakKeyDictionary()


def identity_of(backend: object) -> str:
    """Its class, and a hash of its `identity` attribute or else of what it was set up with.

    What its own methods change, such as a count of calls, is state and is left out.
    """
    stated = getattr(backend, "identity", None)
    described = stated if isinstance(stated, str) else repr(_describe(backend, _DEPTH))
    digest = hashlib.sha256(described.encode(errors="replace")).hexdigest()
    return f"{type(backend).__name__}:{digest[:12]}"


def _describe(value: Any, depth: int) -> Any:
    if isinstance(value, _PLAIN):  # A new key does not make another model.
        return None if isinstance(value, str) and masking.holder_of(value) else value
    if depth < 0:
        return None
    inner = partial(_describe, depth=depth - 1)
    if isinstance(value, Mapping):
        return sorted(repr(inner(item)) for item in islice(value.items(), _ITEMS))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(item)) for item in value)
    if isinstance(value, tuple):
        return [_describe(item, depth) for item in value[:_ITEMS]]
    if isinstance(value, list):
        return list(map(inner, value[:_ITEMS]))
    if isinstance(value, partial):
        return inner((value.func, value.args, value.keywords))
    if isinstance(value, MethodType):
        return value.__name__, inner(value.__self__)
    if isinstance(value, FunctionType):
        return _words_of(value.__code__), inner((value.__defaults__, *_captured(value)))
    if isinstance(value, type):
        return value.__name__
    if isinstance(stated := getattr(value, "identity", None), str):
        return stated
    if depth < _DEPTH and not hasattr(value, "complete") and _is_from_library(type(value)):
        return [str(getattr(value, name)) for name in _TELLING if _has_text(value, name)]
    return type(value).__name__, [(name, inner(it)) for name, it in _settings_of(value)]


def _settings_of(value: object) -> Iterator[tuple[str, Any]]:
    cls = type(value)
    names = {name for base in cls.__mro__ for name in vars(base) if _is_setting(base, name)}
    for name in sorted((names | set(getattr(value, "__dict__", ()))) - _state_of(cls)):
        yield name, getattr(value, name, None)


def _is_setting(cls: type, name: str) -> bool:
    found = vars(cls)[name]
    is_slot = name in vars(cls).get("__slots__", ())
    return not name.startswith("__") and (is_slot or isinstance(found, _PLAIN))


@lru_cache(maxsize=256)
def _state_of(cls: type) -> frozenset[str]:
    methods = [it for base in cls.__mro__ for it in vars(base).values()]
    codes = [it.__code__ for it in methods if isinstance(it, FunctionType)]
    later = [code for code in codes if code.co_name not in ("__init__", "__post_init__")]
    return frozenset(name for code in later for name in _changed_by(code))


def _captured(function: FunctionType) -> Iterator[Any]:
    """What it closes over and does not change. Lists and maps count as they first were."""
    code = function.__code__
    changed = set(_changed_by(code))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            if name not in changed and isinstance(cell.cell_contents, (*_PLAIN, FunctionType)):
                yield cell.cell_contents
            elif name not in changed and isinstance(cell.cell_contents, tuple | list | dict):
                first = _first_seen.setdefault(function, {})
                yield first.setdefault(name, repr(_describe(cell.cell_contents, 2)))


def _changed_by(code: CodeType) -> Iterator[str]:
    """The attributes and captured names that code assigns, or changes in place."""
    steps = list(dis.get_instructions(code))
    line_stores = {
        it.positions.lineno for it in steps if it.opname == "STORE_SUBSCR" and it.positions
    }
    for step, following in pairwise(steps):
        is_load = step.opname in ("LOAD_ATTR", "LOAD_DEREF")
        is_in_place = following.opname.startswith("LOAD_") and following.argval in tuple(_CHANGING)
        is_stored_into = step.positions is not None and step.positions.lineno in line_stores
        if step.opname in ("STORE_ATTR", "STORE_DEREF") or (
            is_load and (is_in_place or is_stored_into)
        ):
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _changed_by(constant)


def _words_of(code: CodeType) -> list[Any]:
    """A function by its name. A lambda has none, so by the names and constants in it."""
    if code.co_name != "<lambda>":
        return [code.co_name]
    return [code.co_names, [it for it in code.co_consts if isinstance(it, _PLAIN)]]


def _is_from_library(cls: type) -> bool:
    if cls.__module__.partition(".")[0] in ("__main__", "hubbub"):
        return False
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return (
        file is None
        or "-packages" in file
        or cls.__module__.partition(".")[0] in sys.stdlib_module_names
    )


def _has_text(value: object, name: str) -> bool:
    found = getattr(value, name, None)
    return isinstance(found, str) or (name == "base_url" and found is not None)
