"""A crowd that calls a simulated server through a `Pace`, in simulated time."""

import asyncio
import math
import random
from dataclasses import dataclass

from support.virtual_time import simulate

from hubbub.models.protocol import Tokens
from hubbub.models.rate_limits import RateLimit
from hubbub.runtime.pacing.pace import Need, Outcome, Pace

WORST, USED = Tokens(input=4000, output=1024), Tokens(input=1000, output=100)


@dataclass
class Server:
    """`slots` makes a silent queue, `most` refuses more calls at once, and `flaky` any call."""

    median: float = 1.0
    sigma: float = 0.5
    slots: int = 10**6
    most: int = 10**6
    flaky: float = 0.0
    flaky_as: str = "overloaded"
    per_minute: int = 0
    measure: str = "requests"
    headers: bool = True
    jitter_s: float = 0.02
    seed: int = 0

    def play(self, agents, ticks, *, timeout_s=300, start=None, scale=lambda tick, agent: 1):
        """Afterwards `pace` is the share of the best possible pace that was reached."""
        self.refused = self.timeouts = self.in_flight = self.peak = 0
        self._rng, self._at = random.Random(self.seed), 0.0
        self._left = self._burst = self.per_minute / 12
        self._cost = 1 if self.measure == "requests" else USED.input
        seconds = [
            [self._latency_s() * scale(tick, agent) for agent in range(agents)]
            for tick in range(ticks)
        ]
        width = min(self.slots, self.most)
        floor = sum(max(min(timeout_s, max(tick)), sum(tick) / width) for tick in seconds)
        if self.per_minute:
            floor = max(floor, (agents * ticks * self._cost - self._burst) / self.per_minute * 60)
        self.pace = floor / simulate(self._crowd(seconds, timeout_s, start))
        self.refused_share = self.refused / (agents * ticks + self.refused)
        return self

    def _latency_s(self):
        return self.median * math.exp(self._rng.gauss(0, self.sigma))

    async def _crowd(self, seconds, timeout_s, start):
        pace, self._slots = Pace(start), asyncio.Semaphore(self.slots)
        self._now, self._not_before = asyncio.get_running_loop().time, 0.0
        for tick in seconds:
            self.peak_of_last_tick = 0
            await asyncio.gather(*(self._ask(pace, it, timeout_s) for it in tick))
        return self._now()

    async def _ask(self, pace, seconds, timeout_s):
        while True:
            await asyncio.sleep(self._not_before - self._now())
            place = await pace.enter(Need(1, WORST, timeout_s))
            if self._now() < self._not_before - 1e-6:  # As the breaker holds calls after a 429.
                pace.leave(place, None)
                continue
            pace.send(place)
            try:
                outcome = await asyncio.wait_for(self._serve(seconds), timeout_s)
            except TimeoutError:
                outcome, self.timeouts = Outcome("timeout"), self.timeouts + 1
            pace.leave(place, outcome)
            if outcome.ending not in ("refused", "overloaded"):
                return
            self.refused += 1
            if outcome.ending == "refused":
                self._not_before = self._now() + (1 if self.per_minute else 0.4)
            else:
                await asyncio.sleep(0.4)

    async def _serve(self, seconds):
        await asyncio.sleep(self._rng.uniform(0, self.jitter_s))
        if self._rng.random() < self.flaky:
            return Outcome(self.flaky_as)
        admitted, limits = self.in_flight < self.most, ()
        if self.per_minute:
            refill, self._at = (self._now() - self._at) * self.per_minute / 60, self._now()
            self._left = min(self._burst, self._left + refill)
            admitted = self._left >= self._cost
            self._left -= admitted * self._cost
            limits = (RateLimit(self.measure, self.per_minute, int(self._left)),) * self.headers
        if not admitted:
            return Outcome("refused", None, limits)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        self.peak_of_last_tick = max(self.peak_of_last_tick, self.in_flight)
        try:
            async with self._slots:
                await asyncio.sleep(seconds)
        finally:
            self.in_flight -= 1
        return Outcome("answered", USED, limits)
