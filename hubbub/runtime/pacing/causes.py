"""What sets a run's pace, found by looking at what its calls are waiting on."""

import threading
from collections import defaultdict
from collections.abc import Collection
from time import monotonic, process_time
from typing import Literal

Cause = Literal["provider", "budget", "limits", "slowest_call", "hubbub"]

# What a call that is not under way can wait on. Each begins alike, so that readers can tell.
QUEUED = "a free slot"
FOR_PROVIDER = f"{QUEUED} at the provider"
FOR_BUDGET = f"{QUEUED} under the budget"
FOR_LIMITS = f"{QUEUED} under --concurrency, --rpm or --tpm"
FOR_CACHE = f"{QUEUED} once the prompt cache is written"
TO_RECOVER = "to recover"

# An event loop is the bottleneck when it has work for this share of the time.
_BUSY = 0.85


class Effort:
    """How busy the thread is that made this. It may be asked from another."""

    def __init__(self) -> None:
        self._path = f"/proc/self/task/{threading.get_native_id()}/schedstat"
        self._at, self._worked_s = monotonic(), self._read()

    def is_busy(self) -> bool:
        """Since it was last asked."""
        at, worked_s = self._at, self._worked_s
        self._at, self._worked_s = monotonic(), self._read()
        return self._worked_s - worked_s > _BUSY * (self._at - at)

    def _read(self) -> float:
        """Linux also counts the time spent waiting for a core, as processes that share one do."""
        try:
            with open(self._path, "rb") as file:
                return sum(map(int, file.read().split()[:2])) / 1e9 or process_time()
        except OSError:
            return process_time()


class Causes:
    def __init__(self) -> None:
        self._seconds: defaultdict[Cause, float] = defaultdict(float)
        self._recent: dict[Cause, float] = {}
        self._at, self._effort = monotonic(), Effort()

    def look(self, waits: Collection[str], *, is_pressed: bool, hosts_busy: bool) -> None:
        """Put the time since the last look down to one cause. Nothing counts before a first call.

        `is_pressed` says that a line at a provider is of the provider's making.
        """
        now, is_busy = monotonic(), self._effort.is_busy() or hosts_busy
        seconds, self._at = now - self._at, now
        if waits or self._seconds:
            cause = "hubbub" if is_busy else _cause(waits, is_pressed)
            self._seconds[cause] += seconds
            fade = 0.5**seconds
            self._recent = {name: weight * fade for name, weight in self._recent.items()}
            self._recent[cause] = self._recent.get(cause, 0) + 1 - fade

    @property
    def now(self) -> Cause | None:
        """The main cause of the last second or two."""
        return max(self._recent, key=self._recent.__getitem__, default=None)

    def figures(self) -> dict[str, object]:
        """`paced_by` is the main cause, and `paced_s` the seconds of each."""
        if not (ranked := sorted(self._seconds.items(), key=lambda it: -it[1])):
            return {}
        return {"paced_by": ranked[0][0], "paced_s": {name: round(s, 3) for name, s in ranked}}


def _cause(waits: Collection[str], is_pressed: bool) -> Cause:
    """A call passes the provider's limit first and the budget last, so the last full one counts."""
    if FOR_BUDGET in waits:
        return "budget"
    if FOR_LIMITS in waits:
        return "limits"
    if (is_pressed and FOR_PROVIDER in waits) or any(wait.endswith(TO_RECOVER) for wait in waits):
        return "provider"
    return "slowest_call" if waits and FOR_PROVIDER not in waits else "hubbub"
