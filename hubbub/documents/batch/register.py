"""Which documents a batch covers. Each command adds its own to those of the commands before it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from hubbub.documents.batch import outputs
from hubbub.documents.batch.entries import BatchEntries, BatchEntry
from hubbub.documents.batch.inputs import File, location_of
from hubbub.documents.batch.rows import Row, checked_again, row_of
from hubbub.documents.extraction.document import Document
from hubbub.errors import BadInput
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.sql.documents import DocumentRow, DocumentRows
from hubbub.journal.writer import Journal

_PENDING = Document("error", "Not done yet: the batch stopped first. Resume it.")


def take_over(journal: Journal, base: str) -> None:
    """A batch in format 1 lists its documents only in its results. `base` is where it ran."""

    def listed() -> Iterator[DocumentRow]:
        for row in outputs.read_rows(journal.path):
            number = journal.episode(row["episode"]).number if row["episode"] else None
            facts = {"refusal": [row["status"], row["reason"]]}
            if number or not row["pending"]:
                location = location_of(os.path.join(unquote(base), row["file"]))
                names = os.fsencode(row["file"]), row["file"]
                yield DocumentRow(
                    location, 0, *names, row["sha256"], number, {} if number else facts
                )

    if DocumentRows(journal).is_empty() and (journal.path / "results.jsonl").exists():
        with suppress(BadInput, KeyError):  # Edited results are kept aside, with a warning.
            DocumentRows(journal).keep(list(listed()))


def with_own_names(files: list[File], folder: RunFolder) -> list[File]:
    """A file goes by its full path if another file of the batch has its name."""
    taken = {source: location for location, source, _ in DocumentRows(folder).files()}

    def named(file: File) -> File:
        other = taken.get(os.fsencode(file.name), file.location)
        if other == file.location or not os.path.lexists(other):
            return file
        return replace(file, name=os.fsdecode(file.location))

    return list(map(named, files))


def unfinished(folder: RunFolder, files: list[File]) -> tuple[list[File], set[str]]:
    """The files and documents that earlier commands left undone, apart from `files`."""
    listed = {file.location for file in files}
    left, names = dict[bytes, File](), set[str]()
    for row in DocumentRows(folder).unassigned():
        if row.location not in listed:
            path = os.path.join(folder.path, os.fsdecode(row.location))
            rows = tuple(row.facts.get("from", ()))
            left[row.location] = File(os.fsdecode(row.source), path, row.location, rows)
            names.add(row.name)
    return list(left.values()), names


def admit(journal: Journal, entries: BatchEntries, folders: list[str]) -> None:
    """Add a command's documents. `folders` are those that it listed whole.

    A file that is gone leaves the batch if its folder was listed, or if it has only moved.
    """
    table = DocumentRows(journal)
    table.keep(map(_registered, entries))
    table.shorten(entries.counts.items())
    files, within = table.files(), tuple(os.fsencode(os.path.join(it, "")) for it in folders)
    names = {source for location, source, _ in files if location in entries.counts}
    hashes = {sha256 for location, _, sha256 in files if location in entries.counts and sha256}
    table.shorten(
        (location, 0)
        for location, source, sha256 in files
        if location not in entries.counts
        and (location.startswith(within) or source in names or sha256 in hashes)
        and not os.path.lexists(os.path.join(os.fsencode(journal.path), location))
    )


def _registered(entry: BatchEntry) -> DocumentRow:
    facts, file = dict(entry.facts), entry.file
    if entry.refusal:
        facts["refusal"] = [entry.refusal.status, entry.refusal.reason]
    if file.rows:
        facts["from"] = file.rows
    source = os.fsencode(file.name)
    return DocumentRow(file.location, entry.place, source, entry.name, entry.sha256, None, facts)


def rows_in(folder: RunFolder) -> Iterator[tuple[Row, Episode | None]]:
    """Every document's row as the team left it, in order, with its episode."""
    return (row_for(folder, listed) for listed in DocumentRows(folder).in_order())


def row_for(folder: RunFolder, listed: DocumentRow) -> tuple[Row, Episode | None]:
    row: Row = {"file": listed.name, "status": None, "reason": None, "pending": False}
    row |= {"episode": None, "sha256": None}
    row |= {key: listed.facts[key] for key in ("row", "columns") if key in listed.facts}
    episode = None if listed.episode is None else folder.episode(listed.episode)
    if episode is not None:
        row |= {"episode": episode.id, "sha256": listed.sha256} | _outcome(episode)
    elif refusal := listed.facts.get("refusal"):
        row |= row_of(Document(*refusal))
    else:
        row |= {"pending": True} | row_of(_PENDING)
    return row, episode


def has_failed(episode: Episode) -> bool:
    return episode.status != "finished" or episode.outcome["status"] == "error"


def _outcome(episode: Episode) -> Row:
    if episode.status != "finished":
        why = (episode.error or {}).get("message", "").partition("\n")[0]
        return row_of(Document("error", f"The work on it failed: {why}"))
    if "unchecked" in episode.outcome:
        return dict(episode.outcome)
    fields = episode.plan.params["fields"]
    return checked_again(episode.outcome, json.loads(fields) if fields else {"fields": []})
