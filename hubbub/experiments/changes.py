"""Keeps the results of two versions of a scenario out of one table.

An episode of other source code or data files is replayed with today's, at no cost. If it comes out
the same, it is as good as a new one. If the record answers all of its calls, it is worked out again
from the record, as a new attempt.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hubbub.errors import BadInput, HubbubError
from hubbub.experiments.design import Design
from hubbub.experiments.rows import last_attempts
from hubbub.journal.added import origin_of
from hubbub.journal.manifest import Code, Plan
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.folders import with_sources
from hubbub.runtime.commands.pool import EpisodeRequest
from hubbub.runtime.commands.rederiving import Likeness, alone, likeness
from hubbub.runtime.loading.code import is_findable
from hubbub.runtime.loading.data_files import hashes_of
from hubbub.runtime.loop.episode_spec import EpisodeSpec

Reviewed = tuple[Episode, EpisodeRequest]


@dataclass
class ChangeReview:
    same: list[Reviewed] = field(default_factory=list)
    reworked: list[tuple[Episode, EpisodeRequest, Likeness]] = field(default_factory=list)
    changed: list[Reviewed] = field(default_factory=list)
    unexpected: list[EpisodeRequest] = field(default_factory=list)
    """What differs in more than an edit to the code explains, and so needs --rerun-changed."""
    cause: str = "the code"
    obstacle: HubbubError | None = None
    """Why the record could not answer the first of those."""

    def refusal(self, path: Path) -> BadInput:
        label, obstacle = self.unexpected[0].label, self.obstacle
        fix = (
            "Choose another --out, undo the change (source/ has the old code), or give the sweep "
            "command again with --rerun-changed, which pays only for episodes whose calls differ."
        )
        if obstacle is not None and obstacle.code in ("arbiter_error", "outcome"):
            fix = "Mend the code, and give the command again. Nothing has been paid or changed."
        return BadInput(
            f"Since {path} was run, {self.cause} has changed: {len(self.unexpected):,} of its "
            f"episodes would now come out differently, such as {label['condition']}, "
            f"seed {label['seed']}." + (f" {obstacle.message}\n" if obstacle else ""),
            fix,
            "source_changed",
        )

    def notes(self) -> list[str]:
        said = {
            "were worked out again from their recorded calls, at no cost": len(self.reworked),
            "were begun again": len(self.changed),
        }
        return [
            f"{count:,} episodes {what}, as {self.cause} has changed. The journal keeps their "
            "earlier attempts."
            for what, count in said.items()
            if count
        ]

    def settle(self, journal: Journal) -> None:
        """Note the code that has been vouched for, and add an attempt at all that has changed.

        The new attempts are added at once, so that a stop half-way leaves no old result in use.
        """
        for episode, job in self.same:
            if episode.status == "finished":
                journal.replan(episode.number, with_sources(job.plan, journal))
        for episode, job, how in self.reworked:
            payers = [*episode.label.get("answers_of", ()), episode.number]
            label = job.label | {"answers_of": payers}
            label |= {} if how is Likeness.SAME_CALLS else {"origin": origin_of(episode)}
            plan = with_sources(job.plan, journal)
            number = journal.add_episode(episode.cell, episode.attempt + 1, plan, label)
            # The calls of the tick in which one failed may be the cause, and were not replayed.
            end = episode.ticks if episode.status == "failed" else sys.maxsize
            journal.inherit_calls(journal, episode.number, number, end)
        for episode, job in self.changed:
            plan = with_sources(job.plan, journal)
            number = journal.add_episode(episode.cell, episode.attempt + 1, plan, job.label)
            if job.parent is not None and plan.parent is not None:
                journal.inherit(*job.parent, number, plan.parent["tick"])
        journal.commit()

    def add(
        self,
        episode: Episode,
        job: EpisodeRequest,
        how: Likeness | HubbubError,
        *,
        called: bool,
        same_data: bool,
    ) -> None:
        """With no call to hold it to, an episode that takes another course is another episode."""
        if episode.status == "failed":  # It is run again anyway, and need not pay again.
            if called and isinstance(how, Likeness):
                self.reworked.append((episode, job, Likeness.SAME_CALLS))
        elif how is Likeness.SAME:
            self.same.append((episode, job))
        elif how is Likeness.SAME_COURSE or (how is Likeness.SAME_CALLS and called):
            self.reworked.append((episode, job, how))
            self.unexpected += [] if same_data else [job]
        else:
            if not self.unexpected and isinstance(how, HubbubError):
                self.obstacle = how
            self.unexpected.append(job)
            self.changed.append((episode, job))


async def review(path: Path, design: Design) -> ChangeReview:
    """Changes nothing in the folder."""
    found, config = ChangeReview(), alone(design.config)
    with RunFolder(path) as folder:
        kept = last_attempts(folder)
        # One episode may have read a file for all, so an edit puts every one in doubt.
        edited = _edited(kept[cell] for cells in design.cells for cell in cells if cell in kept)
        for condition, cells in zip(design.conditions, design.cells, strict=True):
            for seed, cell in zip(design.seeds, cells, strict=True):
                episode = kept.get(cell)
                if not episode:
                    continue
                begun = episode.status == "finished" or episode.ticks
                same_code = _is_same_code(episode.plan, condition.plan)
                if begun and (edited or not same_code):
                    if edited:
                        found.cause = "the code or " * (not same_code) + f"the file {edited[0]}"
                    job = design.job(condition, seed)
                    spec = EpisodeSpec(
                        episode.number,
                        job.plan,
                        job.function,
                        job.interventions,
                        config.settings,
                    )
                    how = await likeness(folder, episode, spec, config)
                    files = spec.reads.with_named(job.plan.data_files or {})
                    job.plan = job.plan.model_copy(update={"data_files": files})
                    called = folder.call_rows.last_tick(episode.number) >= 0
                    same_data = not (edited or _has_moved(episode.plan, job.plan))
                    found.add(episode, job, how, called=called, same_data=same_data)
    return found


def _edited(episodes: Iterable[Episode]) -> list[str]:
    """A file that is not here may be on a cluster's other nodes, and does not count."""
    finished = (episode.plan.data_files for episode in episodes if episode.status == "finished")
    kept = {item for files in finished for item in (files or {}).items()}
    now = hashes_of(place for place, _ in kept)
    return sorted(place for place, then in kept if now.get(place, then) != then)


def _is_same_code(kept: Plan, now: Plan) -> bool:
    """No file tells what a notebook's function, a lambda or a closure does."""
    if not all(map(is_findable, _codes(now))) or _has_moved(kept, now):
        return False
    then, today = ([(code.files, code.values) for code in _codes(it)] for it in (kept, now))
    return then == today


def _has_moved(kept: Plan, now: Plan) -> bool:
    """A copy of a project has its own data beside it."""
    return bool(kept.data_files) and kept.code.root != now.code.root


def _codes(plan: Plan) -> list[Code]:
    return [plan.code, *(s.intervention for s in plan.segments if s.intervention)]
