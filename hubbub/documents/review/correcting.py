"""Takes a person's values into a batch."""

from pathlib import Path

import hubbub.log as log
from hubbub.documents.batch import register
from hubbub.documents.batch.corrections import Correction, Corrections
from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.batch.publishing import (
    BEFORE_EDITS,
    OutputShape,
    Published,
    last_layout,
    publish,
)
from hubbub.documents.review.labels import LabelSheet, SheetSource, load_sheet, read_labels
from hubbub.documents.schemas.answers import violations
from hubbub.documents.schemas.loading import CLASS, for_class
from hubbub.errors import BadInput
from hubbub.journal.writer import Journal
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import PathName


def correct_documents(
    folder: PathName, corrections: SheetSource, *, encoding: str | None = None
) -> int:
    """Set a person's values in a batch, write its outputs again, and say how many were set.

    `corrections` is a sheet, an edited copy of an output, or rows of Python data. They win over the
    model's values in every later run. If any cannot be used, `BadInput` is raised and none is set.
    """
    order, sheet = BatchPlan.of(folder), load_sheet(corrections, encoding)

    async def work() -> int:
        with Journal(Path(folder).expanduser()) as journal:
            register.take_over(journal, order.base)
            try:
                count, published = correct_in(journal, sheet, last_layout(journal))
            except OSError as error:
                why = f"Cannot write the results in {folder}: {error.strerror or error}."
                fix = "Close any program that has them open, or make room, and try again."
                raise BadInput(why, fix, "unwritable") from None
        for warning in published.warnings:
            log.warning(warning)
        return count

    return complete(work())


def correct_in(journal: Journal, sheet: LabelSheet, layout: OutputShape) -> tuple[int, Published]:
    schema, results = journal.manifest.job["schema"], results_of(journal.path)
    if sheet.path and (before := sheet.path.with_name(BEFORE_EDITS)).is_file():
        results = before
    labels = read_labels(sheet, schema, results, changes=True)
    if labels.unmatched:
        what = f"{sheet.name}: the batch has no document {labels.unmatched[0]!r}."
        raise BadInput(
            what, "Use the names that the results have under `file`.", "unknown_document"
        )
    if labels.ignored:
        log.warning(f"{sheet.name}: these columns are no fields: {', '.join(labels.ignored)}.")
    found = []
    for file, values in labels.values.items():
        row = labels.rows[file]
        own = for_class(schema, values.get(CLASS) or (row["fields"] or {}).get(CLASS))
        if faults := violations(own, values):
            raise BadInput(
                f"{sheet.name}, {file}: {faults[0]}.", "Give a value that the schema allows."
            )
        found += [Correction(file, row["sha256"], name, value) for name, value in values.items()]
    Corrections(journal).save(found)
    taken = sheet.path.resolve() if sheet.path else None
    return len(found), publish(journal, layout, taken)


def results_of(folder: Path) -> Path:
    if not (results := folder / "results.jsonl").is_file():
        raise BadInput(f"{folder} has no results yet.", f"Finish it: hubbub resume {folder}")
    return results
