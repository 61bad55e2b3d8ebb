"""Our own copy of a server's token bucket. It holds nothing back until it is given a rate."""

from hubbub.models.rate_limits import RateLimit

# Requests reach the server a little later than they are counted here, and not evenly.
_MARGIN = 0.1


class Bucket:
    def __init__(self, now: float) -> None:
        self.per_second = self._size = 0.0
        self._left, self._at = float("inf"), now

    def wait_s(self, amount: float, now: float) -> float:
        """How long until `amount` can be taken. More than the bucket holds waits for a full one."""
        if not self.per_second:
            return 0.0
        wanted = min(amount + _MARGIN * self._size, self._size)
        return max(0.0, wanted - self._fill(now)) / self.per_second

    def take(self, amount: float) -> None:
        self._left -= amount

    def set(self, per_second: float, size: float, now: float) -> None:
        if self.per_second:
            self._fill(now)
        self.per_second, self._size, self._at = per_second, size, now

    def empty(self, for_s: float) -> None:
        self._left = _MARGIN * self._size - for_s * self.per_second

    def correct(
        self, said: RateLimit, *, now: float, age_s: float, taken_since: float, in_flight: int
    ) -> None:
        """Hear what was left when a request arrived, `age_s` ago.

        Less than we thought is believed at once. More is believed over a round of replies, since
        requests that were sent together arrive in any order.
        """
        self.per_second = said.per_minute / 60
        self._size = max(self._size, said.remaining + 1)
        left = self._fill(now)
        most = min(self._size, said.remaining + age_s * self.per_second - taken_since)
        self._left = most if most < left else left + (most - left) / (1 + in_flight)

    def _fill(self, now: float) -> float:
        self._left = min(self._size, self._left + (now - self._at) * self.per_second)
        self._at = now
        return self._left
