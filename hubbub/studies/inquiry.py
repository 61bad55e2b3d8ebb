"""What surveys and scores share: a batch of their own, inside the folder that they are about.

It has its own journal, so it is recorded, capped and resumed as any batch is, and the record that
it asks about is only read.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hubbub.actors.agent import Agent
from hubbub.errors import BadInput
from hubbub.experiments.reopening import reopened
from hubbub.journal.added import SCORES, SURVEYS, inquiries_in
from hubbub.journal.manifest import FORMAT, Plan, Segment, read_manifest
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports.showing import Showing
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.pool import BatchEnding, EpisodeRequest, latest, open_batch, run_jobs
from hubbub.runtime.loading.code import locate
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.studies.asking import Answered, world_of

# This many agents are held in memory and asked together.
_AT_ONCE = 5000
_NAME = re.compile(r"\w[\w-]{0,63}")
_NOT_INHERITED = ("engine", "hosts", "address", "reuse", "play", "budget_usd")

Studied = PathName | Showing


@dataclass
class AskGroup:
    """The questions that are put about one episode, at one moment.

    `keys` begin each of its rows. `fingerprint` changes with anything that its answers depend on.
    """

    source: Episode
    keys: dict[str, Any]
    segment: Segment
    agents: dict[str, Agent]
    fingerprint: str
    details: dict[str, dict[str, Any]]
    """For each agent, more columns for its rows."""
    episode: Episode | None = field(default=None, init=False)
    """Its own episode, once that has been run."""

    def answers(self, agent: str, question: str) -> Answered | None:
        """None while it is unfinished."""
        if self.episode is None or self.episode.status == "paused":
            return None
        if self.episode.error is not None:
            return {"answer": None, "error": self.episode.error["message"]}
        found = self.episode.outcome[agent]
        return {"answer": None, "error": found} if isinstance(found, str) else found[question]


class Inquiry:
    """`kind` is survey or score. `call` is what a resume needs, if it can be written down."""

    def __init__(
        self,
        parent: RunFolder,
        kind: str,
        name: str,
        out: PathName | None,
        options: Mapping[str, Any],
        call: dict[str, Any] | None,
        not_inherited: tuple[str, ...] = (),
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            fix = "Use up to 64 letters, digits, underscores and hyphens."
            raise BadInput(f"A {kind} cannot be named {name!r:.80}.", fix)
        self.parent, self.kind, self.name, self.is_inside = parent, kind, name, out is None
        home = parent.path / (SURVEYS if kind == "survey" else SCORES) / name
        self.path = home if out is None else Path(out).expanduser()
        dropped = {*_NOT_INHERITED, *not_inherited}
        kept = {k: v for k, v in parent.manifest.settings.items() if k not in dropped}
        # Its agents only wait on a model, and are objects of this process.
        config = configure({**options, "engine": "inline", "hosts": None, "address": None}, kept)
        earlier = read_manifest(self.path).job if (self.path / "manifest.json").exists() else {}
        own_cap = "budget_usd" in config.given or bool(earlier.get("own_cap"))
        self.config = config if own_cap else self._under_parents_cap(config)
        origin = {"parent": str(parent.path.absolute()), "run": parent.manifest.id}
        self._job: dict[str, Any] = origin | {"name": name, "call": call, "own_cap": own_cap}
        self._job["given"] = sorted(config.given & config.kept().keys() - {"budget_usd"})

    async def run(self, groups: AsyncIterator[AskGroup]) -> tuple[list[AskGroup], BatchEnding]:
        """Those after a pause are not begun. The groups come back without their agents."""
        begun: list[AskGroup] = []
        chunk = await _next_chunk(groups)
        scenario = self.parent.manifest.scenario
        with open_batch(self.path, self.kind, scenario, self.config, self._job) as journal:
            while True:
                ending = await self._ask(journal, chunk)
                begun += chunk
                if ending.error is not None or not (chunk := await _next_chunk(groups)):
                    error = ending.error and self._advised(ending.error)
                    return begun, replace(ending, error=error)

    async def _ask(self, journal: Journal, chunk: list[AskGroup]) -> BatchEnding:
        earlier = defaultdict(list)
        for number, subject in journal.episode_rows.labelled("subject"):
            earlier[subject].append(number)
        jobs = []
        for group in chunk:
            function = world_of(group.agents)
            # Of the same moment and the same models, an answer to the same request is used again.
            models = group.segment.model_dump(include={"model", "models", "backends"})
            subject = digest_of(group.source.cell, group.keys.get("at"), models)[:24]
            plan = Plan(
                scenario=self.parent.manifest.scenario,
                code=locate(function),
                params={},
                format=FORMAT,
                ticks=None,
                segments=[group.segment],
                input_hash=digest_of(subject, group.fingerprint),
            )
            label = {k: v for k, v in group.keys.items() if k != "episode"}
            label |= {"source": group.source.id, "subject": subject}
            jobs.append(EpisodeRequest(plan, function, label, earlier=earlier[subject]))
        try:
            ending = await run_jobs(journal, self.config, jobs, len(jobs))
        except BadInput as error:
            raise BadInput(**self._advised(error.to_dict())) from None
        for group, job in zip(chunk, jobs, strict=True):
            group.episode, group.agents = latest(journal, job.plan), {}
        return ending

    def _advised(self, error: Mapping[str, str]) -> Figures:
        """A resume cannot find a schema or a function that only the caller has."""
        fix = error["fix"].replace("hubbub.resume", f"hubbub.{self.kind}")
        if self._job["call"] is None:
            fix = fix.replace(f"hubbub resume {self.path}", f"the same hubbub.{self.kind}(...)")
            fix = fix.replace(" --budget-usd MORE", ", with a higher budget_usd")
        return Figures({**error, "fix": fix})

    def _under_parents_cap(self, config: Config) -> Config:
        """With no cap of its own, it may spend what the folder's cap has left."""
        if (left := self.parent.manifest.settings.get("budget_usd")) is None:
            return config
        for path in [self.parent.path, *inquiries_in(self.parent.path)]:
            if path.absolute() != self.path.absolute():
                with RunFolder(path) as folder:
                    usage = folder.usage()
                left -= usage["cost_usd"] + usage["unconfirmed_usd"]
        settings = config.settings.model_copy(update={"budget_usd": max(0.0, left)})
        return replace(config, settings=settings, given=config.given | {"budget_usd"})


async def _next_chunk(groups: AsyncIterator[AskGroup]) -> list[AskGroup]:
    chunk, size = [], 0
    while size < _AT_ONCE and (group := await anext(groups, None)) is not None:
        chunk.append(group)
        size += max(1, len(group.agents))
    return chunk


def place_of(studied: Studied, episode: str | None) -> tuple[PathName, str | None]:
    """A folder, and the one episode of it that is meant, if any. A result stands for its own."""
    if isinstance(studied, Showing):
        return studied.path, studied._only_episode if episode is None else episode
    return studied, episode


def sources_of(folder: RunFolder, episode: str | None, notes: list[str]) -> list[Episode]:
    """A run as far as it got, or a batch's finished episodes: of a sweep, those in its results."""
    kind = folder.manifest.kind
    if kind not in ("run", "many", "sweep"):
        raise BadInput(f"{folder.path} is a {kind} folder.", "Give the folder of a run or a sweep.")
    if episode is not None or kind == "run":
        found = folder.episode(episode)
        if found.status != "finished":
            notes.append(f"The run is {found.status}, after {found.ticks:,} ticks.")
        return [found]
    if kind == "sweep":
        listed = [
            row["episode"] and folder.episode(row["episode"]) for row in reopened(folder).rows
        ]
    else:
        listed = list(folder.last_attempts())
    finished = [it for it in listed if it and it.status == "finished"]
    if not finished:
        raise BadInput(
            f"{folder.path} has no finished episode.", f"Run: hubbub resume {folder.path}"
        )
    if len(finished) < len(listed):
        notes.append(f"{len(listed) - len(finished):,} failed or unfinished episodes are left out.")
    return finished


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()
