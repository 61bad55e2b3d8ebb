"""The `orders` table: in what order a turn's concurrent calls were issued, and how they ended."""

import json
from typing import NamedTuple

from hubbub.journal.sql.table import Table

ISSUED, RETURNED, ABANDONED = range(3)

# An agent's name, and the number of the turn's first call.
TurnKey = tuple[str, int]


class Happening(NamedTuple):
    kind: int
    what: int
    """For an issue, a checksum of the prompt or the tool call. Otherwise which issue has ended."""
    task: int
    """A checksum of the task that issued it."""
    after_s: int
    """The time since the one before."""


class OrderRows(Table):
    def of_tick(self, episode: int, tick: int) -> dict[TurnKey, list[Happening]]:
        sql = "SELECT agent, turn, happenings FROM orders WHERE episode = ? AND tick = ?"
        found: dict[TurnKey, list[Happening]] = {}
        for agent, turn, text in self._db.query(f"{sql} ORDER BY position", [episode, tick]):
            found.setdefault((agent, turn), []).extend(Happening(*it) for it in json.loads(text))
        return found

    def keep(
        self, episode: int, tick: int, turn: TurnKey, position: int, happenings: list[Happening]
    ) -> None:
        """At position 0, they replace what the turn had."""
        if position == 0:
            sql = "DELETE FROM orders WHERE episode = ? AND tick = ? AND agent = ? AND turn = ?"
            self._db.write(sql, [episode, tick, *turn])
        self._db.write(
            "INSERT OR REPLACE INTO orders (episode, tick, agent, turn, position, happenings)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [episode, tick, *turn, position, json.dumps(happenings, separators=(",", ":"))],
        )
