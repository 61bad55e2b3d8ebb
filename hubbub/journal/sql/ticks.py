"""The `ticks` table, and the `classes` that their values name."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from hubbub.bus.shapes import Described
from hubbub.errors import BadInput
from hubbub.journal.sql.table import Table
from hubbub.journal.ticks import WORLD_TIME, TickRow, expand, squeeze

COUNTS = ("steps", "messages", "decisions", "failures", "changed", "seconds")

_PLAIN = ("tick", "digest", "phase", "metrics", "started", *COUNTS)
_plain = attrgetter(*_PLAIN)
_ADD = (
    f"INSERT INTO ticks (episode, covered, notes, {', '.join(_PLAIN)})"
    f" VALUES ({', '.join('?' * (3 + len(_PLAIN)))})"
)
# Notes name their fields, so a tick without a rejection is known without decoding it, unless it
# is long enough to be compressed.
_MAY_HAVE_RULINGS = """(failures OR changed OR tick = ?3 OR instr(notes, CAST('rejections' AS BLOB))
    OR substr(notes, 1, 4) = x'28b52ffd')"""


class TickRows(Table):
    def count(self, episode: int) -> int:
        sql = "SELECT coalesce(max(tick) + 1, 0) FROM ticks WHERE episode = ?"
        return int(self._value(sql, episode))

    def any_from(self, tick: int) -> bool:
        return bool(self._value("SELECT 1 FROM ticks WHERE tick >= ? LIMIT 1", tick))

    def digest(self, episode: int, tick: int) -> bytes | None:
        sql = "SELECT digest FROM ticks WHERE episode = ? AND tick = ?"
        digest: bytes | None = self._value(sql, episode, tick)
        return digest

    def steps(self) -> dict[int, int]:
        """How many steps each episode has had."""
        rows = self._db.query("SELECT episode, sum(steps) FROM ticks GROUP BY episode")
        return {episode: steps for episode, steps in rows}

    def times(self, episode: int) -> dict[int, str | float]:
        """The world's time in each tick that names it."""
        sql = (
            f"SELECT tick, json_extract(metrics, '$.{WORLD_TIME}') AS time FROM ticks"
            " WHERE episode = ? AND time NOT NULL"
        )
        return {tick: time for tick, time in self._db.query(sql, [episode])}

    def with_failures(self, episode: int, limit: int) -> list[int]:
        sql = "SELECT tick FROM ticks WHERE episode = ? AND failures ORDER BY tick LIMIT ?"
        return [tick for (tick,) in self._db.query(sql, [episode, limit])]

    def with_messages(self, episode: int) -> list[tuple[int, int]]:
        """Each tick that has any messages, and how many."""
        sql = "SELECT tick, messages FROM ticks WHERE episode = ? AND messages ORDER BY tick"
        return [(tick, count) for tick, count in self._db.query(sql, [episode])]

    def between(
        self, episode: int, first: int, last: int, limit: int, *, only_rulings: bool = False
    ) -> list[int]:
        """`only_rulings` passes over ticks that surely have no rejection, failure or change."""
        sql = (
            "SELECT tick FROM ticks WHERE episode = ?1 AND tick >= ?2 AND tick <= ?3"
            f" AND {_MAY_HAVE_RULINGS if only_rulings else 1} ORDER BY tick LIMIT ?4"
        )
        return [tick for (tick,) in self._db.query(sql, [episode, first, last, limit])]

    def figures(self, episode: int, first: int, end: int) -> list[sqlite3.Row]:
        """Each tick's number, phase, metrics as JSON text, start and `COUNTS`."""
        return self._db.query(
            f"SELECT tick, phase, metrics, started, {', '.join(COUNTS)} FROM ticks"
            " WHERE episode = ? AND tick >= ? AND tick < ? ORDER BY tick",
            [episode, first, end],
        )

    def records(self, episode: int, end: int) -> Iterator[tuple[int, bytes, bytes, bytes]]:
        """Each tick's number and digest, the bytes that the digest covers, and its notes."""
        for tick, digest, covered, notes in self._db.stream(
            "SELECT tick, digest, covered, notes FROM ticks"
            " WHERE episode = ? AND tick < ? ORDER BY tick",
            [episode, end],
        ):
            yield tick, digest, expand(covered), expand(notes)

    def notes(self) -> Iterator[bytes]:
        sql = "SELECT notes FROM ticks ORDER BY tick"
        return (expand(notes) for (notes,) in self._db.stream(sql))

    def add(self, episode: int, rows: Iterable[TickRow]) -> None:
        kept: list[tuple[Any, ...]] = [
            (episode, squeeze(row.covered, hashed=True), squeeze(row.notes), *_plain(row))
            for row in rows
        ]
        try:
            self._db.write_many(_ADD, kept)
        except (sqlite3.DataError, OverflowError):
            size = max(len(row[1]) + len(row[2]) for row in kept)
            raise BadInput(
                f"A tick's record takes {size / 1e6:,.0f} MB, and SQLite holds at most 1,000 MB.",
                "Have fewer agents, or send, show and record less in each tick.",
            ) from None

    def add_classes(self, classes: Iterable[Described]) -> None:
        self._db.write_many(
            "INSERT OR IGNORE INTO classes (tag, name, fields, schema) VALUES (?, ?, ?, ?)",
            [
                (it.tag, it.name, json.dumps(it.fields), json.dumps(it.schema, default=str))
                for it in classes
            ],
        )
