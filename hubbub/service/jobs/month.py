"""The monthly cap, over all jobs. Months are those of UTC.

A call's worst case is reserved here, and then in its job's journal, before it is sent. So after a
kill the journals have all that this account had.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from hubbub.errors import Pause
from hubbub.runtime.driver.budget import dollars


def this_month() -> str:
    return f"{datetime.now(UTC):%Y-%m}"


class MonthlyBudget:
    def __init__(self, cap_usd: float | None) -> None:
        self.cap_usd = cap_usd
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._charged: defaultdict[tuple[str, str], float] = defaultdict(float)
        """What each running job has added to each month."""
        self._held: dict[str, list[tuple[str, float]]] = {}
        """Each running job's open reservations."""
        self._surcharges: dict[str, float] = {}
        """What each model may bill beyond a call's worst case, as any job has found."""
        self._proven: set[str] = set()
        """The models that have answered a job of this server."""
        self._open_for: Counter[str] = Counter()
        self._open_usd = 0.0
        self._changed = asyncio.Event()

    @property
    def spent_usd(self) -> float:
        return self._spent.get(this_month(), 0.0)

    @property
    def reserved_usd(self) -> float:
        return self._open_usd

    def begin(self, spent: Mapping[str, float], surcharges: Mapping[str, float]) -> None:
        self._spent, self._surcharges = defaultdict(float, spent), dict(surcharges)

    async def reserve(
        self, job_id: str, model: str, usd: float, least_usd: float, batch: bool
    ) -> float | Pause:
        """Wait for room, and return what the call may cost: `usd`, or at the end of the month's
        money as little as `least_usd`. A call is refused only when no other could give any back."""
        while self.cap_usd is not None:
            surcharge = self._surcharges.get(model, 0.0)
            left = self.cap_usd - self.spent_usd
            # Until a model has shown how it bills, only one call to such a model is in flight.
            probing = any(it not in self._proven for it in +self._open_for)
            may_go = batch or model in self._proven or not probing
            if may_go and self._open_usd + usd + surcharge <= left:
                usd += surcharge
                break
            if self._open_for.total():
                await self._changed.wait()
            elif least_usd + surcharge <= left:
                usd = left
                break
            else:
                return Pause(
                    f"The monthly budget of {dollars(self.cap_usd)} has {dollars(left)} left, and "
                    f"the next call to {model} could cost up to {dollars(least_usd + surcharge)}.",
                    f"Next month, or under a higher cap: POST /jobs/{job_id}/resume",
                    "monthly_budget",
                )
        self._held.setdefault(job_id, []).append((model, usd))
        self._open_for[model] += 1
        self._open_usd += usd
        return usd

    def settle(
        self, job_id: str, model: str, usd: float, cost_usd: float, surcharge_usd: float | None
    ) -> None:
        """Give back a reservation of `usd`, and charge what the call cost."""
        self._held[job_id].remove((model, usd))
        self._open_for[model] -= 1
        self._open_usd = self._open_usd - usd if self._open_for.total() else 0.0
        self._spent[this_month()] += cost_usd
        self._charged[job_id, this_month()] += cost_usd
        if surcharge_usd is not None:
            self._proven.add(model)
            self._surcharges[model] = max(self._surcharges.get(model, 0.0), surcharge_usd)
        self._wake()

    def close(self, job_id: str, added: Mapping[str, float] | None) -> None:
        """A job's process has ended. `added` is what its journal says that it added to each month.

        If the journal cannot say, whatever the job had reserved stays charged.
        """
        for model, usd in list(self._held.get(job_id, ())):
            self.settle(job_id, model, usd, usd, None)
        self._held.pop(job_id, None)
        for key in [key for key in self._charged if key[0] == job_id]:
            charged = self._charged.pop(key)
            self._spent[key[1]] -= 0 if added is None else charged
        for month, usd in (added or {}).items():
            self._spent[month] += usd
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
