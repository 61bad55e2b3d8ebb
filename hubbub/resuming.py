"""`resume` for any kind of folder. Each kind is taken up again by the code that began it."""

import importlib
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Unpack

from hubbub.errors import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.runtime.commands.kept_data import IfEdited, same_data
from hubbub.runtime.commands.resuming import resume_run
from hubbub.runtime.commands.reviving import (
    InterventionLike,
)
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.result import Result
from hubbub.runtime.settings import PathName
from hubbub.settings.options import Options

if TYPE_CHECKING:
    from hubbub.documents import DocumentBatch
    from hubbub.experiments.results import SweepResult
    from hubbub.improving.running import Improvement
    from hubbub.studies.findings import Findings

    Resumed = Result | list[Result] | SweepResult | DocumentBatch | Findings | Improvement

_RESUMERS = {
    "many": "hubbub.runtime.commands.many",
    "sweep": "hubbub.experiments.sweeps",
    "docs": "hubbub.documents.batch.running",
    "survey": "hubbub.studies.resuming",
    "score": "hubbub.studies.resuming",
    "improve": "hubbub.improving.running",
}


def resume(
    folder: PathName,
    *,
    ticks: int | None = None,
    scenario: ScenarioLike | None = None,
    intervention: InterventionLike | None = None,
    **options: Unpack[Options],
) -> "Resumed":
    """Go on with a run, a sweep or a document batch, and return what its first command would.

    It keeps its settings unless others are given. `scenario` and `intervention` are needed only
    for functions that were not defined at the top of a file. A finished run is left as it is.
    """
    with RunFolder(folder) as opened:
        if (kind := opened.manifest.kind) != "run":
            if ticks is not None:
                fix = "Leave --ticks out, or give the first command again with it."
                raise BadInput("With another tick limit, every episode would be a new one.", fix)
            module = importlib.import_module(_RESUMERS[kind])
            with _data_of_batch(opened, scenario):
                opened.close()
                resumed: Resumed = module.resume(opened.path, scenario=scenario, **options)
                return resumed
    return resume_run(folder, ticks, scenario, intervention, options)


def _data_of_batch(
    folder: RunFolder, scenario: ScenarioLike | None
) -> AbstractContextManager[None]:
    """A sweep tries an edited file on its kept episodes, and decides for itself."""
    if not (files := folder.data_file_rows.in_use()):
        return nullcontext()
    code = next(folder.last_attempts()).plan.code
    if_edited: IfEdited = "allow" if folder.manifest.kind == "sweep" else "refuse"
    return same_data(folder, files[::-1], code, scenario, if_edited)
