"""Brings the journal of an earlier format up to `schema.sql`.

A table, an index or a column is added by writing it in `schema.sql`. A new column goes last in its
table, and its default is what rows from before it hold.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path


@dataclass(frozen=True)
class _Column:
    name: str
    type: str
    is_required: bool
    default: str

    @property
    def definition(self) -> str:
        return f'"{self.name}" {self.type}{" NOT NULL" * self.is_required} DEFAULT {self.default}'


@dataclass(frozen=True)
class _Part:
    """A table or an index."""

    type: str
    name: str
    sql: str
    columns: list[_Column]


def script() -> str:
    return resources.files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")


def upgrade(db: sqlite3.Connection) -> None:
    """Add what the journal lacks, in one transaction. Its rows stay as they are."""
    statements = []
    for part, missing in _gaps(db):
        if missing is None:
            statements.append(part.sql)
        else:
            statements += [f"ALTER TABLE {part.name} ADD COLUMN {c.definition}" for c in missing]
    if statements:
        db.executescript(f"BEGIN; {'; '.join(statements)}; COMMIT")


def stand_in(db: sqlite3.Connection) -> None:
    """Make the journal read as if it had been upgraded, through views that only `db` sees.

    A view has no `rowid`, so a query that needs one names the table as `main.calls`.
    """
    db.execute("PRAGMA temp_store = MEMORY")
    for part, missing in _gaps(db):
        if part.type != "table":
            continue
        absent = part.columns if missing is None else missing
        columns = [f'{c.default} AS "{c.name}"' if c in absent else c.name for c in part.columns]
        rows = "WHERE 0" if missing is None else f"FROM main.{part.name}"
        db.execute(f"CREATE TEMP VIEW {part.name} AS SELECT {', '.join(columns)} {rows}")


def is_blank(path: Path) -> bool:
    """Whether a file is a journal, perhaps half made, with at most an episode yet to begin."""
    own = {part.name for part in _parts()}
    try:
        with closing(sqlite3.connect(path)) as db:
            rows = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for (name,) in rows:
                begun = "WHERE roster NOT NULL" if name == "episodes" else ""
                if name not in own or db.execute(f"SELECT 1 FROM {name} {begun}").fetchone():
                    return False
    except sqlite3.Error:
        return False
    return True


def _gaps(db: sqlite3.Connection) -> Iterator[tuple[_Part, list[_Column] | None]]:
    """Each part that is absent, with None, and each table that lacks columns, with those."""
    present = {row[0]: row[1] for row in db.execute("SELECT name, sql FROM main.sqlite_master")}
    for part in _parts():
        if part.name not in present:
            yield part, None
        elif present[part.name] != part.sql:
            names = {column.name for column in _columns(db, part.name)}
            if missing := [column for column in part.columns if column.name not in names]:
                yield part, missing


@cache
def _parts() -> list[_Part]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script())
        rows = db.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        return [_Part(kind, name, sql, _columns(db, name)) for kind, name, sql in rows]


def _columns(db: sqlite3.Connection, table: str) -> list[_Column]:
    rows = db.execute(f"PRAGMA main.table_info({table})")
    return [_Column(row[1], row[2], bool(row[3]), row[4] or "NULL") for row in rows]
