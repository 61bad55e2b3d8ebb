"""Private copies of agents, and pickles of users' objects."""

import copy
import dataclasses
import gc
import io
import pickle
import sys
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from hubbub.actors.annotations import written_annotations
from hubbub.actors.hosting.class_copies import mend, prepare
from hubbub.errors import HubbubError

T = TypeVar("T")

_UNCHANGING = frozenset(
    {int, float, complex, str, bytes, bool, type(None), range}
    | {type, FunctionType, BuiltinFunctionType, ModuleType}
)


def private(thing: T, *, fresh: bool = False) -> T:
    """A copy that shares nothing mutable with anyone, class attributes included.

    A `fresh` object has no other owner, and needs no copy unless it holds something mutable.
    """
    # get_referents reads the attributes without making a __dict__ for each of a million agents.
    if _UNCHANGING.issuperset(map(type, gc.get_referents(thing))):
        thing = thing if fresh else _shallow(thing)
    else:
        try:
            thing = copy.deepcopy(thing)
        except Exception:
            thing = _shallow(thing)
            vars(thing).update({name: _copied(item) for name, item in vars(thing).items()})
    cls: type = type(thing)
    for name in _mutable_attributes(cls):
        if name not in vars(thing):
            vars(thing)[name] = _copied(getattr(cls, name))
    return thing


def _shallow(thing: T) -> T:
    try:
        return copy.copy(thing)
    except Exception:  # Its class refuses to be pickled, which `copy` goes through.
        clone = object.__new__(type(thing))
        vars(clone).update(vars(thing))
        return clone


def _copied(value: object) -> object:
    try:
        return copy.deepcopy(value)
    except Exception:  # A lock or a connection has no copy.
        return value


@lru_cache(maxsize=1024)
def _mutable_attributes(cls: type) -> tuple[str, ...]:
    found = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return tuple(
        name
        for name, value in found.items()
        if not name.startswith(("__", "_abc_")) and name != "accepts" and _can_change(value)
    )


def _can_change(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return any(map(_can_change, value))
    return not (
        type(value) in _UNCHANGING
        or isinstance(value, type | Enum)
        or hasattr(type(value), "__get__")
    )


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if obj is dataclasses.MISSING:  # A copy of it would count as a field's default.
            return getattr, (dataclasses, "MISSING")
        if isinstance(obj, type):
            prepare(obj)
        elif isinstance(obj, FunctionType) and getattr(obj, "__annotate__", None):
            # cloudpickle reads them, which from Python 3.14 fails on a name that is not there.
            obj.__annotations__ = written_annotations(obj)
        reduced = super().reducer_override(obj)
        # cloudpickle drops a class's qualified name, which is part of its tag in the digest.
        if isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            reduced[2][0]["__qualname__"] = obj.__qualname__
            return mend(obj, reduced)
        return reduced


class _Pickler(_ByValue):
    def reducer_override(self, obj: Any) -> Any:
        # Loading a class by value in the process that defined it would replace its methods.
        in_main = isinstance(obj, type | FunctionType) and obj.__module__ == "__main__"
        if in_main and getattr(sys.modules["__main__"], obj.__qualname__, None) is obj:
            return NotImplemented
        return super().reducer_override(obj)


def pickle_for_host(thing: object) -> bytes:
    """Pickle for another process, with any class or function that it could not import."""
    buffer = io.BytesIO()
    _ByValue(buffer, protocol=5).dump(thing)
    return buffer.getvalue()


def pickle_for_checkpoint(thing: object) -> bytes:
    """Pickle for a checkpoint."""
    buffer = io.BytesIO()
    try:
        _Pickler(buffer, protocol=5).dump(thing)
    except Exception as error:
        message = f"The world's state cannot be pickled: {error}."
        raise HubbubError(message, code="unpicklable") from None
    return buffer.getvalue()


class _Unpickler(pickle.Unpickler):
    home = "__main__"

    def find_class(self, module: str, name: str) -> Any:
        # What a script wrote as `__main__` has another name when the command line loads it.
        found = getattr(sys.modules["__main__"], name.partition(".")[0], None)
        if module == "__main__" and getattr(found, "__module__", None) != "__main__":
            module = self.home
        return super().find_class(module, name)


def from_pickle(data: bytes, home: str) -> Any:
    """`home` is the name of the scenario's module here."""
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.home = home
    return unpickler.load()
