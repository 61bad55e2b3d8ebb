"""Makes a kept episode ready to run again: its functions, and its segments from here on."""

from collections.abc import Callable
from typing import Any

from hubbub.actors.hosting.arbiter_host import Intervention
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code, Plan, Segment
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.models.spec import window_of
from hubbub.runtime.loading.code import Function, find_again, is_findable
from hubbub.runtime.loading.scenarios import ScenarioLike, find_function, find_scenario
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.settings import Config

InterventionLike = Callable[[Any, Any], Any] | str

# Lambdas and inner functions share names, so those of this process's runs are kept by the run's
# id and their place in its plan.
_inner: dict[tuple[str, int], Function] = {}


def remember(folder: RunFolder, spec: EpisodeSpec) -> None:
    hooks = [hook for _, hooks in sorted(spec.interventions.items()) for hook in hooks]
    for place, function in enumerate([spec.function, *hooks]):
        if "<" in function.__qualname__:
            _inner[folder.manifest.id, place] = function


def revive(
    folder: RunFolder,
    episode: Episode,
    config: Config,
    scenario: ScenarioLike | None,
    intervention: InterventionLike | None,
) -> EpisodeSpec:
    function, hooks = functions_of(folder, episode.plan, scenario, intervention)
    return EpisodeSpec(episode.number, episode.plan, function, hooks, config.settings)


def functions_of(
    folder: RunFolder,
    plan: Plan,
    scenario: ScenarioLike | None,
    newest: InterventionLike | None = None,
) -> tuple[Function, dict[int, list[Intervention]]]:
    """A plan's scenario, and its interventions by tick, unless the caller gives others."""
    if (kind := folder.manifest.kind) in ("survey", "score"):
        raise BadInput(
            f"{folder.path} holds a {kind}, which has no world of its own to play.",
            f"Give the {kind} again: it is then answered from this record, with no model.",
        )

    def find(place: int, code: Code) -> Function:
        known = None if is_findable(code) else _inner.get((folder.manifest.id, place))
        return known or find_again(code, folder.path, joining=place > 0)

    function = find_scenario(scenario).function if scenario else find(0, plan.code)
    planned = [(s.first_tick, s.intervention) for s in plan.segments if s.intervention]
    hooks: dict[int, list[Intervention]] = {}
    for place, (tick, code) in enumerate(planned, 1):
        given = newest if place == len(planned) else None
        hooks.setdefault(tick, []).append(find_function(given) if given else find(place, code))
    return function, hooks


def resegmented(journal: Journal, episode: Episode, config: Config) -> list[Segment]:
    """Other models hold from the first tick that is not kept, if its records stay good.

    Otherwise they hold from the tick after the last record. A dry run never pays, so in a tick
    that was cut short it uses the replies on record, and answers only the other asks itself.
    """
    segments = episode.plan.segments
    last = segments[-1]
    wanted = config.segment(last.first_tick, last.seed, last.intervention)
    if wanted == last:
        return segments
    first, free = max(episode.ticks, last.first_tick), (None, "offline", "random")
    same_calls = last.model not in free and wanted.model not in free and last.play == wanted.play
    if not same_calls or last.asking != wanted.asking or _windows(last) != _windows(wanted):
        first = max(first, journal.call_rows.last_tick(episode.number) + 1)
    if first == last.first_tick:
        return [*segments[:-1], wanted]
    return [*segments, config.segment(first, last.seed)]


def _windows(segment: Segment) -> dict[str, int]:
    """A model's context window decides where its requests are trimmed."""
    lines = {"": segment.model or "offline", **segment.models}
    return {name: window for name, line in lines.items() if (window := window_of(line))}
