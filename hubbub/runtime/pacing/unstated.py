"""Finds the rate limit of a server that states none, at the cost of few refusals.

Such a limit shows only when it is passed. So calls that go beyond what the server is known to take
are spread out, and a refusal comes back before many more have left. The server's bucket is empty at
each refusal, so the calls that it took between two refusals give its rate.
"""

from math import inf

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
_ALIKE = 0.1


class Unstated:
    def __init__(self, now: float) -> None:
        self._spread, self._guess = Bucket(now), Bucket(now)
        self._refusals = self._peak = self._waited = 0
        self._is_waiting = False
        self._heard_at = -inf
        self._since, self._rate = (0, now), 0.0
        """The calls taken before a refusal and its time, and the rate measured up to then."""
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

    def refused(self, *, number: int, sent_at: float, in_flight: int, now: float) -> bool:
        """The call that was sent after `number` others was refused. True if a rate explains it."""
        if sent_at > self._heard_at:  # Calls that were in flight together count as one round.
            self._most_kept = max(self._most_kept, self._kept)
            if self._guess.per_second or in_flight < _WELL_BELOW * self._most_kept:
                self._measure(number - self._refusals, sent_at, now)
            elif not self._refusals:
                self._since = number, sent_at
            self._heard_at, self._waited = now, 0
        self._refusals, self._kept = self._refusals + 1, in_flight
        return self._guess.per_second > 0

    def _measure(self, taken: int, at: float, now: float) -> None:
        """A limit gives the same rate each time. Refusals that come by chance do not."""
        if taken - self._since[0] < _FEWEST:
            return
        rate, self._since = (taken - self._since[0]) / (at - self._since[1]), (taken, at)
        is_alike = abs(rate - self._rate) < _ALIKE * rate
        self._guess = Bucket(now)
        if is_alike:
            self._guess.set(max(rate, self._rate), self._most_kept, now)
            self._guess.empty(_CUSHION_S)
        self._rate = rate
