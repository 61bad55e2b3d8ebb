"""The inline engine: the same hosts, in the caller's process."""

import gc
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Self

from hubbub.actors.hosting.arbiter_host import ArbiterHost
from hubbub.actors.hosting.backends import Backends
from hubbub.actors.hosting.host import Host, cast_for
from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Driver, StepResult
from hubbub.bus.codec import Codec
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.loop.watchdog import Watchdog


class InlineHostGroup:
    """A `pooled` episode is one of many in its process."""

    def __init__(
        self,
        spec: EpisodeSpec,
        hosts: int,
        driver: Driver,
        backends: Backends,
        watchdog: Watchdog,
        *,
        pooled: bool = False,
    ) -> None:
        self._scope, self._pooled, self._exits = spec.scope, pooled, AsyncExitStack()
        self._world, self._watchdog = spec.world, watchdog
        self.setup = setup = spec.setup(hosts, remote=False)
        codec = Codec(setup.home, setup.max_message_bytes, setup.strict)
        self.arbiter = ArbiterHost(HostState(setup, driver, backends, codec), spec.interventions)
        self.hosts = [Host(HostState(setup, driver, backends, codec), n) for n in range(hosts)]

    async def __aenter__(self) -> Self:
        guard = await self._exits.enter_async_context(self._scope.entered(pooled=self._pooled))
        for state in (self.arbiter.state, *(host.state for host in self.hosts)):
            state.guard, state.copier = guard, self.arbiter.state.copier
        self._watchdog.watched.update([self.arbiter, *self.hosts])
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watchdog.watched.difference_update([self.arbiter, *self.hosts])
        async with self._exits:
            await self.arbiter.close()
            for host in self.hosts:
                await host.close()

    async def start(self) -> list[StepResult]:
        reports = [await self.arbiter.start(self._world.arbiter)]
        for host in self.hosts:
            places = host.state.placement.range_of(host.number)
            reports.append(await host.start(cast_for(self._world, places)))
        return reports


@contextmanager
def lazy_collector() -> Iterator[None]:
    """A tick makes many short-lived objects and few cycles, so the collector can wait."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 20_000), 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)
