"""Copies of sets that iterate in a known order.

A set's order depends on its whole history, and on the hash seed if it holds text. A plain copy or
pickle keeps neither. So a set of text is built again from its sorted items, and any set can be
given the very table that another one had.
"""

import ctypes
from collections.abc import Iterable
from datetime import date, time
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple

_SMALLEST_TABLE = 8
# Past this many items, a table is resized to twice their number instead of four times.
_LARGE = 50_000
# Adding this to a slot's number gives a number that no world holds, and that lands in that slot.
_FILLER = 0x1D3 << 50


class _Header(ctypes.Structure):
    """CPython's `PySetObject`, after the part that all objects share. It is only ever read."""

    _fields_ = [
        (name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger")
    ]


class SetLayout(NamedTuple):
    """All that decides a set's order, now and after any later change."""

    next_pop: int
    taken: bytes
    hashes: list[int]
    """For each slot. It is -1 where an item has been removed."""


def layout_of(items: set[Any] | frozenset[Any]) -> SetLayout:
    header = _Header.from_address(id(items) + object.__basicsize__)
    if header.used != len(items) or not len(items) <= header.fill <= header.mask + 1:
        raise ValueError("this Python's sets cannot be read")
    slots = (ctypes.c_ssize_t * (2 * header.mask + 2)).from_address(header.table)
    return SetLayout(header.finger, bytes(map(bool, slots[0::2])), slots[1::2])


def fill_exactly(target: set[Any], items: list[Any], layout: SetLayout) -> bool:
    """Give an empty set these items in that layout. If it cannot be done, they are in any order."""
    target.update(items)
    if layout_of(target) == layout:
        return True
    # Popping moves the place of the next pop, and clearing leaves it there.
    target.clear()
    target.update(range(layout.next_pop))
    while target:
        target.pop()
    target.clear()
    taken = [slot for slot, is_taken in enumerate(layout.taken) if is_taken]
    _resize(target, len(layout.taken), taken)
    target.update(_FILLER + slot for slot in taken)
    # With every other slot on its way taken, an item falls into the one that was just freed.
    for slot, item in zip([it for it in taken if layout.hashes[it] != -1], items, strict=True):
        target.discard(_FILLER + slot)
        target.add(item)
    for slot in taken:
        target.discard(_FILLER + slot)
    return layout_of(target) == layout


def frozen_exactly(items: list[Any], layout: SetLayout) -> frozenset[Any] | None:
    """A frozenset's table cannot be arranged, so this tries the usual ways of making one."""
    arranged: set[Any] = set()
    fill_exactly(arranged, items, layout)
    candidates = map(frozenset, (items, arranged, in_sorted_order(items)))
    return next((it for it in candidates if layout_of(it) == layout), None)


def in_sorted_order(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=repr)


def holds_text(items: Iterable[Any]) -> bool:
    """Whether the hash of any of them depends on the hash seed."""
    for item in items:
        if isinstance(item, int | float):
            continue
        if isinstance(item, str | bytes | Enum | date | time | PurePath):
            return True
        if isinstance(item, tuple | frozenset):
            parts: Iterable[Any] = item
        elif hashes_by_address(type(item)):
            continue
        else:
            names = getattr(item, "__dict__", None) or getattr(item, "__slots__", ())
            parts = [getattr(item, name, None) for name in names]
        if holds_text(parts):
            return True
    return False


def hashes_by_address(cls: Any) -> bool:
    return cls.__hash__ in (None, object.__hash__)


def _resize(target: set[Any], size: int, taken: list[int]) -> None:
    """Removing most of a set's items at once makes its table fit the rest."""
    if size > _SMALLEST_TABLE:
        staying = taken[: size // 8 if size // 8 <= _LARGE else size // 4]
        going = range(2 * size - 1 - len(staying))
        target.update(dict.fromkeys([*(_FILLER + slot for slot in staying), *going]))
        target.difference_update(going)
