"""Schemas and functions as text: for a command line, and for a resume to find them again."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from hubbub.errors import BadInput
from hubbub.runtime.loading.code import is_findable, locate
from hubbub.runtime.loading.scenarios import find_function

_TYPES: dict[str, Any] = {"text": str, "int": int, "float": float, "bool": bool}
_RANGE = re.compile(r"(-?\d{1,15})\.\.(-?\d{1,15})")


class NoReference(Exception):
    """It is not defined at the top of a file, so only its caller can give it again."""


def resolved(given: Any) -> Any:
    """Text is a type's name, a range such as `1..7`, or `file.py:Name`. All else is itself."""
    if not isinstance(given, str):
        return given
    if given in _TYPES:
        return _TYPES[given]
    if (found := _RANGE.fullmatch(given)) and int(found[1]) < int(found[2]):
        return Annotated[int, Field(ge=int(found[1]), le=int(found[2]))]
    if ":" not in given:
        fix = "Give text, int, float, bool, a range such as 1..7, or file.py:Name."
        raise BadInput(f"{given!r:.80} names no type, class or function.", fix)
    return find_function(given)


def reference_to(given: Any) -> str | None:
    """What `resolved` turns into the same thing, from any working directory."""
    if given is None or (isinstance(given, str) and ":" not in given):
        return given
    thing: Callable[..., Any] = resolved(given)
    for name, kind in _TYPES.items():
        if thing is kind:
            return name
    if hasattr(thing, "__origin__") or not hasattr(thing, "__qualname__"):
        raise NoReference
    if not is_findable(code := locate(thing)):
        raise NoReference
    place = Path(code.root, code.file) if code.root and code.file else code.module
    return f"{place}:{code.function}"
