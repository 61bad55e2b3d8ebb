"""Long lists come a page at a time, and long values in a list are shortened."""

import json
from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]

PAGE = 100
MAX_PAGE = 1000
_LONG = 2000


def page(rows: Iterable[Row], offset: int, limit: int, q: str = "") -> Row:
    kept = [row for row in rows if mentions(row, q.lower())] if q else list(rows)
    return {"total": len(kept), "rows": kept[offset : offset + limit]}


def mentions(value: Any, lowered: str) -> bool:
    """Whether any string or number in a value holds the text. Keys do not count."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(mentions(item, lowered) for item in value)
    return value is not None and not isinstance(value, bool) and lowered in str(value).lower()


def shorten(row: Row, key: str = "value", most: int = _LONG) -> Row:
    """A long value becomes the start of its text, and the row says `shortened`."""
    value = row.get(key)
    if not isinstance(value, str | list | dict):
        return row
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return row if len(text) <= most else row | {key: text[:most], "shortened": True}
