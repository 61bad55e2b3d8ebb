"""`improve`: the search, then the test on held-out cases, then the file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.util import find_spec
from os import PathLike
from os.path import isdir
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.review.labels import SheetSource
from hubbub.errors import BadInput, needs_extra
from hubbub.experiments.intervals import of_difference
from hubbub.improving.documents_task import DocumentsTask, job_for
from hubbub.improving.scenario_task import ScenarioTask
from hubbub.improving.tasks import Task
from hubbub.improving.trials import GradedCase, Trials
from hubbub.journal.manifest import Code, read_manifest, write_whole
from hubbub.runtime.commands.folders import place_for
from hubbub.runtime.commands.pool import Play, open_batch, run_rounds
from hubbub.runtime.loading.code import find_again, keep_copy
from hubbub.runtime.loading.scenarios import Scenario, ScenarioLike, find_scenario
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

MIN_CASES, MAX_CASES = 8, 10_000
DOCUMENTS, SEEDS, ROUNDS = 200, 40, 8
# What a batch was allowed to spend, or could reuse, says nothing of a search.
_NOT_INHERITED = ("budget_usd", "reuse", "batch_api")


@dataclass(frozen=True)
class Improvement:
    """`text` is the best that the search found. It is `proposed`, and written to `file`, only if
    the whole interval of its `gain` is above zero.

    `before` and `after` are the means of the `measure` on the held-out cases. `gain` has the
    `mean`, `low` and `high` of their paired difference, and is positive if the change is good.
    """

    status: str
    error: Figures | None
    path: Path
    measure: str
    cases: Figures
    usage: Figures
    timing: Figures
    notes: list[str]
    proposed: bool = False
    file: Path | None = None
    text: str | None = None
    before: float | None = None
    after: float | None = None
    gain: Figures | None = None
    rounds: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        paths = {"path": str(self.path), "file": self.file and str(self.file)}
        return {it.name: getattr(self, it.name) for it in fields(self)} | paths


def improve(
    target: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    labels: SheetSource | None = None,
    text: str | None = None,
    measure: str | None = None,
    minimize: bool = False,
    ticks: int | None = None,
    cases: int | None = None,
    rounds: int = ROUNDS,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Improvement:
    """Search for better instructions for a document batch's folder, or for a scenario.

    A batch is scored against `labels`, or else its corrections. Of a scenario, the parameter `text`
    is rewritten to raise a `measure` of the outcome. Half of the `cases`, which are documents or
    seeds, are held out. `target` is never changed. A pause is returned, and `resume` goes on.
    """
    if find_spec("gepa") is None:
        raise needs_extra("hubbub improve", "improve")
    _check_count("rounds", rounds, 1, 1000)
    if cases is not None:
        _check_count("cases", cases, MIN_CASES, MAX_CASES)
    if (
        isinstance(target, str | PathLike)
        and text is None
        and (labels is not None or isdir(target))
    ):
        batch = Path(target).expanduser()
        if params or measure or minimize or ticks is not None:
            fix = "Give it only --labels. The others are for a scenario."
            raise BadInput("A batch has no parameters, measure or ticks.", fix, "usage")
        job, notes = job_for(batch, labels, cases or DOCUMENTS)
        if len(job["labels"]) < MIN_CASES:
            message = f"Only {len(job['labels'])} different documents have labels."
            raise BadInput(message, f"Label at least {MIN_CASES}, and better 50.", "too_few_cases")
        job |= {"rounds": rounds, "notes": notes}
        return _run(job, None, _config_of(batch, options), place_for(out, "improve"))
    scenario = find_scenario(target)
    if text is None or measure is None or labels is not None:
        fix = "Give --text PARAMETER and --measure NAME. --labels is for a batch's folder."
        raise BadInput("A scenario needs a text to rewrite, and a measure.", fix, "usage")
    job = {"params": scenario.check(params), "text": text, "measure": measure, "minimize": minimize}
    job |= {"ticks": ticks, "cases": cases or SEEDS, "rounds": rounds, "notes": []}
    return _run(job, scenario, configure(options), place_for(out, "improve"))


def resume(
    folder: Path, *, scenario: ScenarioLike | None = None, **options: Unpack[Options]
) -> Improvement:
    if find_spec("gepa") is None:
        raise needs_extra("hubbub improve", "improve")
    manifest, found = read_manifest(folder), None
    if "code" in manifest.job:
        found = find_scenario(scenario or find_again(Code(**manifest.job["code"]), folder))
    return _run(manifest.job, found, configure(options, manifest.settings), folder)


def _config_of(batch: Path, options: Options) -> Config:
    """The batch's own settings. Unless told otherwise, the top of its ladder writes the texts."""
    plan = BatchPlan.of(batch)
    kept = {k: v for k, v in read_manifest(batch).settings.items() if k not in _NOT_INHERITED}
    if plan.ladder and options.get("model") is None and plan.ladder[-1] in kept["models"]:
        kept["models"] = {"deep": kept["models"][plan.ladder[-1]]} | kept["models"]
    return plan.configure(options, kept)


def _run(job: dict[str, Any], scenario: Scenario | None, config: Config, path: Path) -> Improvement:
    if config.segment(0, 0).model_for("rewriter", "deep") in (None, "offline"):
        raise BadInput("A search needs a model to write new texts.", "Pass --model.", "no_model")
    task: Task
    if scenario is None:
        task, name = DocumentsTask(job, config), "documents"
    else:
        task, name = ScenarioTask(scenario, job, config), scenario.name
        job = job | {"code": scenario.code.model_dump()}
    searched, held_out = task.cases[0::2], task.cases[1::2]
    found: dict[str, Any] = {"notes": list(job["notes"])}

    async def work() -> Improvement:
        from hubbub.improving.search import search

        async def steps(play: Play) -> None:
            trials = Trials(task, journal, config, play)
            await _check_scored(task, trials, searched)
            best = await search(task, trials, searched, job["rounds"])
            found.update(text=best.text, rounds=best.rounds)
            if best.errors:
                said = f"{len(best.errors)} of {best.rounds} rounds gave no text: {best.errors[0]}"
                found["notes"].append(said)
            if best.text != task.text:
                old, new = [await trials.of(it, held_out) for it in (task.text, best.text)]
                found.update(_compared(old, new, task.sign, found["notes"]))

        with open_batch(path, "improve", name, config, job) as journal:
            if scenario is not None:
                journal.revise(job=job | {"code": keep_copy(scenario.code, path).model_dump()})
            ending = await run_rounds(journal, config, steps, len(searched))
            file_name, content = task.file_for(found.get("text", ""))
            if found.get("proposed") and ending.error is None:
                found["file"] = path / file_name
                write_whole(path / file_name, content.encode())
            elif ending.error is None:  # An earlier command here may have proposed one.
                (path / file_name).unlink(missing_ok=True)
            counts = Figures(search=len(searched), held_out=len(held_out))
            result = Improvement(
                status=ending.status,
                error=ending.error,
                path=path,
                measure=task.measure,
                cases=counts,
                usage=ending.usage,
                timing=ending.timing,
                **found,
            )
            write_whole(path / "improvement.json", json.dumps(result.to_dict(), indent=2).encode())
            return result

    return complete(work())


async def _check_scored(task: Task, trials: Trials, cases: Sequence[Any]) -> None:
    """Find a misspelt measure while it has cost little."""
    for case in cases[:3]:
        [trial] = await trials.of(task.text, [case])
        if trial.verdict.score is not None:
            return
    raise BadInput(trial.verdict.feedback[0], "Check --measure, and the scenario.", "no_measure")


def _compared(
    old: list[GradedCase], new: list[GradedCase], sign: int, notes: list[str]
) -> dict[str, Any]:
    """A case on which only the new text has no score counts as the worst of them all."""
    scores = [(a.verdict.score, b.verdict.score) for a, b in zip(old, new, strict=True)]
    worst = min((it for pair in scores for it in pair if it is not None), default=0.0)
    pairs = [(a, worst if b is None else b) for a, b in scores if a is not None]
    if unscored := sum(None in pair for pair in scores):
        notes.append(
            f"{unscored} held-out cases lack a score. Where today's text has none, the case is "
            "left out. Where only the new text has none, it gets the worst score that was seen."
        )
    if not pairs:
        return {}
    shares = {sign * it for pair in pairs for it in pair} <= {0.0, 1.0}
    gain = of_difference(pairs, shares=shares)
    before, after = (sign * fmean(side) + 0.0 for side in zip(*pairs, strict=True))
    proposed = gain.low is not None and gain.low > 0
    return {"before": before, "after": after, "gain": Figures(gain._asdict()), "proposed": proposed}


def _check_count(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise BadInput(f"{name} cannot be {value!r}.", f"Give a number from {least} to {most:,}.")
