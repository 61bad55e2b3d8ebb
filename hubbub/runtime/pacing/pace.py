"""The line of calls to one model, from every host and episode."""

import asyncio
from collections import deque
from itertools import islice
from math import inf
from typing import Literal

from msgspec import Struct

from hubbub.models.protocol import BackendError, Reply, Tokens
from hubbub.models.rate_limits import Measure, RateLimit
from hubbub.runtime.pacing.bucket import Bucket
from hubbub.runtime.pacing.level import Level, Trip
from hubbub.runtime.pacing.unstated import Unstated

Ending = Literal["answered", "refused", "overloaded", "timeout", "failed"]

_ENDINGS: dict[str, Ending] = {
    "rate_limit": "refused",
    "overloaded": "overloaded",
    "timeout": "timeout",
}
_SMOOTHING = 1 / 16
_FEW = 7


class Need(Struct, frozen=True):
    """The most that one attempt can use, and how long it may take."""

    requests: int
    worst: Tokens
    timeout_s: float


class Outcome(Struct, frozen=True):
    """How an attempt ended. Like `Need` it is plain data, so the line can be in another process."""

    ending: Ending
    tokens: Tokens | None = None
    limits: tuple[RateLimit, ...] = ()

    @classmethod
    def of(cls, result: Reply | BackendError) -> "Outcome":
        if isinstance(result, Reply):
            return cls("answered", result.tokens, result.limits)
        return cls(_ENDINGS.get(result.fault, "failed"), None, result.limits)


class Place(Struct, eq=False):
    """One attempt's place in the line. All but `need` is the line's own bookkeeping."""

    need: Need
    taken: tuple[int, int, int] = (0, 0, 0)
    ahead: int = 0
    answers: int = 0
    ends: int = 0


class Pace:
    """Lets calls go in the order in which they came, as fast as the server takes them.

    `enter` waits for a place, `send` says that the request is leaving, and `leave` gives the place
    back. `start` is the user's own number of calls at once, if there is one, and `least` is as in
    `Level`.
    """

    def __init__(self, start: int | None = None, *, least: int = 1) -> None:
        self._loop = asyncio.get_running_loop()
        self._level = Level(start, least)
        self._buckets: dict[Measure, Bucket] = {}
        self._unstated = Unstated(self._loop.time())
        self._line: deque[tuple[Place, asyncio.Future[None]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._rationed_until = -inf
        self._sent: dict[Place, float] = {}
        """The calls in flight, oldest first, and when each was sent."""
        self._entered = self._answers = self._ends = 0
        self._taken = (0, 0, 0)
        """The requests, and the worst cases of input and output, of all that have entered."""
        self._input_share = self._output_share = 0.0
        """How much of its worst case a call really uses."""

    @property
    def is_pressed(self) -> bool:
        """Whether it is the server that keeps the line from moving faster."""
        return self._level.is_pressed or self._loop.time() < self._rationed_until

    def allows(self, timeout_s: float) -> int:
        return self._level.allows(timeout_s)

    async def enter(self, need: Need) -> Place:
        place = Place(need)
        if not self._line and self._admit(place):
            return place
        admitted = self._loop.create_future()
        self._line.append((place, admitted))
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                self.leave(place, None)
            self._advance()
            raise
        return place

    def send(self, place: Place) -> None:
        place.ahead, place.answers, place.ends = len(self._sent), self._answers, self._ends
        self._sent[place] = self._loop.time()

    def leave(self, place: Place, outcome: Outcome | None) -> None:
        """Without an outcome, the attempt was given up and teaches nothing."""
        self._entered -= 1
        if (sent_at := self._sent.pop(place, None)) is None:
            self._take(place.need, -1)
        else:
            if outcome is not None:
                self._learn(place, outcome, sent_at)
            self._ends += 1
        self._advance()

    def _learn(self, place: Place, outcome: Outcome, sent_at: float) -> None:
        now = self._loop.time()
        seconds, in_flight = now - sent_at, len(self._sent)
        well_before = sent_at - seconds / 4
        trip = Trip(
            seconds=seconds,
            timeout_s=place.need.timeout_s,
            ahead=place.ahead,
            answered=self._answers - place.answers,
            ended=self._ends - place.ends,
            overtook=sum(at < well_before for at in islice(self._sent.values(), _FEW)),
        )
        if outcome.ending == "answered":
            self._answers += 1
            self._level.answered(trip, in_flight)
        elif outcome.ending == "timeout":
            self._level.timed_out(trip)
        elif outcome.ending == "overloaded":
            self._level.overloaded(trip, in_flight)
        elif outcome.ending == "refused" and not any(map(_is_spent, outcome.limits)):
            sent = self._ends + in_flight + 1
            if not self._unstated.refused(sent=sent, sent_at=sent_at, in_flight=in_flight, now=now):
                self._level.refused(trip, in_flight)
        if outcome.limits and (used := outcome.tokens) is not None:
            worst, weight = place.need.worst, max(_SMOOTHING, 1 / max(1, self._answers))
            # Providers do not count what is read from their cache against a limit.
            fresh = (used.input - used.cache_read) / max(1, worst.input)
            self._input_share += (fresh - self._input_share) * weight
            self._output_share += (used.output / max(1, worst.output) - self._output_share) * weight
        if outcome.limits:  # Only a provider states its limits.
            self._level.is_wide = True
        for said in outcome.limits:
            if said.measure not in self._buckets:
                self._buckets[said.measure] = Bucket(now)
            since = [total - then for total, then in zip(self._taken, place.taken, strict=True)]
            self._buckets[said.measure].correct(
                said,
                now=now,
                age_s=seconds,
                taken_since=self._amount(said.measure, *since),
                in_flight=in_flight,
            )

    def _advance(self) -> None:
        line = self._line
        while line and (line[0][1].cancelled() or self._admit(line[0][0])):
            if not (admitted := line.popleft()[1]).cancelled():
                admitted.set_result(None)

    def _admit(self, place: Place) -> bool:
        need = place.need
        if self._entered >= self._level.allows(need.timeout_s):
            return False
        now, worst = self._loop.time(), need.worst
        wait_s = self._unstated.wait_s(now)
        for measure, bucket in self._buckets.items():
            amount = self._amount(measure, need.requests, worst.input, worst.output)
            wait_s = max(wait_s, bucket.wait_s(amount, now))
        if wait_s > 1e-4:
            self._rationed_until = now + wait_s + 0.1
        elif not self._buckets:
            wait_s = self._unstated.spread_s(self._entered, self._level.call_s, now)
        if wait_s > 1e-4:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._loop.call_later(wait_s, self._advance)
            return False
        self._unstated.take(self._entered, now)
        self._entered += 1
        self._take(need, 1)
        place.taken = self._taken
        return True

    def _take(self, need: Need, sign: int) -> None:
        requests, sent = sign * need.requests, sign * need.worst.input
        written, taken = sign * need.worst.output, self._taken
        self._taken = taken[0] + requests, taken[1] + sent, taken[2] + written
        for measure, bucket in self._buckets.items():
            bucket.take(self._amount(measure, requests, sent, written))

    def _amount(self, measure: Measure, requests: int, sent: int, written: int) -> float:
        """What calls with these worst cases are expected to take from a bucket."""
        if measure == "requests":
            return requests
        inputs, outputs = sent * self._input_share, written * self._output_share
        return {"input_tokens": inputs, "output_tokens": outputs}.get(measure, inputs + outputs)


def _is_spent(limit: RateLimit) -> bool:
    """A refusal that a limit explains says nothing about how many calls may be in flight."""
    return limit.remaining <= (0 if limit.measure == "requests" else limit.per_minute / 20)
