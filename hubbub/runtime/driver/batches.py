"""Sends the calls that arrive together through Message Batches, and collects them after a crash."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any

from hubbub.actors.protocol import Key
from hubbub.errors import Pause
from hubbub.journal.events import Events
from hubbub.journal.writer import Journal
from hubbub.models.protocol import BackendError, Reply, Request, Tokens
from hubbub.models.registry import worst_case
from hubbub.runtime.driver.budget import Ledger, Ticket
from hubbub.runtime.driver.shutdown import Shutdown
from hubbub.runtime.settings import Config

if TYPE_CHECKING:
    from hubbub.models.claude.batches import Batches

MAX_ITEMS = 10_000
MAX_BYTES = 50_000_000
QUIET_S = 0.5
# How long a batch whose sending broke off gets to show up in the API's list.
ARRIVAL_S = 10.0
_LONGEST_POLL_S = 30.0
# Starts what the ledger has in place of a batch's id, from before it is sent until the id is known.
_UNNAMED = "?"

Result = Reply | BackendError
Results = dict[str, Result]


@dataclass
class _Item:
    """`done` gets the result, with the mark of the request that it answers if that is known."""

    ticket: Ticket
    done: asyncio.Future[tuple[Result | Exception, str | None]] = field(
        default_factory=lambda: asyncio.get_running_loop().create_future()
    )


class Batcher:
    """A ledger row holds its batch's id. A request's id names the run, the row and its hash."""

    def __init__(
        self, journal: Journal, ledger: Ledger, config: Config, shutdown: Shutdown, events: Events
    ) -> None:
        self._journal, self._ledger, self._config = journal, ledger, config
        self._shutdown, self._events = shutdown, events
        self._prefix = f"{journal.manifest.id[:16]}-"
        self._client: Batches | None = None
        self._items: dict[Key, _Item] = {}
        self._queue: list[tuple[_Item, str, Request, int]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._uncollected: dict[str, list[_Item]] = {}
        self._warned: set[str] = set()
        for row in journal.ledger_rows.uncollected():
            item = _Item(Ticket(row["id"], row["model"], row["reserved_usd"], batch=True))
            self._items[Key(*(row[name] for name in Key._fields))] = item
            self._uncollected.setdefault(row["batch"], []).append(item)

    def has(self, key: Key) -> bool:
        """Whether this call is in a batch already."""
        return key in self._items

    def takes(self, model: str, request: Request) -> bool:
        if not self._config.settings.batch_api:
            return False
        able = self._ledger.models[model].takes_batches and not request.sdk_options
        if not able and model not in self._warned:
            self._warned.add(model)
            what = "an ask with sdk_options" if request.sdk_options else model
            message = f"Message Batches cannot serve {what}. It is called directly, at full price."
            self._events.emit("log", level="warning", message=message)
        return able

    async def send(
        self, key: Key, model: str, request: Request, digest: bytes
    ) -> tuple[Result, Ticket] | None:
        """None if a batch held another request under this key, since the code has changed.

        A caller that is cancelled leaves its item here for the next run of its tick.
        """
        self._shutdown.wait_on(key, "a message batch")
        mark = digest.hex()[:16]
        while self._uncollected:
            batch, items = self._uncollected.popitem()
            self._start(self._collect(batch, items), items)
        if key not in self._items:
            worst = worst_case(self._ledger.models[model], request)
            usd = await self._ledger.room_for(model, worst, batch=True)
            await self._shutdown.wait_if_stopping()
            item = self._items[key] = _Item(self._ledger.reserve(key, model, usd, batch=True))
            self._queue.append((item, mark, request, worst.input))
            if len(self._queue) == 1:
                self._start(self._gather(), [])
        item = self._items[key]
        self._ledger.claim(item.ticket)
        result, answers = await asyncio.shield(item.done)
        if not isinstance(result, Reply | BackendError):
            raise result
        del self._items[key]
        if answers not in (mark, None):
            self._ledger.settle(item.ticket, result.tokens)
            return None
        return result, item.ticket

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if not self._journal.broken:
            for item, *_ in self._queue:
                self._ledger.settle(item.ticket, Tokens())
        if self._client is not None:
            await self._client.aclose()

    async def _batches(self) -> "Batches":
        if self._client is None:  # The SDK takes seconds to import.
            module = await asyncio.to_thread(import_module, "hubbub.models.claude.batches")
            self._client = self._client or module.Batches(self._config.access)
        return self._client

    def _start(self, work: Coroutine[Any, Any, None], items: list[_Item]) -> None:
        """An error in the work is raised by those who wait for the items."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                for item in items:
                    item.done.set_result((error, None))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)

    async def _gather(self) -> None:
        """Wait until calls stop arriving, and send them."""
        seen = 0
        while seen != len(self._queue) < MAX_ITEMS:
            seen = len(self._queue)
            await asyncio.sleep(QUIET_S)
        while self._queue and not self._shutdown.stopped.done():
            size = count = 0
            while count < min(MAX_ITEMS, len(self._queue)) and size < MAX_BYTES:
                size, count = size + self._queue[count][3], count + 1
            taken, self._queue = self._queue[:count], self._queue[count:]
            requests = {
                f"{self._prefix}{item.ticket.id}-{mark}": (
                    self._ledger.models.line(item.ticket.model),
                    request,
                )
                for item, mark, request, _ in taken
            }
            items = [item for item, *_ in taken]
            self._start(self._submit(items, requests), items)

    async def _submit(self, items: list[_Item], requests: dict[str, tuple[str, Request]]) -> None:
        batch, failure = f"{_UNNAMED}{items[0].ticket.id}", None
        with self._shutdown.flight():
            client = await self._batches()
            await self._record(batch, items)
            try:
                batch = await client.submit(requests)
                await self._record(batch, items)
                message = f"Sent {len(items)} calls as batch {batch}."
                self._events.emit("log", level="info", message=message)
            except BackendError as error:
                failure = error
                if error.fault in ("bad_request", "rejected", "overflow", "unknown_model"):
                    message = f"A message batch was refused. {error.message}"
                    failure = BackendError("unsupported", message, tokens=error.tokens)
        if failure is None or failure.tokens is None or failure.fault == "server":
            await self._collect(batch, items, failure)
        else:
            for item in items:
                item.done.set_result((failure, None))

    async def _record(self, batch: str, items: list[_Item]) -> None:
        self._journal.ledger_rows.put_in_batch(batch, [item.ticket.id for item in items])
        await self._journal.durable()

    async def _collect(
        self, batch: str, items: list[_Item], missing: BackendError | None = None
    ) -> None:
        if batch.startswith(_UNNAMED):
            found = await self._find(batch, items)
            missing = missing or BackendError("connection", "A batch did not reach the API.")
        else:
            client = await self._batches()
            found = await self._poll(f"batch {batch}", lambda: client.collect(batch))
            missing = BackendError("server", f"Batch {batch} has no result for this request.")
        results: dict[str, tuple[Result, str | None]] = {}
        for name, result in found.items():
            row, _, mark = name.removeprefix(self._prefix).partition("-")
            results[row] = result, mark
        for item in items:
            item.done.set_result(results.get(str(item.ticket.id), (missing, None)))

    async def _find(self, unnamed: str, items: list[_Item]) -> Results:
        """The results of a batch whose id never came, or none if the API did not get it.

        Only a batch that has ended shows its requests' ids, so each that may be it is waited for.
        """
        client, ledger, began = await self._batches(), self._journal.ledger_rows, monotonic()
        (sent, size), others = ledger.batch_sent(unnamed), ledger.batches()
        first = f"{self._prefix}{items[0].ticket.id}-"

        async def look() -> Results | None:
            is_early = monotonic() - began < ARRIVAL_S
            candidates = set(await client.made_near(sent, size)) - others
            for batch in candidates:
                if (results := await client.collect(batch)) is None:
                    continue
                if any(name.startswith(first) for name in results):
                    await self._record(batch, items)
                    return results
                others.add(batch)
            return None if is_early or candidates - others else {}

        message = f"Looking for a batch of {size} calls that may have reached the API."
        self._events.emit("log", level="warning", message=message)
        return await self._poll("a batch whose sending broke off", look)

    async def _poll(self, what: str, look: Callable[[], Awaitable[Results | None]]) -> Results:
        settings, wait_s, heard = self._config.settings, 0.25, monotonic()
        fix = f"Then: hubbub resume {self._journal.path}"
        while True:
            try:
                if (results := await look()) is not None:
                    return results
                heard = monotonic()
            except BackendError as error:
                code, why = str(error.fault), f"Cannot collect {what}: {error}"
                if code == "bad_request":  # Another key sent it, or it has expired.
                    if not settings.batch_api:
                        return {}
                    fix += ". To give it up and ask again, resume with batch_api off."
                    raise Pause(why, fix, "batch_lost") from None
                if code in ("auth", "credit"):
                    raise Pause(why, fix, code) from None
                if monotonic() - heard > settings.retry_deadline_s + wait_s:
                    raise Pause(why, fix, "model_unavailable") from None
            await asyncio.sleep(wait_s)
            wait_s = min(_LONGEST_POLL_S, wait_s * 1.5)
