"""Stopping a run without losing a call that is under way."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import time
from typing import NoReturn

from hubbub.actors.protocol import Key
from hubbub.errors import HubbubError

# How long a run goes on, with nothing in flight, for other agents to ask for approval too.
_QUIET_LOOKS, _LOOK_S = 4, 0.1


async def forever() -> NoReturn:
    while True:
        await asyncio.get_running_loop().create_future()


class Shutdown:
    def __init__(self) -> None:
        self.stopped: asyncio.Future[HubbubError] = asyncio.get_running_loop().create_future()
        self.held = False
        """Set while a world that was lost or stopped is being cleared away."""
        self.flying = 0
        self.progress = 0
        """Goes up with every new tick and record."""
        self.waiting: dict[Key, tuple[str, float]] = {}
        """What each call is waiting on, and since when."""
        self._landed = 0

    def stop(self, error: HubbubError) -> None:
        """The first reason is the one that is reported."""
        if not self.stopped.done():
            self.stopped.set_result(error)

    async def wait_if_stopping(self) -> None:
        """A call that has not begun when the run stops never does."""
        if self.held or self.stopped.done():
            await forever()

    @contextmanager
    def flight(self) -> Iterator[None]:
        self.flying += 1
        try:
            yield
        finally:
            self.flying -= 1
            self._landed += 1

    async def drain(self) -> None:
        while self.flying:
            await asyncio.sleep(0.01)

    async def park(self, error: HubbubError) -> NoReturn:
        """Stop the run once everyone else has gone as far as they can."""
        # Counted in looks, not seconds: on a busy loop, time passes without anyone's having a turn.
        quiet, before = 0, None
        while quiet < _QUIET_LOOKS:
            await asyncio.sleep(_LOOK_S)
            now = self.progress, self._landed, len(self.waiting)
            quiet, before = quiet + 1 if now == before and not self.flying else 0, now
        raise error

    def wait_on(self, key: Key, what: str) -> None:
        self.waiting[key] = what, self.waiting[key][1] if key in self.waiting else time()
