"""The `episodes` table. `RunFolder.episodes` gives whole episodes."""

import json
from collections.abc import Iterator
from typing import Any

from hubbub.journal.sql.table import Table

# Selects the episodes that no later attempt has replaced.
LATEST = "number IN (SELECT max(number) FROM episodes GROUP BY cell)"


class EpisodeRows(Table):
    def any_finished(self) -> bool:
        return bool(self._value("SELECT 1 FROM episodes WHERE status = 'finished' LIMIT 1"))

    def labelled(self, name: str) -> Iterator[tuple[int, Any]]:
        """Each episode's number, in order, with one entry of its label."""
        sql = "SELECT number, json_extract(label, ?) FROM episodes ORDER BY number"
        return ((number, value) for number, value in self._db.stream(sql, [f"$.{name}"]))

    def standings(self) -> Iterator[tuple[str, dict[str, int], int, int]]:
        """For last attempts of like status and validity: those, their failures, and how many."""
        for status, validity, failures, count in self._db.query(
            "SELECT status, validity, sum(failures), count(*) FROM episodes"
            f" WHERE {LATEST} GROUP BY status, validity"
        ):
            yield status, json.loads(validity), failures, count

    def keep_pace(self, episode: int, pace: dict[str, Any]) -> None:
        self._db.write("UPDATE episodes SET pace = ? WHERE number = ?", [json.dumps(pace), episode])

    def keep_roster(self, episode: int, roster: bytes, agents: int) -> None:
        sql = "UPDATE episodes SET roster = ?, agents = ? WHERE number = ?"
        self._db.write(sql, [roster, agents, episode])

    def keep_progress(
        self,
        episode: int,
        *,
        ticks: int,
        agents: int,
        digest: str | None,
        failures: int,
        validity: dict[str, int],
    ) -> None:
        self._db.write(
            "UPDATE episodes SET ticks = ?, agents = ?, digest = ?, failures = ?, validity = ?"
            " WHERE number = ?",
            [ticks, agents, digest, failures, json.dumps(validity), episode],
        )
