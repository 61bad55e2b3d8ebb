"""Many documents, an episode each, into one run folder."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from time import time
from typing import Any, Unpack

import hubbub.log as log
from hubbub.documents.batch import outputs, register
from hubbub.documents.batch.corrections import Corrections
from hubbub.documents.batch.entries import BatchEntries, BatchEntry
from hubbub.documents.batch.options import (
    ITEMS,
    BatchOptions,
    BatchPlan,
    Inputs,
    gather,
    take_order,
)
from hubbub.documents.batch.planning import Planner
from hubbub.documents.batch.publishing import OutputShape, Published, publish
from hubbub.documents.review.correcting import correct_in
from hubbub.documents.review.labels import LabelSheet, load_sheet
from hubbub.errors import BadInput, Pause
from hubbub.journal.manifest import read_manifest
from hubbub.journal.reader import Episode
from hubbub.journal.sql.documents import DocumentRows
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.pool import EpisodeRequest, latest, open_batch, run_jobs
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config
from hubbub.settings.options import Options


@dataclass(frozen=True)
class DocumentBatch:
    """How a batch stands. It is `finished` when this command's documents all have their results.

    `files` and `counts` are of all the batch's documents: those of each status, those still
    `pending`, and those with a value that is `flagged`, `unchecked`, `corrected` or in `conflicts`.
    `failures` is the count of `error`. `ran` documents were worked on by this command, and
    `skipped` were in the folder already. `hidden` entries of folders were left out.
    """

    status: str
    error: Figures | None
    path: Path
    files: int
    counts: Figures
    failures: int
    ran: int
    skipped: int
    hidden: int
    warnings: list[str]
    usage: Figures
    validity: Figures
    timing: Figures

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of `results.jsonl`, one at a time."""
        return outputs.read_rows(self.path)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"path": str(self.path)}


def process_documents(paths: Inputs, **options: Unpack[BatchOptions]) -> DocumentBatch:
    """Read files and folders, and write `results.jsonl`, `results.csv` and `report.md` in `out`.

    With `rows`, each row of a table, or each item of an iterable, is a document. A bad file costs
    only its own row. With an `out` that has been used, only new, changed and failed documents are
    done, and the outputs cover the earlier ones too. Raises `BadInput` for what the CLI exits
    with 2. A pause is returned.
    """
    given = options.get("corrections")
    corrections = None if given is None else load_sheet(given, options.get("encoding"))
    with take_order(paths, options) as (order, config, path, items):
        if not (path / "manifest.json").exists():
            for name in (*outputs.FILES, *([ITEMS] if items else [])):
                if os.path.lexists(path / name):
                    fix = "Choose another --out."
                    raise BadInput(f"{path} already holds {name}.", fix, "out_exists")
        return process(order, config, path, items=items, corrections=corrections)


def resume(folder: Path, *, scenario: object = None, **options: Unpack[Options]) -> DocumentBatch:
    """Do the documents that have no result yet. One that has failed is left as it is."""
    if scenario is not None:
        raise BadInput(f"{folder} holds documents, and takes no scenario.", "Leave it out.")
    order = BatchPlan.of(folder)
    config = order.configure(options, read_manifest(folder).settings)
    return process(order, config, folder, resuming=True)


def process(
    order: BatchPlan,
    config: Config,
    path: Path,
    *,
    resuming: bool = False,
    items: Path | None = None,
    corrections: LabelSheet | None = None,
) -> DocumentBatch:
    """`items` is a new file of the items that were given from Python, to keep in the folder."""
    earlier = BatchPlan.of(path) if (path / "manifest.json").exists() else None
    order = order.after(earlier, config)
    planner = Planner(order, config, resuming=resuming)

    async def work() -> DocumentBatch:
        with open_batch(path, "docs", "documents", config, asdict(order)) as journal:
            if earlier is not None:
                register.take_over(journal, earlier.base)
            if items is not None:
                shutil.copyfile(items, draft := path / f".{ITEMS}.part")
                draft.replace(path / ITEMS)
            register.admit(journal, entries, order.whole_folders())
            batch = await _Batch(journal, order, planner, entries).run(config, corrections)
            return replace(batch, hidden=hidden)

    with BatchEntries(order.encoding) as entries:
        hidden = gather(entries, order, path, items, resuming=resuming)
        if planner.analyzer != "random" or config.listeners:
            _warn(config, planner.warnings())
        return complete(work())


def _warn(config: Config, messages: list[str]) -> None:
    for message in messages:
        for listener in config.listeners:
            listener({"time": time(), "type": "log", "level": "warning", "message": message})
        if not config.listeners:
            log.warning(message)


class _Batch:
    """It keeps one byte for each document. All else stays in the journal."""

    def __init__(
        self, journal: Journal, order: BatchPlan, planner: Planner, entries: BatchEntries
    ) -> None:
        self._journal, self._order, self._planner, self._entries = journal, order, planner, entries
        self._corrections = Corrections(journal)
        self._ended = bytearray(len(entries))
        self._underway: dict[int, tuple[int, bytes, int]] = {}

    async def run(self, config: Config, corrections: LabelSheet | None) -> DocumentBatch:
        ending = await run_jobs(
            self._journal, config, self._jobs(), len(self._entries), self._done, head_start=True
        )
        status, error = ending.status, ending.error
        if error is not None:
            self._look_up_the_rest()
        try:
            published = publish(self._journal, layout := self._layout(error))
            if corrections is not None:
                _warn(config, warnings := published.warnings)
                _, published = correct_in(self._journal, corrections, layout)
                published.warnings = warnings
            else:
                _warn(config, published.warnings)
        except OSError as fault:
            published = Published()
            if error is None:
                status, error = "paused", Figures(self._unwritable(fault).to_dict())
        counts = published.counts
        return DocumentBatch(
            status=status,
            error=error,
            path=self._journal.path,
            files=sum(counts[key] for key in outputs.STATES) or len(self._entries),
            counts=Figures(counts),
            failures=counts["error"],
            ran=ending.ran,
            skipped=ending.skipped,
            hidden=0,
            warnings=[*self._planner.warnings(), *published.warnings],
            usage=ending.usage,
            validity=Figures(published.validity),
            timing=ending.timing,
        )

    def _request(self, entry: BatchEntry, sha256: str) -> EpisodeRequest:
        earlier = DocumentRows(self._journal).episodes_of(sha256)
        used = self._journal if earlier else None
        plan, function = self._planner.plan(entry, used, self._corrections)
        if own := plan.segments[0].backends:  # Another backend's answers are not this one's.
            kept = {number: self._journal.episode(number).plan.segments[0] for number in earlier}
            earlier = [number for number, it in kept.items() if it.backends in (own, {})]
        return EpisodeRequest(
            plan,
            function,
            {"file": entry.name, "bytes": entry.size, "sha256": sha256},
            input=entry.load,
            redo=None if self._planner.resuming else register.has_failed,
            earlier=earlier,
        )

    def _jobs(self) -> Iterator[EpisodeRequest]:
        for index, entry in enumerate(self._entries):
            if entry.sha256 is not None:
                job = self._request(entry, entry.sha256)
                self._underway[id(job)] = index, entry.file.location, entry.place
                yield job

    def _done(self, job: EpisodeRequest, episode: Episode) -> None:
        index, location, place = self._underway.pop(id(job))
        DocumentRows(self._journal).assign(location, place, episode.number)
        self._ended[index] = True

    def _look_up_the_rest(self) -> None:
        """A document that this command did not get to may have been done by an earlier one."""
        if self._journal.broken:
            return
        for entry, ended in zip(self._entries, self._ended, strict=True):
            if not ended and entry.sha256 is not None:
                episode = latest(self._journal, self._request(entry, entry.sha256).plan)
                number = None if episode is None or episode.status == "paused" else episode.number
                DocumentRows(self._journal).assign(entry.file.location, entry.place, number)

    def _layout(self, stopped: Figures | None) -> OutputShape:
        order, planner = self._order, self._planner
        notes = planner.warnings()
        if stopped is not None:
            notes.append(f"This batch is not finished. {stopped['message']}")
        if order.sample is not None:
            notes.append(f"The last command took a sample of at most {order.sample:,} documents.")
        if planner.fields:
            notes.append(f"Model for the fields: {planner.analyzer}")
        if planner.summary == "model":
            notes.append(f"Model for the summaries: {planner.summarizer}")
        schema = order.schema if planner.fields else {"fields": []}
        return OutputShape(schema, planner.fields, order.extract_only, notes)

    def _unwritable(self, error: OSError) -> Pause:
        folder = self._journal.path
        fix = f"Close any program that has them open, or make room. Then: hubbub resume {folder}"
        why = f"Cannot write the results in {folder}: {error.strerror or error}."
        return Pause(why, fix, "unwritable")
