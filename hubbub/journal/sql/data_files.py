"""The `data_files` table: the files that an episode's own code has read."""

from typing import NamedTuple

from hubbub.journal.sql.table import Table

COPIES = "source/data-files"
SET_UP = -1
"""The tick of a file that was read before the first."""


class DataFile(NamedTuple):
    """`path` is as the scenario gave it, so a relative one follows the working folder.

    An absolute one is also kept relative to the scenario's file and to the working folder, since
    on another machine the code will work it out from one of those.
    """

    path: str
    from_code: str | None
    from_cwd: str | None
    sha256: str
    size: int
    tick: int

    @property
    def copy(self) -> str:
        """Where a run folder has its bytes, if it kept them."""
        return f"{COPIES}/{self.sha256[:16]}/{self.path.rpartition('/')[2]}"


_COLUMNS = ", ".join(DataFile._fields)


class DataFileRows(Table):
    def of(self, episode: int) -> list[DataFile]:
        sql = f"SELECT {_COLUMNS} FROM data_files WHERE episode = ? ORDER BY path"
        return [DataFile(*row) for row in self._db.query(sql, [episode])]

    def in_use(self) -> list[DataFile]:
        """Those of the last attempt at every episode that has got past reading them."""
        sql = (
            f"SELECT DISTINCT {_COLUMNS} FROM data_files JOIN episodes ON episode = number"
            " WHERE number IN (SELECT max(number) FROM episodes GROUP BY cell)"
            " AND (max(tick, 0) < ticks OR status = 'finished') ORDER BY episode"
        )
        return [DataFile(*row) for row in self._db.query(sql)]

    def note(self, episode: int, file: DataFile) -> None:
        """The same bytes keep the tick in which they were first read."""
        self._db.write(
            f"INSERT INTO data_files (episode, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (episode, path) DO UPDATE SET"
            " sha256 = excluded.sha256, size = excluded.size, tick = excluded.tick"
            " WHERE sha256 != excluded.sha256 OR excluded.tick < tick",
            [episode, *file],
        )

    def forget(self, episode: int, path: str) -> None:
        self._db.write("DELETE FROM data_files WHERE episode = ? AND path = ?", [episode, path])

    def forget_from(self, episode: int, tick: int) -> None:
        """Ticks that were not kept are played again, and note anew what they read."""
        self._db.write("DELETE FROM data_files WHERE episode = ? AND tick >= ?", [episode, tick])
