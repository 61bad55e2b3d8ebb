"""`sweep`: every combination of some values, with the same seeds, into one folder."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Unpack

from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput
from hubbub.experiments import counterfactuals
from hubbub.experiments.analysis import Analysis, Baseline
from hubbub.experiments.conduct import check_same_cells, conduct
from hubbub.experiments.design import DRY, Design, condition_of, conditions_of, seeds_of
from hubbub.experiments.experiment_file import is_experiment, read_experiment
from hubbub.experiments.results import SweepResult
from hubbub.journal.manifest import Plan
from hubbub.journal.reader import RunFolder
from hubbub.runtime.commands.folders import place_for
from hubbub.runtime.commands.reviving import functions_of
from hubbub.runtime.loading.scenarios import Scenario, ScenarioLike, find_scenario
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options


def sweep(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | None = None,
    ticks: int | None = None,
    out: PathName | None = None,
    plots: bool = True,
    baseline: Baseline | None = None,
    measures: str | Iterable[str] | None = None,
    max_failed_share: float | None = None,
    rerun_changed: bool = False,
    rerun_unanswered: bool = False,
    **options: Unpack[Options],
) -> SweepResult:
    """Run an episode for every combination in `vary` and every seed, under one budget.

    `vary` maps parameters, `model`, a tier or a setting such as `temperature` to values. `seeds=N`
    is 0 to N-1, and the default is one seed. `scenario` may be an experiment file, whose values
    give way to those passed here.

    A used `out` is extended: only episodes that it lacks, or that failed, are run. After an edit to
    code or data, episodes that make the same calls are worked out again at no cost. Any other
    difference is `BadInput`, unless `rerun_changed` is set. With `rerun_unanswered`, episodes in
    which an ask got no answer are run, and paid for, again.

    Differences are from the `baseline` condition, by default the first. `measures` chooses what
    the tables and plots show. An episode is excluded from them if more than `max_failed_share` of
    its steps or asks failed, by default 0.2.
    """
    given: dict[str, Any] = {"vary": vary, "seeds": seeds, "ticks": ticks, "out": out, **options}
    given |= {"baseline": baseline, "measures": measures, "max_failed_share": max_failed_share}
    given = {name: value for name, value in given.items() if value is not None}
    if "seed" in given:
        raise BadInput("A sweep takes `seeds`, and no `seed`.", f"Pass seeds=[{given['seed']!r}].")
    if is_experiment(scenario):
        written = read_experiment(Path(str(scenario)))
        scenario, pinned = written.pop("scenario"), {*(params or ()), *given}
        params = {**written.pop("params", {}), **(params or {})}
        if given.get("model") in DRY:  # A dry run keeps its conditions.
            pinned.remove("model")
        varied = {k: v for k, v in written.get("vary", {}).items() if k not in pinned}
        given = written | given | {"vary": {**varied, **(vary or {})}}
    vary, ticks, out = (given.pop(name, None) for name in ("vary", "ticks", "out"))
    count = given.pop("seeds", 1)
    choices = {it.name: given.pop(it.name, None) for it in fields(Analysis)}
    config, found = configure(given), find_scenario(scenario)
    recipe = {"conditions": conditions_of(found, params, vary, config), "ticks": plain_int(ticks)}
    design = _design(found, recipe, count, config)
    design.analysis = Analysis().revised(design.outline, **choices)
    path = place_for(out, found.name)
    return complete(
        conduct(
            design,
            path,
            plots=plots,
            rerun_changed=rerun_changed,
            rerun_unanswered=rerun_unanswered,
        )
    )


def resume(
    folder: Path, *, scenario: ScenarioLike | None = None, **options: Unpack[Options]
) -> SweepResult:
    """Go on with the last sweep or counterfactual that was given for a folder."""
    return take_up(folder, scenario, options, only_rework=False)


def take_up(
    folder: Path, scenario: ScenarioLike | None, options: Options, *, only_rework: bool
) -> SweepResult:
    with RunFolder(folder) as opened:
        job, kept = opened.manifest.job, opened.manifest.settings
        config, plan = configure(options, kept), Plan.model_validate(job["plan"])
        function, hooks = functions_of(opened, plan, scenario)

    def go_on(design: Design) -> SweepResult:
        check_same_cells(folder, design, configure({}, kept))
        design.analysis = Analysis(**job.get("analysis", {}))
        return complete(
            conduct(
                design, folder, plots=job["plots"], rerun_changed=False, only_rework=only_rework
            )
        )

    if plan.parent is None:
        return go_on(_design(Scenario(function), job, job["seeds"], config))
    with counterfactuals.parent_of(job) as parent:
        hook = hooks[job["at"]][-1]
        return go_on(counterfactuals.design_of(parent, job, hook, function, job["seeds"], config))


def _design(
    scenario: Scenario, recipe: dict[str, Any], seeds: int | Iterable[int], config: Config
) -> Design:
    listed = recipe["conditions"]
    chosen = seeds_of(seeds, len(listed), config)
    conditions = [condition_of(data, scenario, recipe["ticks"], config) for data in listed]
    design = Design(scenario.function, conditions, chosen, config, recipe)
    if (model := config.settings.model) in DRY and "model" in listed[0]["settings"]:
        design.notes.append(f"This is a dry run: {model} stands in for every varied model.")
    return design
