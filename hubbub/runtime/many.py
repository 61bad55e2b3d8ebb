"""`run_many`: the episodes of one scenario, as a list of results."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from hubbub.errors import BadInput
from hubbub.journal.manifest import Code, Plan, read_manifest
from hubbub.journal.writer import Journal
from hubbub.runtime.code import find_again, keep_copy
from hubbub.runtime.folders import cell_of, place_for
from hubbub.runtime.pool import Job, latest, open_batch, run_jobs
from hubbub.runtime.result import Result, result_of
from hubbub.runtime.runs import plan_for
from hubbub.runtime.scenarios import Scenario, ScenarioLike, find_scenario
from hubbub.runtime.session import complete
from hubbub.runtime.settings import Config, Options, PathName, configure

Params = Mapping[str, Any]


def run_many(
    scenario: ScenarioLike,
    params: Params | Iterable[Params] | None = None,
    *,
    seeds: int | Iterable[int] = 1,
    ticks: int | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Run an episode for every set of parameters and every seed, in parallel, into one folder.

    `seeds=N` is 0 to N-1. The results are in that order, seeds varying fastest, and each has the
    digest that `run` would give. They share one budget, and `resume` takes up a paused batch.
    """
    config, found = configure(options), find_scenario(scenario)
    sets = [params] if params is None or isinstance(params, Mapping) else list(params)
    path = place_for(out, found.name)
    if (path / "manifest.json").exists():
        fix = f"Choose another out, or go on with hubbub.resume({str(path)!r})."
        raise BadInput(f"{path} already holds a run.", fix, "out_exists")
    listed = list(range(seeds) if isinstance(seeds, int) else seeds)
    job = {"params": list(map(found.check, sets)), "seeds": listed, "ticks": ticks}
    return complete(_run(found, job, path, config))


def resume(
    folder: Path, *, scenario: ScenarioLike | None = None, **options: Unpack[Options]
) -> list[Result]:
    manifest = read_manifest(folder)
    found = find_scenario(scenario or find_again(Code(**manifest.job["code"]), folder))
    return complete(_run(found, manifest.job, folder, configure(options, manifest.settings)))


async def _run(scenario: Scenario, job: dict[str, Any], path: Path, config: Config) -> list[Result]:
    plans = [
        plan_for(scenario, params, config.segment(0, seed), job["ticks"])
        for params in job["params"]
        for seed in job["seeds"]
    ]
    job = job | {"code": scenario.code.model_dump()}
    with open_batch(path, "many", scenario.name, config, job) as journal:
        journal.revise(job=job | {"code": keep_copy(scenario.code, path).model_dump()})
        jobs = (Job(plan, scenario.function) for plan in plans)
        ending = await run_jobs(journal, config, jobs, len(plans))
        return [_result(journal, plan, ending.error) for plan in plans]


def _result(journal: Journal, plan: Plan, stopped: dict[str, str] | None) -> Result:
    episode = latest(journal, plan) or journal.episode(
        journal.add_episode(cell_of(plan), 0, plan, {})
    )
    return result_of(
        journal, episode, error=stopped if episode.status == "paused" else episode.error
    )
