"""Many episodes under one journal, budget and rate limit, with no barrier between them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

from hubbub.actors.hosting.arbiter_host import Intervention
from hubbub.errors import BadInput, HubbubError
from hubbub.journal.manifest import Code, Plan, read_manifest
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.episode_pools import EpisodePool, open_pool
from hubbub.runtime.commands.folders import (
    cell_of,
    new_manifest,
    place_for,
    unless_stillborn,
    with_sources,
)
from hubbub.runtime.commands.lifecycle import conduct
from hubbub.runtime.driver.recorder import EpisodeDiverged
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.pacing.causes import FOR_BUDGET
from hubbub.runtime.result import Figures, usage_of
from hubbub.runtime.session.session import Session
from hubbub.runtime.settings import Config, PathName

# With Message Batches nothing is in flight for long, and many episodes must wait together.
_BATCHED_AT_ONCE = 2000
# Without `--concurrency`, this many start. More are added while the models have room for them.
_AT_FIRST = 40
_WIDEN_S = 0.05


@dataclass
class EpisodeRequest:
    """An episode to run, unless the folder already has it.

    `label` is kept with it. `input` gives the bytes that `episode_input` fetches, and is called on
    the driver. A fork names its `parent` folder and episode number. A finished episode for which
    `redo` is true is run again as a new attempt, as a failed one is. What the folder's `earlier`
    episodes asked with success is not asked again.
    """

    plan: Plan
    function: Function
    label: dict[str, Any] = field(default_factory=dict)
    interventions: dict[int, list[Intervention]] = field(default_factory=dict)
    input: Callable[[], bytes] | None = None
    parent: tuple[RunFolder, int] | None = None
    redo: Callable[[Episode], bool] | None = None
    earlier: Sequence[int] = ()

    def is_done_by(self, episode: Episode) -> bool:
        return episode.status == "finished" and not (self.redo and self.redo(episode))


@dataclass(frozen=True)
class BatchEnding:
    """How a batch stands. It is `finished` when every episode has ended, even in failure."""

    status: str
    error: Figures | None
    usage: Figures
    timing: Figures
    reuse: Figures | None
    ran: int
    skipped: int


Play = Callable[[Sequence[EpisodeRequest]], Awaitable[None]]


def open_batch(
    out: PathName | None, kind: str, name: str, config: Config, job: Mapping[str, Any]
) -> AbstractContextManager[Journal]:
    """Make a batch's folder, or extend one of its kind. `job` is what a resume will need."""
    path = place_for(out, name)
    if not (path / "manifest.json").exists():
        manifest = new_manifest(kind, name, config, job=job)
        return unless_stillborn(Journal.create(path, manifest, None, ""))
    manifest = read_manifest(path)
    if (manifest.kind, manifest.scenario) != (kind, name):
        what = f"{path} already holds what `{manifest.kind}` made of {manifest.scenario}."
        raise BadInput(what, "Choose another --out.", "out_exists")
    journal = Journal(path)
    try:
        journal.revise(settings=_under_its_cap(journal, config).kept(), job=dict(job))
    except HubbubError:
        journal.close()
        raise
    return journal


def _under_its_cap(folder: RunFolder, config: Config) -> Config:
    """A folder keeps its cap, and the prices that the cap needs, until the caller gives others."""
    kept, settings = folder.manifest.settings, config.settings
    changes = {"prices": kept.get("prices", {}) | settings.prices}
    if "budget_usd" not in config.given and kept.get("budget_usd") is not None:
        changes["budget_usd"] = kept["budget_usd"]
    return replace(config, settings=settings.model_copy(update=changes))


def latest(folder: RunFolder, plan: Plan) -> Episode | None:
    """The last attempt at a plan."""
    return folder.last_attempt(cell_of(plan))


async def run_jobs(
    journal: Journal,
    config: Config,
    jobs: Iterable[EpisodeRequest],
    total: int,
    done: Callable[[EpisodeRequest, Episode], object] = lambda job, episode: None,
    *,
    head_start: bool = False,
) -> BatchEnding:
    """Take jobs as there is room for them. `done` hears of each that has ended, in any order.

    With `head_start`, the first are played in this process while Ray starts. That is for episodes
    that cannot kill or block their process.
    """
    batch = _Batch(journal, total, done, lambda pool: pool.run(jobs, total), head_start=head_start)
    return await batch.run(config)


async def run_rounds(
    journal: Journal, config: Config, work: Callable[[Play], Awaitable[None]], width: int
) -> BatchEnding:
    """For work that chooses its episodes as it goes. `work` is given a function that plays some.

    The same workers play every round, of which the largest has about `width` episodes.
    """
    return await _Batch(journal, width, lambda *_: None, lambda pool: work(pool.play)).run(config)


class _Batch:
    def __init__(
        self,
        journal: Journal,
        total: int,
        done: Callable[[EpisodeRequest, Episode], object],
        work: "Callable[[_Pool], Awaitable[None]]",
        *,
        head_start: bool = False,
    ) -> None:
        self._head_start = head_start
        self._journal, self._total, self._done, self._work = journal, total, done, work
        self._spoiled: Mapping[int, HubbubError] = {}

    async def run(self, config: Config) -> BatchEnding:
        journal, began = self._journal, monotonic()
        ending = await conduct(journal, _under_its_cap(journal, config), self)
        first = self._pool.first_played or self._ended
        timing = Figures(setup_s=round(first - began, 6), run_s=round(self._ended - first, 6))
        return BatchEnding(
            status=ending.status,
            error=None if ending.error is None else Figures(ending.error),
            usage=usage_of(journal, None, ending.replayed),
            timing=Figures(timing | ending.pace),
            reuse=ending.reuse,
            ran=self._pool.ran,
            skipped=self._pool.skipped,
        )

    def play(self, session: Session) -> Awaitable[None]:
        self._spoiled = session.driver.spoiled
        self._pool = _Pool(
            session, self._journal, self._total, self._done, head_start=self._head_start
        )
        return self._pool.closed_after(self._work)

    def settle(self, stopped: HubbubError | None, pace: Figures) -> None:
        self._ended = monotonic()
        if isinstance(stopped, EpisodeDiverged):  # So that the next command starts it afresh.
            self._journal.close_episode(stopped.episode, "failed", stopped.to_dict())
        for episode, error in self._spoiled.items():
            self._journal.close_episode(episode, "failed", error.to_dict())


class _Pool:
    def __init__(
        self,
        session: Session,
        journal: Journal,
        total: int,
        done: Callable[[EpisodeRequest, Episode], object],
        *,
        head_start: bool,
    ) -> None:
        self._head_start = head_start
        self._session, self._journal, self._done, self._total = session, journal, done, total
        self._settings, self._driver = session.settings, session.driver
        self._shutdown, self._figures = session.shutdown, session.figures
        self.ran = self.skipped = 0
        self.first_played: float | None = None
        self._episode_pool: EpisodePool | None = None
        self._opening = asyncio.Lock()
        self._copied: dict[str, Plan] = {}
        self._playing: dict[str, asyncio.Event] = {}
        session.figures |= {"episodes": total, "episodes_done": 0, "episodes_failed": 0}

    async def closed_after(self, work: "Callable[[_Pool], Awaitable[None]]") -> None:
        calmly = False
        try:
            await work(self)
            calmly = True
        finally:
            if self._episode_pool is not None:
                await self._episode_pool.close(calmly=calmly)

    async def play(self, jobs: Sequence[EpisodeRequest]) -> None:
        self._figures["episodes"] = self._figures["episodes_done"] + len(jobs)
        await self.run(jobs, len(jobs))

    async def run(self, jobs: Iterable[EpisodeRequest], total: int) -> None:
        settings, remaining = self._settings, iter(jobs)
        # More than can call at once, so that the limit stays filled while others parse or commit.
        most = _BATCHED_AT_ONCE if settings.batch_api else 2 * settings.most_in_flight + 8
        width = most if settings.batch_api or settings.concurrency else _AT_FIRST

        async def lane() -> None:
            for job in remaining:
                await self._shutdown.wait_if_stopping()
                episode = await self._take(job)
                self._figures["episodes_done"] += 1
                self._figures["episodes_failed"] += not job.is_done_by(episode)
                self._done(job, episode)

        lanes = [asyncio.create_task(lane()) for _ in range(max(1, min(width, total)))]
        try:
            while True:
                ended, going = await asyncio.wait(
                    lanes, timeout=_WIDEN_S, return_when=asyncio.FIRST_EXCEPTION
                )
                for task in ended:
                    task.result()
                if not going:
                    break
                if not ended and self._has_room_beside(len(lanes)):
                    more = min(len(lanes) // 4, min(most, total) - len(lanes))
                    lanes += [asyncio.create_task(lane()) for _ in range(more)]
        finally:
            for task in lanes:
                task.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)

    def _has_room_beside(self, episodes: int) -> bool:
        """Whether these episodes mostly wait on models that could take more calls."""
        waits = self._shutdown.waiting.values()
        if not episodes / 2 <= len(waits) < 1.5 * self._driver.room:
            return False
        # Money that is running out is better spent on finishing episodes than on starting them.
        return all(on != FOR_BUDGET for on, _ in waits)

    async def _take(self, job: EpisodeRequest) -> Episode:
        journal, cell = self._journal, cell_of(job.plan)
        if twin := self._playing.get(cell):
            await twin.wait()
        episode = latest(journal, job.plan)
        if episode and (twin or job.is_done_by(episode)):
            self.skipped += 1
            if self.skipped % 200 == 0:
                await asyncio.sleep(0)
            return episode
        if not (self._playing or self.ran):
            self._session.mind_sets(job.function)
        self._playing[cell] = asyncio.Event()
        episode_pool = await self._open()
        plan = job.plan
        if episode is not None and episode.status == "paused":
            number, plan = episode.number, plan.model_copy(update={"format": episode.plan.format})
        else:
            attempt = 0 if episode is None else episode.attempt + 1
            number = journal.add_episode(cell, attempt, self._with_sources(job.plan), job.label)
            if job.parent is not None and job.plan.parent is not None:
                journal.inherit(*job.parent, number, job.plan.parent["tick"])
        spec = EpisodeSpec(number, plan, job.function, job.interventions, self._settings)
        with self._driver.serving(number, job.input, job.earlier):
            await episode_pool.play(spec)
        self._playing.pop(cell).set()
        self.ran += 1
        return journal.episode(number)

    async def _open(self) -> EpisodePool:
        """Ray is started only if there is something to run."""
        async with self._opening:
            if self._episode_pool is None:
                self._episode_pool = await open_pool(
                    self._session, self._total, head_start=self._head_start
                )
            self.first_played = self.first_played or monotonic()
            return self._episode_pool

    def _with_sources(self, plan: Plan) -> Plan:
        """The same code is copied once."""
        key = repr(_codes(plan))
        if key not in self._copied:
            self._copied[key] = with_sources(plan, self._journal)
        copied = self._copied[key]
        hooks = iter(segment.intervention for segment in copied.segments if segment.intervention)
        segments = [
            s.model_copy(update={"intervention": next(hooks)}) if s.intervention else s
            for s in plan.segments
        ]
        return plan.model_copy(update={"code": copied.code, "segments": segments})


def _codes(plan: Plan) -> list[Code]:
    return [plan.code, *(s.intervention for s in plan.segments if s.intervention)]
