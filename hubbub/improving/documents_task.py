"""A document batch's instructions, scored against people's values. Each document is a case."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from hubbub.documents import prompts
from hubbub.documents.batch.entries import BatchEntries, BatchEntry
from hubbub.documents.batch.inputs import File
from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.batch.planning import Planner
from hubbub.documents.review.evaluation import compare, labels_of
from hubbub.documents.review.labels import SheetSource
from hubbub.errors import BadInput
from hubbub.improving.tasks import Grade
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.sql.documents import DocumentRows
from hubbub.runtime.commands.pool import EpisodeRequest
from hubbub.runtime.settings import Config

INSTRUCTIONS_FILE = "instructions.txt"


def job_for(batch: Path, labels: SheetSource | None, most: int) -> tuple[dict[str, Any], list[str]]:
    """What a search keeps of a batch, so that later corrections do not change it; and notes."""
    order, found = BatchPlan.of(batch), labels_of(batch, labels)
    if order.extract_only:
        raise BadInput(f"{batch} holds only extracted text.", "Run it with --schema and a model.")
    cases = {}
    # Copies count once, or one of them could be searched on and another held out.
    for name, values in sorted(found.values.items()):
        if (sha256 := found.rows[name]["sha256"]) and values:
            cases[sha256] = {"file": name, "sha256": sha256, "values": values}
    chosen = sorted(cases, key=lambda it: hashlib.sha256(f"case {it}".encode()).digest())[:most]
    notes = []
    if found.unmatched:
        notes.append(f"Labels for no document of the batch: {', '.join(found.unmatched[:5])}.")
    if len(cases) > most:
        notes.append(f"Of {len(cases):,} labelled documents, {most:,} were used. See --cases.")
    job = {"batch": str(batch.resolve()), "plan": asdict(order)}
    return job | {"labels": [cases[it] for it in chosen]}, notes


class DocumentsTask:
    measure, sign = "accuracy", 1
    best_score: float | None = 1.0

    def __init__(self, job: dict[str, Any], config: Config) -> None:
        # A summary does not depend on the instructions, and is not scored.
        self._order, self._config = replace(BatchPlan(**job["plan"]), summary=False), config
        self.cases: Sequence[Any] = job["labels"]
        self.text = self._order.instructions or ""
        self._entries = _entries_of(Path(job["batch"]), self._order, self.cases)
        self._planners: dict[str, Planner] = {}
        fields = [f"- {it['name']}: {it['description']}" for it in self._order.schema["fields"]]
        self.about = (
            f"The text is added to this system prompt: {prompts.analyzer(None)}\n"
            "The fields to fill in:\n" + "\n".join(fields)
        )

    def request(self, text: str, case: dict[str, Any]) -> EpisodeRequest:
        if text not in self._planners:
            self._planners[text] = Planner(replace(self._order, instructions=text), self._config)
        entry = self._entries[case["file"]]
        plan, function = self._planners[text].plan(entry, None, None)
        return EpisodeRequest(plan, function, {"file": entry.name}, input=entry.load)

    def judge(self, episode: Episode, case: dict[str, Any]) -> Grade:
        if episode.status != "finished":
            return Grade(0.0, ["The work on the document failed."])
        row = episode.outcome | {"file": case["file"]}
        compared = compare(row, case["values"])
        said = [
            f"`{it.field}` should be {_shown(it.expected)}, and was {_shown(it.got)}."
            for it in compared
            if not it.right
        ]
        said += [f"The quote for `{name}` did not bear it out." for name in row["flagged"]]
        return Grade(fmean(it.score for it in compared), said or ["Every value was right."])

    def file_for(self, text: str) -> tuple[str, str]:
        return INSTRUCTIONS_FILE, text + "\n"


def _entries_of(batch: Path, order: BatchPlan, cases: Sequence[Any]) -> dict[str, BatchEntry]:
    names = {case["file"] for case in cases}
    with RunFolder(batch) as folder, BatchEntries(order.encoding) as entries:
        files = {
            row.location: File(
                os.fsdecode(row.source),
                os.path.join(batch, os.fsdecode(row.location)),
                row.location,
                tuple(row.facts.get("from", ())),
            )
            for row in DocumentRows(folder).in_order()
            if row.name in names
        }
        # A batch in format 1 lists no documents in its journal.
        entries.add(files.values() or order.files(batch, None)[0], names)
        found = {entry.name: entry for entry in entries}
    for case in cases:
        if case["file"] not in found or found[case["file"]].sha256 != case["sha256"]:
            message = f"{case['file']} has changed or gone since it was labelled."
            raise BadInput(message, "Put it back, or leave it out of the labels.", "no_documents")
    return found


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
