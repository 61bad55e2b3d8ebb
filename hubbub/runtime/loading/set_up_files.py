"""Notices when a file that an episode's set-up wrote is changed under it by another episode.

Episodes run side by side, so with one name for the file each would read what the last one wrote.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import hubbub.auditing as auditing
from hubbub.runtime.loading.data_files import hash_of

# File times are coarse, so they tell of a change only in a file that has been left for this long.
_SETTLED_NS = 2 * 10**9

_current: ContextVar["SetUpFiles | None"] = ContextVar("set_up_files", default=None)
_running: set["SetUpFiles"] = set()
_turns: list[int] = []
"""On a worker, the descriptor of the lock that it shares with the others on its node."""


@cache
def take_turns_in(folder: Path) -> None:
    """From its first write to its end, a set-up keeps those of other processes from writing."""
    _turns.append(os.open(folder / "set-up.lock", os.O_WRONLY | os.O_CREAT, 0o600))


class SetUpFiles:
    """`on_overwritten` is given the path of one that the episode reads and has not made so."""

    def __init__(self, on_overwritten: Callable[[str], None]) -> None:
        self._on_overwritten = on_overwritten
        self._hashes: dict[str, str | None] = {}
        """As set-up left each file. None if the episode itself may have changed it since."""
        self._written_by_others: set[str] = set()
        self._read: set[str] = set()
        self._is_setting_up = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        auditing.listen(["open"], _hear_open)
        auditing.listen(["os.remove", "os.rename"], _hear_move)
        token = _current.set(self)
        try:
            yield
            # Another process may have written between a check and the read that followed it.
            for path in sorted(self._read):
                self._note_read(path)
        finally:
            _current.reset(token)
            _running.discard(self)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        self._is_setting_up = True
        try:
            yield
            held = _open_files() if self._hashes else set()
            for path in list(self._hashes):
                self._hashes[path] = None if _inode_of(path) in held else _hash_now(path)
        finally:
            self._is_setting_up = False
            for lock in _turns:
                fcntl.flock(lock, fcntl.LOCK_UN)

    def _note_write(self, path: str, *, replaces: bool) -> None:
        for other in list(_running):
            if other is not self and path in other._hashes:
                other._written_by_others.add(path)
        if self._is_setting_up:
            if "__pycache__" not in path and auditing.reading_frames() is not None:
                for lock in _turns:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                self._hashes[path] = None
                _running.add(self)
        elif path in self._hashes and (replaces or self._is_own(path)):
            self._hashes[path] = None
            self._written_by_others.discard(path)
            self._read.discard(path)

    def _note_read(self, path: str) -> None:
        if path in self._hashes and not self._is_setting_up:
            self._read.add(path)
            if not self._is_own(path):
                self._on_overwritten(path)

    def _is_own(self, path: str) -> bool:
        """Another episode may write the same bytes."""
        if (made := self._hashes[path]) is None:
            return path not in self._written_by_others
        return _hash_now(path) == made


def _hear_open(event: str, arguments: tuple[Any, ...]) -> None:
    files = _current.get()
    if files is None or not (_running or files._is_setting_up):
        return
    path, flags = auditing.opened(arguments)[0], arguments[2]
    if path and not flags & (os.O_WRONLY | os.O_TRUNC):
        files._note_read(os.path.abspath(path))
    if path and flags & (os.O_WRONLY | os.O_RDWR):
        files._note_write(os.path.abspath(path), replaces=bool(flags & os.O_TRUNC))


def _hear_move(event: str, arguments: tuple[Any, ...]) -> None:
    if (files := _current.get()) is not None and arguments[-1] == -1:
        for path in arguments[: 2 if event == "os.rename" else 1]:
            files._note_write(os.path.abspath(os.fsdecode(path)), replaces=True)


def _hash_now(path: str) -> str:
    """It is empty if there is no such file."""
    token = _current.set(None)  # This read is not the episode's.
    try:
        if not os.path.isfile(path):
            return ""
        if time.time_ns() - os.stat(path).st_ctime_ns > _SETTLED_NS and (found := hash_of(path)):
            return found[0]
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
    finally:
        _current.reset(token)


def _open_files() -> set[tuple[int, int] | None]:
    """What is written to a file that set-up has left open cannot be seen."""
    with suppress(OSError):
        return {_inode_of(int(name)) for name in os.listdir("/dev/fd")} - {None}
    return set()


def _inode_of(file: str | int) -> tuple[int, int] | None:
    with suppress(OSError):
        found = os.stat(file)
        return found.st_dev, found.st_ino
    return None
