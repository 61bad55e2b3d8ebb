"""The names that tables give to conditions and to nested values."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from hubbub.journal.pictures import is_table_of_cells


def name_of(varied: Mapping[str, Any]) -> str:
    """A condition's name, such as `doctor=true, wolves=2`."""
    return ", ".join(f"{key}={_spelled(value)}" for key, value in varied.items()) or "all"


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value under its path, such as `scores.Bully` or `sizes.0`.

    A large table of cells is a picture, and has none.
    """
    if is_table_of_cells(value):
        return
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            step = str(key)
            if not step or "." in step or '"' in step:
                step = json.dumps(step, ensure_ascii=False)
            yield from leaves(item, f"{path}.{step}" if path else step)
    elif value is not None:
        yield path or "outcome", value


def label(text: str, limit: int = 70) -> str:
    """Users' text on one short line. It is cut in the middle, since names differ at their ends."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return shown if len(shown) <= limit else f"{shown[: limit // 2]}…{shown[1 - limit // 2 :]}"


def _spelled(value: Any) -> str:
    """Text goes bare only where it cannot be taken for another value."""
    if isinstance(value, str) and value and value.isprintable() and "," not in value:
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
