"""`run_many`: the episodes of one scenario, as a list of results."""

import json
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code, Manifest, Plan, read_manifest
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.folders import cell_of, place_for
from hubbub.runtime.commands.pool import EpisodeRequest, latest, open_batch, run_jobs
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.code import find_again, keep_copy
from hubbub.runtime.loading.scenarios import Scenario, ScenarioLike, find_scenario
from hubbub.runtime.result import Result, result_of
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

MAX_EPISODES = 1_000_000

Params = Mapping[str, Any]


def run_many(
    scenario: ScenarioLike,
    params: Params | Iterable[Params] | None = None,
    *,
    seeds: int | Iterable[int] = 1,
    ticks: int | None = None,
    out: PathName | None = None,
    extend: bool = False,
    redo: Callable[[Any], bool] | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Run an episode for every set of parameters and every seed, in parallel, into one folder.

    `seeds=N` is 0 to N-1. The results are in that order, seeds varying fastest, and each has the
    digest that `run` would give. They share one budget, and `resume` takes up a paused batch.

    With `extend`, `out` may hold an earlier batch: new sets of parameters are added to it, and the
    results cover them all. Failed episodes are run again, as are those for which `redo(outcome)`.
    """
    config, found = configure(options), find_scenario(scenario)
    several = isinstance(params, Iterable) and not isinstance(params, Mapping)
    sets: list[Any] = list(params or ()) if several else [params]
    path = place_for(out, found.name)
    is_used = (path / "manifest.json").exists()
    if is_used and not extend:
        fix = f"Choose another out, pass extend=True, or go on with hubbub.resume({str(path)!r})."
        raise BadInput(f"{path} already holds a run.", fix, "out_exists")
    listed = list_seeds(seeds, max(1, len(sets)), config)
    job = {"params": list(map(found.check, sets)), "seeds": listed, "ticks": plain_int(ticks)}
    if is_used and (manifest := read_manifest(path)).kind == "many":
        config = configure(options, manifest.settings)
        job = _extended(manifest, job, config)
    return complete(_run(found, job, path, config, redo))


def _extended(manifest: Manifest, job: dict[str, Any], config: Config) -> dict[str, Any]:
    kept, before = manifest.job, configure({}, manifest.settings).segment(0, 0)
    if (kept["seeds"], kept["ticks"], before) != (job["seeds"], job["ticks"], config.segment(0, 0)):
        raise BadInput(
            "With other seeds, ticks, models or settings for answers, every episode would be new.",
            "Extend the batch with those that it has, or choose another out.",
            "out_exists",
        )
    known = {json.dumps(params, sort_keys=True) for params in kept["params"]}
    new = [params for params in job["params"] if json.dumps(params, sort_keys=True) not in known]
    return job | {"params": kept["params"] + new}


def list_seeds(seeds: int | Iterable[int], worlds: int, config: Config) -> list[int]:
    """`worlds` is how many episodes each seed will have."""
    most, seeds = MAX_EPISODES // worlds, plain_int(seeds)
    if isinstance(seeds, bool | str | Mapping) or not isinstance(seeds, int | Iterable):
        raise BadInput(f"The seeds cannot be {seeds!r:.80}.", "Give a count, or a list of seeds.")
    given = range(seeds) if isinstance(seeds, int) else seeds
    listed = [plain_int(seed) for seed in islice(given, most + 1)]
    if not listed:
        raise BadInput("There are no seeds to run.", "Give 1 or more.")
    if len(listed) > most:
        message = f"There would be more than {MAX_EPISODES:,} episodes."
        raise BadInput(message, f"Give at most {most:,} seeds, or fewer values.")
    for seed in listed:
        if type(seed) is not int or not -(2**63) <= seed < 2**63:
            config.segment(0, seed)
    return sorted(listed) if isinstance(seeds, Set) else listed


def resume(
    folder: Path, *, scenario: ScenarioLike | None = None, **options: Unpack[Options]
) -> list[Result]:
    manifest = read_manifest(folder)
    found = find_scenario(scenario or find_again(Code(**manifest.job["code"]), folder))
    return complete(_run(found, manifest.job, folder, configure(options, manifest.settings)))


async def _run(
    scenario: Scenario,
    job: dict[str, Any],
    path: Path,
    config: Config,
    redo: Callable[[Any], bool] | None = None,
) -> list[Result]:
    plans = [
        plan_for(scenario, params, config.segment(0, seed), job["ticks"])
        for params in job["params"]
        for seed in job["seeds"]
    ]
    job = job | {"code": scenario.code.model_dump()}
    with open_batch(path, "many", scenario.name, config, job) as journal:
        journal.revise(job=job | {"code": keep_copy(scenario.code, path).model_dump()})
        again = None if redo is None else lambda episode: redo(episode.outcome)
        jobs = (EpisodeRequest(plan, scenario.function, redo=again) for plan in plans)
        ending = await run_jobs(journal, config, jobs, len(plans))
        return [_result(journal, plan, ending.error) for plan in plans]


def _result(journal: Journal, plan: Plan, stopped: dict[str, str] | None) -> Result:
    episode = latest(journal, plan) or journal.episode(
        journal.add_episode(cell_of(plan), 0, plan, {})
    )
    return result_of(
        journal, episode, error=stopped if episode.status == "paused" else episode.error
    )
