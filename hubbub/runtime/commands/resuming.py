"""Going on with a run from its folder."""

from contextlib import suppress
from pathlib import Path

from hubbub.errors import BadInput, Divergence, Pause
from hubbub.journal.events import Events
from hubbub.journal.lock import check_free
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.folders import (
    mirrored,
    with_sources,
)
from hubbub.runtime.commands.kept_data import data_of
from hubbub.runtime.commands.reviving import (
    InterventionLike,
    resegmented,
    revive,
)
from hubbub.runtime.commands.runs import check_players, perform, tick_limit
from hubbub.runtime.loading.code import locate
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Result, result_of
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options


def resume_run(
    folder: PathName,
    ticks: int | None,
    scenario: ScenarioLike | None,
    intervention: InterventionLike | None,
    options: Options,
) -> Result:
    with RunFolder(folder) as opened:
        config, episode = configure(options, opened.manifest.settings), opened.episode()
        if episode.status != "finished":
            check_free(opened.path)
        # All that can refuse comes before anything is written.
        audit(opened, episode)
        ticks = tick_limit(ticks)
        if episode.status == "finished":
            if ticks not in (None, episode.ticks):
                fork = f"hubbub fork {opened.path} --at {min(ticks or 0, episode.ticks)}"
                message = f"A finished run stays as it is. Use: {fork} --ticks {ticks}"
                Events(None, config.listeners).emit("log", level="warning", message=message)
            return result_of(opened, episode)
        if ticks is not None and ticks < episode.ticks:
            raise BadInput(
                f"The run already has {episode.ticks} ticks.",
                f"For a shorter one: hubbub fork {opened.path} --at {ticks} --ticks {ticks}",
            )
        with data_of(opened, episode, scenario, episode.ticks):
            spec = revive(opened, episode, config, scenario, intervention)
            if ticks is not None:
                spec.plan = spec.plan.model_copy(update={"ticks": ticks})
            check_players(spec)
            opened.close()
            return complete(_resume(opened.path, spec, config))


async def _resume(path: Path, spec: EpisodeSpec, config: Config) -> Result:
    with Journal(path) as journal:
        episode, manifest = journal.episode(), journal.manifest
        if episode.status == "finished":  # Another writer has only just let go.
            return result_of(journal, episode)

        def take_back() -> None:
            """What could not go on from the record is not the run's code, or its settings."""
            if journal.extent() == extent:
                with suppress(Pause):
                    journal.replan(episode.number, episode.plan)
                    journal.revise(settings=manifest.settings, **mirrored(episode.plan))

        try:
            _adopt(journal, episode, spec, config)
            await journal.durable()
        except Pause as error:
            return result_of(journal, episode, status="paused", error=error.to_dict())
        extent = journal.extent()
        try:
            result = await perform(journal, config, spec)
        except BadInput:
            take_back()
            raise
        if result.error is not None and result.error["code"] == Divergence.code:
            take_back()
        return result


def _adopt(journal: Journal, episode: Episode, spec: EpisodeSpec, config: Config) -> None:
    """Keep the code, models and settings with which a run goes on."""
    plan = spec.plan.model_copy(update={"segments": resegmented(journal, episode, config)})
    code = locate(spec.function)
    if code.files != plan.code.files or not plan.code.copied_to:
        plan = with_sources(plan.model_copy(update={"code": code}), journal)
    spec.plan = plan
    journal.replan(episode.number, plan)
    journal.close_episode(episode.number, "paused", None)
    journal.commit()
    journal.revise(settings=config.kept(), **mirrored(plan))
