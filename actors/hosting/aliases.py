"""Finds what pickle would take apart: shared memory, and an alias of an object's `__dict__`."""

import sys
from array import array
from collections.abc import Hashable, Iterator
from enum import Enum
from types import SimpleNamespace
from typing import Any

from hubbub.actors.variables.contents import ATOMS, attributes_of


def has_aliased_attributes(thing: object) -> bool:
    """Whether something else holds `vars(thing)`. A pickler that has met it does too."""
    return _holders_of_attributes(thing) > _ALONE


def _holders_of_attributes(thing: object) -> int:
    return sys.getrefcount(object.__getattribute__(thing, "__dict__"))


_ALONE = _holders_of_attributes(SimpleNamespace())


def root_of(view: Any) -> Any:
    while isinstance(view.base, sys.modules["numpy"].ndarray):
        view = view.base
    return view


def odd_cell_in(table: Any) -> str | None:
    """A table is pickled apart, so its cells must be values whose identity does not matter."""
    for values, _ in _arrays_in(table):
        for cell in values.flat if values.dtype.hasobject else ():
            if type(cell) is float and cell != cell:
                return "a NaN among objects"
            if type(cell) not in ATOMS and not _is_scalar(cell):
                return f"a {type(cell).__name__} in a cell"
    return None


def _is_scalar(cell: object) -> bool:
    is_theirs = type(cell).__module__.startswith(("pandas", "numpy"))
    return isinstance(cell, Enum) or (is_theirs and isinstance(cell, Hashable))


def share_memory(objects: list[Any], tables: list[Any]) -> bool:
    """Whether a write to one array, buffer or table would show in another that is not its view."""
    if (numpy := sys.modules.get("numpy")) is None:
        return False
    kinds = {numpy.ndarray, bytearray, array}
    if not tables and kinds.isdisjoint(map(type, objects)):
        return False
    owned = [it for table in tables for it in _arrays_in(table)]
    for it in objects:
        if type(it) is numpy.ndarray:
            owned.append((it, id(root_of(it))))
        elif type(it) in kinds and it:
            owned.append((numpy.frombuffer(it, "u1"), id(it)))
    spans = sorted((*_bounds_of(values), owner) for values, owner in owned if values.size)
    reached, last_owner = 0, 0
    for start, end, owner in spans:
        if start < reached and owner != last_owner:
            return True
        if end > reached:
            reached, last_owner = end, owner
    return False


def _arrays_in(table: Any) -> Iterator[tuple[Any, int]]:
    """Each with a number, which is the same for those that pandas keeps apart by copy-on-write."""
    pandas = sys.modules["pandas"]
    copies = int(pandas.__version__.partition(".")[0]) >= 3 or pandas.options.mode.copy_on_write
    for block in table._mgr.blocks:
        owner = id(block.refs if copies is True else table)
        yield from ((it, owner) for it in _arrays_behind(block.values))
    for axis in table.axes:
        if not isinstance(axis, pandas.RangeIndex | pandas.MultiIndex):
            owner = id(axis._references) if copies is True else id(pandas.Index)
            yield from ((it, owner) for it in _arrays_behind(axis._data))


def _arrays_behind(values: Any) -> list[Any]:
    ndarray = sys.modules["numpy"].ndarray
    parts = [values, getattr(values, "_ndarray", None), *attributes_of(values).values()]
    return [it for it in parts if isinstance(it, ndarray)]


def _bounds_of(values: Any) -> tuple[int, int]:
    first = values.__array_interface__["data"][0]
    steps = [(size - 1) * stride for size, stride in zip(values.shape, values.strides, strict=True)]
    below, above = sum(it for it in steps if it < 0), sum(it for it in steps if it > 0)
    return first + below, first + above + values.itemsize
