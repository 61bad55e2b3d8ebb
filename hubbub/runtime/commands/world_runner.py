"""Plays one world to its end: from a checkpoint if there is one, and again when a host dies."""

import hashlib
import secrets
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property
from importlib.metadata import version
from time import monotonic
from typing import TYPE_CHECKING

from hubbub.actors.crowd import ArrayCrowd
from hubbub.actors.protocol import EpisodeStatus
from hubbub.actors.world import parts_of
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.hash_seed import pinning
from hubbub.journal import checkpoints
from hubbub.journal.checkpoints import Checkpoint
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.lifecycle import start_ray
from hubbub.runtime.loading.code import locate, source_hash
from hubbub.runtime.loading.data_files import named_in_code, named_in_params
from hubbub.runtime.loop.episode_spec import UNSENDABLE_WORLD, EpisodeSpec
from hubbub.runtime.loop.inline import InlineHostGroup
from hubbub.runtime.loop.tick_loop import Lost, TickLoop
from hubbub.runtime.loop.watchdog import too_slow
from hubbub.runtime.session.session import Session
from hubbub.runtime.session.set_order import uses_sets
from hubbub.settings.definition import MAX_HOSTS

if TYPE_CHECKING:
    from hubbub.runtime.ray.host_group import RayHostGroup

ONE_ACTOR_EACH = 16
# Checkpoints are at least this far apart, and take at most one part in this many of a run.
CHECKPOINT_S = 2.0
_CHECKPOINT_SHARE = 15
_CRASHES = 6
# After this many new commits and records, a crash is taken to be behind the run.
_CLEAR_AFTER = 20


class _Stale(Exception):
    """A checkpoint did not load."""


class _Rehearsal(Exception):
    """A checkpoint has been taken only to be tried."""


class WorldRunner:
    def __init__(
        self,
        session: Session,
        spec: EpisodeSpec,
        until: int | None = None,
        *,
        restoring: bool = True,
    ) -> None:
        self._session, self._spec, self._until = session, spec, until
        self._folder = folder = session.folder
        self._driver, self._shutdown = session.driver, session.shutdown
        self._settings = session.settings
        self._checkpointing = isinstance(folder, Journal) and folder.manifest.kind == "run"
        self._restoring = self._checkpointing and restoring
        self._engine, self._restore_at = session.settings.engine, spec.restore_at
        self.restored = False
        """Whether it has gone on from a checkpoint."""
        self._due = 0.0
        self._first_open: float | None = None

    async def play(self) -> EpisodeStatus:
        self._session.mind_sets(self._spec.function)
        with self._spec.reads.watching(self._driver):
            return await self._play()

    async def _play(self) -> EpisodeStatus:
        while True:
            try:
                if self._engine == "inline":
                    status = await self._inline()
                else:
                    status = await self._on_ray()
            except _Rehearsal:
                continue
            except BadInput as error:
                # Under format 1, every host built such a world for itself.
                if error.code != UNSENDABLE_WORLD or self._spec.plan.format > 1:
                    raise
                self._session.log(f"{error.message} Going on inline.", "warning")
                self._engine = "inline"
                continue
            except _Stale as error:
                self._session.log(f"The checkpoint does not load ({error}). Replaying instead.")
                self._restoring = False
                continue
            status.setup_s = (self._first_open or monotonic()) - self._session.began
            await self._driver.end(status)
            return status

    @cached_property
    def _stamps(self) -> list[str]:
        stamps = stamps_of(self._spec)
        if not uses_sets(self._spec.function):
            return stamps
        # Under another hash seed, the run would go on in a way that its record does not replay.
        seed = pinning.of_hooks(self._engine)
        return [f"{it} {hash('unpinned') if seed is None else seed}" for it in stamps]

    async def _inline(self) -> EpisodeStatus:
        session, spec = self._session, self._spec
        session.backends.warm(session.remote_models)
        await session.load_prices()
        hosts = self._hosts(default=1)
        async with InlineHostGroup(
            spec, hosts, session.driver, session.backends, session.watchdog
        ) as it:
            return await self._run_loop(TickLoop(it, session.driver, it.setup, spec.limit))

    async def _on_ray(self) -> EpisodeStatus:
        from hubbub.runtime.ray import cluster

        session, spec = self._session, self._spec
        self._hosts(default=1)
        await start_ray(session)

        from hubbub.runtime.ray.actor import boot_for
        from hubbub.runtime.ray.host_group import RayHostGroup
        from hubbub.runtime.ray.nodes import cpus, usable_nodes

        suspects: list[str | None] = []
        progress = -1
        # Packed once, so that an edit during the run does not come in with a recovery.
        boot = boot_for(session, spec.codes())

        async def past_the_crash() -> None:
            # The trail costs a write for each step.
            if session.shutdown.progress > progress + _CLEAR_AFTER:
                await group.stop_trailing()

        while True:
            nodes, size = await usable_nodes(), spec.size
            hosts = self._hosts(
                default=max(1, size) if size <= ONE_ACTOR_EACH else min(size, cpus(nodes))
            )
            session.log(f"Starting {hosts + 1} actors for the arbiter and {size:,} agents.")
            group = RayHostGroup(session, spec, boot, hosts, nodes, trailing=bool(suspects))
            try:
                async with group:
                    await group.prepare()
                    tick_loop = TickLoop(group, session.driver, group.setup, spec.limit)
                    return await self._run_loop(tick_loop, past_the_crash if suspects else None)
            except Lost as error:
                lost = group.lost or error
            if progress != session.shutdown.progress:
                suspects, progress = [], session.shutdown.progress
            suspects.append(await group.culprit(lost))
            self._judge(group, lost, suspects)
            what = "Ray" if cluster.is_gone() else lost
            session.log(f"Lost {what}. Rolling the world back and going on.", "warning")

    def _judge(self, group: "RayHostGroup", lost: Lost, suspects: list[str | None]) -> None:
        """Pause if the crashes since the last progress are more than bad luck."""
        roster, residents = Roster(group.setup.groups), group.residents(lost)
        names = ", ".join(map(roster.name, residents[:5])) + ", ..." * (len(residents) > 5)
        who = f"{lost} ({names})" if names else str(lost)
        if lost.remote.silent:
            raise too_slow(who[0].upper() + who[1:], self._settings.tick_deadline_s)
        fix = f"Mend it, then: hubbub resume {self._folder.path}"
        if suspects[-1] is not None and suspects.count(suspects[-1]) >= 2:
            raise Pause(f"{suspects[-1]} kills its host every time it runs.", fix, "crash_loop")
        if len(suspects) >= _CRASHES:
            raise Pause(f"The process of {who} dies every time.", fix, "crash_loop")

    def _hosts(self, default: int) -> int:
        hosts, size = self._settings.hosts, self._spec.size
        if hosts == "each" and size > MAX_HOSTS:
            raise BadInput(
                f"{size:,} agents cannot each have a host: the limit is {MAX_HOSTS:,}.",
                "Give --hosts a number, or leave it out.",
            )
        return max(1, size) if hosts == "each" else hosts or default

    async def _run_loop(
        self, tick_loop: TickLoop, chore: Callable[[], Awaitable[None]] | None = None
    ) -> EpisodeStatus:
        if (checkpoint := self._latest()) is None:
            await tick_loop.start()
        else:
            try:
                await tick_loop.restore(checkpoint)
            except (Lost, Pause):
                raise
            except Exception as error:
                lines = str(getattr(error, "message", error)).splitlines()
                raise _Stale(lines[-1] if lines else type(error).__name__) from None
            self.restored = True
            self._session.log(f"Going on from the checkpoint at tick {checkpoint.ticks:,}.")
        self._first_open = self._first_open or monotonic()
        # Pickling takes about 10 microseconds for an agent, and 0.3 for a row of an array crowd.
        rows = sum(it.count for it in parts_of(self._spec.world) if isinstance(it, ArrayCrowd))
        guess_s = (self._spec.size - rows) * 10e-6 + rows * 0.3e-6
        self._due = monotonic() + max(CHECKPOINT_S, guess_s * _CHECKPOINT_SHARE)

        def between() -> Awaitable[None] | None:
            due = self._checkpointing and monotonic() >= self._due
            return self._save(tick_loop) if due else chore() if chore else None

        try:
            if (at := self._restore_at) is not None:
                self._restore_at = None
                await tick_loop.run(at)
                await self._save(tick_loop)
                raise _Rehearsal
            return await tick_loop.run(self._until, between)
        except HubbubError as error:
            if isinstance(error, Pause | BadInput):
                raise
            # Other agents' calls have been paid for, and a mended run will want them.
            await self._shutdown.drain()
            return tick_loop.failed(error)

    def _latest(self) -> Checkpoint | None:
        folder, episode = self._folder, self._spec.episode
        # A stamp means reading all of the user's code, which a short run is spared.
        if not (self._restoring and checkpoints.exist(folder.path)):
            return None
        for found in checkpoints.load(folder.path, self._stamps):
            if folder.tick_rows.digest(episode, found.ticks - 1) == found.digest:
                return found
        return None

    async def _save(self, tick_loop: TickLoop) -> None:
        began = monotonic()
        try:
            checkpoints.save(self._folder.path, await tick_loop.snapshot(self._stamps[0]))
        except OSError:  # A full disk is the journal's to report.
            pass
        except HubbubError as error:
            if error.code != "unpicklable":
                raise
            self._checkpointing = False
            self._session.log(f"{error.message} A resume will replay the run instead.", "warning")
        self._due = monotonic() + max(CHECKPOINT_S, (monotonic() - began) * _CHECKPOINT_SHARE)


def stamps_of(spec: EpisodeSpec) -> list[str]:
    """The stamp to write, and then those that can also be read.

    Pickles are good only for the code that wrote them. A script's hold under any module name.
    """
    plan = spec.plan
    codes = [plan.code, *(s.intervention for s in plan.segments if s.intervention)]
    # Nothing tells whether a notebook's code has changed since an earlier command.
    source = source_hash(plan.code) if all(c.file for c in codes) else secrets.token_hex(8)
    start = f"{version('hubbub')} {sys.version_info[:2]} {source} {spec.scope.stamp}"
    # Python does not see a library in C read a file. If one may have changed, the run is replayed.
    if named := named_in_code(locate(spec.function)) | named_in_params(plan.params):
        start += f" {hashlib.sha256(repr(sorted(named.values())).encode()).hexdigest()[:16]}"
    return [f"{start} {home}" for home in (spec.function.__module__, "__main__")]
