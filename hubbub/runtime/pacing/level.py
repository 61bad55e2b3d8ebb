"""How many calls one model's server is given at once.

Latency alone cannot show a queue, because a long answer is slow on an idle server too. So the
level rests on two things that can be counted. The first is throughput: if a server answered `n`
calls while one call took `s` seconds, then a line of `n * t / s` calls is cleared in `t` seconds.
The second is order: a queue answers calls in the order in which they came, and a server that works
on all of them at once answers the short ones first.
"""

from math import inf

from msgspec import Struct

_START = 8
# A server that works on this many calls at once is not a small local one.
_WIDE = 5
# Before the first reply, the server may be one that takes this long and serves one call at a time.
_SLOW_CALL_S = 2.5
# If the user has named a number of calls at once, the server is taken to be this quick.
_QUICK_CALL_S = 0.5
# The level is at most this many times what the server has answered during one call.
_GROWTH = 24
# A server that answers in order is given this many calls for each that it can work on.
_QUEUE_DEPTH = 8
# A call that took less than this many times the usual has not been in a queue.
_PROMPT = 1.25
_SMOOTHING = 1 / 8
# Calls that are sent together arrive in any order, so order is judged over more than one burst.
_ORDER_SMOOTHING = 1 / 32
# Up to this share of calls may meet an overload without lowering the level.
_STRAY_SHARE = 0.15
_MOSTLY = 0.7
# After a refusal the level rises by this share a round, which doubles with every two quiet rounds.
_RECOVERY = 0.02


class Trip(Struct, frozen=True):
    """What was counted between a call's sending and its end."""

    seconds: float
    timeout_s: float
    ahead: int
    """Calls that were in flight when it was sent."""
    answered: int
    """Other calls that were answered meanwhile."""
    ended: int
    """Other calls that ended meanwhile, in any way."""
    overtook: int
    """Calls that were sent well before it and are still in flight, counted up to a few."""


class _Average:
    """The plain mean of the first few values, and then one that follows the latest."""

    def __init__(self) -> None:
        self.value, self._count = 0.0, 0

    def add(self, value: float) -> float:
        self._count += 1
        self.value += (value - self.value) * max(_SMOOTHING, 1 / self._count)
        return self.value


class Level:
    """`start` is the user's own number of calls at once, if there is one."""

    def __init__(self, start: int | None = None, least: int = 1) -> None:
        self._start = start
        self._least = least
        """No guess at a queue takes the level below this. A time-out in one, or a refusal, does."""
        self.is_wide = False
        """Whether the server has shown that it is no small one, so that it can be tried boldly."""
        self._is_guessing = True
        """Until the server falls behind, the level is no lower than it was at the start."""
        self._answered, self._seconds = _Average(), _Average()
        self._proven = (0.0, 1.0)
        """The throughput that the level rests on, as calls in so many seconds."""
        self._unqueued_s = _Average()
        self._in_order = _MOSTLY + 0.02
        """The share of recent calls that were answered in their turn."""
        self._overtaken = 0.0
        """The server has lately been seen to work on at least one call more than this at once."""
        self._overloads = 0.0
        self._tolerated = inf
        """How many calls at once the server takes without refusing one."""
        self._quiet_rounds = 0.0
        self._peak = self._kept = 0
        """The most calls that have been in flight, and the most that the server has accepted."""
        self._refused_at = inf

    @property
    def is_pressed(self) -> bool:
        """Whether the server has fallen behind or refused, so that the level is its doing."""
        return self._tolerated < inf or (self._queues and not self._is_guessing)

    @property
    def call_s(self) -> float:
        """How long a call has lately taken, or 0 before the first reply."""
        return self._seconds.value

    def allows(self, timeout_s: float) -> int:
        """How many calls may be in flight, counting a new one that has this time-out."""
        level = max(self._least, self._cleared(*self._proven, timeout_s))
        if self._is_guessing:
            call_s = _QUICK_CALL_S if self._start else _SLOW_CALL_S
            level = max(level, min(self._start or _START, timeout_s / call_s), 2)
        if self._overtaken >= 0.5:
            level = max(level, 2 * (self._overtaken + 1))
        return max(1, int(min(level, self._tolerated)))

    def answered(self, trip: Trip, in_flight: int) -> None:
        self._peak = max(self._peak, trip.ahead + 1)
        if trip.ended <= trip.ahead / _QUEUE_DEPTH:
            self._unqueued_s.add(trip.seconds)
        self._kept = max(self._kept, trip.ahead - (trip.ended - trip.answered))
        if self._is_guessing and not self.is_wide:
            is_prompt = trip.seconds < _PROMPT * self._unqueued_s.value
            beside = max(trip.ahead - trip.ended, trip.answered if is_prompt else 0)
            self.is_wide = beside + 1 >= _WIDE
        in_turn = abs(trip.ended - trip.ahead) <= 2 + trip.ahead / 4
        self._in_order += (in_turn - self._in_order) * _ORDER_SMOOTHING
        self._overtaken = max(self._overtaken * (1 - _ORDER_SMOOTHING), trip.overtook)
        self._overloads = max(0, self._overloads - _STRAY_SHARE)
        seen = self._answered.add(trip.answered + 1), self._seconds.add(max(trip.seconds, 1e-6))
        level = self._cleared(*seen, trip.timeout_s)
        if level >= self._cleared(*self._proven, trip.timeout_s):
            self._proven = seen
        if level < in_flight and self._queues:
            self._proven, self._is_guessing = seen, False
        if self._tolerated <= self._peak + 1:
            self._quiet_rounds = min(self._quiet_rounds + 1 / self._tolerated, 16)
            self._tolerated += min(1, _RECOVERY * 2 ** (self._quiet_rounds / 2))

    def timed_out(self, trip: Trip) -> None:
        """A call that was merely slow has seen others answered out of turn, and changes nothing."""
        if trip.ahead > trip.ended and (self._queues or not trip.answered):
            self._proven, self._is_guessing = (trip.answered, max(trip.seconds, 1e-6)), False
            self._overtaken, self._least, self.is_wide = self._overtaken / 2, 1, False

    def overloaded(self, trip: Trip, in_flight: int) -> None:
        """A busy provider turns away a few of everyone's calls, however many we send."""
        self._overloads += 1
        if self._overloads > 2 + _STRAY_SHARE * in_flight:
            self._overloads -= 1
            self._lower(trip, in_flight)

    def refused(self, trip: Trip, in_flight: int) -> None:
        """A limit on calls at once shows as refusals at the same number, and at no lower one."""
        before, self._refused_at = self._refused_at, trip.ahead
        if trip.ahead < _MOSTLY * self._kept:
            self.overloaded(trip, in_flight)
        elif abs(trip.ahead - before) <= 1 + trip.ahead / 10:
            self._lower(trip, in_flight)

    def _lower(self, trip: Trip, in_flight: int) -> None:
        """Each refusal takes one call off the level, down to those that the server has kept."""
        self._peak = max(self._peak, trip.ahead + 1)
        self._tolerated = max(1, in_flight, min(self._tolerated, self._peak) - 1)
        self._quiet_rounds = 0

    @property
    def _queues(self) -> bool:
        return self._in_order >= _MOSTLY

    def _cleared(self, calls: float, seconds: float, timeout_s: float) -> float:
        """The longest line that this throughput clears in good time."""
        unqueued_s = self._unqueued_s.value
        # A call may spend this part of its spare time in the server's queue.
        wait_s = unqueued_s + max(0, timeout_s - unqueued_s) / (3 if self._queues else 2)
        if self.is_wide and seconds < 2 * unqueued_s:
            return calls * wait_s / seconds + 1
        if unqueued_s:
            wait_s = min(wait_s, unqueued_s * (_QUEUE_DEPTH if self._queues else _GROWTH))
        cleared = calls * min(_GROWTH, wait_s / seconds)
        # A server that took several calls at once in its usual time can be tried with one more.
        return cleared + (calls > 1.25 and seconds < _PROMPT * unqueued_s)
