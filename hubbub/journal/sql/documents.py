"""The `documents` table: every input of a document batch, from all of its commands."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hubbub.journal.sql.table import Table

_COLUMNS = "location, place, source, name, sha256, episode, facts"


class DocumentRow(NamedTuple):
    """The document at `place` in the file at `location`, which was named `source`."""

    location: bytes
    place: int
    source: bytes
    name: str
    sha256: str | None
    episode: int | None
    facts: dict[str, Any]


class DocumentRows(Table):
    def keep(self, rows: Iterable[DocumentRow]) -> None:
        """A document whose content has not changed keeps its episode."""
        self._db.write_many(
            f"INSERT INTO documents ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET source = excluded.source, name = excluded.name,"
            " episode = CASE WHEN sha256 = excluded.sha256 THEN episode END,"
            " sha256 = excluded.sha256, facts = excluded.facts",
            ((*row[:-1], json.dumps(row.facts)) for row in rows),
        )

    def assign(self, location: bytes, place: int, episode: int | None) -> None:
        sql = (
            "UPDATE documents SET episode = ? WHERE location = ? AND place = ? AND episode IS NOT ?"
        )
        self._db.write(sql, [episode, location, place, episode])

    def shorten(self, counts: Iterable[tuple[bytes, int]]) -> None:
        """Keep only so many of each file's documents."""
        self._db.write_many("DELETE FROM documents WHERE location = ? AND place >= ?", counts)

    def is_empty(self) -> bool:
        return not self._value("SELECT 1 FROM documents LIMIT 1")

    def files(self) -> list[tuple[bytes, bytes, str | None]]:
        """Each file's location and name, and the hash of its first document."""
        sql = "SELECT location, source, sha256, min(place) FROM documents GROUP BY location"
        return [(row[0], row[1], row[2]) for row in self._db.stream(sql)]

    def in_order(self) -> Iterator[DocumentRow]:
        return self._rows("ORDER BY source, location, place")

    def unassigned(self) -> Iterator[DocumentRow]:
        return self._rows("WHERE episode IS NULL AND sha256 NOT NULL")

    def _rows(self, clause: str) -> Iterator[DocumentRow]:
        for *values, facts in self._db.stream(f"SELECT {_COLUMNS} FROM documents {clause}"):
            yield DocumentRow._make([*values, json.loads(facts)])

    def episodes_of(self, sha256: str) -> list[int]:
        """The episodes that have worked on this content."""
        sql = (
            "SELECT number FROM episodes WHERE json_extract(label, '$.sha256') = ? ORDER BY number"
        )
        return [row[0] for row in self._db.stream(sql, [sha256])]
