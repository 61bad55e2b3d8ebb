"""One world spread over Ray actors."""

import secrets
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from hubbub.actors.hosting.copying import pickle_for_host
from hubbub.actors.hosting.host import cast_for
from hubbub.actors.protocol import ArbiterCalls, HostCalls, StepResult
from hubbub.bus.roster import Placement
from hubbub.errors import BadInput
from hubbub.runtime.loop.episode_spec import EpisodeSpec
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
        self.lost: Lost | None = None

    async def __aenter__(self) -> Self:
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

    async def prepare(self) -> None:
        hooks = pickle_or_refuse(self._spec.interventions, "An intervention")
        classes = _classes_of_script() if self.setup.home == "__main__" else []

        async def prepare(number: int, remote: Remote) -> None:
            await remote.process.prepare(remote is not self._remotes[-1], classes)
            if remote is self._remotes[-1]:
                await remote.process.become(self.setup, None, hooks, None)
            else:
                trail = self._trail and f"{self._trail}-{number}"
                await remote.process.become(self.setup, number, b"", trail)

        await together([prepare(*numbered) for numbered in enumerate(self._remotes)])

    async def start(self) -> list[StepResult]:
        spec, hosts = self._spec, self.setup.hosts
        placement = Placement(spec.size, hosts)
        casts = [cast_for(spec.world, placement.range_of(n)) for n in range(hosts)]
        parts = zip(self._remotes, [*casts, spec.world.arbiter], strict=True)
        reports = await together([remote.process.start(self._pickled(it)) for remote, it in parts])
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
        placement = Placement(self._spec.size, self.setup.hosts)
        return placement.range_of(number) if number < self.setup.hosts else range(0)

    def _on_lost(self, lost: Lost) -> None:
        # Whichever actor the tick is waiting for, it stops waiting.
        self.lost = self.lost or lost
        for remote in self._remotes:
            remote.abandon_calls()

    def _pickled(self, part: object) -> bytes:
        try:
            return pickle_for_host(part)
        except Exception:  # An agent holds a lock, say. Its host will build the world itself.
            return pickle_or_refuse(replace(self._spec), "The scenario")


def _classes_of_script() -> list[bytes]:
    """A script has no name to import it by, and a checkpoint names its classes."""
    found = []
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if isinstance(value, type) and (value.__module__, value.__qualname__) == ("__main__", name):
            with suppress(Exception):  # If the world needs it, sending the world will say so.
                found.append(pickle_for_host(value))
    return found


def pickle_or_refuse(thing: object, what: str) -> bytes:
    try:
        return pickle_for_host(thing)
    except Exception as error:
        raise BadInput(
            f"{what} cannot be sent to Ray: {error}.",
            "Define it at the top of a file, or use the inline engine.",
            "scenario_error",
        ) from None
