"""Back-off and a circuit breaker for one model, shared by every host."""

import asyncio
import random

import anyio

from hubbub.clock import awake_s
from hubbub.models.protocol import BackendError

TRIPS_AFTER = 5
FIRST_S, LONGEST_S = 0.5, 30.0
# Failures that are further apart than this are not one outage.
_FORGET_S = 60.0

# Its own generator, so that a user's seeded global one is left alone.
_jitter = random.Random()


def backoff_s(failures: int) -> float:
    return min(LONGEST_S, FIRST_S * 2.0 ** min(failures - 1, 10)) * _jitter.uniform(0.5, 1)


class Breaker:
    """Open, it lets one probe through at a time. A rate limit holds every call back at once."""

    def __init__(self, deadline_s: float) -> None:
        self.last_success_began = 0.0
        self._deadline_s = deadline_s
        self._streak = self._rounds = 0
        self._failing_since = self._last_failure = self._not_before = 0.0
        self._probing = False
        self._changed = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._streak >= TRIPS_AFTER

    @property
    def is_ready(self) -> bool:
        return awake_s() >= self._not_before and not (self._probing and self.is_open)

    async def change(self, deadline: float) -> None:
        """Wait until it may be ready, or has opened."""
        if self._not_before > awake_s():
            deadline = min(deadline, self._not_before)
        with anyio.move_on_after(min(deadline - awake_s(), LONGEST_S)):
            await self._changed.wait()

    def begin(self) -> bool:
        """True if this call is the one probe that an open breaker lets through."""
        self._probing |= self.is_open
        return self.is_open

    def end_probe(self) -> None:
        self._probing = False
        self._tell()

    def succeeded(self, began: float) -> None:
        if self.is_open:
            self._tell()
        self._streak = self._rounds = 0
        self.last_success_began = max(self.last_success_began, began)

    def failed(self, error: BackendError, began: float) -> bool:
        """True if the model has been failing for the whole deadline, or has said that it will."""
        now = awake_s()
        if not self._streak or began - max(self._last_failure, self._not_before) > _FORGET_S:
            self._streak, self._rounds, self._failing_since = 0, 0, now
        self._streak += 1
        if self._streak == TRIPS_AFTER:
            self._tell()
        if self.is_open or error.fault == "rate_limit" or error.retry_after_s is not None:
            # Calls that were in flight together count as one round.
            self._rounds += began >= self._last_failure or not self._rounds
            wait_s = error.retry_after_s or backoff_s(self._rounds)
            self._not_before = max(self._not_before, now + wait_s)
        self._last_failure = now
        return now + (error.retry_after_s or 0) - self._failing_since > self._deadline_s

    def _tell(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
