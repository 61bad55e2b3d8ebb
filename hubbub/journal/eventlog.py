"""Reads `events.jsonl`, from either end or as it grows. Torn lines are passed over."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from hubbub.journal.events import Event

_BLOCK = 1 << 16
_POLL_S = 0.1

_decode = msgspec.json.Decoder(Event).decode


def read_events(
    folder: Path, *, start: int = 0, follow: Callable[[], bool] | None = None
) -> Iterator[Event]:
    """Events in the order written, from a byte offset. Waits for more while `follow()` holds."""
    while True:
        # Asked first, so that whatever a run wrote before it ended is read.
        more = follow is not None and follow()
        if (file := _open(folder)) is not None:
            with file:
                file.seek(start)
                for line in file:
                    if more and not line.endswith(b"\n"):
                        break
                    start += len(line)
                    if (event := _parse(line)) is not None:
                        yield event
        if not more:
            return
        time.sleep(_POLL_S)


def events_after(folder: Path, start: int) -> list[tuple[int, Event]]:
    """Some of the next events after a byte offset, each with the offset after it."""
    found: list[tuple[int, Event]] = []
    if (file := _open(folder)) is not None:
        with file:
            at = file.seek(start)
            for line in file:
                if not line.endswith(b"\n") or (found and at - start > _BLOCK):
                    break
                at += len(line)
                if (event := _parse(line)) is not None:
                    found.append((at, event))
    return found


def latest_events(folder: Path, *, end: int | None = None) -> Iterator[Event]:
    """Events from the last, or from a byte offset, to the first."""
    return (event for line in _lines_back(folder, end) if (event := _parse(line)) is not None)


def end_of_events(folder: Path) -> int:
    """The offset after the last whole line."""
    if (file := _open(folder)) is None:
        return 0
    with file:
        at = file.seek(0, 2)
        while at:
            size = min(at, _BLOCK)
            at = file.seek(at - size)
            if (found := file.read(size).rfind(b"\n")) >= 0:
                return at + found + 1
    return 0


def event_filter(
    *,
    types: Iterable[str] = (),
    agents: Iterable[str] = (),
    episode: int | None = None,
    tick: int | None = None,
    alerts: bool = False,
) -> Callable[[Event], bool]:
    wanted = {"type": list(types), "agent": list(agents)}
    wanted_numbers = {"episode": episode, "tick": tick}
    return lambda event: (
        (not alerts or "alert" in event)
        and all(not among or event.get(name) in among for name, among in wanted.items())
        and all(it is None or event.get(name) == it for name, it in wanted_numbers.items())
    )


def _open(folder: Path) -> BinaryIO | None:
    path = folder / "events.jsonl"
    try:
        return path.open("rb") if path.is_file() else None
    except OSError:
        return None


def _lines_back(folder: Path, end: int | None) -> Iterator[bytes]:
    if (file := _open(folder)) is None:
        return
    with file:
        at, rest = file.seek(0, 2) if end is None else end, b""
        while at:
            size = min(at, max(_BLOCK, len(rest)))
            at = file.seek(at - size)
            rest, *lines = (file.read(size) + rest).split(b"\n")
            yield from reversed(lines)
        yield rest


def _parse(line: bytes) -> Event | None:
    try:
        event = _decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    whole = isinstance(event.get("type"), str) and isinstance(event.get("time"), int | float)
    return event if whole else None
