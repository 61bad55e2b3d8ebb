"""All that an attempt waits for before the budget: the cache, the server, and the user's limits."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hubbub.actors.protocol import Exchange
from hubbub.models.protocol import BackendError, Reply
from hubbub.runtime.pacing import causes
from hubbub.runtime.pacing.pace import Need, Outcome, Pace, Place
from hubbub.runtime.pacing.prefixes import Opening, Prefixes
from hubbub.runtime.pacing.rates import Load, Rates
from hubbub.runtime.pacing.sharing import Line, joined
from hubbub.settings.definition import Settings

# A backend of the user's own is given at least this many calls at once.
_OWN_BATCH = 16


@dataclass(slots=True)
class Slot:
    """The right to make one attempt. Call `send` as the request leaves, and `end` afterwards."""

    _pace: Line
    _place: Place | None
    _opening: Opening | None
    _load: Load
    _is_sent: bool = False

    @property
    def shared(self) -> tuple[tuple[int, int], ...]:
        """What `Request.shared` is to hold."""
        return self._opening.cuts if self._opening else ()

    def send(self) -> None:
        assert self._place is not None
        self._is_sent = True
        self._pace.send(self._place)
        if self._opening is not None:
            self._opening.send()

    def end(self, result: Reply | BackendError | None) -> None:
        if self._opening is not None:
            self._opening.end(result.tokens if isinstance(result, Reply) else None)
        if self._place is not None:
            self._pace.leave(self._place, None if result is None else Outcome.of(result))
        self._place = self._opening = None
        self._load.settle(None if result is None else result.tokens, was_sent=self._is_sent)


class Slots:
    def __init__(self, settings: Settings, rates: Rates) -> None:
        self._rates, self._most = rates, settings.most_in_flight
        self._ceiling = asyncio.Semaphore(self._most)
        self._start, self._paces = settings.concurrency, dict[str, Line]()
        self._prefixes: defaultdict[str, Prefixes] = defaultdict(Prefixes)
        self._timeout_s = settings.request_timeout_s

    @property
    def room(self) -> int:
        """How many calls could be in flight now."""
        return min(self._most, sum(it.allows(self._timeout_s) for it in self._paces.values()))

    @property
    def is_pressed(self) -> bool:
        """Whether a server is what holds calls back, and not our own caution at the start."""
        return any(pace.is_pressed for pace in self._paces.values())

    @asynccontextmanager
    async def hold(
        self,
        model: str,
        exchange: Exchange,
        need: Need,
        tell: Callable[[str], None],
        *,
        is_own: bool,
    ) -> AsyncIterator[Slot]:
        """`tell` hears what the call is waiting on. `is_own` is for a backend of the user's."""
        if model not in self._paces:
            self._paces[model] = self._line_to(model, is_own)
        load = Load.of(need)
        slot = Slot(self._paces[model], None, None, load)
        try:
            if not is_own and not exchange.request.sdk_options:
                tell(causes.FOR_CACHE)
                slot._opening = await self._prefixes[model].find(exchange.request)
            if slot._opening is not None:
                await slot._opening.wait_for_cache()
            tell(causes.FOR_PROVIDER)
            slot._place = await slot._pace.enter(need)
            tell(causes.FOR_LIMITS)
            async with self._ceiling, self._rates.hold(load):
                try:
                    yield slot
                finally:
                    slot.end(None)
        finally:
            slot.end(None)

    def _line_to(self, model: str, is_own: bool) -> Line:
        if (shared := joined()) is not None:
            return shared.line_to(model)
        # The user's own backend may gather calls into batches, and answer none until one is full.
        return Pace(self._start, least=(self._start or _OWN_BATCH) if is_own else 1)
