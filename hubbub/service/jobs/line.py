"""The line over which a job's process asks the server for money and for its turn at a model."""

import asyncio
import faulthandler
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
from hubbub.runtime.session.session import GRACE_S
from hubbub.service.jobs.month import MonthlyBudget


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

    async def reserve(self, model: str, usd: float, least_usd: float, batch: bool) -> float:
        def undo(held: float) -> None:
            self.settle(model, held, 0.0, False)

        return float(await self._ask("reserve", model, usd, least_usd, batch, undo=undo))

    def settle(self, model: str, usd: float, cost_usd: float, answered: bool) -> None:
        self.tell("settle", model, usd, cost_usd, answered)

    def tell(self, method: str, *arguments: object) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send((method, arguments))

    async def _ask(self, method: str, *arguments: object, undo: Callable[[Any], None]) -> Any:
        """`undo` gives back what is granted to a caller that has been cancelled."""
        number = next(self._numbers)
        answer = self._asked[number] = Future()
        answer.set_running_or_notify_cancel()
        self.tell(method, number, *arguments)
        try:
            granted = await asyncio.wrap_future(answer)
        except asyncio.CancelledError:
            answer.add_done_callback(lambda _: isinstance(it := answer.result(), Pause) or undo(it))
            raise
        if isinstance(granted, Pause):
            raise granted
        return granted

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, answer = self._pipe.recv()
                self._asked.pop(number).set_result(answer)
        # The next server waits for this process, so it must end even if its code will not stop.
        faulthandler.dump_traceback_later(GRACE_S + 5, exit=True)
        os.kill(os.getpid(), signal.SIGTERM)


class ServerEnd:
    """Answers one job's process. Each public method is a message that the job may send."""

    def __init__(self, job_id: str, budget: MonthlyBudget) -> None:
        self._job_id, self._budget = job_id, budget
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

    def settle(self, model: str, usd: float, cost_usd: float, answered: bool) -> None:
        self._budget.settle(self._job_id, model, usd, cost_usd, answered)

    def done(self, document: str) -> None:
        self.result = json.loads(document)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
