"""A new run. A resume, a fork and a replay enter the same mechanism in other ways."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.journal.manifest import FORMAT, Plan, Segment
from hubbub.journal.writer import Journal
from hubbub.masking import holder_of
from hubbub.runtime.commands.folders import (
    cell_of,
    mirrored,
    new_manifest,
    place_for,
    unless_stillborn,
    with_sources,
)
from hubbub.runtime.commands.lifecycle import conduct
from hubbub.runtime.commands.reviving import (
    remember,
)
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.loading.code import locate
from hubbub.runtime.loading.scenarios import Scenario, ScenarioLike, find_scenario
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Figures, Result, result_of
from hubbub.runtime.session import signals
from hubbub.runtime.session.session import Session, complete, status_of
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options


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
    shape = {"params": checked, "ticks": tick_limit(ticks), "segments": [segment], "format": FORMAT}
    return Plan.model_validate({"scenario": scenario.name, "code": scenario.code} | shape)


async def begin(
    spec: EpisodeSpec,
    config: Config,
    out: PathName | None,
    inherit: Callable[[Journal], None] | None = None,
) -> Result:
    """Give an episode a new folder, and play it."""
    plan = spec.plan
    check_players(spec)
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
        return await perform(journal, config, spec)


async def perform(journal: Journal, config: Config, spec: EpisodeSpec) -> Result:
    ending = await conduct(journal, config, _OneWorld(journal, spec))
    changes: dict[str, Any] = {"status": ending.status, "error": ending.error}
    if ending.reuse:
        changes["reuse"] = ending.reuse
    return result_of(journal, journal.episode(spec.episode), ending.replayed, **changes)


class _OneWorld:
    def __init__(self, journal: Journal, spec: EpisodeSpec) -> None:
        self._journal, self._spec = journal, spec

    async def play(self, session: Session) -> HubbubError | None:
        session.figures["limit"] = self._spec.limit
        ended = await WorldRunner(session, self._spec).play()
        return None if ended.error is None else HubbubError(**ended.error)

    def settle(self, stopped: HubbubError | None, pace: Figures) -> None:
        journal, episode = self._journal, self._spec.episode
        if stopped is not None:
            journal.close_episode(episode, status_of(stopped), stopped.to_dict())
        if pace:
            journal.episode_rows.keep_pace(episode, pace)


def check_players(spec: EpisodeSpec) -> None:
    roster = spec.roster
    for name in spec.settings.play:
        try:
            roster.find(name)
        except HubbubError as error:
            raise BadInput(f"--play: {error.message}", error.fix, error.code) from None


def tick_limit(ticks: int | None) -> int | None:
    ticks = plain_int(ticks)
    if ticks is not None and (isinstance(ticks, bool) or not isinstance(ticks, int) or ticks < 0):
        raise BadInput(f"A run cannot last {ticks!r} ticks.", "Give a whole number, 0 or more.")
    return ticks
