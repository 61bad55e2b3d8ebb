"""Notices the files that an episode's own code reads, in set-up, in hooks and as it is imported."""

import ast
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

import hubbub.auditing as auditing
import hubbub.log as log
from hubbub.actors.protocol import Driver
from hubbub.actors.turn_base import TurnBase
from hubbub.journal.manifest import Code
from hubbub.journal.sql.data_files import COPIES, SET_UP, DataFile
from hubbub.runtime.loading.code import Function, file_of
from hubbub.runtime.loading.data_files import hash_of, named_before_import
from hubbub.runtime.loading.executing import script_of
from hubbub.runtime.loading.notebooks import cells_behind

MAX_FILES = 10_000

_current: ContextVar["Reads | None"] = ContextVar("reads", default=None)


class Reads:
    """What one process has read for one episode. A file that it writes or removes is not data."""

    def __init__(self, episode: int, code_folder: str | None) -> None:
        self.files: dict[str, DataFile] = {}
        self._episode, self._code_folder = episode, code_folder
        self._written: set[str] = set()
        self._driver: Driver | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_driver": None}

    @classmethod
    def at_import(cls, episode: int, function: Function, code: Code) -> "Reads":
        """Begins with what the scenario's modules have read so far."""
        file = file_of(function)
        reads = cls(episode, file and os.path.dirname(file))
        seen = tuple(auditing.early_reads.items())
        cells = cells_behind(function)[1] if file is None else frozenset()
        for path in _read_early(function, code.file, tuple(code.files), cells, seen):
            reads._note(path, SET_UP)
        return reads

    @contextmanager
    def watching(self, driver: Driver | None = None) -> Iterator[None]:
        """With a driver, it is told of each file at once, so that a kill loses none."""
        auditing.listen(["open"], _hear)
        auditing.listen(["os.remove", "os.rename"], _hear_move)
        if driver is not None and driver is not self._driver:
            self._driver = driver
            for file in self.files.values():
                driver.note_read(self._episode, file)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def with_named(self, named: dict[str, str]) -> dict[str, str]:
        """The hashes of what has been read, and of the `named` files that were not written."""
        left = {it: sha for it, sha in named.items() if os.path.abspath(it) not in self._written}
        return left | {file.path: file.sha256 for file in self.files.values()}

    def _note(self, path: str, tick: int) -> None:
        whole, path = os.path.abspath(path), os.path.normpath(path)
        if whole in self._written or _is_private(whole) or (found := hash_of(whole)) is None:
            return
        known = self.files.get(whole)
        if known.sha256 == found[0] if known else len(self.files) >= MAX_FILES:
            return
        starts = (self._code_folder, os.curdir) if os.path.isabs(path) else (None, None)
        from_code, from_cwd = (start and os.path.relpath(whole, start) for start in starts)
        self.files[whole] = file = DataFile(path, from_code, from_cwd, *found, tick)
        if self._driver is not None:
            self._driver.note_read(self._episode, file)

    def _note_write(self, path: str) -> None:
        self._written.add(whole := os.path.abspath(path))
        if (file := self.files.pop(whole, None)) is not None and self._driver is not None:
            self._driver.forget_read(self._episode, file.path)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if (reads := _current.get()) is None:
        return
    path, writes = auditing.opened(arguments)
    if path and writes:
        reads._note_write(path)
    elif auditing.is_data(path) and (frames := auditing.reading_frames()) is not None:
        reads._note(path, _tick_of(frames))


def _hear_move(event: str, arguments: tuple[Any, ...]) -> None:
    """A name that is relative to an open folder, as in `rmtree`, does not say which file it is."""
    if (reads := _current.get()) is not None and arguments[-1] == -1:
        for path in arguments[: 2 if event == "os.rename" else 1]:
            reads._note_write(os.fsdecode(path))


def _tick_of(frames: list[FrameType]) -> int:
    """A thread that a hook has started counts as set-up."""
    for frame in frames:
        if frame.f_code.co_name != "<module>":
            for value in list(frame.f_locals.values()):
                if issubclass(type(value), TurnBase):
                    return int(value._tick)
    return SET_UP


def _is_private(path: str) -> bool:
    """Keys and other programs' settings may change between commands, and are never kept."""
    name, hidden = os.path.basename(path), os.path.expanduser("~/.")
    is_hidden = path.startswith(hidden) and not path.startswith(os.path.join(os.getcwd(), ""))
    return is_hidden or name.startswith(".") or name.endswith(".env") or f"/{COPIES}/" in path


@lru_cache(maxsize=16)
def _read_early(
    function: Function,
    own: str | None,
    names: tuple[str, ...],
    lines: frozenset[tuple[str, int]],
    seen: tuple[tuple[auditing.EarlyRead, tuple[int, ...]], ...],
) -> list[str]:
    """`names` are the scenario's files, `own` among them. A notebook has `lines` instead."""
    file, sources, found = file_of(function), set[str](), list[str]()
    if file is not None and own is not None and file.endswith(own):
        sources = {file.removesuffix(own) + name for name in names}
        found = named_before_import(sources)
        if function.__module__ == "__main__" and seen:
            sources.discard(file)
            lines = _needed_lines(file, function.__qualname__)
    for read, version in seen:
        source = read.source if read.source.startswith("<") else os.path.abspath(read.source)
        if source in sources or (source, read.line) in lines:
            path = read.path if read.cwd == os.getcwd() else os.path.join(read.cwd, read.path)
            if version == auditing.version_of(path):
                found.append(path)
            else:
                log.warning(
                    f"{path} has changed since line {read.line} of {source} read it. The run uses "
                    "what was read, and its folder cannot keep that."
                )
    return found


def _needed_lines(file: str, target: str) -> frozenset[tuple[str, int]]:
    try:
        script = script_of(ast.parse(Path(file).read_bytes()), Path(file).parent)
    except (OSError, SyntaxError, ValueError):  # It has been edited since it began to run.
        return frozenset()
    return frozenset((file, line) for it in script.needed(target) for line in it.lines)
