"""Gives the sets of text in a world's code and variables one order in every process.

Even under one hash seed, the order depends on whether a module was compiled, read from cached
bytecode or pickled.
"""

from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from hubbub.actors.hosting.sets import holds_text, in_sorted_order, layout_of
from hubbub.actors.variables.reach import Reach


def settle_order(reach: Reach) -> bool:
    """True if it has changed a variable."""
    settle_constants(list(reach.code.values()))
    changed = False
    for snapshot in reach.mentioned.values():
        for it in snapshot.contents.objects:
            if type(it) is set and holds_text(it):
                items = in_sorted_order(it)
                if layout_of(it)[1:] != layout_of(set(items))[1:]:
                    it.clear()
                    it.update(items)
                    changed = True
        if (settled := _settled(snapshot.value)) is not snapshot.value:
            snapshot.variable.set(settled)
            changed = True
    return changed


def settle_constants(code: list[Any]) -> None:
    """Python compiles `{"a", "b", "c"}` to a frozenset."""
    for it in code:
        if type(it) is FunctionType and _has_frozenset(it.__code__):
            it.__code__ = _settled(it.__code__)


@lru_cache(maxsize=8192)
def _has_frozenset(code: CodeType) -> bool:
    return any(
        type(it) is frozenset or (type(it) is CodeType and _has_frozenset(it))
        for it in code.co_consts
    )


def _settled(value: Any) -> Any:
    if type(value) is CodeType:
        return value.replace(co_consts=tuple(map(_settled, value.co_consts)))
    if type(value) is frozenset and holds_text(value):
        settled = frozenset(in_sorted_order(value))
        return value if layout_of(settled) == layout_of(value) else settled
    return value
