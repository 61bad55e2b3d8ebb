"""What runs inside a Ray actor: a host, the arbiter's host, or a share of a pool's episodes."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import hubbub.masking as masking
from hubbub.actors.failure import Abort
from hubbub.actors.hosting.arbiter_host import ArbiterHost
from hubbub.actors.hosting.backends import Backends
from hubbub.actors.hosting.host import Host
from hubbub.actors.hosting.pickling import from_pickle, make_room_for_script
from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Setup, StepResult
from hubbub.actors.variables.guard import Guard
from hubbub.actors.variables.order import settle_constants
from hubbub.actors.variables.scope import receive_baseline
from hubbub.actors.variables.sending import receive
from hubbub.bus.codec import Codec
from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.models.registry import Access
from hubbub.runtime.loading import shipping
from hubbub.runtime.loading.reads import Reads
from hubbub.runtime.loading.redirecting import redirected
from hubbub.runtime.loading.set_up_files import take_turns_in
from hubbub.runtime.loop.watchdog import Watchdog
from hubbub.runtime.pacing.causes import Effort
from hubbub.runtime.ray.channel import HostEnd
from hubbub.runtime.ray.stand_ins import Invocation


@dataclass(frozen=True)
class Boot:
    """`environment` and `secrets` are set only for a Ray that this process started."""

    shipments: list[shipping.Shipment]
    access: Access
    models: list[str]
    tick_deadline_s: float
    folder: str
    paths: list[str]
    environment: dict[str, str]
    copies: dict[str, str]
    """The run folder's data files that stand in for missing ones."""
    secrets: list[str]


class ActorProcess:
    def __init__(self, boot: Boot, scratch: Path) -> None:
        self.line = HostEnd()
        self.driver = self.line.driver
        self.watchdog, self.effort = Watchdog(boot.tick_deadline_s), Effort()
        self._boot, self._scratch = boot, scratch
        self._backends = Backends(boot.access)
        self._role: Host | ArbiterHost | None = None
        self._part: Any = None
        self._scenarios: dict[int, Callable[..., Any]] = {}
        self._reads: Reads | None = None
        self._for_life = ExitStack()

    async def call(self, invocation: Invocation) -> Any:
        """Call a method of this process, or of the host in it. An error is returned as data."""
        try:
            with nullcontext() if self._reads is None else self._reads.watching(self.driver):
                return await invocation.on(self if hasattr(self, invocation.method) else self._role)
        except Abort:
            return Pause("The run was interrupted.", "Resume it.", "interrupted")
        except Exception as error:
            from hubbub.runtime.driver.service import as_hubbub_error

            return as_hubbub_error(error)

    async def prepare(self, warm: bool) -> None:
        boot = self._boot
        gc.set_threshold(20_000, 20, 100)
        os.environ.update(boot.environment)
        masking.learn(boot.access.env)
        masking.add(boot.secrets)
        if os.path.isdir(boot.folder):
            os.chdir(boot.folder)
        sys.path[:] = dict.fromkeys([*boot.paths, *sys.path])
        here = {path: copy for path, copy in boot.copies.items() if os.path.exists(copy)}
        self._for_life.enter_context(redirected(here))
        make_room_for_script()
        shipping.unpack(boot.shipments, self._scratch)
        if warm:
            self._backends.warm(boot.models)
            TypeAdapter(int)  # The first has pydantic search every installed package for plugins.
        gc.freeze()

    async def ship(self, shipments: list[shipping.Shipment], key: int, pickled: bytes) -> None:
        """Take in a scenario's code once, for all the episodes that give its `key`."""
        shipping.unpack(shipments, self._scratch)
        take_turns_in(self._scratch)
        if key not in self._scenarios:
            self._scenarios[key], groups = _open(pickled)
            receive_baseline(groups)

    async def become(
        self, setup: Setup, number: int | None, pickled: bytes, trail: str | None
    ) -> None:
        """Be host `number`, or with None the arbiter's, with its part of the world."""
        watched, groups, self._part, interventions = _open(pickled)
        receive(groups)
        if setup.strict:
            settle_constants(watched.code)
        codec = Codec(setup.home, setup.max_message_bytes, setup.strict)
        state = HostState(setup, self.driver, self._backends, codec)
        state.guard = Guard(watched)
        self._role = ArbiterHost(state, interventions) if number is None else Host(state, number)
        self.watchdog.watched.add(self._role)
        files = [os.path.join(it.root, it.file) for it in self._boot.shipments]
        self._reads = Reads(setup.episode, os.path.dirname(files[0]) if files else None)
        if trail is not None and isinstance(self._role, Host):
            descriptor = os.open(self._scratch / trail, os.O_WRONLY | os.O_CREAT, 0o600)

            def leave(name: str) -> None:
                os.pwrite(descriptor, name.encode() + b"\0", 0)

            self._role.stepper.trail = leave

    async def stop_trailing(self) -> None:
        assert isinstance(self._role, Host)
        self._role.stepper.trail = None

    async def start(self) -> StepResult:
        assert self._role is not None
        part, self._part = self._part, None
        report = await self._role.start(part)
        gc.freeze()
        return report

    async def play(self, key: int, pickled: bytes) -> None:
        from hubbub.runtime.loop.episode import play_episode

        spec = _open(pickled)
        spec.function = self._scenarios[key]
        await play_episode(spec, self.driver, self._backends, self.watchdog)

    async def leave(self) -> None:
        """Let the driver hear all that has been said, and end the models' processes."""
        await self.driver.sync()
        await self._backends.close()


def _open(pickled: bytes) -> Any:
    try:
        return from_pickle(pickled)
    except HubbubError:
        raise
    except Exception as error:
        raise BadInput(
            f"A worker cannot load the scenario: {type(error).__name__}: {error}.",
            "Keep your modules beside the scenario file, and install its packages on every node.",
            "scenario_error",
        ) from None
