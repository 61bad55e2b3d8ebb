"""Sees, from another thread, who is acting in a process and who has been at it too long."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from inspect import CO_COROUTINE
from itertools import islice
from time import time
from types import FrameType

from msgspec import Struct

import hubbub.actors as actors
from hubbub.actors.hosting.arbiter_host import ArbiterHost
from hubbub.actors.hosting.host import Host
from hubbub.actors.protocol import Key
from hubbub.actors.turn_base import TurnBase
from hubbub.clock import awake_s, slept_since
from hubbub.errors import Pause

BEAT_S = 0.1
_LISTED = 50
_STALLED_S = 5 * BEAT_S

# An episode, a name and a tick.
Acting = tuple[int, str, int]


class Sighting(Struct):
    """Agents are named with their episodes."""

    processing: list[tuple[int, str]]
    blocking: tuple[int, str] | None = None
    """Whose code is keeping the event loop from running."""
    overdue: tuple[int, str] | None = None
    is_busy: bool = False
    """Whether an actor's event loop has had next to no idle time since the look before."""


def too_slow(name: str, deadline_s: float) -> Pause:
    return Pause(
        f"{name} has been busy for more than {deadline_s:g} s in one tick.",
        "Mend it, or raise --tick-deadline; then resume.",
        "tick_deadline",
    )


class Watchdog:
    """Make it on the event loop that it is to watch."""

    def __init__(self, deadline_s: float) -> None:
        self.watched: set[Host | ArbiterHost] = set()
        self.thread = threading.get_ident()
        self._deadline_s = deadline_s
        self._loop = asyncio.get_running_loop()
        self._suspect: tuple[Acting, float] | None = None
        self._beat()

    def close(self) -> None:
        self._timer.cancel()

    @property
    def stalled_s(self) -> float:
        """How long the event loop has not had a turn."""
        return awake_s() - self._last_beat

    def look(self) -> Sighting:
        now, stalled = awake_s(), self.stalled_s > _STALLED_S
        if stalled and (who := self._acting()) is not None:
            # A tick of a million quick steps also holds the loop, and is nobody's fault.
            if self._suspect is None or self._suspect[0] != who:
                self._suspect = who, now
                return Sighting([who[:2]])
            late = now - self._suspect[1] > self._deadline_s - _STALLED_S
            return Sighting([who[:2]], who[:2], who[:2] if late else None)
        self._suspect = None
        busy: list[tuple[TurnBase, float]] = []
        for watched in list(self.watched):
            if isinstance(watched, Host):
                busy += [(step.turn, step.began) for step in list(watched.stepper.underway)]
            elif underway := watched.underway:
                busy.append(underway)
        own = [(d, began) for d, began in busy if not (d._calls and d._calls.waiting)]
        sighting = Sighting([_named(turn) for turn, _ in islice(own, _LISTED)])
        if not stalled:
            for turn, began in own:
                busy_s = time() - began - (turn._calls.waited_s if turn._calls else 0)
                if busy_s > self._deadline_s and busy_s - slept_since(began) > self._deadline_s:
                    sighting.overdue = _named(turn)
        return sighting

    def is_in_hook(self) -> bool:
        """Whether the loop's thread is in a user's code, or a host's, and not in the driver's."""
        return self._acting() is not None or any(map(_is_hosts, self._stack()))

    def _acting(self) -> Acting | None:
        """Whose hook is running on the loop's thread."""
        for watched in list(self.watched):
            if (name := watched.state.reporting) is not None:
                return watched.state.setup.episode, name, -1
        for frame in self._stack():
            # A hook may have started a coroutine as a task of its own.
            if not (_is_hosts(frame) or frame.f_code.co_flags & CO_COROUTINE):
                continue
            values = dict(frame.f_locals)
            for value in values.values():
                if issubclass(type(value), TurnBase) and value._out is not None:
                    return *_named(value), value._tick
                if type(value) is Key and _is_hosts(frame):  # In a check or an async tool.
                    return value.episode, value.agent, value.tick
        return None

    def _stack(self) -> Iterator[FrameType]:
        frame = sys._current_frames().get(self.thread)
        while frame is not None:
            yield frame
            frame = frame.f_back

    def _beat(self) -> None:
        self._last_beat = awake_s()
        self._timer = self._loop.call_later(BEAT_S, self._beat)


def _is_hosts(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(f"{actors.__name__}.")


def _named(turn: TurnBase) -> tuple[int, str]:
    return turn._state.setup.episode, turn._slot.name
