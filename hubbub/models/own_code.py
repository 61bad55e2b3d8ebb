"""What the code of a user's backend says, reads and writes, from its bytecode."""

import dis
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

_ADDERS = {"append", "appendleft", "extend", "add", "update", "clear"}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LOADS = (*_ATTRIBUTE_LOADS, "LOAD_DEREF", "LOAD_GLOBAL")
_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
# These come and go with the way in which the same code is laid out or compiled.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL")


class Names(NamedTuple):
    """Attributes, globals and captured names."""

    read: frozenset[str] = frozenset()
    written: frozenset[str] = frozenset()
    """Assigned, or added to. Neither `calls += 1` nor `seen.append(prompt)` counts as a read."""

    def union(self, *others: "Names") -> "Names":
        return Names(
            read=self.read.union(*(it.read for it in others)),
            written=self.written.union(*(it.written for it in others)),
        )

    def only_writes(self, name: str) -> bool:
        return name in self.written and name not in self.read


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    steps = _steps_of(code)
    # In `self.counts[key] = 1`, the store begins where the load of `self.counts` does.
    stores = {_start_of(it) for it in steps if it.opname in ("STORE_SUBSCR", *_STORES)}
    unused = {_start_of(it) for it, following in pairwise(steps) if following.opname == "POP_TOP"}
    read, written = set[str](), {it.argval for it in steps if it.opname in _STORES}
    for step, following in pairwise(steps):
        if step.opname in _LOADS:
            start = _start_of(step)
            adds = following.opname in _ATTRIBUTE_LOADS and following.argval in _ADDERS
            is_write = start is not None and (start in stores or (adds and start in unused))
            (written if is_write else read).add(step.argval)
    return Names(frozenset(read), frozenset(written))


@lru_cache(maxsize=1024)
def globals_in(code: CodeType) -> list[str]:
    return sorted({it.argval for it in _steps_of(code) if it.opname == "LOAD_GLOBAL"})


def wording_of(code: CodeType) -> list[object]:
    """Its constants, names and operations in order, without its comments or its place in a file."""
    words: list[object] = []
    for step in _steps_of(code):
        if step.opcode in dis.hasname:
            words.append(step.argval)
        elif step.opcode in dis.hasjrel or isinstance(step.argval, CodeType):
            words.append(step.opname)
        else:
            words += step.opname, step.argval
    return words


@lru_cache(maxsize=1024)
def _steps_of(code: CodeType) -> list[dis.Instruction]:
    """With those of the functions inside it."""
    own = [it for it in dis.get_instructions(code) if it.opname not in _INCIDENTAL]
    inner = [it for it in code.co_consts if isinstance(it, CodeType)]
    return [*own, *(step for it in inner for step in _steps_of(it))]


def _start_of(step: dis.Instruction) -> tuple[int | None, int] | None:
    at = step.positions
    return None if at is None or at.col_offset is None else (at.lineno, at.col_offset)
