"""Run, resume and fork. With a replay, they are one mechanism entered four ways."""

import importlib
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput, Divergence, HubbubError, Pause
from hubbub.journal import checkpoints
from hubbub.journal.events import Events
from hubbub.journal.lock import check_free
from hubbub.journal.manifest import FORMAT, Plan, Segment, segment_at
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.masking import holder_of
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.folders import (
    cell_of,
    copy_sources,
    mirrored,
    new_manifest,
    place_for,
    unless_stillborn,
    with_sources,
)
from hubbub.runtime.commands.kept_data import IfEdited, data_of, same_data
from hubbub.runtime.commands.reviving import (
    InterventionLike,
    functions_of,
    remember,
    resegmented,
    revive,
)
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.loading.code import Function, locate
from hubbub.runtime.loading.scenarios import Scenario, ScenarioLike, find_function, find_scenario
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Figures, Result, result_of
from hubbub.runtime.session import signals
from hubbub.runtime.session.session import Session, complete, status_of
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

# A batch is taken up again by the module that began it.
_RESUMERS = {
    "many": "hubbub.runtime.commands.many",
    "sweep": "hubbub.experiments.sweeps",
    "docs": "hubbub.documents.batch.running",
    "survey": "hubbub.studies.resuming",
    "score": "hubbub.studies.resuming",
    "improve": "hubbub.improving.running",
}
# What a parent was allowed or limited to says nothing of its fork.
_NOT_INHERITED = ("allow_destructive", "allow_fork_effects", "reuse")


def run(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    ticks: int | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Run a scenario into a new folder, by default under `runs/`.

    Raises `BadInput` for what the CLI exits with 2. A pause or a failure is in the result.
    Ctrl-C pauses the run, and then raises `KeyboardInterrupt`.
    """
    return complete(_run(scenario, params, seed, ticks, out, options))


async def arun(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    ticks: int | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """`run`, on the caller's event loop."""
    async with signals.passed_on_together():
        return await _run(scenario, params, seed, ticks, out, options)


async def _run(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None,
    seed: int,
    ticks: int | None,
    out: PathName | None,
    options: Options,
) -> Result:
    config, found = configure(options), find_scenario(scenario)
    plan = plan_for(found, params, config.segment(0, seed), ticks)
    return await begin(EpisodeSpec(1, plan, found.function, {}, config.settings), config, out)


def plan_for(
    scenario: Scenario, params: Mapping[str, Any] | None, segment: Segment, ticks: int | None
) -> Plan:
    checked = scenario.check(params)
    if (holder := holder_of(json.dumps(checked))) is not None:
        raise BadInput(
            f"A parameter holds the secret in {holder}, and parameters are kept in the run folder.",
            "Have the code that needs it read it from the environment.",
            "secret_parameter",
        )
    shape = {"params": checked, "ticks": _ticks(ticks), "segments": [segment], "format": FORMAT}
    return Plan.model_validate({"scenario": scenario.name, "code": scenario.code} | shape)


async def begin(
    spec: EpisodeSpec,
    config: Config,
    out: PathName | None,
    inherit: Callable[[Journal], None] | None = None,
) -> Result:
    """Give an episode a new folder, and play it."""
    plan = spec.plan
    _check_players(spec)
    # Building the world may have imported more of the user's modules.
    plan = plan.model_copy(update={"code": locate(spec.function)})
    manifest = new_manifest("run", plan.scenario, config, **mirrored(plan))
    journal = Journal.create(place_for(out, plan.scenario), manifest, plan, cell_of(plan))
    with unless_stillborn(journal):
        try:
            if inherit is not None:
                inherit(journal)
            spec.plan = with_sources(plan, journal)
            journal.replan(spec.episode, spec.plan)
            journal.commit()
            await journal.durable()
        except Pause as error:
            raise BadInput(error.message, "Make room on the disk.", "unwritable") from None
        remember(journal, spec)
        return await _perform(journal, config, spec)


def resume(
    folder: PathName,
    *,
    ticks: int | None = None,
    scenario: ScenarioLike | None = None,
    intervention: InterventionLike | None = None,
    **options: Unpack[Options],
) -> Any:
    """Go on with a run, a sweep or a document batch, and return what its first command would.

    It keeps its settings unless others are given. `scenario` and `intervention` are needed only
    for functions that were not defined at the top of a file. A finished run is left as it is.
    """
    with RunFolder(folder) as opened:
        if opened.manifest.kind != "run":
            if ticks is not None:
                fix = "Leave --ticks out, or give the first command again with it."
                raise BadInput("With another tick limit, every episode would be a new one.", fix)
            module = importlib.import_module(_RESUMERS[opened.manifest.kind])
            with _data_of_batch(opened, scenario):
                opened.close()
                return module.resume(opened.path, scenario=scenario, **options)
        config, episode = configure(options, opened.manifest.settings), opened.episode()
        if episode.status != "finished":
            check_free(opened.path)
        # All that can refuse comes before anything is written.
        audit(opened, episode)
        ticks = _ticks(ticks)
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
            _check_players(spec)
            opened.close()
            return complete(_resume(opened.path, spec, config))


def _data_of_batch(
    folder: RunFolder, scenario: ScenarioLike | None
) -> AbstractContextManager[None]:
    """A sweep tries an edited file on its kept episodes, and decides for itself."""
    if not (files := folder.data_file_rows.in_use()):
        return nullcontext()
    code = next(folder.last_attempts()).plan.code
    if_edited: IfEdited = "allow" if folder.manifest.kind == "sweep" else "refuse"
    return same_data(folder, files[::-1], code, scenario, if_edited)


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
            result = await _perform(journal, config, spec)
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


def fork(
    folder: PathName,
    at: int,
    *,
    seed: int | None = None,
    intervention: InterventionLike | None = None,
    ticks: int | None = None,
    out: PathName | None = None,
    episode: str | None = None,
    scenario: ScenarioLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """Make a new run that shares the first `at` ticks, at no cost, and then goes its own way.

    `intervention(arbiter, tick)` runs before that tick's `open`. The parent is not changed. A
    fork's write tools wait for approval, unless `allow_fork_effects` is set.
    """
    at = plain_int(at)
    with RunFolder(folder) as parent:
        source = parent.episode(episode)
        audit(parent, source)
        config = fork_config(parent, source, options)

        def inherit(journal: Journal) -> None:
            journal.inherit(parent, source.number, spec.episode, at)
            copy_sources(parent.path, journal)
            checkpoints.copy(parent.path, journal.path, at)

        with data_of(parent, source, scenario, at):
            spec = forked(parent, source, at, config, seed, intervention, ticks, scenario)
            return complete(begin(spec, config, out, inherit))


def fork_config(parent: RunFolder, source: Episode, options: Mapping[str, Any]) -> Config:
    """The parent's settings and latest models, unless the options say otherwise."""
    kept = {k: v for k, v in parent.manifest.settings.items() if k not in _NOT_INHERITED}
    return configure(options, kept | settings_of(source.plan.segments[-1]))


def forked(
    parent: RunFolder,
    source: Episode,
    at: int,
    config: Config,
    seed: int | None,
    intervention: InterventionLike | None,
    ticks: int | None,
    scenario: ScenarioLike | None = None,
) -> EpisodeSpec:
    """A fork of one episode, not yet in any folder."""
    if isinstance(at, bool) or not isinstance(at, int) or not 0 <= at <= source.ticks:
        message = f"{parent.path} cannot be forked at tick {at!r}."
        raise BadInput(message, f"Give a tick from 0 to {source.ticks}.", "unknown_tick")
    if (ticks := _ticks(ticks)) is not None and ticks < at:
        raise BadInput(f"A fork at tick {at} cannot have {ticks} ticks.", "Raise --ticks.")
    plan = source.plan
    # Set-up uses the first segment's seed, so that one is always shared.
    shared = [plan.segments[0], *(s for s in plan.segments[1:] if s.first_tick < at)]
    function, hooks = functions_of(parent, plan.model_copy(update={"segments": shared}), scenario)
    hook: Function | None = None if intervention is None else find_function(intervention)
    if hook is not None:
        hooks.setdefault(at, []).append(hook)
    is_other = hook is not None or seed is not None
    seed = segment_at(plan.segments, at).seed if seed is None else seed
    digest = parent.tick_rows.digest(source.number, at - 1)
    origin = {"run": parent.manifest.id, "episode": source.id, "tick": at}
    plan = plan.model_copy(
        update={
            "code": locate(function),
            "segments": [*shared, config.segment(at, seed, hook and locate(hook))],
            "ticks": plan.ticks if ticks is None else ticks,
            "data_files": None,
            "parent": origin | {"digest": digest.hex() if digest else source.cell},
        }
    )
    spec = EpisodeSpec(1, plan, function, hooks, config.settings)
    _check_can_run(parent, source, spec, at, is_copy=not is_other and ticks in (None, at))
    return spec


def _check_can_run(
    parent: RunFolder, source: Episode, spec: EpisodeSpec, at: int, *, is_copy: bool
) -> None:
    """A fork that ends before its own first tick would pass for one in which nothing changed."""
    if at and (reason := parent.tick(source.number, at - 1).covered.stop) is not None:
        if not (is_copy and spec.plan.ticks == at):
            raise BadInput(
                f"The run stopped after {at:,} ticks ({reason:.200}), so tick {at} can never run.",
                f"Fork at an earlier tick. To question its agents: hubbub survey {parent.path}",
                "unknown_tick",
            )
    elif not is_copy:
        ended = source.status == "finished" and at == source.ticks
        if ended if spec.limit is None else spec.limit <= at:
            message = f"The run ends after {at:,} ticks, so tick {at} can never run."
            raise BadInput(message, "Give it more with --ticks, or fork earlier.", "unknown_tick")


def settings_of(segment: Segment) -> dict[str, Any]:
    return segment.model_dump(include={"model", "models", "play"}) | segment.asking.model_dump()


async def _perform(journal: Journal, config: Config, spec: EpisodeSpec) -> Result:
    async with Session(journal, config) as session:
        session.figures["limit"] = spec.limit
        ended = await session.supervise(WorldRunner(session, spec).play())
        changes: dict[str, Any] = {}
        if isinstance(ended, HubbubError):
            changes = {"status": status_of(ended), "error": ended.to_dict()}
            with suppress(Pause):  # The disk may be full.
                journal.close_episode(spec.episode, **changes)
                journal.commit()
        if reuse := session.driver.exchanges.cache.figures():
            changes["reuse"] = Figures(reuse)
        if pace := session.causes.figures():
            with suppress(Pause):
                journal.episode_rows.keep_pace(spec.episode, pace)
        episode, replayed = journal.episode(spec.episode), session.driver.exchanges.replayed
        result = result_of(journal, episode, replayed, **changes)
        session.finish(result.status, result.error)
        if isinstance(ended, BadInput):
            raise ended
        return result


def _check_players(spec: EpisodeSpec) -> None:
    roster = spec.roster
    for name in spec.settings.play:
        try:
            roster.find(name)
        except HubbubError as error:
            raise BadInput(f"--play: {error.message}", error.fix, error.code) from None


def _ticks(ticks: int | None) -> int | None:
    ticks = plain_int(ticks)
    if ticks is not None and (isinstance(ticks, bool) or not isinstance(ticks, int) or ticks < 0):
        raise BadInput(f"A run cannot last {ticks!r} ticks.", "Give a whole number, 0 or more.")
    return ticks
