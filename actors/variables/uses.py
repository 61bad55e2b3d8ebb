"""The names that a piece of code mentions, read from its bytecode."""

import dis
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from types import CodeType
from typing import Literal, NamedTuple

Where = Literal["global", "closure", "attribute", "import"]

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_WHERE: dict[str, Where] = {
    "GLOBAL": "global",
    "NAME": "global",
    "DEREF": "closure",
    "CLASSDEREF": "closure",
    "ATTR": "attribute",
    "METHOD": "attribute",
}
# On a built-in collection, these change it and tell nothing about it.
_ADDERS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "clear"})


class VariableUse(NamedTuple):
    where: Where
    name: str
    how: Literal["read", "add", "add within", "assign"]
    """Except with `read`, the code learns nothing of the value, as in `LOG.append(line)`."""
    attributes: tuple[str, ...] = ()
    """Those that follow the name, as in `np.random.rand`."""
    in_sleep: bool = False
    """Whether its line sleeps, as in `sleep(random.random())`."""
    sets: str | None = None
    """The attribute that is set after those, as in `Agent.tax = 3`."""


@lru_cache(maxsize=8192)
def uses_in(code: CodeType) -> tuple[VariableUse, ...]:
    """In order, with those of the functions and classes that it defines."""
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    # A load that starts where a store does is part of its target, as in `COUNTS[name] += 1`.
    targets = {_start(it) for it in steps if it.opname.startswith(("STORE_", "DELETE_"))}
    sleeping = {_start(it)[0] for it in steps if it.argval == "sleep"}
    # As in `SEEN[name].append(line)`, where nothing is done with the answer.
    adding = {_start(it) for it in steps if _loads_attribute(it) and it.argval in _ADDERS}
    adding &= {_start(it) for it, after in pairwise(steps) if after.opname == "POP_TOP"}
    uses: list[VariableUse] = []
    for place, step in enumerate(steps):
        verb, where = step.opname.partition("_")[0], _WHERE.get(step.opname.rpartition("_")[2])
        if step.opname == "IMPORT_NAME":
            uses.append(
                VariableUse("import", "." * int(steps[place - 2].argval) + step.argval, "read")
            )
        elif step.opname == "IMPORT_FROM":
            uses.append(VariableUse("attribute", step.argval, "read"))
        elif where is not None and verb in ("STORE", "DELETE"):
            uses.append(VariableUse(where, step.argval, "assign"))
        elif where is not None and verb == "LOAD":
            after = islice(steps, place + 1, place + 5)
            chain = tuple(it.argval for it in takewhile(_loads_attribute, after))
            line, column = start = _start(step)
            use = VariableUse(where, step.argval, "read", chain, line in sleeping)
            if column is not None and start in targets:
                last = steps[place + len(chain) + 1]
                sets = last.argval if last.opname == "STORE_ATTR" else None
                use = use._replace(how="assign", sets=sets)
            elif chain and chain[0] in _ADDERS:
                use = use._replace(how="add")
            elif column is not None and start in adding and chain in ((), ("setdefault",)):
                use = use._replace(how="add within")
            uses.append(use)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            uses += uses_in(constant)
    return tuple(dict.fromkeys(uses))


@lru_cache(maxsize=8192)
def compares_identity(code: CodeType) -> bool:
    """Whether it uses `is` on anything but a literal such as `None`."""
    steps = pairwise(it.opname for it in dis.get_instructions(code))
    inner = (it for it in code.co_consts if isinstance(it, CodeType))
    return any(step == "IS_OP" and last != "LOAD_CONST" for last, step in steps) or any(
        map(compares_identity, inner)
    )


def calls_id(code: CodeType) -> bool:
    return any(it[:2] == ("global", "id") for it in uses_in(code))


def _loads_attribute(step: dis.Instruction) -> bool:
    return step.opname in _ATTRIBUTE_LOADS


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    at = step.positions
    return (None, None) if at is None else (at.lineno, at.col_offset)
