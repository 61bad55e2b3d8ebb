"""Makes one turn's concurrent calls return in the order of issue, however long each takes."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from time import time
from typing import Any, TypeVar

from hubbub.actors.asking.issue_order import IssueOrder
from hubbub.actors.failure import is_failure
from hubbub.errors import BadInput

T = TypeVar("T")

# Enough passes of the event loop for an agent's nested tasks to reach their next calls. Each
# level of nesting takes two or three.
_PASSES = 32
_counted = threading.local()


@dataclass
class _Place:
    """One call's place in its turn's order."""

    calls: "Calls"
    previous: asyncio.Future[None] | None
    abandoned: bool = False

    async def reach(self) -> None:
        """Wait until the earlier calls have returned, and the agent has acted on them."""
        if self.previous is not None and not self.previous.done():
            await asyncio.shield(self.previous)
        await self.calls.settle()


_inside: ContextVar[_Place | None] = ContextVar("inside", default=None)


async def still_wanted() -> bool:
    """Inside a call: wait for its place in the order, before running code of the agent's.

    False if the agent has stopped waiting for the call by then.
    """
    place = _inside.get()
    assert place is not None
    await place.reach()
    return not place.abandoned


class Calls:
    began: float
    issued = 0
    spans = 0
    free = 0
    open = 0
    """How many calls have not returned to the agent."""
    waited_s = 0.0
    _waiting_since = 0.0
    _last: asyncio.Future[None] | None = None
    _tasks: list[asyncio.Task[Any]]

    def __init__(self, running: set[asyncio.Task[Any]], order: IssueOrder) -> None:
        self.order = order
        self.began, self._running, self._tasks = time(), running, []

    @property
    def waiting(self) -> bool:
        return self.open > 0 or not all(task.done() for task in self._tasks)

    async def make(
        self,
        work: Callable[[int], Coroutine[Any, Any, T]],
        then: Callable[[], None] | None = None,
        *,
        ticket: int = -1,
    ) -> T:
        """Start `work` now. Run `then` and return once every earlier call has returned.

        The work is finished even if the agent stops waiting, so that what is recorded never
        depends on timing. The `ticket` is from `order.issue`.
        """
        if (outer := _inside.get()) is not None and outer.calls is self:
            raise BadInput(
                "A check or a tool cannot ask or call through the turn that is waiting for it.",
                "Make that call in the step, before or after.",
            )
        loop = asyncio.get_running_loop()
        previous, returned = self._last, loop.create_future()
        self._last, place = returned, _Place(self, previous)
        task = loop.create_task(_run(work, self.issued, place))
        self.issued += 1
        self._tasks.append(task)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        if not self.open:
            self._waiting_since = time()
        self.open += 1
        is_returned = False
        try:
            result, error = await asyncio.shield(task)
            await place.reach()
            if self.order.follows:
                await self.order.wait_to_return(ticket)
            is_returned = True
            if then is not None:
                then()
        finally:
            self.order.end(ticket, returned=is_returned)
            place.abandoned = True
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
        if self._last is not None and self.waiting:
            began = time()
            await asyncio.wait([*self._tasks, self._last])
            self.waited_s += time() - began
            await self.settle()
        self.order.flush()

    async def settle(self) -> None:
        """Wait until the agent has issued all the calls that it can issue for now."""
        issued = None
        while issued != self.issued:
            issued = self.issued
            await _some_passes()


def _some_passes() -> asyncio.Future[None]:
    """Done after `_PASSES` passes of the loop. One callback counts them for a whole crowd."""
    loop = asyncio.get_running_loop()
    if (waiting := getattr(_counted, "waiting", None)) is None or _counted.loop is not loop:
        waiting = deque([] for _ in range(_PASSES))
        _counted.loop, _counted.waiting = loop, waiting
        loop.call_soon(_count_pass, loop, waiting)
    passed = loop.create_future()
    waiting[-1].append(passed)
    return passed


def _count_pass(
    loop: asyncio.AbstractEventLoop, waiting: deque[list[asyncio.Future[None]]]
) -> None:
    waiting.rotate(-1)
    if due := waiting[-1]:
        waiting[-1] = []
        for passed in due:
            if not passed.done():
                passed.set_result(None)
        if not any(waiting):
            _counted.loop = _counted.waiting = None
            return
    loop.call_soon(_count_pass, loop, waiting)


async def _run(
    work: Callable[[int], Coroutine[Any, Any, T]], number: int, place: _Place
) -> tuple[Any, BaseException | None]:
    _inside.set(place)
    try:
        return await work(number), None
    except BaseException as error:
        if not is_failure(error):
            raise
        return None, error
