"""The pipe over which a job's process asks the server for money, for its turn at a model, and
for Ray."""

import asyncio
import json
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from hubbub.errors import Pause
from hubbub.runtime.pacing.pace import Need, Outcome, Place
from hubbub.service.jobs.month import MonthlyBudget
from hubbub.service.jobs.shared_pace import JobAttempt, SharedPace
from hubbub.service.jobs.shared_ray import LentRay, SharedRay


class JobEnd:
    """The runtime's `SharedLimits`, in a job's process.

    When the server goes, no question is answered. The job then stops as after Ctrl-C, and so
    records the calls that are in flight.
    """

    def __init__(self, pipe: Connection, capped: bool) -> None:
        self.capped = capped
        self._pipe, self._sending = pipe, threading.Lock()
        self._numbers = count()
        self._asked: dict[int, Future[Any]] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def ray(self) -> LentRay:
        """Blocks until the server's private Ray is up."""
        if isinstance(answer := self._question("ray").result(), str):
            raise RuntimeError(answer)
        return LentRay(*answer)

    def line_to(self, model: str) -> "_SharedLine":
        return _SharedLine(self, model)

    async def reserve(self, model: str, usd: float, least_usd: float, batch: bool) -> float:
        def undo(held: float) -> None:
            self.settle(model, held, 0.0, None)

        return float(await self.ask("reserve", model, usd, least_usd, batch, undo=undo))

    def settle(self, model: str, usd: float, cost_usd: float, surcharge_usd: float | None) -> None:
        self.tell("settle", model, usd, cost_usd, surcharge_usd)

    def tell(self, method: str, *arguments: object) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send((method, arguments))

    async def ask(self, method: str, *arguments: object, undo: Callable[[Any], None]) -> Any:
        """`undo` gives back what is granted to a caller that has been cancelled."""
        answer = self._question(method, *arguments)

        def give_back(_: object) -> None:
            if not isinstance(granted := answer.result(), Pause):
                undo(granted)

        try:
            granted = await asyncio.wrap_future(answer)
        except asyncio.CancelledError:
            answer.add_done_callback(give_back)
            raise
        if isinstance(granted, Pause):
            raise granted
        return granted

    def _question(self, method: str, *arguments: object) -> Future[Any]:
        number = next(self._numbers)
        answer = self._asked[number] = Future()
        answer.set_running_or_notify_cancel()
        self.tell(method, number, *arguments)
        return answer

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, answer = self._pipe.recv()
                self._asked.pop(number).set_result(answer)
        os.kill(os.getpid(), signal.SIGTERM)


class _SharedLine:
    """Stands for the server's line of calls to one model, as it was when last heard of."""

    def __init__(self, end: JobEnd, model: str) -> None:
        self._end, self._model = end, model
        self._numbers: dict[Place, int] = {}
        self.is_pressed, self._allowed = False, 1

    def allows(self, timeout_s: float) -> int:
        return self._allowed

    async def enter(self, need: Need) -> Place:
        number, self._allowed, self.is_pressed = await self._end.ask(
            "enter", self._model, need, undo=lambda it: self._end.tell("leave", it[0], None)
        )
        self._numbers[place := Place(need)] = number
        return place

    def send(self, place: Place) -> None:
        self._end.tell("sent", self._numbers[place])

    def leave(self, place: Place, outcome: Outcome | None) -> None:
        self._end.tell("leave", self._numbers.pop(place), outcome)


class ServerEnd:
    """Answers one job's process. Each public method is a message that the job may send."""

    def __init__(
        self, job_id: str, budget: MonthlyBudget, turns: SharedPace, ray: SharedRay
    ) -> None:
        self._job_id, self._budget, self._turns, self._ray = job_id, budget, turns, ray
        self._open: dict[int, JobAttempt] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.send: Callable[[object], None] = lambda message: None
        self.result: dict[str, Any] | None = None

    def __call__(self, message: tuple[str, tuple[Any, ...]]) -> None:
        getattr(self, message[0])(*message[1])

    def ready(self) -> None:
        self.send("go")

    def reserve(self, number: int, model: str, usd: float, least_usd: float, batch: bool) -> None:
        async def answer() -> None:
            held = await self._budget.reserve(self._job_id, model, usd, least_usd, batch)
            self.send((number, held))

        self._start(answer())

    def settle(self, model: str, usd: float, cost_usd: float, surcharge_usd: float | None) -> None:
        self._budget.settle(self._job_id, model, usd, cost_usd, surcharge_usd)

    def enter(self, number: int, model: str, need: Need) -> None:
        async def hold() -> None:
            async with self._turns.hold(model, need) as turn:
                self._open[number] = turn
                self.send(
                    (number, (number, turn.pace.allows(need.timeout_s), turn.pace.is_pressed))
                )
                await turn.ended.wait()

        self._start(hold())

    def sent(self, number: int) -> None:
        self._open[number].send()

    def leave(self, number: int, outcome: Outcome | None) -> None:
        self._open.pop(number).end(outcome)

    def ray(self, number: int) -> None:
        async def answer() -> None:
            self.send((number, await self._ray.lend()))

        self._start(answer())

    def done(self, document: str) -> None:
        self.result = json.loads(document)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
