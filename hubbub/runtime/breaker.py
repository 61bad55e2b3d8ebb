"""Back-off and a circuit breaker for one model, shared by every host."""

import random
from time import monotonic

import anyio

from hubbub.models.protocol import BackendError

TRIPS_AFTER = 5
_FIRST_S, _LONGEST_S = 0.5, 30.0

# Its own generator, so that a user's seeded global one is left alone.
_jitter = random.Random()


def backoff_s(failures: int) -> float:
    return min(_LONGEST_S, _FIRST_S * 2.0 ** min(failures - 1, 10)) * _jitter.uniform(0.5, 1)


class Breaker:
    def __init__(self, deadline_s: float) -> None:
        self.last_success_began = 0.0
        self._deadline_s = deadline_s
        self._streak = self._rounds = 0
        self._failing_since = self._last_failure = self._not_before = 0.0
        self._probing = False

    @property
    def is_open(self) -> bool:
        return self._streak >= TRIPS_AFTER

    @property
    def is_ready(self) -> bool:
        return monotonic() >= self._not_before and not self._probing

    async def ready(self) -> None:
        while not self.is_ready:
            await anyio.sleep(max(0.05, self._not_before - monotonic()))

    def begin(self) -> bool:
        """True if this call is the one probe that an open breaker lets through."""
        self._probing = self.is_open
        return self._probing

    def end_probe(self) -> None:
        self._probing = False

    def succeeded(self, began: float) -> None:
        self._streak = self._rounds = 0
        self.last_success_began = max(self.last_success_began, began)

    def failed(self, error: BackendError, began: float) -> bool:
        """True if the model has been failing for the whole deadline, or has said it will."""
        now = monotonic()
        if not self._streak or began - max(self._last_failure, self._not_before) > 2 * _LONGEST_S:
            self._streak, self._rounds, self._failing_since = 0, 0, now
        self._streak += 1
        holds_all = self.is_open or error.fault == "rate_limit" or error.retry_after_s is not None
        if holds_all:
            # Calls that were in flight together count as one round.
            self._rounds += began >= self._last_failure or not self._rounds
            wait_s = error.retry_after_s or backoff_s(self._rounds)
            self._not_before = max(self._not_before, now + wait_s)
        self._last_failure = now
        return max(now, self._not_before) - self._failing_since > self._deadline_s
