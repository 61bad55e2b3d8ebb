"""Sends the calls that arrive together through Message Batches, and collects them after a crash."""

import asyncio
from typing import TYPE_CHECKING

from hubbub.actors.wire import Key
from hubbub.errors import HubbubError, Pause
from hubbub.journal.events import Events
from hubbub.journal.writer import Journal
from hubbub.models.protocol import BackendError, Reply, Request, Tokens
from hubbub.models.registry import worst_case
from hubbub.runtime.control import Control
from hubbub.runtime.limits import Ledger, Ticket
from hubbub.runtime.settings import Config

if TYPE_CHECKING:
    from hubbub.models.batches import Batches

MAX_ITEMS = 10_000
MAX_TOKENS = 50_000_000
QUIET_S = 0.5
_LONGEST_POLL_S = 30.0

Result = Reply | BackendError


class Batcher:
    """A ledger row holds its batch's id, and the row's own id names the request in the batch."""

    def __init__(
        self, journal: Journal, ledger: Ledger, config: Config, control: Control, events: Events
    ) -> None:
        self._journal, self._ledger, self._config = journal, ledger, config
        self._control, self._events = control, events
        self._client: Batches | None = None
        self._queue: list[tuple[Ticket, Request, int]] = []
        self._tickets: dict[Key, Ticket] = {}
        self._results: dict[int, asyncio.Future[Result]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._submitted: dict[str, list[int]] = {}
        for row in journal.query("SELECT * FROM ledger WHERE state = 'open' AND batch NOT NULL"):
            key = Key(*(row[name] for name in Key._fields))
            self._tickets[key] = Ticket(row["id"], row["model"], row["reserved_usd"], batch=True)
            self._results[row["id"]] = asyncio.get_running_loop().create_future()
            self._submitted.setdefault(row["batch"], []).append(row["id"])

    def takes(self, model: str, key: Key) -> bool:
        wanted = self._config.settings.batch_api and model.startswith("anthropic:")
        return wanted or key in self._tickets

    async def send(self, key: Key, model: str, request: Request) -> tuple[Result, Ticket]:
        """A caller that is cancelled leaves its ticket here for the next run of its tick."""
        self._control.wait_on(key, "a message batch")
        while self._submitted:
            self._start(self._collect(*self._submitted.popitem()))
        if key not in self._tickets:
            worst = worst_case(model, request)
            usd = await self._ledger.room_for(model, worst, batch=True)
            await self._control.clear_to_fly()
            ticket = self._tickets[key] = self._ledger.reserve(key, model, usd, batch=True)
            self._results[ticket.id] = asyncio.get_running_loop().create_future()
            self._queue.append((ticket, request, worst.input))
            if len(self._queue) == 1:
                self._start(self._gather())
        result = await asyncio.shield(self._results[self._tickets[key].id])
        ticket = self._tickets.pop(key)
        del self._results[ticket.id]
        return result, ticket

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if not self._journal.broken:
            for ticket, *_ in self._queue:
                self._ledger.settle(ticket, Tokens())
        if self._client is not None:
            await self._client.aclose()

    def _batches(self) -> "Batches":
        if self._client is None:
            from hubbub.models.batches import Batches

            self._client = Batches(self._config.access)
        return self._client

    def _start(self, work: object) -> None:
        async def guarded() -> None:
            try:
                await work  # type: ignore[misc]
            except HubbubError as error:
                self._control.stop(error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _gather(self) -> None:
        size = 0
        while size != len(self._queue) < MAX_ITEMS:
            size = len(self._queue)
            await asyncio.sleep(QUIET_S)
        if self._control.stopped.done():
            return
        tokens = size = 0
        while size < min(MAX_ITEMS, len(self._queue)) and tokens < MAX_TOKENS:
            tokens, size = tokens + self._queue[size][2], size + 1
        items, self._queue = self._queue[:size], self._queue[size:]
        if self._queue:
            self._start(self._gather())
        ids = [ticket.id for ticket, *_ in items]
        with self._control.flight():
            await self._journal.durable()
            try:
                batch = await self._batches().submit({str(t.id): (t.model, r) for t, r, _ in items})
            except BackendError as error:
                for id_ in ids:
                    self._results[id_].set_result(error)
                return
            self._journal.write_many(
                "UPDATE ledger SET batch = ? WHERE id = ?", [(batch, i) for i in ids]
            )
            await self._journal.durable()
        self._events.emit("log", level="info", message=f"Sent {len(ids)} calls as batch {batch}.")
        await self._collect(batch, ids)

    async def _collect(self, batch: str, ids: list[int]) -> None:
        wait_s, failures = 0.25, 0
        while True:
            try:
                if (results := await self._batches().collect(batch)) is not None:
                    break
                failures = 0
            except BackendError as error:
                failures += 1
                if error.fault == "unknown_model":  # A 404: the batch has expired.
                    results = {}
                    break
                if failures > 8 or error.fault in ("auth", "credit"):
                    fix = f"Then: hubbub resume {self._journal.path}"
                    raise Pause(
                        f"Cannot collect batch {batch}: {error}", fix, error.fault
                    ) from None
            await asyncio.sleep(wait_s)
            wait_s = min(_LONGEST_POLL_S, wait_s * 1.5)
        missing = BackendError("server", f"Batch {batch} has no result for this request.")
        for id_ in ids:
            self._results[id_].set_result(results.get(str(id_), missing))
