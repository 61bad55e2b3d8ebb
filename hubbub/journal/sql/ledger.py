"""The `ledger` table: every attempt at a model exchange, and what it cost."""

import sqlite3
from collections.abc import Iterable, Iterator
from time import time
from typing import Any

from hubbub.journal.sql.table import CallKey, Table
from hubbub.models.protocol import Tokens


class LedgerRows(Table):
    def any_billed(self) -> bool:
        """Whether any attempt was billed, or may have been."""
        return bool(self._value("SELECT 1 FROM ledger WHERE state != 'failed' LIMIT 1"))

    def open_count(self) -> int:
        return int(self._value("SELECT count(*) FROM ledger WHERE state = 'open'"))

    def surcharges(self) -> dict[str, float]:
        """For each model that has answered, its dearest call that passed its worst case, or 0."""
        rows = self._db.query(
            "SELECT model, max(cost_usd * (cost_usd > reserved_usd + 1e-9)) FROM ledger"
            " WHERE state = 'answered' GROUP BY model"
        )
        return {model: usd or 0.0 for model, usd in rows}

    def unpriced(self) -> list[tuple[int, str, Tokens, bool]]:
        """Each attempt that has no cost: its id, model and tokens, and whether it was batched."""
        rows = self._db.query(
            "SELECT id, model, batch, input_tokens, output_tokens, cache_read_tokens,"
            " cache_write_tokens FROM ledger WHERE cost_usd IS NULL"
        )
        return [(id_, model, Tokens(*n), batch is not None) for id_, model, batch, *n in rows]

    def sent_since(self, moment: float) -> list[sqlite3.Row]:
        """When each unbatched attempt `started`, and its `requests` and `tokens`."""
        return self._db.query(
            "SELECT started, 1 AS requests, input_tokens + output_tokens AS tokens FROM ledger"
            " WHERE started > ? AND batch IS NULL ORDER BY started",
            [moment],
        )

    def last_answers(self) -> Iterator[sqlite3.Row]:
        """The episode, tokens in and out, and cost of the last answer to each call."""
        return self._db.stream(
            "SELECT episode, input_tokens, output_tokens, cost_usd FROM ledger WHERE id IN ("
            " SELECT max(id) FROM ledger WHERE state = 'answered'"
            " GROUP BY episode, tick, agent, number, step)"
        )

    def cost_of_tick(self, episode: int, tick: int) -> float:
        sql = "SELECT total(cost_usd) FROM ledger WHERE episode = ? AND tick = ?"
        return float(self._value(sql, episode, tick))

    def costs_by_ticks(self, episode: int, width: int) -> dict[int, float]:
        """The cost of each run of `width` ticks, by the run's number."""
        sql = "SELECT tick / ?, total(cost_usd) FROM ledger WHERE episode = ? GROUP BY 1"
        return {at: usd for at, usd in self._db.query(sql, [width, episode])}

    def by_month(self) -> list[dict[str, Any]]:
        """What each model was sent in each month of UTC. An open attempt counts as unconfirmed."""
        rows = self._db.query(
            "SELECT strftime('%Y-%m', started, 'unixepoch') AS month, model,"
            " sum(state = 'answered') AS calls, sum(input_tokens) AS input_tokens,"
            " sum(output_tokens) AS output_tokens, total(cost_usd) AS cost_usd,"
            " total(reserved_usd * (state IN ('open', 'unknown'))) AS unconfirmed_usd,"
            " count(*) - count(cost_usd) AS unpriced_calls FROM ledger GROUP BY 1, 2"
        )
        return [dict(row) for row in rows]

    def uncollected(self) -> list[sqlite3.Row]:
        """The attempts that are in a Message Batch whose results have not been read."""
        return self._db.query("SELECT * FROM ledger WHERE state = 'open' AND batch NOT NULL")

    def batches(self) -> set[str]:
        sql = "SELECT DISTINCT batch FROM ledger WHERE batch NOT NULL"
        return {batch for (batch,) in self._db.query(sql)}

    def batch_sent(self, batch: str) -> tuple[float, int]:
        """When a batch's last attempt began, and how many it has."""
        sql = "SELECT max(started), count(*) FROM ledger WHERE batch = ?"
        [(sent, size)] = self._db.query(sql, [batch])
        return sent, size

    def reserve(self, key: CallKey, model: str, usd: float) -> int:
        """Returns the attempt's id."""
        return self._db.write(
            "INSERT INTO ledger (episode, tick, agent, number, step, model, started, reserved_usd)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [*key, model, time(), usd],
        )

    def settle(
        self, id_: int, tokens: Tokens, *, answered: bool, cost_usd: float | None, saved_usd: float
    ) -> None:
        counts = tokens.input, tokens.output, tokens.cache_read, tokens.cache_write
        self._db.write(
            "UPDATE ledger SET state = ?, input_tokens = ?, output_tokens = ?,"
            " cache_read_tokens = ?, cache_write_tokens = ?, cost_usd = ?, cache_saved_usd = ?"
            " WHERE id = ?",
            ["answered" if answered else "failed", *counts, cost_usd, saved_usd, id_],
        )

    def mark_unknown(self, id_: int) -> None:
        self._db.write("UPDATE ledger SET state = 'unknown' WHERE id = ?", [id_])

    def set_costs(self, costs: Iterable[tuple[int, float]]) -> None:
        sql = "UPDATE ledger SET cost_usd = ?2, reserved_usd = ?2 WHERE id = ?1"
        self._db.write_many(sql, costs)

    def put_in_batch(self, batch: str, ids: Iterable[int]) -> None:
        sql = "UPDATE ledger SET batch = ? WHERE id = ?"
        self._db.write_many(sql, [(batch, id_) for id_ in ids])
