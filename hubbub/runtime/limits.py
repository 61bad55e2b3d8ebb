"""The limits of a whole run: concurrency, rates and the spending cap."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import time

import anyio

from hubbub.actors.wire import Key
from hubbub.errors import BadInput, Pause
from hubbub.journal.writer import Journal
from hubbub.models.prices import Prices
from hubbub.models.protocol import Tokens
from hubbub.runtime.settings import Settings

WINDOW_S = 60.0


class Window:
    """At most `limit` in any minute. An entry is a time and an amount, which may be corrected."""

    def __init__(self, limit: int, earlier: Sequence[tuple[float, int]]) -> None:
        self._limit = limit
        self._entries = deque([when, amount] for when, amount in earlier)
        self._total: float = sum(amount for _, amount in earlier)
        self._turn = anyio.Lock(fast_acquire=True)

    async def take(self, amount: int) -> list[float]:
        async with self._turn:
            while True:
                while self._entries and self._entries[0][0] < time() - WINDOW_S:
                    self._total -= self._entries[0][1]
                    self._entries.popleft()[1] = -1
                # A request larger than the limit goes alone.
                if self._total + amount <= self._limit or not self._entries:
                    break
                await anyio.sleep(min(0.25, self._entries[0][0] + WINDOW_S + 0.01 - time()))
            entry = [time(), float(amount)]
            self._entries.append(entry)
            self._total += amount
            return entry

    def correct(self, entry: list[float], amount: int) -> None:
        """The server counted the request at some time before now, so its minute starts now."""
        if entry[1] >= 0:
            self._total += amount - entry[1]
            entry[:] = time(), amount


@dataclass
class Ticket:
    """One attempt's reservation."""

    id: int
    model: str
    reserved_usd: float
    batch: bool = False
    rates: list[list[float] | None] = field(default_factory=lambda: [None, None])


class Ledger:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._journal, self._budget_usd = journal, settings.budget_usd
        self.prices = Prices(settings.prices)
        usage = journal.usage()
        self.cost_usd: float = usage["cost_usd"]
        self.calls: int = usage["calls"]
        self._held_usd: float = usage["unconfirmed_usd"]
        """Reservations, open or never settled."""
        self._open = journal.query("SELECT count(*) FROM ledger WHERE state = 'open'")[0][0]
        self._settled = asyncio.Event()
        recent = journal.query(
            "SELECT started, input_tokens + output_tokens FROM ledger WHERE started > ? ORDER BY 1",
            [time() - WINDOW_S],
        )
        requests, tokens = settings.requests_per_minute, settings.tokens_per_minute
        self._windows = (
            Window(requests, [(row[0], 1) for row in recent]) if requests else None,
            Window(tokens, [(row[0], row[1]) for row in recent]) if tokens else None,
        )

    def check_priced(self, model: str) -> None:
        if self._budget_usd is not None and not self.prices.known(model):
            name = model.rpartition(":")[2] if model.startswith("custom:") else model
            raise BadInput(
                f"A spending cap cannot be held on {model}, which has no known price.",
                f"Give its USD per million tokens with --price {name}=INPUT,OUTPUT.",
                "unpriced_model",
            )

    async def pace(self, worst: Tokens) -> list[list[float] | None]:
        """Wait for room in the minute's requests and tokens."""
        requests, tokens = self._windows
        of_tokens = await tokens.take(worst.input + worst.output) if tokens else None
        return [await requests.take(1) if requests else None, of_tokens]

    async def room_for(self, model: str, worst: Tokens, *, batch: bool = False) -> float:
        """Wait until the worst case fits under the cap. `reserve` it before the next await."""
        self.check_priced(model)
        usd, budget = self.prices.ceiling(model, worst, batch=batch), self._budget_usd
        while budget is not None and usd and self.cost_usd + self._held_usd + usd > budget:
            if not self._open:
                left = max(0, budget - self.cost_usd - self._held_usd)
                raise Pause(
                    f"The budget of ${budget:g} has ${left:.4f} "
                    f"left, and the next call could cost ${usd:.4f}.",
                    f"Go on with: hubbub resume {self._journal.path} --budget-usd MORE",
                    "budget",
                )
            await self._settled.wait()
        return usd

    def reserve(self, key: Key, model: str, usd: float, *, batch: bool = False) -> Ticket:
        sql = (
            "INSERT INTO ledger (episode, tick, agent, number, step, model, started, reserved_usd)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        )
        ticket = Ticket(self._journal.write(sql, [*key, model, time(), usd]), model, usd, batch)
        self._held_usd += usd
        self._open += 1
        return ticket

    def settle(self, ticket: Ticket, tokens: Tokens | None, *, answered: bool = False) -> float:
        """Without `tokens` the attempt may have been billed, and its worst case stays charged."""
        self._open -= 1
        self._settled.set()
        self._settled = asyncio.Event()
        if tokens is None:
            if not self._journal.broken:
                self._journal.write("UPDATE ledger SET state = 'unknown' WHERE id = ?", [ticket.id])
            return 0.0
        usd = self.prices.cost(ticket.model, tokens, batch=ticket.batch)
        self._held_usd -= ticket.reserved_usd
        self.cost_usd += usd
        self.calls += answered
        amounts = 1, tokens.input + tokens.output
        for window, entry, amount in zip(self._windows, ticket.rates, amounts, strict=True):
            if window and entry:
                window.correct(entry, amount)
        counts = tokens.input, tokens.output, tokens.cache_read, tokens.cache_write
        self._journal.write(
            "UPDATE ledger SET state = ?, input_tokens = ?, output_tokens = ?,"
            " cache_read_tokens = ?, cache_write_tokens = ?, cost_usd = ? WHERE id = ?",
            ["answered" if answered else "failed", *counts, usd, ticket.id],
        )
        return usd
