"""The inline engine: the same hosts, in the caller's process."""

import asyncio
import gc
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from hubbub.actors.hosting.arbiter_host import Chair
from hubbub.actors.hosting.backends import Backends
from hubbub.actors.hosting.host import Host, cast_for
from hubbub.actors.hosting.state import Scene
from hubbub.actors.protocol import Desk, Report
from hubbub.bus.codec import Codec
from hubbub.runtime.loop.episode_spec import Production
from hubbub.runtime.loop.watchdog import Watch


class InlineStage:
    def __init__(
        self, production: Production, hosts: int, desk: Desk, backends: Backends, watch: Watch
    ) -> None:
        self._world, self._watch = production.world, watch
        self.setup = setup = production.setup(hosts, remote=False)
        codec = Codec(setup.home, setup.max_message_bytes)
        self._chair = Chair(Scene(setup, desk, backends, codec), production.interventions)
        self._hosts = [Host(Scene(setup, desk, backends, codec), n) for n in range(hosts)]

    async def __aenter__(self) -> Self:
        self._watch.watched.update([self._chair, *self._hosts])
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watch.watched.difference_update([self._chair, *self._hosts])
        await self._chair.close()
        for host in self._hosts:
            await host.close()

    async def start(self) -> list[Report]:
        reports = [await self._chair.start(self._world.arbiter)]
        for host in self._hosts:
            places = host.scene.placement.range_of(host.number)
            reports.append(await host.start(cast_for(self._world, places)))
        return reports

    def chair(self, method: str, *arguments: Any) -> Awaitable[Any]:
        return getattr(self._chair, method)(*arguments)  # type: ignore[no-any-return]

    async def hosts(self, method: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
        if len(self._hosts) == 1:
            return [await getattr(self._hosts[0], method)(*arguments[0])]
        pairs = zip(self._hosts, arguments, strict=True)
        return await together([getattr(host, method)(*own) for host, own in pairs])


async def together(work: list[Awaitable[Any]]) -> list[Any]:
    """As `gather`, but the first error cancels the rest."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@contextmanager
def lazy_collector() -> Iterator[None]:
    """A tick makes many short-lived objects and few cycles, so the collector can wait."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 20_000), 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)
