"""`events.jsonl`: what happened in wall time. Recovery does not need it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any, Literal

from msgspec import json

import hubbub.log as log
from hubbub.masking import mask

EventType = Literal[
    "log",
    "status",
    "error",
    "tool_start",
    "tool_result",
    "thinking",
    "progress",
    "trace_span",
    "phase_boundary",
]
Event = dict[str, Any]
Listener = Callable[[Event], object]


def span_id(*place: object) -> str:
    """A span is named by where it is, so hosts agree on parents without being told."""
    return "/".join(["run", *map(str, place)])


class Events:
    """Without a folder, events go to the listeners alone.

    A warning is printed if the caller has given no listener.
    """

    def __init__(self, folder: Path | None, listeners: list[Listener]) -> None:
        self.listeners, self.unheard = listeners, not listeners
        self._file = None
        if folder is not None:
            with suppress(OSError):
                self._file = (folder / "events.jsonl").open("a+b", buffering=0)
                # A writer that was killed may have left half a line.
                if self._file.tell() and self._file.seek(-1, 2) >= 0 and self._file.read() != b"\n":
                    self._file.write(b"\n")

    def emit(self, type: EventType, **fields: Any) -> None:
        self.send({"time": time(), "type": type, **fields})
        if self.unheard and fields.get("level") == "warning":
            log.warning(fields["message"])

    def send(self, event: Event, *, keep: bool = True, tell: bool = True) -> None:
        """`keep` writes it to the file, and `tell` hands it to the listeners."""
        # A full disk is the journal's to report, and a listener may get what is not JSON.
        with suppress(OSError, UnicodeError, TypeError):
            if (line := mask(plain := json.encode(event))) is not plain:
                event = json.decode(line)
            if keep and self._file is not None:
                self._file.write(line + b"\n")
        for listener in self.listeners if tell else ():
            listener(event)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
