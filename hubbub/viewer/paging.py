"""Long lists come a page at a time, and long values in a list are shortened."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

Row = dict[str, Any]

PAGE = 100
MAX_PAGE = 1000
_LONG = 2000
_NUMBERED = re.compile(r"(.+)-(0|[1-9][0-9]{0,14})")


def page(rows: Iterable[Row], offset: int, limit: int, q: str = "") -> Row:
    wanted = _spaced(q)
    kept = [row for row in rows if _mentions(row, wanted)] if wanted else list(rows)
    return {"total": len(kept), "rows": kept[offset : offset + limit]}


def _mentions(value: Any, wanted: str) -> bool:
    """Whether any cell holds the text. Keys do not count, since every row has the same."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(_mentions(item, wanted) for item in value)
    return value is not None and wanted in _spaced(inline(value))


def _spaced(text: str) -> str:
    """The page writes a status such as `no_text` with a space."""
    return plain(text.replace("_", " "))


def plain(text: str) -> str:
    """Text as it is compared: in lower case, with single spaces."""
    return " ".join(text.lower().split())


def inline(value: Any) -> str:
    """A value on one line, as the page writes it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def runs_of(names: Iterable[str]) -> list[Any]:
    """Names in little room: `["ant", 4, 3]` stands for ant-4, ant-5 and ant-6."""
    runs: list[Any] = []
    for name in names:
        last = runs[-1] if runs else None
        if type(last) is list and name == f"{last[0]}-{last[1] + last[2]}":
            last[2] += 1
        elif found := _NUMBERED.fullmatch(name):
            runs.append([found[1], int(found[2]), 1])
        else:
            runs.append(name)
    return runs


def names_in(runs: list[Any]) -> Iterator[str]:
    for run in runs:
        if isinstance(run, str):
            yield run
        else:
            yield from (f"{run[0]}-{number}" for number in range(run[1], run[1] + run[2]))


def shorten(row: Row, key: str = "value", most: int = _LONG) -> Row:
    """A long value becomes the start of its text, and the row says `shortened`."""
    value = row.get(key)
    if not isinstance(value, str | list | dict):
        return row
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return row if len(text) <= most else row | {key: text[:most], "shortened": True}
