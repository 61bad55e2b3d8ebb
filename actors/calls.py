"""Makes one turn's concurrent calls return in the order of issue, however long each takes."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from time import time
from typing import Any, TypeVar

from hubbub.errors import BadInput

T = TypeVar("T")

# Enough passes of the event loop for an agent's nested tasks to reach their next calls.
_PASSES = 12

_inside: ContextVar["Calls | None"] = ContextVar("inside", default=None)


class Calls:
    def __init__(self, running: set[asyncio.Task[Any]]) -> None:
        self.began = time()
        self.issued = 0
        self.spans = 0
        self.free = 0
        self.open = 0
        """How many calls have not returned to the agent."""
        self.waited_s = 0.0
        self._waiting_since = 0.0
        self._last: asyncio.Future[None] | None = None
        self._tasks: list[asyncio.Task[Any]] = []
        self._running = running

    @property
    def waiting(self) -> bool:
        return self.open > 0 or not all(task.done() for task in self._tasks)

    async def make(
        self, work: Callable[[int], Coroutine[Any, Any, T]], then: Callable[[], None] | None = None
    ) -> T:
        """Start `work` now. Run `then` and return once every earlier call has returned.

        The work is finished even if the agent stops waiting, so that what is recorded never
        depends on timing.
        """
        if _inside.get() is self:
            raise BadInput(
                "A check or a tool cannot ask or call through the turn that is waiting for it.",
                "Make that call in the step, before or after.",
            )
        loop = asyncio.get_running_loop()
        previous, returned = self._last, loop.create_future()
        self._last = returned
        task = loop.create_task(self._run(work, self.issued))
        self.issued += 1
        self._tasks.append(task)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        if not self.open:
            self._waiting_since = time()
        self.open += 1
        try:
            result, error = await asyncio.shield(task)
            if previous is not None and not previous.done():
                await asyncio.shield(previous)
            await self._settle()
            if then is not None:
                then()
        finally:
            self.open -= 1
            if not self.open:
                self.waited_s += time() - self._waiting_since
            if previous is None or previous.done():
                returned.set_result(None)
            else:
                previous.add_done_callback(lambda _: returned.set_result(None))
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    async def finish(self) -> None:
        """Wait for calls that the step left behind."""
        if self.waiting:
            await asyncio.wait([*self._tasks, *([self._last] if self._last else [])])
            await self._settle()

    async def _run(
        self, work: Callable[[int], Coroutine[Any, Any, T]], number: int
    ) -> tuple[Any, BaseException | None]:
        _inside.set(self)
        try:
            return await work(number), None
        except (Exception, SystemExit) as error:
            return None, error

    async def _settle(self) -> None:
        seen = -1
        while seen != self.issued:
            seen = self.issued
            for _ in range(_PASSES):
                await asyncio.sleep(0)
