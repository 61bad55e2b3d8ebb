"""The driver's handle on one Ray actor."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from typing import Any

import anyio
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import hubbub.masking as masking
from hubbub.clock import move_on_after
from hubbub.errors import HubbubError
from hubbub.hash_seed import pinning
from hubbub.journal.manifest import Code
from hubbub.runtime.driver.service import as_hubbub_error
from hubbub.runtime.loading import shipping
from hubbub.runtime.loading.redirecting import standing_in
from hubbub.runtime.loop.tick_loop import Lost
from hubbub.runtime.ray import cluster
from hubbub.runtime.ray.channel import READ_AHEAD, DriverEnd
from hubbub.runtime.ray.nodes import Node, cpus, scratch_of
from hubbub.runtime.ray.process import ActorProcess, Boot
from hubbub.runtime.ray.shell import Hubbub, Printed
from hubbub.runtime.ray.stand_ins import Invocation, stand_in
from hubbub.runtime.session.session import Session

_LOOK_S = 0.5
_HUNG_UP_S = 10

# Ray's own restarts would go on with empty state, so they stay off. Asking for CPUs could wait
# for ever, so hosts are placed by hand.
_Actor: Any = ray.remote(num_cpus=0, max_restarts=0, concurrency_groups={"watch": 1})(Hubbub)


def boot_for(session: Session, codes: list[Code]) -> Boot:
    own = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    return Boot(
        shipping.pack(codes),
        session.config.access,
        session.remote_models,
        session.settings.tick_deadline_s,
        os.getcwd(),
        [os.path.abspath(path) for path in sys.path] if cluster.is_private() else [],
        own if cluster.is_private() else {},
        standing_in(),
        masking.known() if cluster.is_private() else [],
    )


def places(nodes: list[Node]) -> "cycle[Node]":
    """The nodes in turn, each as often as it has CPUs."""
    most = max(cpus([node]) for node in nodes)
    return cycle([node for turn in range(most) for node in nodes if turn < cpus([node])])


class Remote:
    """One actor, with its line to the driver. `on_lost` is told once if it dies."""

    def __init__(
        self,
        session: Session,
        boot: Boot,
        node: Node,
        title: str,
        on_lost: Callable[[Lost], object],
    ) -> None:
        self.title, self.node = title, node
        self.silent = False
        """Whether it was given up on because not even its watch thread answered."""
        self.overdue: tuple[int, str] | None = None
        self._session, self._on_lost = session, on_lost
        placed = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        options: dict[str, Any] = {"scheduling_strategy": placed, "max_concurrency": 100_000}
        if not cluster.is_private():  # All of a private Ray has the seed, and starts actors sooner.
            options["runtime_env"] = {"env_vars": {pinning.VARIABLE: str(pinning.for_workers)}}
        self._actor = _Actor.options(**options).remote(boot, scratch_of(node))
        self.process: ActorProcess = stand_in(ActorProcess, self.call)
        self._line = DriverEnd(session.driver)
        self._lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Future[Any]] = set()
        self._has_socket = cluster.is_private()
        carriers = [self._talk] if self._has_socket else [self._pull, self._push]
        loops = *carriers, self._look, self._mind_ray
        self._tasks = [asyncio.create_task(self._guard(loop)) for loop in loops]

    @property
    def is_lost(self) -> bool:
        return self._lost.done()

    async def call(self, invocation: Invocation) -> Any:
        if self.is_lost:
            raise Lost(self)
        pending: asyncio.Future[Any]
        if self._has_socket:
            pending = asyncio.ensure_future(self._line.invoke(invocation))
        else:
            pending = asyncio.wrap_future(self._actor.call.remote(invocation).future())
        self._calls.add(pending)
        try:
            result, printed = await pending
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is not None and task.cancelling():
                raise
            raise Lost(self) from None
        except RayError as error:
            if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                raise
            self.give_up()
            raise Lost(self) from None
        finally:
            self._calls.discard(pending)
        _print(printed)
        if isinstance(result, HubbubError):
            raise result
        return result

    def give_up(self) -> None:
        """From now on nothing that it says is heard."""
        if not self.is_lost:
            self.kill()
            self._on_lost(Lost(self))

    def abandon_calls(self) -> None:
        """Those who wait for it get `Lost`. Its line to the driver stays open."""
        for pending in self._calls:
            pending.cancel()

    async def leave(self) -> None:
        with anyio.move_on_after(2), suppress(Lost):
            await self.process.leave()

    def kill(self) -> None:
        if self.is_lost:
            return
        self._lost.set_result(None)
        for task in (*self._tasks, *self._calls):
            task.cancel()
        self._line.close()
        self._session.sightings.pop(self, None)
        if not cluster.is_gone():
            with suppress(Exception):  # It may be going.
                ray.kill(self._actor)

    async def _guard(self, loop: Callable[[], Any]) -> None:
        try:
            await loop()
        except RayError:
            self.give_up()
        except Exception as error:
            self._session.shutdown.stop(as_hubbub_error(error))

    async def _talk(self) -> None:
        """A call through Ray takes a millisecond of CPU at each end, which a socket saves."""
        path = await self._actor.listen.remote()
        with suppress(OSError):
            await self._line.talk(*await asyncio.open_unix_connection(path, limit=READ_AHEAD))
        # A death is for Ray to report. If all of Ray is going, a recovery must not begin before
        # that is known, since a call to a dead head never returns.
        await asyncio.sleep(_HUNG_UP_S)
        self.give_up()

    async def _pull(self) -> None:
        while True:
            self._line.hear(await self._actor.pull.remote())

    async def _push(self) -> None:
        while True:
            await self._actor.push.remote(await self._line.take())

    async def _look(self) -> None:
        patience_s = None  # It may take long to start.
        while True:
            with move_on_after(patience_s) as waited:
                sighting, printed = await self._actor.look.remote()
            if waited.cancelled_caught:
                self.silent = True
                return self.give_up()
            _print(printed)
            self.overdue = sighting.overdue
            self._session.saw(self, sighting)
            patience_s = self._session.settings.tick_deadline_s + 10
            await asyncio.sleep(_LOOK_S)

    async def _mind_ray(self) -> None:
        while not cluster.is_gone():
            await asyncio.sleep(_LOOK_S / 2)
        self.give_up()


def _print(printed: Printed) -> None:
    for stream, lines in printed:
        with suppress(OSError, ValueError):  # A closed pipe is no reason to lose a run.
            print(lines, end="", file=getattr(sys, stream), flush=True)
