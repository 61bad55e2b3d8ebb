"""Takes up a survey or a score that was paused, by making its call again."""

from pathlib import Path
from typing import Any, Unpack

from hubbub.errors import BadInput
from hubbub.experiments.counterfactuals import parent_of
from hubbub.journal.added import inquiries_in
from hubbub.journal.manifest import read_manifest
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.settings.options import Options
from hubbub.studies.asking import Question
from hubbub.studies.findings import Findings
from hubbub.studies.judges import score
from hubbub.studies.surveys import survey


def resume(
    folder: Path, *, scenario: ScenarioLike | None = None, **options: Unpack[Options]
) -> Findings:
    manifest, folder = read_manifest(folder), folder.absolute()
    job = manifest.job
    if job["call"] is None:
        raise BadInput(
            f"Only its caller has all that the {manifest.kind} in {folder} was given.",
            f"Make the same call of hubbub.{manifest.kind} again. It pays only for new asks.",
        )
    is_inside = len(folder.parents) > 1 and folder in inquiries_in(folder.parents[1])
    if is_inside and (folder.parents[1] / "manifest.json").exists():
        job = job | {"parent": str(folder.parents[1])}  # It has moved with its parent.
    with parent_of(job) as parent:
        source = parent.path
    call: dict[str, Any] = job["call"] | {"out": None if is_inside else folder}
    call |= {name: manifest.settings[name] for name in job["given"]} | dict(options)
    if manifest.kind == "score":
        return score(source, **call)
    call["questions"] = {name: Question(**it) for name, it in call["questions"].items()}
    return survey(source, scenario=scenario, **call)
