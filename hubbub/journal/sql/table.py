"""What the tables' classes have in common."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

# An episode, a tick, an agent, the agent's call in that tick, and that call's exchange.
CallKey = tuple[int, int, str, int, int]


class Connection(Protocol):
    def query(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]: ...
    def stream(self, sql: str, values: Sequence[object] = ()) -> Iterator[sqlite3.Row]: ...
    def write(self, sql: str, values: Sequence[object] = ()) -> int: ...
    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...


class Table:
    """Methods that change a table work only in a folder that was opened as a `Journal`."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def _value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None without a row."""
        rows = self._db.query(sql, values)
        return rows[0][0] if rows else None
