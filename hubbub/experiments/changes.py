"""Keeps the results of two versions of a scenario out of one table.

An episode of other source code or data files is replayed with today's, at no cost. If it comes out
the same, it is as good as a new one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.experiments.design import Design
from hubbub.experiments.rows import last_attempts
from hubbub.journal.manifest import Code, Plan
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.folders import with_sources
from hubbub.runtime.commands.pool import EpisodeRequest
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.loading.code import is_findable
from hubbub.runtime.loading.data_files import hashes_of, watching
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.session.session import Session
from hubbub.runtime.settings import Config

_ALONE = {"engine": "inline", "alerts": {}} | dict.fromkeys(
    ("hosts", "address", "reuse", "deadline_s", "metrics_port", "otlp_endpoint")
)


@dataclass
class Review:
    same: list[tuple[Episode, EpisodeRequest]] = field(default_factory=list)
    changed: list[tuple[Episode, EpisodeRequest]] = field(default_factory=list)
    cause: str = "the code"

    def refusal(self, path: Path) -> BadInput:
        label = self.changed[0][1].label
        return BadInput(
            f"Since {path} was run, {self.cause} has changed: {len(self.changed):,} of its "
            f"episodes would now come out differently, such as {label['condition']}, "
            f"seed {label['seed']}.",
            "Choose another --out, undo the change (source/ has the old code), or give the sweep "
            "command again with --rerun-changed, which pays for those episodes again.",
            "source_changed",
        )

    def settle(self, journal: Journal) -> None:
        """Note the code that has been vouched for, and begin what has changed afresh.

        The new attempts are added at once, so that a stop half-way leaves no old result in use.
        """
        for episode, job in self.same:
            if episode.status == "finished":
                journal.replan(episode.number, with_sources(job.plan, journal))
        for episode, job in self.changed:
            plan = with_sources(job.plan, journal)
            number = journal.add_episode(episode.cell, episode.attempt + 1, plan, job.label)
            if job.parent is not None and plan.parent is not None:
                journal.inherit(*job.parent, number, plan.parent["tick"])
        journal.commit()


async def review(path: Path, design: Design) -> Review:
    """Changes nothing in the folder."""
    found, settings = Review(), design.config.settings.model_copy(update=_ALONE)
    config = replace(design.config, settings=settings, listeners=[lambda event: None])
    with RunFolder(path) as folder:
        kept = last_attempts(folder)
        # One episode may have read a file for all, so an edit puts every one in doubt.
        edited = _edited(kept[cell] for cells in design.cells for cell in cells if cell in kept)
        for condition, cells in zip(design.conditions, design.cells, strict=True):
            for seed, cell in zip(design.seeds, cells, strict=True):
                episode = kept.get(cell)
                if not episode or episode.status == "failed":
                    continue
                begun = episode.status == "finished" or episode.ticks
                same_code = _is_same_code(episode.plan, condition.plan)
                if begun and (edited or not same_code):
                    if edited:
                        found.cause = "the code or " * (not same_code) + f"the file {edited[0]}"
                    job = design.job(condition, seed)
                    with watching(job.plan.data_files or {}) as files:
                        same = await _comes_out_the_same(folder, episode, job, config)
                    job.plan = job.plan.model_copy(update={"data_files": files})
                    (found.same if same else found.changed).append((episode, job))
    return found


def _edited(episodes: Iterable[Episode]) -> list[str]:
    """A file that is not here may be on a cluster's other nodes, and does not count."""
    finished = (episode.plan.data_files for episode in episodes if episode.status == "finished")
    kept = {item for files in finished for item in (files or {}).items()}
    now = hashes_of(place for place, _ in kept)
    return sorted(place for place, then in kept if now.get(place, then) != then)


def _is_same_code(kept: Plan, now: Plan) -> bool:
    """No file tells what a notebook's function, a lambda or a closure does."""
    if not all(map(is_findable, _codes(now))):
        return False
    if kept.data_files and kept.code.root != now.code.root:  # A copy has its own data beside it.
        return False
    return [code.files for code in _codes(kept)] == [code.files for code in _codes(now)]


def _codes(plan: Plan) -> list[Code]:
    return [plan.code, *(s.intervention for s in plan.segments if s.intervention)]


async def _comes_out_the_same(
    folder: RunFolder, episode: Episode, job: EpisodeRequest, config: Config
) -> bool:
    settings = config.settings
    spec = EpisodeSpec(episode.number, job.plan, job.function, job.interventions, settings)
    async with Session(folder, config) as session:
        status = await session.supervise(WorldRunner(session, spec, episode.ticks).play())
    if isinstance(status, Pause | BadInput):
        raise status
    if isinstance(status, HubbubError) or status.ticks < episode.ticks:
        return False
    return episode.status != "finished" or status.digest == episode.digest
