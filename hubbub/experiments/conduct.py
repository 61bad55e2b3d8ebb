"""Runs a design into a folder, new or used, and reports on it."""

from dataclasses import asdict, replace
from pathlib import Path

from hubbub.errors import BadInput
from hubbub.experiments.changes import ChangeReview, review
from hubbub.experiments.design import DRY, Design
from hubbub.experiments.output.files import check_free, write_outputs
from hubbub.experiments.results import SweepResult, with_attributes
from hubbub.experiments.rows import last_attempts, rows_of
from hubbub.journal.added import caveats_on_added
from hubbub.journal.manifest import read_manifest
from hubbub.journal.reader import RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.folders import copy_sources, essence, with_sources
from hubbub.runtime.commands.pool import BatchEnding, open_batch, run_jobs
from hubbub.runtime.commands.reviving import remember
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.settings import Config


async def conduct(
    design: Design,
    path: Path,
    *,
    plots: bool,
    rerun_changed: bool,
    rerun_unanswered: bool = False,
    only_rework: bool = False,
) -> SweepResult:
    """With `only_rework`, it plays just the finished episodes that are worked out again."""
    found = ChangeReview()
    if not (path / "manifest.json").exists():
        check_free(path)
    elif ((it := read_manifest(path)).kind, it.scenario) == ("sweep", design.scenario):
        found = await review(path, design)
    if found.unexpected and not rerun_changed:
        raise found.refusal(path)
    job = design.recipe | {"seeds": design.seeds, "plots": plots}
    job["analysis"] = asdict(design.analysis)
    last, settings = design.conditions[-1], design.config.settings
    plan = last.plan
    job["plan"] = plan.model_dump(mode="json")
    with open_batch(path, "sweep", design.scenario, design.config, job) as journal:
        if design.parent is not None and not (path / "source").exists():
            copy_sources(design.parent[0].path, journal)
        remember(journal, EpisodeSpec(0, plan, design.function, last.interventions, settings))
        journal.revise(job=job | {"plan": with_sources(plan, journal).model_dump(mode="json")})
        found.settle(journal)
        jobs, total = design.jobs(), len(design.conditions) * len(design.seeds)
        if rerun_unanswered:
            gaps = {episode for episode, (_, failed) in journal.call_rows.asks().items() if failed}
            jobs = (replace(job, redo=lambda episode: episode.number in gaps) for job in jobs)
        if only_rework:
            free = [job for episode, job, _ in found.reworked if episode.status == "finished"]
            jobs, total = iter(free), len(free)
        ending = await run_jobs(journal, _with_every_model(design), jobs, total)
        result = _result(journal, design, ending, found)
        write_outputs(result, journal, plots=plots)
        return result


def check_same_cells(path: Path, design: Design, before: Config) -> None:
    """On a resume, another model or a longer answer would quietly buy every episode again."""
    now, then = (essence(config.segment(0, 0)) for config in (design.config, before))
    with RunFolder(path) as folder:
        if now != then and folder.episode_rows.any_finished():
            fix = "Resume without that flag, or give the sweep command again with it."
            for name, was in before.identities.items():
                if design.config.identities[name] != was:
                    fix += f" If your backend is the same model, give it identity = {was!r}."
            raise BadInput(
                f"With another model, or other settings for its answers, every episode of {path} "
                "would be a new one.",
                fix,
            )


def _with_every_model(design: Design) -> Config:
    """So that each varied model is checked for a price before any is paid."""
    settings = design.config.settings
    segments = [condition.plan.segments[-1] for condition in design.conditions]
    varied = [spec for it in segments for spec in (it.model, *it.models.values()) if spec]
    models = settings.models | {spec: spec for spec in varied if spec not in DRY}
    config = design.config.naming(varied)
    return replace(config, settings=settings.model_copy(update={"models": models}))


def _result(
    journal: Journal, design: Design, ending: BatchEnding, found: ChangeReview
) -> SweepResult:
    notes, kept = list(design.notes), last_attempts(journal)
    if others := len(kept.keys() - {cell for cells in design.cells for cell in cells}):
        notes.append(
            f"The folder also has {others:,} episodes of other parameters, seeds or models. "
            "They are kept, and left out of these results."
        )
    return SweepResult(
        status=ending.status,
        error=ending.error,
        scenario=design.scenario,
        path=journal.path,
        seeds=design.seeds,
        ran=ending.ran,
        skipped=ending.skipped,
        usage=ending.usage,
        timing=ending.timing,
        reuse=ending.reuse,
        rows=list(map(with_attributes, rows_of(journal, design, kept))),
        design=design.outline,
        analysis=design.analysis,
        remarks=[*notes, *found.notes()],
        caveats=caveats_on_added(journal.path),
    )
