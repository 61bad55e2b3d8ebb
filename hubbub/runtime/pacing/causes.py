"""What sets a run's pace, found by looking at what its calls are waiting on."""

from collections import Counter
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

# The driver is the bottleneck when it takes this share of a core.
_BUSY = 0.85


class Causes:
    def __init__(self) -> None:
        self._seconds: Counter[Cause] = Counter()
        self._recent: dict[Cause, float] = {}
        self._at, self._cpu_s = monotonic(), process_time()

    def look(self, waits: Collection[str], *, is_pressed: bool) -> None:
        """Put the time since the last look down to one cause. Nothing counts before a first call.

        `is_pressed` says that a line at a provider is of the provider's making.
        """
        now, cpu_s = monotonic(), process_time()
        seconds, used_s = now - self._at, cpu_s - self._cpu_s
        self._at, self._cpu_s = now, cpu_s
        if waits or self._seconds:
            cause = "hubbub" if used_s > _BUSY * seconds else _cause(waits, is_pressed)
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
        if not (ranked := self._seconds.most_common()):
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
