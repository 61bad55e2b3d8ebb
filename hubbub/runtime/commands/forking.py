"""A new run that shares another's first ticks."""

from collections.abc import Mapping
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput
from hubbub.journal import checkpoints
from hubbub.journal.manifest import Segment, segment_at
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.folders import (
    copy_sources,
)
from hubbub.runtime.commands.kept_data import data_of
from hubbub.runtime.commands.reviving import (
    InterventionLike,
    functions_of,
)
from hubbub.runtime.commands.runs import begin, tick_limit
from hubbub.runtime.loading.code import Function, locate
from hubbub.runtime.loading.scenarios import ScenarioLike, find_function
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Result
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

# What a parent was allowed or limited to says nothing of its fork.
_NOT_INHERITED = ("allow_destructive", "allow_fork_effects", "reuse")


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
    if (ticks := tick_limit(ticks)) is not None and ticks < at:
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
