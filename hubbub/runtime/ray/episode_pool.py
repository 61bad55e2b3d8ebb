"""A pool of Ray actors, each playing many episodes at a time."""

import asyncio
from collections import Counter
from contextlib import suppress
from copy import copy

from hubbub.actors.protocol import EpisodeStatus
from hubbub.actors.variables.scope import baseline_for_workers
from hubbub.errors import HubbubError, Pause
from hubbub.runtime.loading import shipping
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.loop.tasks import together
from hubbub.runtime.loop.tick_loop import Lost
from hubbub.runtime.ray.actor import Remote, boot_for, places
from hubbub.runtime.ray.host_group import pickle_or_refuse
from hubbub.runtime.ray.nodes import cpus, usable_nodes
from hubbub.runtime.session.session import Session

# An episode that was on this many dying workers gets one to itself, to see if it is the cause.
_SUSPECT_AFTER = 2
_GUILTY_AFTER = 4
_FAILED_STARTS = 5


class _PoolActor:
    def __init__(self, remote: Remote) -> None:
        self.remote, self.playing = remote, 0
        self.shipped: dict[tuple[object, ...], asyncio.Future[None]] = {}


class RayEpisodePool:
    def __init__(self, session: Session) -> None:
        self._session, self._folder, self._driver = session, session.folder, session.driver
        self._actors: list[_PoolActor] = []
        self._everyone: set[Remote] = set()
        self._size = 1
        self._hiring, self._alone = asyncio.Lock(), asyncio.Lock()
        self._overdue: dict[int, Pause] = {}
        self._deaths: Counter[int] = Counter()
        self._scenarios: dict[Function, bytes] = {}
        session.on_overdue = self._on_overdue

    async def open(self, episodes: int) -> None:
        hosts, available = self._session.settings.hosts, cpus(await usable_nodes())
        self._size = max(1, min(episodes, hosts if isinstance(hosts, int) else available))
        self._session.log(f"Starting {self._size} workers for {episodes:,} episodes.")
        await self._least_busy()

    async def play(self, spec: EpisodeSpec) -> None:
        if (function := spec.function) not in self._scenarios:
            with_variables = function, baseline_for_workers(function)
            self._scenarios[function] = pickle_or_refuse(with_variables, "The scenario")
        # A worker has the scenario once, so that all its episodes run the same copy of the code.
        episode, rest = spec.episode, copy(spec)
        del rest.function
        pickled = pickle_or_refuse(rest, "An intervention")
        while True:
            try:
                if self._deaths[episode] < _SUSPECT_AFTER:
                    return await self._play_on(await self._least_busy(), spec, pickled)
                async with self._alone:
                    (actor,) = await self._hire(1)
                    try:
                        return await self._play_on(actor, spec, pickled)
                    finally:
                        actor.remote.kill()
            except Lost as lost:
                self._deaths[episode] += lost.remote.overdue is None
            if self._folder.episode(episode).status != "paused":
                return
            error: HubbubError | None = self._overdue.pop(episode, None)
            if self._deaths[episode] >= _GUILTY_AFTER:
                error = HubbubError("It kills its worker every time.", "Mend it.", "crash_loop")
            if error is not None:
                status = EpisodeStatus(episode, status="failed", error=error.to_dict())
                await self._driver.end(status)
                return

    async def close(self, *, calmly: bool) -> None:
        try:
            if calmly:
                await together([actor.remote.leave() for actor in self._actors])
        finally:
            for remote in self._everyone:
                remote.kill()

    async def _play_on(self, actor: _PoolActor, spec: EpisodeSpec, pickled: bytes) -> None:
        actor.playing += 1
        try:
            hooks = [hook for hooks in spec.interventions.values() for hook in hooks]
            key, scenario = id(spec.function), self._scenarios[spec.function]
            modules = key, *(hook.__module__ for hook in hooks)
            if modules not in actor.shipped:
                shipment = actor.remote.process.ship(shipping.pack(spec.codes()), key, scenario)
                actor.shipped[modules] = asyncio.ensure_future(shipment)
            await asyncio.shield(actor.shipped[modules])
            await actor.remote.process.play(key, pickled)
        finally:
            actor.playing -= 1

    async def _least_busy(self) -> _PoolActor:
        if len(self._actors) < self._size or any(actor.remote.is_lost for actor in self._actors):
            async with self._hiring:
                self._actors = [actor for actor in self._actors if not actor.remote.is_lost]
                if len(self._actors) < self._size:
                    self._actors += await self._hire(self._size - len(self._actors))
        return min(self._actors, key=lambda actor: actor.playing)

    async def _hire(self, count: int) -> list[_PoolActor]:
        session = self._session
        for _ in range(_FAILED_STARTS):
            nodes, boot = places(await usable_nodes()), boot_for(session, [])
            hired = [
                Remote(session, boot, next(nodes), "a worker", self._on_lost) for _ in range(count)
            ]
            self._everyone = {remote for remote in self._everyone if not remote.is_lost} | {*hired}
            with suppress(Lost):
                await together([remote.process.prepare(True) for remote in hired])
                return [_PoolActor(remote) for remote in hired]
            for remote in hired:
                remote.kill()
        raise Pause(
            "Workers keep dying as they start.", "Check the cluster, then resume.", "cluster"
        )

    def _on_lost(self, lost: Lost) -> None:
        self._session.log("Lost a worker. Its episodes go on from their records.", "warning")

    def _on_overdue(self, episode: int, error: Pause) -> None:
        """Only killing its worker stops an agent that blocks. It costs its own episode alone."""
        self._overdue[episode] = error
        for remote in list(self._everyone):
            if remote.overdue is not None:
                remote.give_up()
