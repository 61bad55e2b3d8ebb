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
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import hubbub.masking as masking

_DEPTH = 4
_ITEMS = 1000
_CHANGING = {"append", "appendleft", "extend", "add", "update", "setdefault", "pop", "popleft"}
_LOADS = ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT")
_PLAIN = (str, bytes, int, float, type(None), Enum, PurePath)
# What tells one client of a model's API from another. The rest of a library's object is plumbing.
_TELLING = ("model", "model_name", "model_id", "name", "name_or_path", "base_url")

_first_seen: WeakKeyDictionary[FunctionType, dict[str, tuple[object, str]]] = WeakKeyDictionary()


def identity_of(backend: object) -> str:
    """Its `identity` attribute, or else its class and a hash of what it was set up with.

    What its own methods change, such as a count of calls, is state and is left out.
    """
    if isinstance(stated := getattr(backend, "identity", None), str):
        return stated
    described = repr(_describe(backend, _DEPTH, frozenset()))
    digest = hashlib.sha256(described.encode(errors="replace")).hexdigest()
    return f"{type(backend).__name__}:{digest[:12]}"


def _describe(value: Any, depth: int, state: frozenset[str]) -> Any:
    """`state` has the names of the attributes that the value's owners change."""
    if isinstance(value, _PLAIN):  # A new key does not make another model.
        return None if isinstance(value, str) and masking.holder_of(value) else value
    if depth < 0:
        return None
    inner = partial(_describe, depth=depth - 1, state=state)
    if isinstance(value, Mapping):
        return sorted(repr(inner(item)) for item in islice(value.items(), _ITEMS))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(item)) for item in value)
    if isinstance(value, tuple):
        return [_describe(item, depth, state) for item in value[:_ITEMS]]
    if isinstance(value, list):
        return list(map(inner, value[:_ITEMS]))
    if isinstance(value, partial):
        return inner((value.func, value.args, value.keywords))
    if isinstance(value, MethodType):
        return value.__name__, inner(value.__self__)
    if isinstance(value, FunctionType):
        return value.__name__, inner((*_words_of(value), value.__defaults__, *_captured(value)))
    if isinstance(value, type):
        return value.__name__
    if isinstance(stated := getattr(value, "identity", None), str):
        return stated
    if not hasattr(value, "complete") and _is_from_library(type(value).__module__):
        return [str(getattr(value, name)) for name in _TELLING if _has_text(value, name)]
    return _describe_object(value, depth, state)


def _describe_object(value: object, depth: int, state: frozenset[str]) -> Any:
    cls = type(value)
    members = [(name, it) for base in cls.__mro__ for name, it in vars(base).items()]
    methods = [it for _, it in members if isinstance(it, FunctionType)]
    later = [it for it in methods if it.__name__ not in ("__init__", "__post_init__")]
    state = state.union(*(_changed_by(it.__code__) for it in later))
    names = {name for name, it in members if isinstance(it, (*_PLAIN, MemberDescriptorType))}
    names = {name for name in names if name[:2] != "__"} | set(getattr(value, "__dict__", ()))
    settings = tuple((name, getattr(value, name, None)) for name in sorted(names - state))
    named = [it for it in later if it.__name__[:2] != "__"]
    words = tuple(word for it in named for word in (*_words_of(it), *_captured(it)))
    return cls.__name__, _describe((settings, words), depth - 1, state)


def _words_of(function: FunctionType) -> list[Any]:
    """The text in a user's function, and the variables that it reads. Any may name a model."""
    module = str(function.__module__)
    if module.partition(".")[0] == "hubbub" or _is_from_library(module):
        return []
    code, is_lambda = function.__code__, function.__name__ == "<lambda>"
    kinds = (str, int, float) if is_lambda else str
    words = [
        it.argval for it in _steps_of(code) if it.opname in _LOADS and isinstance(it.argval, kinds)
    ]
    names = {it.argval for it in _steps_of(code) if it.opname == "LOAD_GLOBAL"} - _changed_by(code)
    for name in sorted(names & function.__globals__.keys()):
        if isinstance(value := function.__globals__[name], str | int | float):
            words.append(value)
        elif not isinstance(value, (*_PLAIN, FunctionType, ModuleType, type)):
            words.append(_as_first_seen(function, name, value))
    return words


def _captured(function: FunctionType) -> Iterator[Any]:
    """What it closes over and does not change."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            value = None if name in _changed_by(code) else cell.cell_contents
            if isinstance(value, (*_PLAIN, FunctionType)):
                yield value
            elif not isinstance(value, ModuleType | type):
                yield _as_first_seen(function, name, value)


def _as_first_seen(function: FunctionType, name: str, value: object) -> str:
    """Other code may count or flip things in an object, which does not make another model."""
    known = _first_seen.setdefault(function, {})
    if name not in known or known[name][0] is not value:
        known[name] = value, ""  # It may lead back to this function.
        known[name] = value, repr(_describe(value, 2, _changed_by(function.__code__)))
    return known[name][1]


@lru_cache(maxsize=1024)
def _changed_by(code: CodeType) -> frozenset[str]:
    """The attributes, globals and captured names that code assigns, or changes in place."""
    steps, changed = _steps_of(code), set()
    # In `self.counts[key] = 1`, the store begins where the load of `self.counts` does.
    stores = {_start_of(it) for it in steps if it.opname == "STORE_SUBSCR"}
    for step, following in pairwise(steps):
        is_in_place = (
            following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _CHANGING
        )
        if step.opname in ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL") or (
            step.opname in ("LOAD_ATTR", "LOAD_DEREF", "LOAD_GLOBAL")
            and (is_in_place or _start_of(step) in stores)
        ):
            changed.add(step.argval)
    return frozenset(changed)


@lru_cache(maxsize=1024)
def _steps_of(code: CodeType) -> list[dis.Instruction]:
    """With those of the functions inside it."""
    inner = [it for it in code.co_consts if isinstance(it, CodeType)]
    return [*dis.get_instructions(code), *(step for it in inner for step in _steps_of(it))]


def _start_of(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_from_library(module: str) -> bool:
    if (package := module.partition(".")[0]) in ("__main__", "hubbub"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return package in sys.stdlib_module_names or (file is not None and "-packages" in file)


def _has_text(value: object, name: str) -> bool:
    found = getattr(value, name, None)
    return isinstance(found, str) or (name == "base_url" and found is not None)
