"""Many documents, an episode each, into one run folder."""

import os
import warnings
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from time import time
from typing import Any, Unpack

from hubbub.documents.batch import outputs
from hubbub.documents.batch.inputs import Listing, content_of, shown
from hubbub.documents.batch.planning import BatchOptions, BatchPlan, Paths, Planner, take_order
from hubbub.documents.batch.rows import Row, row_of
from hubbub.documents.extraction.document import Document
from hubbub.documents.team import documents
from hubbub.errors import BadInput, Pause
from hubbub.journal.manifest import read_manifest
from hubbub.journal.reader import VALIDITY, Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.pool import EpisodeRequest, latest, open_batch, run_jobs
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config
from hubbub.settings.options import Options

_PENDING = Document("error", "Not done yet: the batch stopped first. Resume it.")


@dataclass(frozen=True)
class DocumentBatch:
    """How a batch stands. It is `finished` when every file has its result, good or bad.

    `counts` has the files of each status, those still `pending`, and those with a `flagged` quote
    or with `conflicts`. `failures` is the count of `error`. `ran` documents were worked on by this
    command, and `skipped` were in the folder already. `hidden` entries of folders were left out.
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


def process_documents(paths: Paths, **options: Unpack[BatchOptions]) -> DocumentBatch:
    """Read files and folders, and write `results.jsonl`, `results.csv` and `report.md` in `out`.

    It takes `schema`, `out`, `extract_only`, `summary`, `ocr`, `sample`, `chunk_characters` and a
    run's options. A bad file costs only its own row. With an `out` that has been used, only new,
    changed and failed files are done. Raises `BadInput` for what the CLI exits with 2. A pause is
    returned.
    """
    order, config, path = take_order(paths, options)
    if not (path / "manifest.json").exists():
        for name in outputs.FILES:
            if os.path.lexists(path / name):
                raise BadInput(
                    f"{path} already holds {name}.", "Choose another --out.", "out_exists"
                )
    return _process(order, config, path, redo=True)


def resume(folder: Path, *, scenario: object = None, **options: Unpack[Options]) -> DocumentBatch:
    """Do the files that have no result yet. One that has failed is left as it is."""
    if scenario is not None:
        raise BadInput(f"{folder} holds documents, and takes no scenario.", "Leave it out.")
    manifest = read_manifest(folder)
    order = BatchPlan(**manifest.job)
    return _process(order, order.configure(options, manifest.settings), folder, redo=False)


def _process(order: BatchPlan, config: Config, path: Path, *, redo: bool) -> DocumentBatch:
    listing = order.files(path)
    if (path / "manifest.json").exists():
        with RunFolder(path) as folder:
            order = order.after(folder, config)
    else:
        order = order.after(None, config)
    planner = Planner(order, config)
    for message in planner.warnings():
        for listener in config.listeners:
            listener({"time": time(), "type": "log", "level": "warning", "message": message})
        if not config.listeners and planner.analyzer != "random":
            warnings.warn(message, stacklevel=3)

    async def work() -> DocumentBatch:
        with open_batch(path, "docs", "documents", config, asdict(order)) as journal:
            return await _Batch(journal, order, planner, listing).run(config, redo=redo)

    return complete(work())


class _Batch:
    """It keeps a name and a number for each file. Results stay in the journal."""

    def __init__(
        self, journal: Journal, order: BatchPlan, planner: Planner, listing: Listing
    ) -> None:
        self._journal, self._order, self._planner, self._listing = journal, order, planner, listing
        self._episodes = array("q", bytes(8 * len(listing.names)))
        self._unopened: dict[int, Document] = {}
        self._underway: dict[int, int] = {}
        self._validity = Counter(dict.fromkeys(VALIDITY, 0))

    async def run(self, config: Config, *, redo: bool) -> DocumentBatch:
        listing = self._listing
        ending = await run_jobs(
            self._journal, config, self._jobs(redo), len(listing.names), self._done
        )
        status, error = ending.status, ending.error
        counts, unwritten = self._write(ending.error)
        if unwritten is not None and error is None:
            status, error = "paused", Figures(unwritten.to_dict())
        return DocumentBatch(
            status=status,
            error=error,
            path=self._journal.path,
            files=len(listing.names),
            counts=Figures(counts),
            failures=counts["error"],
            ran=ending.ran,
            skipped=ending.skipped,
            hidden=listing.hidden,
            warnings=self._planner.warnings(),
            usage=ending.usage,
            validity=Figures(self._validity),
            timing=ending.timing,
        )

    def _jobs(self, redo: bool) -> Iterator[EpisodeRequest]:
        earlier: dict[str, list[int]] = {}
        for number, sha256 in self._journal.episode_rows.labelled("sha256"):
            earlier.setdefault(sha256, []).append(number)
        used = self._journal if earlier else None
        for index, name in enumerate(self._listing.names):
            content = content_of(self._listing.path(name))
            if isinstance(content, Document):
                self._unopened[index] = content
                continue
            job = EpisodeRequest(
                self._planner.plan(name, content.sha256, used),
                documents,
                {"file": shown(name), "bytes": content.size, "sha256": content.sha256},
                input=content.load,
                redo=_has_failed if redo else None,
                earlier=earlier.get(content.sha256, ()),
            )
            self._underway[id(job)] = index
            yield job

    def _done(self, job: EpisodeRequest, episode: Episode) -> None:
        self._episodes[self._underway.pop(id(job))] = episode.number

    def _write(self, stopped: Figures | None) -> tuple[dict[str, int], Pause | None]:
        folder, order, planner = self._journal.path, self._order, self._planner
        names = [field["name"] for field in order.schema["fields"]] if planner.analyzer else []
        notes = planner.warnings()
        if stopped is not None:
            notes.append(f"This batch is not finished. {stopped['message']}")
        if order.sample is not None:
            notes.append(f"This is a sample of at most {order.sample:,} files.")
        if planner.analyzer:
            notes.append(f"Model for the fields: {planner.analyzer}")
        if planner.summary == "model":
            notes.append(f"Model for the summaries: {planner.summarizer}")
        counts = dict.fromkeys(outputs.COUNTED, 0)
        try:
            counts = outputs.write_rows(folder, self._rows())
            outputs.write_report(folder, counts, notes)
            outputs.write_table(folder, names, text=order.extract_only)
        except OSError as error:
            fix = (
                f"Close any program that has them open, or make room. Then: hubbub resume {folder}"
            )
            why = f"Cannot write the results in {folder}: {error.strerror or error}."
            return counts, Pause(why, fix, "unwritable")
        return counts, None

    def _rows(self) -> Iterator[Row]:
        journal, counted, sizes = self._journal, bytearray(), set[int]()
        if self._episodes.count(0) > len(self._unopened):
            sizes = {n for _, n in journal.episode_rows.labelled("bytes", finished_only=True)}
        for index, name in enumerate(self._listing.names):
            number = self._episodes[index]
            found = journal.episode(number) if number else self._unopened.get(index)
            found = found or self._look_up(name, sizes)
            row: Row = {"file": shown(name), "status": None, "reason": None}
            row |= {"pending": found is _PENDING, "episode": None, "sha256": None}
            if isinstance(found, Document):
                row |= row_of(found)
            else:
                row |= {"episode": found.id, "sha256": found.label["sha256"]} | _outcome(found)
                counted += bytes(max(0, found.number + 1 - len(counted)))
                if not counted[found.number]:  # Copies share an episode.
                    counted[found.number] = True
                    self._validity.update(found.validity)
            yield row | {"text": row.get("text")} if self._order.extract_only else row

    def _look_up(self, name: str, sizes: set[int]) -> Episode | Document:
        """A file that this command did not get to may have been done by an earlier one."""
        path = self._listing.path(name)
        with suppress(OSError):
            if os.stat(path).st_size not in sizes:
                return _PENDING
        if isinstance(content := content_of(path), Document):
            return content
        episode = latest(self._journal, self._planner.plan(name, content.sha256, self._journal))
        return _PENDING if episode is None or episode.status == "paused" else episode


def _has_failed(episode: Episode) -> bool:
    return bool(_outcome(episode)["status"] == "error")


def _outcome(episode: Episode) -> Row:
    if episode.status == "finished":
        return dict(episode.outcome)
    why = (episode.error or {}).get("message", "").partition("\n")[0]
    return row_of(Document("error", f"The work on it failed: {why}"))
