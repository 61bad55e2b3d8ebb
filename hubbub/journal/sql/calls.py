"""The `calls` table, and the `parts` that its requests are made of."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from hubbub.journal.sql.table import CallKey, Table
from hubbub.journal.ticks import expand

_KEY = ("episode", "tick", "agent", "number", "step")
_AT_KEY = " AND ".join(f"{name} = ?" for name in _KEY)
_WRITES = "kind = 'tool' AND purpose != 'read'"
_QUESTION = f"hash, name, seed, agent, {', '.join(name for name in _KEY if name != 'agent')}"


@cache
def _insert(*names: str) -> str:
    marks = ", ".join("?" * len(names))
    return f"INSERT OR REPLACE INTO calls ({', '.join(names)}) VALUES ({marks})"


class CallRows(Table):
    def at(self, key: CallKey) -> sqlite3.Row | None:
        rows = self._db.query(f"SELECT * FROM calls WHERE {_AT_KEY}", key)
        return rows[0] if rows else None

    def of(self, episode: int) -> Iterator[sqlite3.Row]:
        return self._db.stream("SELECT * FROM calls WHERE episode = ?", [episode])

    def of_tick(self, episode: int, tick: int) -> list[sqlite3.Row]:
        sql = "SELECT * FROM calls WHERE episode = ? AND tick = ? ORDER BY agent, number, step"
        return self._db.query(sql, [episode, tick])

    def keys(self, episode: int, tick: int) -> list[CallKey]:
        sql = f"SELECT {', '.join(_KEY)} FROM calls WHERE episode = ? AND tick = ?"
        return [tuple(row) for row in self._db.query(sql, [episode, tick])]

    def last_tick(self, episode: int) -> int:
        """-1 for an episode with no call."""
        sql = "SELECT coalesce(max(tick), -1) FROM calls WHERE episode = ?"
        return int(self._value(sql, episode))

    def any_made(self) -> bool:
        """Whether the folder has a call that it did not inherit."""
        return bool(self._value("SELECT 1 FROM calls WHERE source != 'inherited' LIMIT 1"))

    def any_write_before(self, cell: str, attempt: int) -> bool:
        """Whether an earlier attempt at the same cell has tried a tool that writes."""
        sql = (
            "SELECT 1 FROM episodes JOIN calls ON calls.episode = episodes.number"
            f" WHERE cell = ? AND attempt < ? AND {_WRITES} AND attempts LIMIT 1"
        )
        return bool(self._value(sql, cell, attempt))

    def good_answers(self, since: float | None) -> Iterator[sqlite3.Row]:
        """What was asked, where, and the `rowid`, for each valid answer of a model."""
        # A reused answer is as old as the call that was paid for, which may be long gone.
        fresh = "? IS NULL" if since is None else "source != 'reused' AND started >= ?"
        return self._db.stream(
            f"SELECT {_QUESTION}, rowid FROM main.calls WHERE kind = 'model'"
            f" AND fault IS NULL AND invalid IS NULL AND name != 'human' AND {fresh}"
            " ORDER BY episode, tick, number, step",
            [since],
        )

    def borrowed_answers(self) -> Iterator[sqlite3.Row]:
        """What was asked, where, and the `result`, for each answer that came from elsewhere."""
        sql = f"SELECT {_QUESTION}, result FROM calls WHERE kind = 'model' AND source != 'live'"
        return self._db.stream(sql)

    def exchanges(self, episode: int) -> Iterator[sqlite3.Row]:
        """An episode's model exchanges in order, each with a `rowid` in place of its result."""
        return self._db.stream(
            "SELECT tick, agent, number, name, fault, invalid, request, rowid FROM main.calls"
            " WHERE episode = ? AND kind = 'model' ORDER BY tick, agent, number, step",
            [episode],
        )

    def asks(self) -> dict[int, tuple[int, int]]:
        """For each episode, how many asks went to a model, and how many ended without an answer."""
        rows = self._db.query(
            "SELECT episode, count(*), sum(fault NOT NULL OR invalid NOT NULL) FROM ("
            " SELECT episode, fault, invalid, max(step) FROM calls WHERE kind = 'model'"
            " AND purpose != 'embed' GROUP BY episode, tick, agent, number) GROUP BY episode"
        )
        return {episode: (asks, failed) for episode, asks, failed in rows}

    def ladders(self, episode: int | None) -> dict[str, int | float | None] | None:
        """The `asks` that had a ladder, how many `went_up`, and `saved_usd`; or None.

        The saving is what the replies that were kept would have cost at each ladder's last model,
        less what all the replies did cost. It is None if a price is unknown.
        """
        where, values = ("", []) if episode is None else ("AND episode = ?", [episode])
        [(asks, went_up, top_usd, unpriced)] = self._db.query(
            "SELECT count(*), sum(up), total(usd), sum(unpriced) FROM ("
            " SELECT min(above) < max(above) AS up, count(*) - count(top_usd) AS unpriced,"
            " total(top_usd * (source = 'live' AND (above = 0 OR invalid IS NULL))) AS usd"
            f" FROM calls WHERE above NOT NULL {where} GROUP BY episode, tick, agent, number)",
            values,
        )
        if not asks:
            return None
        [(cost_usd, uncosted)] = self._db.query(
            "SELECT total(cost_usd), count(*) - count(cost_usd) FROM ledger"
            f" CROSS JOIN calls USING ({', '.join(_KEY)}) WHERE above NOT NULL {where}",
            values,
        )
        saved_usd = None if unpriced or uncosted else round(top_usd - cost_usd, 9)
        return {"asks": asks, "went_up": went_up, "saved_usd": saved_usd}

    def result(self, rowid: int) -> bytes:
        return expand(self._value("SELECT result FROM main.calls WHERE rowid = ?", rowid))

    def keep(self, key: CallKey, columns: Mapping[str, object]) -> None:
        self._db.write(_insert(*_KEY, *columns), [*key, *columns.values()])

    def copy(self, rows: Iterable[sqlite3.Row]) -> None:
        """Keep another folder's calls under the same keys."""
        for row in rows:
            columns = dict(row)
            self.keep(tuple(columns.pop(name) for name in _KEY), columns)

    def mark_invalid(self, key: CallKey, why: str) -> None:
        self._db.write(f"UPDATE calls SET invalid = ? WHERE {_AT_KEY}", [why, *key])

    def add_parts(self, parts: Iterable[tuple[str, bytes]]) -> None:
        self._db.write_many("INSERT OR IGNORE INTO parts (hash, body) VALUES (?, ?)", parts)
