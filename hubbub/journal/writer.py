"""The one writer of a run folder.

Writes join an open transaction, which is committed on the event loop's next pass. So whatever
arrives together shares one sync to disk.
"""

import asyncio
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput, Pause
from hubbub.journal import lock, schema
from hubbub.journal.manifest import FORMAT, Manifest, Plan, read_manifest, write_manifest
from hubbub.journal.reader import RunFolder
from hubbub.masking import mask_text

OWN_FILES = ("manifest.json", "journal.db", "events.jsonl", "checkpoints", "source")


def cannot_write(folder: Path, error: Exception) -> Pause:
    return Pause(
        f"Cannot write to {folder}: {error}.",
        f"Make room on the disk, then: hubbub resume {folder}",
        "disk_full",
    )


class Journal(RunFolder):
    def __init__(self, path: Path, held: int | None = None) -> None:
        read_manifest(path)
        self._lock = lock.acquire(path) if held is None else held
        self._awaiting: list[asyncio.Future[None]] | None = None
        """Those who wait for the commit that is due. None when none is due."""
        self.broken: Pause | None = None
        self._made: list[Path] = []
        try:
            with RunFolder(path) as folder:
                folder.check()
            super().__init__(path)
            # By way of MEMORY: a kill during the change must not leave a rollback journal, which
            # no reader could open the folder with.
            if self.db.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                self.db.execute("PRAGMA journal_mode = MEMORY")
                self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA synchronous = FULL")
            self.revise(format=FORMAT)  # First, so that no earlier version writes here again.
            schema.upgrade(self.db)
            # Whatever was in flight when the last writer died may have been billed.
            self.write("UPDATE ledger SET state = 'unknown' WHERE state = 'open' AND batch IS NULL")
        except BaseException as error:
            if hasattr(self, "db"):
                self.db.close()
            os.close(self._lock)
            if isinstance(error, sqlite3.Error | Pause):
                raise _unwritable(path, error) from None
            raise

    @classmethod
    def create(cls, path: Path, manifest: Manifest, first: Plan | None, cell: str) -> "Journal":
        """The manifest is written last, so a folder that has one can be resumed."""
        made = [folder for folder in (path, *path.parents) if not folder.exists()]
        try:
            path.mkdir(parents=True, exist_ok=True)
            held = lock.acquire(path)
        except OSError as error:
            raise _unwritable(path, error) from None
        try:
            if _was_cut_off_at_birth(path):
                _remove(path, [])
            _check_unused(path)
        except BadInput:
            os.close(held)
            raise
        try:
            with closing(sqlite3.connect(path / "journal.db")) as db:
                db.executescript(f"BEGIN; {schema.script()}")
                if first is not None:
                    db.execute(_ADD_EPISODE, _episode_row(cell, 0, first, {}))
                db.commit()
            write_manifest(path, manifest)
            os.fsync(held)
        except (OSError, sqlite3.Error) as error:
            _remove(path, made)
            os.close(held)
            raise _unwritable(path, error) from None
        try:
            journal = cls(path, held)
        except BadInput:
            _remove(path, made)
            raise
        journal._made = made
        return journal

    @property
    def is_live(self) -> bool:
        return False  # Its own open reservations count against it.

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path / "journal.db", check_same_thread=False)

    def _fit_schema(self) -> None:
        """A writer upgrades the journal itself, once it is in WAL mode."""

    def write(self, sql: str, values: Sequence[object] = ()) -> int:
        """Returns the new row's id."""
        return self._change(self.db.execute, sql, _masked(values)).lastrowid or 0

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._change(self.db.executemany, sql, map(_masked, rows))

    async def durable(self) -> None:
        """Returns when all that has been written is on disk."""
        if self._awaiting is not None:
            self._awaiting.append(committed := asyncio.get_running_loop().create_future())
            await committed
        if self.broken:
            raise self.broken

    def commit(self) -> None:
        awaiting, self._awaiting = self._awaiting, None
        try:
            if not self.broken:
                self.db.commit()
        except sqlite3.ProgrammingError:  # Closed since the commit was scheduled.
            pass
        except sqlite3.Error as error:
            self._break(error)
        for committed in awaiting or ():
            if not committed.done() and not committed.get_loop().is_closed():
                committed.set_result(None)

    def add_episode(self, cell: str, attempt: int, plan: Plan, label: dict[str, Any]) -> int:
        return self.write(_ADD_EPISODE, _episode_row(cell, attempt, plan, label))

    def replan(self, episode: int, plan: Plan) -> None:
        self.write(
            "UPDATE episodes SET plan = ? WHERE number = ?", [plan.model_dump_json(), episode]
        )

    def close_episode(
        self,
        episode: int,
        status: str,
        error: dict[str, str] | None,
        reason: str | None = None,
        outcome: Any = None,
        setup_s: float = 0.0,
        run_s: float = 0.0,
    ) -> None:
        self.write(
            "UPDATE episodes SET status = ?, error = ?, reason = ?, outcome = ?, setup_s = ?,"
            " run_s = ? WHERE number = ?",
            [status, json.dumps(error), reason, json.dumps(outcome), setup_s, run_s, episode],
        )

    def revise(self, **changes: Any) -> None:
        """Change the manifest."""
        revised = self.manifest.model_copy(update=changes)
        if revised != self.manifest:
            try:
                write_manifest(self.path, revised)
            except OSError as error:
                raise cannot_write(self.path, error) from None
            self.manifest = revised

    def inherit(self, parent: RunFolder, source: int, episode: int, ticks: int) -> None:
        """Copy another episode's first ticks and their calls. Nothing of them is charged here."""
        self._copy("ticks", parent, source, episode, ticks)
        self.inherit_calls(parent, source, episode, ticks)
        for table, marks in (("classes", "?, ?, ?, ?"), ("parts", "?, ?")):
            rows = parent.stream(f"SELECT * FROM {table}")
            self.write_many(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", map(tuple, rows))
        for file in parent.data_file_rows.of(source):
            if file.tick < ticks:
                self.data_file_rows.note(episode, file)
        roster = parent.query("SELECT roster FROM episodes WHERE number = ?", [source])[0][0]
        self.write(
            "UPDATE episodes SET roster = ?, ticks = ? WHERE number = ?", [roster, ticks, episode]
        )

    def inherit_calls(self, parent: RunFolder, source: int, episode: int, ticks: int) -> None:
        """Copy the calls of another episode's first ticks, whose parts this folder must have."""
        for table in ("calls", "orders"):
            self._copy(table, parent, source, episode, ticks)
        self.write("UPDATE calls SET source = 'inherited' WHERE episode = ?", [episode])

    def _copy(self, table: str, parent: RunFolder, source: int, episode: int, ticks: int) -> None:
        rows = parent.stream(
            f"SELECT * FROM {table} WHERE episode = ? AND tick < ?", [source, ticks]
        )
        marks = ", ".join("?" * len(parent.query(f"PRAGMA table_info({table})")))
        self.write_many(f"INSERT INTO {table} VALUES ({marks})", ((episode, *r[1:]) for r in rows))

    def close(self) -> None:
        """Leaves one file, which can be read from a read-only disk."""
        self.commit()
        with suppress(sqlite3.Error):  # A reader that is still attached keeps the log in place.
            self.db.execute("PRAGMA busy_timeout = 100")
            self.db.execute("PRAGMA journal_mode = MEMORY")
        self.db.close()
        if self._lock >= 0:
            os.close(self._lock)
        self._lock = -1

    def discard(self) -> None:
        """Take back a new folder in which nothing has happened."""
        self.close()
        _remove(self.path, self._made)

    def _change(self, execute: Any, sql: str, values: object) -> sqlite3.Cursor:
        if self.broken:
            raise self.broken
        try:
            cursor: sqlite3.Cursor = execute(sql, values)
        except sqlite3.OperationalError as error:
            raise self._break(error) from None
        if self._awaiting is None:
            with suppress(RuntimeError):  # Without a loop, `commit` or `close` does it.
                asyncio.get_running_loop().call_soon(self.commit)
                self._awaiting = []
        return cursor

    def _break(self, error: Exception) -> Pause:
        self.broken = cannot_write(self.path, error)
        with suppress(sqlite3.Error):
            self.db.rollback()
        return self.broken


_ADD_EPISODE = "INSERT INTO episodes (id, cell, attempt, plan, label) VALUES (?, ?, ?, ?, ?)"


def _masked(values: Sequence[object]) -> Sequence[object]:
    """Text is masked here, and a blob before it is compressed or hashed."""
    whole = "\n".join([value for value in values if type(value) is str])
    if mask_text(whole) is whole:
        return values
    return [mask_text(value) if type(value) is str else value for value in values]


def _episode_row(cell: str, attempt: int, plan: Plan, label: dict[str, Any]) -> list[object]:
    return [f"{cell}-{attempt}", cell, attempt, plan.model_dump_json(), json.dumps(label)]


def _was_cut_off_at_birth(path: Path) -> bool:
    """Whether a kill left a journal that cannot be resumed, and that holds nothing."""
    if not (path / "journal.db").is_file():
        return False
    if (path / "manifest.json").exists():
        try:
            if not (read_manifest(path).parent or {}).get("tick"):
                return False
        except BadInput:
            return False
    elif any(os.path.lexists(path / name) for name in OWN_FILES[2:]):
        return False
    return schema.is_blank(path / "journal.db")


def _check_unused(path: Path) -> None:
    taken = [name for name in OWN_FILES if os.path.lexists(path / name)]
    if "manifest.json" in taken and "journal.db" in taken:
        raise BadInput(
            f"{path} already holds a run.",
            f"Choose another --out, or go on with: hubbub resume {path}",
            "out_exists",
        )
    if taken:
        raise BadInput(f"{path} already holds {taken[0]}.", "Choose another --out.", "out_exists")


def _remove(path: Path, made: list[Path]) -> None:
    for name in (
        *OWN_FILES,
        ".manifest.json.part",
        "journal.db-wal",
        "journal.db-shm",
        "journal.db-journal",
    ):
        shutil.rmtree(path / name, ignore_errors=True)
        (path / name).unlink(missing_ok=True)
    for folder in made:
        with suppress(OSError):
            folder.rmdir()


def _unwritable(path: Path, error: Exception) -> BadInput:
    if isinstance(error, Pause):
        return BadInput(error.message, "Make room on the disk.", "unwritable")
    why = getattr(error, "strerror", None) or error
    return BadInput(
        f"Cannot write to {path}: {why}.",
        "Use a folder that you can write to, on a disk with room.",
        "unwritable",
    )
