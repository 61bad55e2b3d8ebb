"""The `approvals` table: tool calls that wait for a person."""

import json
from collections.abc import Iterable
from time import time

from hubbub.journal.sql.table import CallKey, Table


class ApprovalRows(Table):
    def status(self, id_: str) -> str | None:
        status: str | None = self._value("SELECT status FROM approvals WHERE id = ?", id_)
        return status

    def ask(self, id_: str, key: CallKey, *, tool: str, arguments: object, why: str) -> None:
        self._db.write(
            "INSERT OR IGNORE INTO approvals"
            " (id, episode, tick, agent, tool, arguments, why, asked)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [id_, *key[:3], tool, json.dumps(arguments), why, time()],
        )

    def withdraw(self, ids: Iterable[str]) -> None:
        """Those that have been decided stay."""
        sql = "DELETE FROM approvals WHERE id = ? AND status = 'pending'"
        self._db.write_many(sql, [[id_] for id_ in ids])

    def decide(self, decisions: Iterable[tuple[str, str]]) -> None:
        """Each is an id, and `granted` or `denied`."""
        sql = "UPDATE approvals SET status = ?, decided = ? WHERE id = ?"
        self._db.write_many(sql, [(status, time(), id_) for id_, status in decisions])
