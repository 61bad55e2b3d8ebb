"""`counterfactual`: the futures of one run, with and without an intervention."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput
from hubbub.experiments.conduct import conduct
from hubbub.experiments.design import Condition, Design, seeds_of
from hubbub.experiments.results import SweepResult
from hubbub.journal.reader import RunFolder
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.folders import place_for
from hubbub.runtime.commands.forking import fork_config, forked
from hubbub.runtime.commands.kept_data import data_of
from hubbub.runtime.commands.reviving import InterventionLike
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loading.scenarios import ScenarioLike, find_function
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName
from hubbub.settings.options import Options


def counterfactual(
    folder: PathName,
    at: int,
    *,
    intervention: InterventionLike,
    seeds: int | Iterable[int] = 10,
    ticks: int | None = None,
    out: PathName | None = None,
    episode: str | None = None,
    scenario: ScenarioLike | None = None,
    plots: bool = True,
    measures: str | Iterable[str] | None = None,
    max_failed_share: float | None = None,
    rerun_changed: bool = False,
    **options: Unpack[Options],
) -> SweepResult:
    """Fork a run at a tick twice for each seed: as it was, and with `intervention(arbiter, tick)`.

    The result's `effect` has each outcome's paired difference, with its interval. The shared ticks
    cost nothing, and the parent is not changed. Otherwise it is a sweep, and resumes as one.
    """
    with RunFolder(folder) as parent:
        source = parent.episode(episode)
        audit(parent, source)
        config = fork_config(parent, source, options)
        recipe = {"parent": os.path.abspath(folder), "run": parent.manifest.id}
        recipe |= {"episode": source.id}
        job = recipe | {"at": plain_int(at), "ticks": plain_int(ticks)}
        with data_of(parent, source, scenario, job["at"]):
            design = design_of(parent, job, find_function(intervention), scenario, seeds, config)
            design.analysis = design.analysis.revised(
                design.outline, None, measures, max_failed_share
            )
            path = place_for(out, design.scenario)
            if path.exists() and path.samefile(parent.path):
                raise BadInput(f"{path} is the run that is to be forked.", "Choose another --out.")
            return complete(conduct(design, path, plots=plots, rerun_changed=rerun_changed))


def parent_of(recipe: Mapping[str, Any]) -> RunFolder:
    fix = "Put it back, or give the first command again with its new path and the same --out."
    gone = BadInput(f"The run that was forked is no longer at {recipe['parent']}.", fix)
    if not os.path.isdir(recipe["parent"]):
        raise gone
    parent = RunFolder(recipe["parent"])
    if parent.manifest.id != recipe["run"]:
        parent.close()
        raise gone
    return parent


def design_of(
    parent: RunFolder,
    recipe: dict[str, Any],
    hook: Function,
    scenario: ScenarioLike | None,
    seeds: int | Iterable[int],
    config: Config,
) -> Design:
    source, conditions = parent.episode(recipe["episode"]), []
    name = getattr(hook, "__name__", "")
    if name == "control" or not name.isidentifier():
        name = "intervention"
    for called, own in (("control", None), (name, hook)):
        fork = forked(parent, source, recipe["at"], config, 0, own, recipe["ticks"], scenario)
        varied = {"intervention": own and called}
        conditions.append(Condition(called, varied, fork.plan, fork.interventions))
    chosen = seeds_of(seeds, len(conditions), config)
    return Design(fork.function, conditions, chosen, config, recipe, (parent, source.number))
