"""Runs a design into a folder, new or used, and reports on it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.experiments.changes import Review, review
from hubbub.experiments.design import DRY, Design
from hubbub.experiments.outputs import check_free, write_outputs
from hubbub.experiments.results import SweepResult
from hubbub.experiments.rows import last_attempts, rows_of
from hubbub.experiments.summary import counts_of, summarise, validity_of
from hubbub.journal.manifest import read_manifest
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.folders import copy_sources, with_sources
from hubbub.runtime.commands.pool import Ending, open_batch, run_jobs
from hubbub.runtime.commands.reviving import remember
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import Config


async def conduct(design: Design, path: Path, *, plots: bool, rerun_changed: bool) -> SweepResult:
    found = Review()
    if not (path / "manifest.json").exists():
        check_free(path)
    elif ((it := read_manifest(path)).kind, it.scenario) == ("sweep", design.scenario):
        found = await review(path, design)
    if found.changed and not rerun_changed:
        raise found.refusal(path)
    job = design.recipe | {"seeds": design.seeds, "plots": plots}
    last, settings = design.conditions[-1], design.config.settings
    plan = last.plan
    job["plan"] = plan.model_dump(mode="json")
    with open_batch(path, "sweep", design.scenario, design.config, job) as journal:
        if design.parent is not None and not (path / "source").exists():
            copy_sources(design.parent[0].path, journal)
        remember(journal, EpisodeSpec(0, plan, design.function, last.interventions, settings))
        journal.revise(job=job | {"plan": with_sources(plan, journal).model_dump(mode="json")})
        found.settle(journal)
        total = len(design.conditions) * len(design.seeds)
        ending = await run_jobs(journal, _with_every_model(design), design.jobs(), total)
        kept = last_attempts(journal)
        result = _result(journal, design, kept, ending, found)
        write_outputs(result, journal, kept, plots=plots)
        return result


def check_same_cells(path: Path, design: Design, before: Config) -> None:
    """On a resume, another model or a longer answer would quietly buy every episode again."""
    now, then = (config.segment(0, 0) for config in (design.config, before))
    with RunFolder(path) as folder:
        if now != then and folder.episode_rows.any_finished():
            raise BadInput(
                f"With another model, or other settings for its answers, every episode of {path} "
                "would be a new one.",
                "Resume without that flag, or give the sweep command again with it.",
            )


def _with_every_model(design: Design) -> Config:
    """So that each varied model is checked for a price before any is paid."""
    settings = design.config.settings
    varied = (condition.plan.segments[-1].model for condition in design.conditions)
    models = settings.models | {spec: spec for spec in varied if spec and spec not in DRY}
    return replace(design.config, settings=settings.model_copy(update={"models": models}))


def _result(
    journal: Journal, design: Design, kept: dict[str, Episode], ending: Ending, found: Review
) -> SweepResult:
    notes, groups = list(design.notes), rows_of(journal, design, kept)
    rows = [row for group in groups for row in group]
    if others := len(kept.keys() - {cell for cells in design.cells for cell in cells}):
        notes.append(
            f"The folder also has {others:,} episodes of other parameters, seeds or models. "
            "They are kept, and left out of these results."
        )
    if found.changed:
        again = f"{len(found.changed):,} episodes were begun again"
        notes.append(f"{again}, as {found.cause} has changed.")
    conditions, counts = summarise(design, groups, notes), counts_of(rows)
    for it in conditions:
        for key in ("means", "differences"):
            it[key] = {measure: Figures(estimate) for measure, estimate in it[key].items()}
    return SweepResult(
        status=ending.status,
        error=ending.error,
        scenario=design.scenario,
        path=journal.path,
        seeds=design.seeds,
        failures=counts.pop("failures"),
        episodes=Figures(total=len(rows), **counts),
        ran=ending.ran,
        skipped=ending.skipped,
        conditions=_with_attributes(conditions),
        usage=ending.usage,
        validity=Figures(validity_of(rows)),
        timing=ending.timing,
        reuse=ending.reuse,
        notes=notes,
        files=[],
        rows=_with_attributes(rows),
    )


def _with_attributes(items: list[dict[str, Any]]) -> list[Figures]:
    """Usage and validity read as they do on a run's result."""
    return [
        Figures(it | {key: Figures(it[key]) for key in ("usage", "validity") if key in it})
        for it in items
    ]
