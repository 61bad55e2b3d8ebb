"""Pickles a world's state only if it is known to come back the same.

Whatever belongs to the user's modules is written as a reference, so that it comes back as the very
object that the code compares it with. Sets keep their order, and arrays their views.
"""

import io
import pickle
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, MappingView
from contextlib import closing, suppress
from contextvars import ContextVar
from enum import Enum
from functools import cached_property
from random import Random
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from pydantic import BaseModel

from hubbub.actors.hosting.aliases import has_aliased_attributes, odd_cell_in, root_of, share_memory
from hubbub.actors.hosting.pickling import LOCKS, Pickler, Unpickler
from hubbub.actors.hosting.sets import hashes_by_address
from hubbub.actors.variables.caches import arguments_in, per_class
from hubbub.actors.variables.contents import Contents, attributes_of, is_users
from hubbub.actors.variables.guard import Guard
from hubbub.actors.variables.uses import calls_id
from hubbub.errors import HubbubError

_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__")
# The packages whose own ways of pickling keep all of an object's state.
_TRUSTED = frozenset(
    {"array", "builtins", "collections", "dataclasses", "datetime", "decimal", "enum", "fractions"}
    | {
        "functools",
        "itertools",
        "logging",
        "operator",
        "pathlib",
        "random",
        "re",
        "types",
        "typing",
    }
    | {"uuid", "zoneinfo", "_random", "_operator", "attr"}
    | {"hubbub", "msgspec", "networkx", "numpy", "pydantic", "pydantic_core", "scipy"}
)
# These come back as copies of what they show, or without what they refer to.
_CUT_OFF = (
    *(MappingView, MappingProxyType, memoryview, io.IOBase),
    *(WeakSet, WeakKeyDictionary, WeakValueDictionary),
)
_ITERATES_IN_PLACE = ("list_iterator", "tuple_iterator", "range_iterator", "count", "cycle")
_REDUCED_HERE = ("functools", "itertools", "dataclasses")
# How pickle writes a NaN. Other data may have the same bytes.
_MAYBE_NAN = re.compile(rb"G[\x7f\xff][\xf8-\xff]")

_loading: ContextVar[Guard] = ContextVar("loading")


class _Unfit(Exception):
    pass


class Checkpointer:
    """Writes and reads the pickles of one host, between two ticks."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.code = {id(it): place for place, it in enumerate(guard.watched.code) if it}

    def pickle(self, thing: object) -> bytes:
        """Raises a `HubbubError` with the code `unpicklable` if it might not come back the same."""
        references = self.references
        try:
            data = None
            with suppress(TypeError, _Unfit, pickle.PicklingError):  # A module may own the culprit.
                data = self._pickle_quickly(thing, references)
            if data is None:
                with closing(_ThoroughPickler(self)) as pickler:
                    data = pickler.pickled(thing)
                    self._check_memory(pickler.objects(), pickler.tables)
            return data
        except _Unfit as error:
            raise unfit(f"The world's state holds {error}.") from None
        except Exception as error:
            raise unfit(f"The world's state cannot be pickled: {error}.") from None

    def _pickle_quickly(self, thing: object, references: Mapping[int, object]) -> bytes | None:
        """None if it holds something that only `_ThoroughPickler` can judge or write."""
        with closing(_Pickler(self)) as pickler:
            data, objects = pickler.pickled(thing), pickler.objects()
            sets = [it for it in objects if type(it) is set or type(it) is frozenset]
            if not pickler.unordered.issuperset(map(id, sets)) or _MAYBE_NAN.search(data):
                return None
            if references and not references.keys().isdisjoint(map(id, objects)):
                return None
            self._check_memory(objects, pickler.tables)
            return data

    def _check_memory(self, objects: list[Any], tables: list[Any]) -> None:
        own = filter(None, self.guard.snapshots[len(self.guard.watched.shared) :])
        objects += [it for snapshot in own for it in snapshot.contents.objects]
        if share_memory(objects, tables):
            raise _Unfit("a table or an array that shares its memory, and would get its own")

    def load(self, data: bytes) -> Any:
        token = _loading.set(self.guard)
        try:
            return _Unpickler(data, exact=True).load()
        finally:
            _loading.reset(token)

    @cached_property
    def changed(self) -> dict[int, Any]:
        """The values that the arbiter has given its variables, by their places."""
        self.guard.check(thoroughly=True)
        if (variable := self.guard.changed(thoroughly=True)) is not None:
            raise unfit(f"The steps have changed {variable.label}.")
        self._check_addresses()
        own = list(enumerate(self.guard.snapshots))[len(self.guard.watched.shared) :]
        return {place: it.variable.get() for place, it in own if it and it.changed()}

    def _check_addresses(self) -> None:
        """Objects come back at other addresses, so whatever is kept by address would be lost."""
        watched = self.guard.watched
        if watched.any_code(calls_id):
            raise unfit("The world's code calls id(), whose answers a checkpoint would change.")
        for cached in {it for held in self.guard.snapshots if held for it in held.contents.caches}:
            arguments = Contents(arguments_in(cached), watched.home, only_code=True)
            if any(map(hashes_by_address, arguments.classes_of_objects)):
                raise unfit(f"The cache of {cached.__qualname__} knows objects by their addresses.")

    def restore_changed(self, values: dict[int, Any]) -> None:
        for place, value in values.items():
            snapshot = self.guard.snapshots[place]
            assert snapshot is not None
            snapshot.variable.set(value)

    @cached_property
    def references(self) -> dict[int, tuple[str, int, int, int]]:
        """For each object that a variable holds: the variable, its size, and the place in it."""
        constants = {
            id(it): ("constant", place, 0, 0)
            for place, it in self.guard.watched.constants().items()
            if place not in self.changed
        }
        return constants | {
            id(it): ("held", place, len(snapshot.contents.objects), within)
            for place, snapshot in enumerate(self.guard.snapshots)
            if snapshot is not None and place not in self.changed
            for within, it in enumerate(snapshot.contents.objects)
        }


def unfit(why: str) -> HubbubError:
    return HubbubError(why, code="unpicklable")


class _Pickler(Pickler):
    def __init__(self, checkpointer: Checkpointer) -> None:
        super().__init__()
        self.checkpointer, self._code = checkpointer, checkpointer.code
        self._home = checkpointer.guard.watched.home
        self._plain: set[type] = set()
        self.unordered: set[int] = set()
        """The sets that pydantic keeps for itself."""
        self.tables: list[Any] = []

    def close(self) -> None:
        """What it has met must not look aliased to the next pickler."""
        self.clear_memo()

    def module_name(self, name: str) -> object:
        return _HomeName() if name == self._home else name

    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        if cls in self._plain and not (cls.__dictoffset__ and has_aliased_attributes(obj)):
            return NotImplemented
        if isinstance(obj, type | FunctionType):
            place = self._code.get(id(obj))
            return super().reducer_override(obj) if place is None else (_code_at, (place,))
        if cls is MappingProxyType and not obj:  # Every field of a dataclass has an empty one.
            return NotImplemented
        lineage = _lineage(cls)
        if "pandas.NDFrame" in lineage:  # Its columns must not come back as views of another's.
            if (cell := odd_cell_in(obj)) is not None:
                raise _Unfit(f"a {cls.__name__} with {cell}, which would come back as a copy")
            self.tables.append(obj)
            return pickle.loads, (pickle.dumps(obj, 5),)
        if (flaw := _flaw_of(cls, self._home)) is not None:
            raise _Unfit(flaw)
        if cls.__dictoffset__ and not isinstance(obj, ModuleType) and has_aliased_attributes(obj):
            raise _Unfit(f"a {cls.__name__} whose __dict__ has an alias, which pickle takes apart")
        if "numpy.ndarray" in lineage:
            return _as_view(obj)
        if isinstance(obj, BaseModel):
            self.unordered.add(id(obj.__pydantic_fields_set__))
        elif _drops_attributes(cls) and attributes_of(obj).keys() - {"default_factory"}:
            raise _Unfit(f"a {cls.__name__} with attributes, which pickle leaves out")
        elif not _drops_attributes(cls) and cls.__module__ not in _REDUCED_HERE:
            self._plain.add(cls)
        return super().reducer_override(obj)


class _ThoroughPickler(_Pickler):
    """Looks at every object, which takes several times as long."""

    def persistent_id(self, obj: Any) -> Any:
        if (reference := self.checkpointer.references.get(id(obj))) is not None:
            return reference
        if type(obj) is float and obj != obj:
            raise _Unfit("a NaN, which `in`, `is` and a dict would not know again")
        if (type(obj) is not set and type(obj) is not frozenset) or id(obj) in self.unordered:
            return None
        for cls in set(map(type, obj)):
            if hashes_by_address(cls):
                raise _Unfit(
                    f"a set of {cls.__name__} objects, whose order follows their addresses"
                )
        return self.set_id(obj, sort_text=False)


class _Unpickler(Unpickler):
    def persistent_load(self, pid: Any) -> Any:
        if pid[0] not in ("held", "constant"):
            return super().persistent_load(pid)
        _, place, size, within = pid
        snapshot = _loading.get().snapshots[place]
        if snapshot is not None and pid[0] == "constant":
            return snapshot.value
        if snapshot is None or len(snapshot.contents.objects) != size:
            raise pickle.UnpicklingError("a variable that it refers to has another value now")
        return snapshot.contents.objects[within]


class _HomeName:
    """The scenario's module has one name in a script, and another under the command line."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _home_name, ()


def _home_name() -> str:
    return _loading.get().watched.home


def _code_at(place: int) -> Any:
    if (code := _loading.get().watched.code[place]) is None:
        raise pickle.UnpicklingError("some of its code is not on this host")
    return code


@per_class
def _lineage(cls: type) -> frozenset[str]:
    return frozenset(f"{str(it.__module__).partition('.')[0]}.{it.__name__}" for it in cls.__mro__)


@per_class
def _flaw_of(cls: type, home: str) -> str | None:
    name = cls.__name__
    if name == "cython_function_or_method":  # It is pickled by its name.
        return None
    if cls in LOCKS:
        return "a lock, which cannot be pickled"
    if issubclass(cls, _CUT_OFF):
        return f"a {name}, which would come back cut off from what it refers to"
    if issubclass(cls, Iterator) and cls.__module__ == "builtins" and "iterator" in name:
        return None if name in _ITERATES_IN_PLACE else f"a {name}, which would come back as a copy"
    if issubclass(cls, set | frozenset):
        return f"a {name}, whose order pickle does not keep"
    if "numpy.ndarray" in _lineage(cls) and name != "ndarray":
        return f"a {name}, whose memory may be shared"
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        if (
            issubclass(cls, BaseException)
            and "__init__" in vars(base)
            and is_users(base.__module__, home)
        ):
            return f"a {name}, whose __init__ pickle would call with other arguments"
        for method in (it for it in _PICKLING if it in vars(base)):
            written_in = getattr(vars(base)[method], "__module__", None) or package
            if written_in.partition(".")[0] in _TRUSTED or issubclass(cls, Enum):
                continue
            if issubclass(cls, tuple) and method == "__getnewargs__":  # A named tuple.
                continue
            whose = "its own" if is_users(base.__module__, home) else "a library's"
            return f"a {name}, whose pickle is made by {whose} {method}"
    return None


@per_class
def _drops_attributes(cls: type) -> bool:
    if issubclass(cls, Random):
        return cls is not Random
    return issubclass(cls, Counter | defaultdict)


def _as_view(array: Any) -> Any:
    """Pickle alone would give a view its own memory, and other strides."""
    root = root_of(array)
    if root is array and array.flags.forc:
        return NotImplemented
    if array.dtype.hasobject or not root.flags.forc:
        raise _Unfit("a view of an array that cannot be made again")
    offset = array.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    shape = array.shape, array.dtype, array.strides
    return _view_of, (root, offset if array.size else 0, *shape, array.flags.writeable)


def _view_of(root: Any, offset: int, shape: Any, dtype: Any, strides: Any, writeable: bool) -> Any:
    view = sys.modules["numpy"].ndarray(shape, dtype, root.ravel(order="K"), offset, strides)
    view.flags.writeable = writeable
    return view
