"""One line of calls to each model for all jobs, under the server's own limits on rates."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hubbub.runtime.pacing.pace import Need, Outcome, Pace, Place
from hubbub.runtime.pacing.rates import Load, Rates
from hubbub.settings.definition import Settings


class JobAttempt:
    """One attempt of one job."""

    def __init__(self, pace: Pace, place: Place) -> None:
        self.pace, self.load, self.ended = pace, Load.of(place.need), asyncio.Event()
        self._place, self._is_sent = place, False

    def send(self) -> None:
        self._is_sent = True
        self.pace.send(self._place)

    def end(self, outcome: Outcome | None) -> None:
        if self.ended.is_set():
            return
        self.ended.set()
        self.pace.leave(self._place, outcome)
        self.load.settle(None if outcome is None else outcome.tokens, was_sent=self._is_sent)


class SharedPace:
    def __init__(self, settings: Settings, rates: Rates) -> None:
        self._rates, self._ceiling = rates, asyncio.Semaphore(settings.most_in_flight)
        self._paces: defaultdict[str, Pace] = defaultdict(lambda: Pace(settings.concurrency))

    @asynccontextmanager
    async def hold(self, model: str, need: Need) -> AsyncIterator[JobAttempt]:
        pace = self._paces[model]
        turn = JobAttempt(pace, await pace.enter(need))
        try:
            async with self._ceiling, self._rates.hold(turn.load):
                yield turn
        finally:
            turn.end(None)
