"""Plays a run, or every episode of a batch, again from its record."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from hubbub.actors.protocol import EpisodeStatus
from hubbub.errors import BadInput, HubbubError
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.records import Difference
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.kept_data import same_data
from hubbub.runtime.commands.reviving import (
    InterventionLike,
    revive,
)
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.driver.recorder import diverged
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Figures, Result, result_of, usage_of
from hubbub.runtime.session.session import Session, complete, status_of
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options


@dataclass(frozen=True)
class BatchReplay:
    """`status` is failed if any episode differs from its record, and `error` is the first such.

    `episodes` counts the `total`, the `confirmed` and the `diverged`. `results` has each replay.
    """

    status: str
    error: Figures | None
    scenario: str
    path: Path
    episodes: Figures
    usage: Figures
    results: list[Result]

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        shown = ("episode", "status", "ticks", "digest", "error")
        results = [{name: getattr(it, name) for name in shown} for it in self.results]
        return vars(self) | {"path": str(self.path), "results": results}


def replay(
    folder: PathName,
    *,
    episode: str | None = None,
    scenario: ScenarioLike | None = None,
    intervention: InterventionLike | None = None,
    **options: Unpack[Options],
) -> Any:
    """Run again from the record, with no model or tool, and confirm the digest.

    The folder is not changed. At the first difference the result is `failed`, with the error
    `divergence`. A run that had not finished is replayed as far as it got.

    It returns a `Result`. For a folder of several episodes it replays the last attempt at each and
    returns a `BatchReplay`, unless `episode` names one.
    """
    with RunFolder(folder) as opened:
        # The cluster that it ran on may be far away.
        kept = opened.manifest.settings | {"address": None, "reuse": None}
        if opened.manifest.kind != "run":
            kept |= {"engine": "inline", "hosts": None}
        config = configure(options, kept)
        opened.check()

        def play(found: Episode) -> Result:
            audit(opened, found, pages=False)
            files = opened.data_file_rows.of(found.number)
            with same_data(opened, files, found.plan.code, scenario, "use_copy"):
                spec = revive(opened, found, config, scenario, intervention)
                return complete(_replay(opened, found, spec, config))

        episodes = list(opened.last_attempts()) if episode is None else []
        if len(episodes) > 1:
            return _of_all(opened, episodes, play)
        return play(opened.episode(episode))


def _of_all(
    folder: RunFolder, episodes: list[Episode], play: Callable[[Episode], Result]
) -> BatchReplay:
    """An episode that never began has no record to be held to."""
    results, errors, stopped = [], [], None
    for episode in episodes:
        if episode.status != "finished" and not episode.ticks:
            continue
        results.append(result := play(episode))
        if result.error is not None and result.digest is None:
            if result.status == "paused":
                stopped = results.pop().error
                break
            errors.append(
                Figures(result.error, message=f"Episode {episode.id}: {result.error.message}")
            )
    is_paused = stopped or any(episode.status == "paused" for episode in episodes)
    return BatchReplay(
        status="failed" if errors else "paused" if is_paused else "finished",
        error=errors[0] if errors else stopped,
        scenario=folder.manifest.scenario,
        path=folder.path,
        episodes=Figures(
            total=len(episodes), confirmed=len(results) - len(errors), diverged=len(errors)
        ),
        usage=usage_of(folder, None, sum(result.usage["replayed"] for result in results)),
        results=results,
    )


async def _replay(folder: RunFolder, episode: Episode, spec: EpisodeSpec, config: Config) -> Result:
    async with Session(folder, config) as session:
        status = await session.supervise(WorldRunner(session, spec, episode.ticks).play())
        error = status if isinstance(status, HubbubError) else _disagreement(episode, status)
        if isinstance(error, BadInput):
            raise error
        changes: dict[str, Any] = {"timing": _timing(status)}
        if error is not None:
            changes |= {"status": status_of(error), "error": error.to_dict()}
            changes |= {"ticks": session.driver.recorder.latest.ticks, "digest": None}
            changes |= {"outcome": None, "reason": None}
        result = result_of(folder, episode, session.driver.replayed, **changes)
        session.finish(result.status, result.error)
        return result


def _disagreement(kept: Episode, now: EpisodeStatus) -> HubbubError | None:
    if now.ticks < kept.ticks and now.error is not None:
        sides = "goes on", f"fails: {now.error['message']}"
        return diverged(kept.number, Difference(now.ticks, "the world", "course", *sides))
    if kept.status != "finished" or now.digest == kept.digest:
        return None
    outcomes = (kept.outcome, now.error["message"] if now.error else now.outcome)
    if now.status == "paused":
        return diverged(
            kept.number, Difference(now.ticks, "the world", "course", "has ended", "goes on")
        )
    return diverged(kept.number, Difference(now.ticks, "the arbiter", "outcome", *outcomes))


def _timing(status: EpisodeStatus | HubbubError) -> Figures:
    known = status if isinstance(status, EpisodeStatus) else EpisodeStatus(0)
    return Figures(setup_s=round(known.setup_s, 6), run_s=round(known.run_s, 6))
