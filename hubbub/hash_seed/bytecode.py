"""Whether the hash seed can matter to a piece of code."""

import dis
from itertools import pairwise
from types import CodeType

_NAMES = frozenset({"set", "frozenset", "hash"})
_OPERATORS = ("-", "&", "|", "^")


def makes_set(code: CodeType) -> bool:
    """Also in what it defines. A test such as `x in {"a", "b"}` shows no order, and is let pass."""
    for step, following in pairwise(dis.get_instructions(code)):
        is_set = step.opname == "BUILD_SET" or type(step.argval) is frozenset
        if is_set and following.opname != "CONTAINS_OP":
            return True
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in _NAMES:
            return True
        if step.opname == "BINARY_OP" and step.argrepr in _OPERATORS and "keys" in code.co_names:
            return True
    return any(makes_set(it) for it in code.co_consts if isinstance(it, CodeType))
