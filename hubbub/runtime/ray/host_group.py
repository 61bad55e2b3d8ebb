"""One world spread over Ray actors."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

from hubbub.actors.hosting.host import cast_for
from hubbub.actors.hosting.pickling import pickle_for_host
from hubbub.actors.protocol import ArbiterCalls, HostCalls, StepResult
from hubbub.actors.variables.contents import attributes_of
from hubbub.actors.variables.sending import fingerprint
from hubbub.actors.world import World, parts_of
from hubbub.errors import BadInput
from hubbub.runtime.loop.episode_spec import UNSENDABLE_WORLD, EpisodeSpec
from hubbub.runtime.loop.tasks import together
from hubbub.runtime.loop.tick_loop import Lost
from hubbub.runtime.ray.actor import Remote, places
from hubbub.runtime.ray.nodes import read_trail
from hubbub.runtime.ray.process import Boot
from hubbub.runtime.ray.stand_ins import Invocation, stand_in
from hubbub.runtime.session.session import Session


class RayHostGroup:
    """With `trailing`, hosts note whose code is running, so that a crash can name the agent."""

    def __init__(
        self,
        session: Session,
        spec: EpisodeSpec,
        boot: Boot,
        hosts: int,
        nodes: list[dict[str, Any]],
        trailing: bool,
    ) -> None:
        self._session, self._spec, self._nodes = session, spec, nodes
        self._boot = boot
        self.setup = spec.setup(hosts, remote=True)
        self._trail = f"hubbub-trail-{secrets.token_hex(8)}" if trailing else None
        self._remotes: list[Remote] = []
        self._exits = AsyncExitStack()
        self.lost: Lost | None = None

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self._spec.scope.entered())
        session, boot, nodes = self._session, self._boot, places(self._nodes)
        titles = [*(f"host {n}" for n in range(self.setup.hosts)), "the arbiter"]
        self._remotes = [Remote(session, boot, next(nodes), it, self._on_lost) for it in titles]
        *hosts, arbiter = (partial(self._call, remote) for remote in self._remotes)
        self.hosts: list[HostCalls] = [stand_in(HostCalls, call) for call in hosts]
        self.arbiter: ArbiterCalls = stand_in(ArbiterCalls, arbiter)
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        shutdown = self._session.shutdown
        try:
            if isinstance(error, Lost):
                # The hosts that live have calls in flight, which need not be paid for twice.
                shutdown.held = True
                await shutdown.drain()
            elif error is None:
                await together([remote.leave() for remote in self._remotes])
        finally:
            for remote in self._remotes:
                remote.kill()
            shutdown.held = False
            await self._exits.aclose()

    async def prepare(self) -> None:
        """Give every actor its part of the world, and the variables that the world's code reads."""
        spec, hosts = self._spec, self.setup.hosts
        placement, variables = self.setup.placement(), spec.scope.for_hosts()
        try:
            casts = [cast_for(spec.world, placement.range_of(n)) for n in range(hosts)]
            parts = [pickle_for_host((*variables, cast, {})) for cast in casts]
            parts.append(pickle_for_host((*variables, spec.world.arbiter, spec.interventions)))
        except Exception as error:
            raise _unsendable(_culprit(spec.world), error) from None

        async def prepare(number: int, remote: Remote) -> None:
            is_host = number < hosts
            await remote.process.prepare(is_host)
            trail = self._trail and f"{self._trail}-{number}"
            await remote.process.become(
                self.setup, number if is_host else None, parts[number], trail
            )

        await together([prepare(*numbered) for numbered in enumerate(self._remotes)])

    async def start(self) -> list[StepResult]:
        reports = await together([remote.process.start() for remote in self._remotes])
        return [reports[-1], *reports[:-1]]

    async def _call(self, remote: Remote, invocation: Invocation) -> Any:
        if self.lost is not None:
            raise self.lost
        return await remote.call(invocation)

    async def culprit(self, lost: Lost) -> str | None:
        """The agent whose code was running when its host died, if that is known."""
        number = self._remotes.index(lost.remote)
        if self._trail is None or number == self.setup.hosts:
            return None
        return await read_trail(lost.remote.node, f"{self._trail}-{number}")

    async def stop_trailing(self) -> None:
        if self._trail is not None:
            self._trail = None
            await together([remote.process.stop_trailing() for remote in self._remotes[:-1]])

    def residents(self, lost: Lost) -> range:
        """The places in the first roster of the agents that a host held."""
        number = self._remotes.index(lost.remote)
        placement = self.setup.placement()
        return placement.range_of(number) if number < self.setup.hosts else range(0)

    def _on_lost(self, lost: Lost) -> None:
        # Whichever actor the tick is waiting for, it stops waiting.
        self.lost = self.lost or lost
        for remote in self._remotes:
            remote.abandon_calls()


def pickle_or_refuse(thing: object, what: str) -> bytes:
    try:
        return pickle_for_host(thing)
    except Exception as error:
        raise _unsendable(what, error) from None


def _unsendable(what: str, error: Exception) -> BadInput:
    return BadInput(
        f"{what} cannot be sent to Ray: {error}.",
        "Open connections and files in a tool or in the first step, or use the inline engine.",
        UNSENDABLE_WORLD,
    )


def _culprit(world: World) -> str:
    """The first piece of a world that cannot be pickled."""

    def pieces() -> Iterator[tuple[str, object]]:
        named: dict[str, object] = {"the arbiter": world.arbiter}
        for part in parts_of(world):
            if isinstance(part, Mapping):
                named.update(part)
            else:
                yield f"The crowd {part.prefix!r}", part
        for name, agent in named.items():
            for attribute, value in attributes_of(agent).items():
                yield f"The attribute `{attribute}` of {name}", value
            yield f"The class {type(agent).__name__}, or a variable that it uses,", type(agent)

    return next((what for what, it in pieces() if fingerprint(it) is None), "The world")
