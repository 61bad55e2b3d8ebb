"""A clock for time-outs, which stands still while the process is stopped or the machine sleeps.

A time-out is recorded for good, so it must measure time that the work really had. A thread looks at
the clock ten times a second. A long gap between two looks, in which the process used no CPU either,
was a sleep.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

_LOOK_S = 0.1
_SHORTEST_SLEEP_S = 0.5


class _Clock:
    def __init__(self) -> None:
        self.sleeps: list[tuple[float, float]] = []
        """When each ended, in wall time, and how long it was."""
        self._lost_s = 0.0
        self._last: tuple[float, float, float] | None = None
        self._settled = -math.inf, 0.0
        """The last whole look and the time lost by then, for `read`, which takes no lock."""
        self._lock = threading.RLock()  # A signal handler may read the clock too.

    def read(self) -> float:
        """No sleep fits in a short gap since the last look, so then one clock is enough."""
        looked_at, lost_s = self._settled
        steady = time.monotonic()
        return steady - lost_s if steady - looked_at < _SHORTEST_SLEEP_S else self.look()

    def look(self) -> float:
        with self._lock:
            before = self._last
            steady, wall, cpu = self._last = time.monotonic(), time.time(), time.process_time()
            if before is None:
                threading.Thread(target=self._keep_looking, name="clock", daemon=True).start()
                return steady
            # The monotonic clock runs on under SIGSTOP. When the machine sleeps, it may not.
            busy_s = cpu - before[2] + _LOOK_S
            if (idle_s := steady - before[0] - busy_s) > _SHORTEST_SLEEP_S:
                self._lost_s += idle_s
            if (idle_s := wall - before[1] - busy_s) > _SHORTEST_SLEEP_S:
                self.sleeps.append((wall, idle_s))
            self._settled = steady, self._lost_s
            return steady - self._lost_s

    def _keep_looking(self) -> None:
        while True:
            time.sleep(_LOOK_S)
            self.look()

    def after_fork(self) -> None:
        self._last, self._settled, self._lock = None, (-math.inf, 0.0), threading.RLock()


_clock = _Clock()
os.register_at_fork(after_in_child=_clock.after_fork)


def awake_s() -> float:
    """As `time.monotonic`, without the time that was slept."""
    return _clock.read()


def slept_since(moment: float) -> float:
    """The seconds slept since a moment that `time.time` gave."""
    _clock.look()
    return sum(seconds for ended, seconds in _clock.sleeps if ended > moment)


@contextmanager
def move_on_after(seconds: float | None) -> Iterator[anyio.CancelScope]:
    """As `anyio.move_on_after`, counting only the time awake."""
    deadline = math.inf if seconds is None else awake_s() + seconds
    timer: asyncio.TimerHandle | None = None

    def check() -> None:
        nonlocal timer
        if (left_s := deadline - awake_s()) > 0:
            timer = asyncio.get_running_loop().call_later(left_s, check)
        else:
            scope.cancel()

    with anyio.CancelScope() as scope:
        if deadline < math.inf:
            check()
        try:
            yield scope
        finally:
            if timer is not None:
                timer.cancel()
