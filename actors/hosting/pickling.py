"""Pickles of users' objects and code, for another process."""

import dataclasses
import io
import pickle
import sys
import threading
from ast import literal_eval
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from types import CellType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

import cloudpickle

from hubbub.actors.hosting.class_copies import mend, prepare
from hubbub.actors.hosting.sets import (
    fill_exactly,
    frozen_exactly,
    holds_text,
    in_sorted_order,
    layout_of,
)
from hubbub.actors.variables.caches import CACHED

LOCKS: dict[type, Callable[[], object]] = {
    type(make()): make for make in (threading.Lock, threading.RLock)
}

# The classes that travel by value and are whole here. A later copy must not replace their methods
# and attributes, which running code relies on.
_whole: WeakSet[type] = WeakSet()
_mains: list[ModuleType] = []


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes along any class or function that another process could not import."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, protocol=5)
        self._cells: dict[int, CellType] = {}
        self._sets: dict[int, tuple[int, object]] = {}

    def pickled(self, thing: object) -> bytes:
        self.dump(thing)
        return self._buffer.getvalue()

    def objects(self) -> list[Any]:
        """All that has been pickled, other than numbers and the like."""
        return [it for _, it in self.memo.copy().values()]

    def reducer_override(self, obj: Any) -> Any:
        if obj is dataclasses.MISSING:  # A copy of it would count as a field's default.
            return getattr, (dataclasses, "MISSING")
        if type(obj) in LOCKS:
            return _new_lock, (LOCKS[type(obj)] is threading.RLock,)
        if type(obj) is count:
            return count_like, (repr(obj),)
        if type(obj) is CACHED and (obj.__module__ == "__main__" or "<" in obj.__qualname__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, type):
            prepare(obj)
        reduced = super().reducer_override(obj)
        if not isinstance(reduced, tuple) or len(reduced) < 6:
            return reduced
        if isinstance(obj, type):
            _whole.add(obj)
            # cloudpickle drops a class's qualified name, which is part of its tag in the digest.
            reduced[2][0]["__qualname__"] = obj.__qualname__
            make, parts, state, _, _, set_state = mend(obj, reduced)
            return make, parts, (set_state, state), None, None, _fill_class
        return self._function(obj, reduced)

    def module_name(self, name: str) -> object:
        """What is to give the name of a function's module when it is loaded."""
        return name

    def set_id(self, obj: Any, *, sort_text: bool) -> Any:
        """A persistent id that holds a set, which `Unpickler` gives its order back."""
        if id(obj) in self._sets and type(obj) is set:
            return "set", self._sets[id(obj)][0], False, None, None
        number = self._sets.setdefault(id(obj), (len(self._sets), obj))[0]
        if sort_text and holds_text(obj):
            return "set", number, type(obj) is frozenset, in_sorted_order(obj), None
        return "set", number, type(obj) is frozenset, list(obj), layout_of(obj)

    def _function(self, function: FunctionType, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
        """cloudpickle would give it globals and closure cells that no other function has."""
        _, (code, space, *_), state, _, _, set_state = reduced
        module: Any = function.__globals__.get("__name__")
        if getattr(sys.modules.get(module), "__dict__", None) is not function.__globals__:
            module = None
        cells = tuple(
            self._cells.setdefault(id(it), CellType()) for it in function.__closure__ or ()
        )
        parts = code, module and self.module_name(module), space, cells
        return _make_function, parts, (set_state, state), None, None, _fill_function


class _SetPickler(Pickler):
    def persistent_id(self, obj: Any) -> Any:
        is_set = type(obj) is set or type(obj) is frozenset
        return self.set_id(obj, sort_text=True) if is_set else None


class Unpickler(pickle.Unpickler):
    """With `exact`, a set that cannot be given its order back is an error."""

    def __init__(self, data: bytes, *, exact: bool = False) -> None:
        super().__init__(io.BytesIO(data))
        self._exact = exact
        self._sets: dict[int, Any] = {}

    def persistent_load(self, pid: Any) -> Any:
        _, number, frozen, items, layout = pid
        if frozen:
            found = None if layout is None else frozen_exactly(items, layout)
            is_same = found is not None
            found = self._sets.setdefault(number, found or frozenset(items))
        else:
            found = self._sets.setdefault(number, set())
            if layout is None:
                found.update(items or ())
            is_same = layout is None or fill_exactly(found, items, layout)
        if self._exact and not is_same:
            raise pickle.UnpicklingError("a set would come back in another order")
        return found


def pickle_for_host(thing: object) -> bytes:
    """Its sets iterate there as they do here. Those that hold text come back sorted afresh."""
    pickler = Pickler()
    data = pickler.pickled(thing)
    # Looking at every object is slow, and so is done only if there are sets to find.
    if {set, frozenset}.isdisjoint(map(type, pickler.objects())):
        return data
    return _SetPickler().pickled(thing)


def from_pickle(data: bytes) -> Any:
    return Unpickler(data).load()


def make_room_for_script() -> None:
    """Give this process an empty `__main__`, for the code of a script that arrives by value."""
    _mains.append(sys.modules["__main__"])
    sys.modules["__main__"] = ModuleType("__main__")


def count_like(written: str) -> "count[Any]":
    """From its `repr`. Python 3.14 neither copies nor pickles one."""
    return count(*literal_eval(f"[{written.removeprefix('count(').removesuffix(')')}]"))


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _new_lock(reentrant: bool) -> object:
    return threading.RLock() if reentrant else threading.Lock()


def _fill_class(cls: type, filling: tuple[Callable[[type, Any], object], Any]) -> None:
    if cls not in _whole:
        filling[0](cls, filling[1])
        _whole.add(cls)


def _make_function(code: Any, module: str | None, space: Any, cells: Any) -> FunctionType:
    if module in sys.modules:
        space = vars(sys.modules[module])
    space.setdefault("__builtins__", __builtins__)
    return FunctionType(code, space, None, None, cells or None)


def _fill_function(function: FunctionType, filling: tuple[Callable[..., object], Any]) -> None:
    set_state, (attributes, slots) = filling
    missing = {k: v for k, v in slots["__globals__"].items() if k not in function.__globals__}
    set_state(function, (attributes, slots | {"__globals__": missing}))
