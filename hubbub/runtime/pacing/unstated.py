"""Finds the rate limit of a server that states none, at the cost of few refusals.

Such a limit shows only when it is passed. So calls that go beyond what the server is known to take
are spread out, and a refusal comes back before many more have left. The server's bucket is empty at
each refusal, so the calls that it took between two refusals give its rate.
"""

from math import inf
from typing import NamedTuple

from hubbub.runtime.pacing.bucket import Bucket

# Calls are spread so that those in flight double in about a tenth of a call's time.
_SPREAD, _MOST_PER_SECOND = 7, 1000
# A timer fires late, so this much time may be made up at once.
_CATCH_UP_S = 0.01
# A refusal with under this share of the most calls in flight is not about their number.
_WELL_BELOW = 0.75
# The server's bucket is left this much, so that uneven arrivals do not empty it.
_CUSHION_S = 0.5
# The rate rises by this share with each call that had to wait, and faster after so many of them.
_PROBE, _PATIENCE = 0.001, 25
# A rate is worked out over at least this many calls.
_FEWEST = 4
# Two rates that differ by less than this share are taken for the same.
_ALIKE = 0.15


class _Emptied(NamedTuple):
    """The calls that the server had taken when it refused, and their rate since the time before."""

    taken: int
    at: float
    rate: float


class Unstated:
    def __init__(self, now: float) -> None:
        self._spread, self._guess = Bucket(now), Bucket(now)
        self._refusals = self._peak = self._waited = 0
        self._is_waiting = self._is_rate = False
        self._heard_at = -inf
        self._before: _Emptied | None = None
        self._latest: _Emptied | None = None
        self._kept = self._most_kept = 1
        """The calls in flight after the latest round, and the most after any."""

    def spread_s(self, in_flight: int, call_s: float, now: float) -> float:
        """How long the next call must wait so as not to be part of an untried burst."""
        if not call_s or (in_flight < self._peak and not self._refusals):
            return 0.0
        per_second = min(_SPREAD * max(in_flight, 8) / call_s, _MOST_PER_SECOND)
        self._spread.set(per_second, 2 + per_second * _CATCH_UP_S, now)
        return self._spread.wait_s(1, now)

    def wait_s(self, now: float) -> float:
        """How long the next call must wait for the rate that has been found."""
        wait_s = self._guess.wait_s(1, now)
        self._is_waiting |= wait_s > 0
        return wait_s

    def take(self, in_flight: int, now: float) -> None:
        """`in_flight` does not count this call."""
        if in_flight >= self._peak or self._refusals:
            self._peak = max(self._peak, in_flight + 1)
            self._spread.take(1)
        self._guess.take(1)
        if self._is_waiting:
            self._is_waiting, self._waited = False, self._waited + 1
            rise = _PROBE * (1 + (self._waited / _PATIENCE) ** 2)
            self._guess.set(self._guess.per_second * (1 + rise), self._most_kept, now)

    def refused(self, *, sent: int, sent_at: float, in_flight: int, now: float) -> bool:
        """One of the `sent` calls so far was refused. True if a rate explains it.

        Calls that were in flight together count as one round. Their refusals come in any order, so
        each corrects what the one before it measured.
        """
        if sent_at > self._heard_at:
            self._most_kept = max(self._most_kept, self._kept)
            self._before, self._heard_at, self._waited = self._latest, now, 0
            self._is_rate = self._guess.per_second > 0 or in_flight < _WELL_BELOW * self._most_kept
        self._refusals, self._kept = self._refusals + 1, in_flight
        taken, before = sent - self._refusals, self._before
        if before is None:
            self._latest = _Emptied(taken, now, 0.0)
        elif self._is_rate and taken - before.taken >= _FEWEST and now > before.at:
            rate = (taken - before.taken) / (now - before.at)
            self._latest, self._guess = _Emptied(taken, now, rate), Bucket(now)
            # A limit gives the same rate each time. Refusals that come by chance do not.
            if abs(rate - before.rate) < _ALIKE * rate:
                self._guess.set(rate, self._most_kept, now)
                self._guess.empty(_CUSHION_S)
        return self._guess.per_second > 0
