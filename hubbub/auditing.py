"""One audit hook for the package, and the files that users' modules read as they are imported.

It starts with `import hubbub`, since a script reads its data before it asks for a run.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

Listener = Callable[[str, tuple[Any, ...]], None]

_MOST_READS = 10_000
_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, "<frozen")
_SYSTEM = tuple(f"/{name}/" for name in ("proc", "sys", "etc", "usr/share", "usr/lib"))
_CODE = (".py", ".pyc", ".so", ".pth")
# What these read is their own business, or has its result recorded.
_OURS: tuple[str, ...] = ("hubbub.runtime", "hubbub.journal", "hubbub.cli", "hubbub.experiments")
_OURS += ("linecache", "asyncio.events")
_RECORDED = ("hubbub.actors.tool", "hubbub.actors.hosting.backends", "hubbub.journal.events")


class EarlyRead(NamedTuple):
    """A file that a statement at the top of a module or a notebook's cell has read."""

    source: str
    line: int
    path: str
    cwd: str


early_reads: dict[EarlyRead, tuple[int, ...]] = {}
"""Each with the `version_of` its file at the time."""
imported_before = frozenset(sys.modules)
"""The modules whose reads came too early to be seen."""

_listeners: dict[str, list[Listener]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    for event in events:
        if listener not in _listeners.setdefault(event, []):
            _listeners[event].append(listener)


def opened(arguments: tuple[Any, ...]) -> tuple[str, bool]:
    """The path in an `open` event, or "" for a descriptor, and whether it is opened to write."""
    place, _, flags = arguments
    path = "" if isinstance(place, int) else os.fsdecode(place)
    return path, bool(flags & (os.O_WRONLY | os.O_RDWR))


def version_of(path: str) -> tuple[int, ...]:
    """Changes when the file does. It is empty for a file that is not there."""
    try:
        it = os.stat(path)
    except (OSError, ValueError):
        return ()
    return it.st_size, it.st_mtime_ns, it.st_ctime_ns


def is_data(path: str) -> bool:
    """Whether a path is a file that is neither code, nor the system's, nor a library's."""
    if path.endswith(_CODE) or not (path.isprintable() and os.path.isfile(path)):
        return False
    whole = os.path.abspath(path)
    return not (whole.startswith(_SYSTEM) or _is_installed(whole))


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def reading_frames() -> list[FrameType] | None:
    """In an `open` event: the frames from the caller out to the runtime.

    None means that Hubbub, a tool, a backend or a library being imported reads for itself.
    """
    frames, is_users = list[FrameType](), False
    for frame in _past_the_hook():
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module in _RECORDED:
            return None
        if module.startswith(_OURS) and not module.endswith(".redirecting"):
            return frames if is_users else None
        if not _is_library(frame):
            is_users = True
        elif code.co_name == "<module>" and not is_users:
            return None
        frames.append(frame)
    return frames


def _past_the_hook() -> Iterator[FrameType]:
    frames = callers()
    for frame in frames:
        if frame.f_code is _hear.__code__:
            yield from frames


def _is_library(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    if module.partition(".")[0] == "hubbub":
        return not module.startswith("hubbub.scenarios")
    return _is_installed(frame.f_code.co_filename)


def _is_installed(path: str) -> bool:
    return path.startswith(_LIBRARIES) or f"-packages{os.sep}" in path


def _note_early_read(event: str, arguments: tuple[Any, ...]) -> None:
    path, writes = opened(arguments)
    if writes or len(early_reads) >= _MOST_READS or not is_data(path):
        return
    for frame in reading_frames() or ():
        if frame.f_code.co_name == "<module>":
            if not _is_library(frame):
                read = EarlyRead(frame.f_code.co_filename, frame.f_lineno, path, os.getcwd())
                early_reads[read] = version_of(path)
            return


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)


listen(["open"], _note_early_read)
sys.addaudithook(_hear)
