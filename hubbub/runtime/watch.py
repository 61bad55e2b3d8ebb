"""Sees, from another thread, who is acting in a process and who has been at it too long."""

import asyncio
import sys
import threading
from itertools import islice
from time import monotonic, time
from types import FrameType

from msgspec import Struct

from hubbub.actors.chair import Chair
from hubbub.actors.door import Door
from hubbub.actors.host import Host
from hubbub.errors import Pause

BEAT_S = 0.1
_LISTED = 50


class Sighting(Struct):
    """Agents are named with their episodes."""

    processing: list[tuple[int, str]]
    blocking: tuple[int, str] | None = None
    """Whose code is keeping the event loop from running."""
    overdue: tuple[int, str] | None = None


def too_slow(name: str, deadline_s: float) -> Pause:
    return Pause(
        f"{name} has been busy for more than {deadline_s:g} s in one tick.",
        "Mend it, or raise --tick-deadline; then resume.",
        "tick_deadline",
    )


class Watch:
    """Make it on the event loop that it is to watch."""

    def __init__(self, deadline_s: float) -> None:
        self.watched: set[Host | Chair] = set()
        self.thread = threading.get_ident()
        self._deadline_s = deadline_s
        self._loop = asyncio.get_running_loop()
        self._suspect: tuple[tuple[int, str, int], float] | None = None
        self._beat()

    def close(self) -> None:
        self._timer.cancel()

    def look(self) -> Sighting:
        now = monotonic()
        door = self.acting() if now - self._last_beat > 5 * BEAT_S else None
        if door is not None:
            # A tick of a million quick steps also holds the loop, and is nobody's fault.
            who = (*_named(door), door._tick)
            if self._suspect is None or self._suspect[0] != who:
                self._suspect = who, now
                return Sighting([who[:2]])
            late = now - self._suspect[1] > self._deadline_s - 5 * BEAT_S
            return Sighting([who[:2]], who[:2], who[:2] if late else None)
        self._suspect = None
        busy: list[tuple[Door, float]] = []
        for watched in list(self.watched):
            if isinstance(watched, Host):
                busy += [(step.turn, step.began) for step in list(watched.stepper.underway)]
            elif underway := watched.underway:
                busy.append(underway)
        own = [(d, began) for d, began in busy if not (d._calls and d._calls.waiting)]
        sighting = Sighting([_named(door) for door, _ in islice(own, _LISTED)])
        if now - self._last_beat <= 5 * BEAT_S:
            for door, began in own:
                if time() - began - (door._calls.waited_s if door._calls else 0) > self._deadline_s:
                    sighting.overdue = _named(door)
        return sighting

    def acting(self, frame: FrameType | None = None) -> Door | None:
        """The turn or tick of the hook that is running on the loop's thread."""
        frame = frame or sys._current_frames().get(self.thread)
        while frame is not None:
            if frame.f_globals.get("__name__") in ("hubbub.actors.stepping", "hubbub.actors.chair"):
                door = frame.f_locals.get("turn") or frame.f_locals.get("tick")
                if isinstance(door, Door):
                    return door
            elif frame.f_code.co_flags & 0x80:  # A coroutine that a hook started as its own task.
                for value in list(frame.f_locals.values()):
                    if issubclass(type(value), Door) and value._out is not None:
                        return value  # type: ignore[no-any-return]
            frame = frame.f_back
        return None

    def _beat(self) -> None:
        self._last_beat = monotonic()
        self._timer = self._loop.call_later(BEAT_S, self._beat)


def _named(door: Door) -> tuple[int, str]:
    return door._scene.setup.episode, door._seat.name
