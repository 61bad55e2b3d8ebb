"""The user's own limits on requests and tokens a minute, for a whole run."""

from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from time import monotonic, time

import anyio

from hubbub.journal.reader import RunFolder
from hubbub.models.protocol import Tokens
from hubbub.runtime.pacing.pace import Need
from hubbub.settings.definition import Settings

WINDOW_S = 60.0
_LOOK_S = 0.05


@dataclass
class Load:
    """What one attempt may use until it has ended, and from then on what it did use."""

    requests: int
    tokens: int

    @classmethod
    def of(cls, need: Need) -> "Load":
        # The worst case has a token for every byte; a rate can do with half of that.
        return cls(need.requests, need.worst.input // 2 + need.worst.output)

    def settle(self, tokens: Tokens | None, *, was_sent: bool) -> None:
        """Count what an attempt really used. If that is unknown, its worst case stands."""
        if not was_sent:
            self.requests = self.tokens = 0
        elif tokens is not None:
            self.tokens = tokens.input + tokens.output


class _Window:
    """At most `limit` of one of a load's measures, in any minute.

    The server counts a request at some moment between its sending and its end. So a request
    counts here while it is under way, and for a whole minute after.
    """

    def __init__(self, measure: str, limit: int, earlier: Iterable[tuple[float, int]]) -> None:
        self._measure, self._limit = measure, limit
        self._ended = deque(earlier)
        self._total = sum(amount for _, amount in self._ended)
        self._queue = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def hold(self, load: Load) -> AsyncIterator[None]:
        held = getattr(load, self._measure)
        async with self._queue:
            # A request that is larger than the limit goes alone.
            while self._counted() and self._total + held > self._limit:
                await anyio.sleep(_LOOK_S)
            self._total += held
        try:
            yield
        finally:
            used = getattr(load, self._measure)
            self._total += used - held
            self._ended.append((monotonic(), used))

    def _counted(self) -> int:
        while self._ended and self._ended[0][0] < monotonic() - WINDOW_S:
            self._total -= self._ended.popleft()[1]
        return self._total


class Rates:
    """`folders` hold the calls of earlier commands, whose last minute a server still counts."""

    def __init__(self, folders: RunFolder | Iterable[RunFolder], settings: Settings) -> None:
        folders = [folders] if isinstance(folders, RunFolder) else folders
        since = time() - WINDOW_S
        rows = sorted(
            (row for it in folders for row in it.ledger_rows.sent_since(since)), key=tuple
        )
        self._windows: list[_Window] = []
        limits = {"tokens": settings.tokens_per_minute, "requests": settings.requests_per_minute}
        for measure, limit in limits.items():
            if limit is None:
                continue
            earlier = [(monotonic() - max(0, time() - row[0]), row[measure]) for row in rows]
            self._windows.append(_Window(measure, limit, earlier))

    def hold(self, load: Load) -> AbstractAsyncContextManager[None]:
        """Wait for room. Before leaving, set `load` to what was used, if that is known."""
        return self._hold(load) if self._windows else nullcontext()

    @asynccontextmanager
    async def _hold(self, load: Load) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            for window in self._windows:
                await held.enter_async_context(window.hold(load))
            yield
