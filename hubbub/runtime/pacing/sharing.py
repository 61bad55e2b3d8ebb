"""Limits that the runs of this process share with those of others, as the service's jobs do."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from hubbub.runtime.pacing.pace import Need, Outcome, Place


class Line(Protocol):
    """A `Pace`, or what stands for one that is in another process."""

    @property
    def is_pressed(self) -> bool: ...

    def allows(self, timeout_s: float) -> int: ...

    async def enter(self, need: Need) -> Place: ...

    def send(self, place: Place) -> None: ...

    def leave(self, place: Place, outcome: Outcome | None) -> None: ...


class SharedLimits(Protocol):
    capped: bool
    """Whether spending is capped, so that every model needs a price."""

    def line_to(self, model: str) -> Line: ...

    async def reserve(self, model: str, usd: float, least_usd: float, batch: bool) -> float:
        """Wait for room, and return what has been reserved: `least_usd` or more. Raises `Pause`."""
        ...

    def settle(self, model: str, usd: float, cost_usd: float, surcharge_usd: float | None) -> None:
        """Give back a reservation of `usd`, and charge what the call cost.

        `surcharge_usd` is what the model may bill beyond a worst case. It is None with no answer.
        """
        ...


_limits: SharedLimits | None = None


def join(limits: SharedLimits) -> None:
    """Put every later run of this process under these limits, as well as its own."""
    global _limits
    _limits = limits


def joined() -> SharedLimits | None:
    return _limits


class SharedAccount:
    """One ledger's reservations under the shared cap."""

    def __init__(self, limits: SharedLimits) -> None:
        self._limits, self.capped = limits, limits.capped
        self._offered: tuple[str, float] | None = None
        self._held: dict[int, tuple[str, float]] = {}

    async def room_for(
        self,
        model: str,
        own_room: Callable[[], Awaitable[float]],
        least_usd: float | None,
        batch: bool,
    ) -> float:
        """Wait for room under both caps. It is given back at the next await, unless it is taken."""
        if not (usd := await own_room()):
            return usd
        held = await self._limits.reserve(model, usd, min(usd, least_usd or usd), batch)
        try:
            usd = await own_room()  # The run's other calls went on meanwhile.
        finally:
            self._give_back()
            self._offered = model, held
            asyncio.get_running_loop().call_soon(self._give_back)
        return min(usd, held)

    def take(self, ticket_id: int) -> None:
        assert self._offered is not None, "room_for must come just before reserve"
        self._held[ticket_id], self._offered = self._offered, None

    def settle(self, ticket_id: int, cost_usd: float, surcharge_usd: float | None) -> None:
        """A ticket that an earlier command left in a batch is already charged, in full."""
        if held := self._held.pop(ticket_id, None):
            self._limits.settle(*held, cost_usd, surcharge_usd)

    def _give_back(self) -> None:
        if self._offered is not None:
            self._limits.settle(*self._offered, 0.0, None)
            self._offered = None
