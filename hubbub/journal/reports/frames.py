"""Rows as pandas tables, and as Parquet files."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubbub.errors import needs_extra
from hubbub.journal.reports.naming import leaves
from hubbub.journal.ticks import WORLD_TIME

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[str, Any]

# Payloads keyed by names could otherwise make a column for nearly every row.
MAX_SPREAD = 1000
# An episode has one row, so all of its values fit.
_ALWAYS_SPREAD = ("params", "outcome")
_NEVER_SPREAD = ("label", "error", "schema", "request", "result")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]+([+-][\d:]+)?)?")


def frame(rows: Iterable[Row], columns: Sequence[str], *, spread: bool = True) -> "DataFrame":
    """`columns` come first, even with no rows. A column of mappings gains one for each key."""
    pandas, listed = _imported("pandas", "A table"), list(rows)
    names = dict.fromkeys([*columns, *(name for row in listed for name in row)])
    data: dict[str, list[Any]] = {}
    for name in names:
        values = data[name] = [row.get(name) for row in listed]
        if spread and name not in _NEVER_SPREAD:
            data |= {k: v for k, v in _spread(name, values).items() if k not in names}
    table: DataFrame = pandas.DataFrame(data, columns=list(data))
    times = [it for it in data.get(WORLD_TIME, ()) if it is not None]
    if times and all(isinstance(it, str) and _DATE.fullmatch(it) for it in set(times)):
        zoned = any(re.search(r"T.*[+-]", it) for it in set(times))
        table[WORLD_TIME] = pandas.to_datetime(table[WORLD_TIME], format="ISO8601", utc=zoned)
    return table


def write_parquet(path: Path, table: "DataFrame") -> None:
    """A column that is nested, or has values of several types, is written as JSON text."""
    _imported("pyarrow", "Parquet")
    plain = table.copy()
    for name in [name for name in table.columns if table[name].dtype == object]:
        if {type(it) for it in table[name] if it is not None} not in ({str}, {bool}, set()):
            plain[name] = [
                None if it is None else json.dumps(it, ensure_ascii=False) for it in table[name]
            ]
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        plain.to_parquet(draft, engine="pyarrow", index=False)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _spread(name: str, values: list[Any]) -> dict[str, list[Any]]:
    whole = name in _ALWAYS_SPREAD
    columns: dict[str, list[Any]] = {}
    for place, value in enumerate(values):
        if isinstance(value, dict) or (whole and isinstance(value, list)):
            for path, leaf in leaves(value, name) if name == "outcome" else _keys(value, name):
                if path not in columns:
                    if len(columns) == MAX_SPREAD and not whole:
                        return {}
                    columns[path] = [None] * len(values)
                columns[path][place] = leaf
    return columns


def _keys(value: Any, path: str) -> Iterable[tuple[str, Any]]:
    """A list stays whole in its cell."""
    if not isinstance(value, dict):
        return [(path, value)]
    return [it for key, item in value.items() for it in _keys(item, f"{path}.{key}")]


def _imported(package: str, what: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise needs_extra(what, "tables") from None
