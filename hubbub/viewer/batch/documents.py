"""A document batch's table, from its results or, until those are written, from its journal."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from hubbub.errors import BadInput
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.sql.documents import DocumentRow, DocumentRows
from hubbub.viewer.paging import Row, page, shorten

_SURROGATE = re.compile("[\ud800-\udfff]")
_IN_TABLE = ("file", "reason", "episode", "format", "pages", "fields", "columns")
_MARKS = ("flagged", "unchecked", "corrected")
_REPORT = "(report)"


class Documents:
    """It keeps a table's row for each document, and reads the rest when it is wanted."""

    def __init__(self, folder: RunFolder, *, is_written: bool) -> None:
        self._folder, self._is_written = folder, is_written
        found = self._written() if is_written else self._unwritten()
        rows = ((_brief(row), read) for row, read in found)
        self._rows = {row["file"]: (row, read) for row, read in rows}
        self._about = self._described([row for row, _ in self._rows.values()])

    def table(self, offset: int, limit: int, q: str, status: str) -> Row:
        rows = (
            row for row, _ in self._rows.values() if status in ("", row["status"], *row["marks"])
        )
        return self._about | page(rows, offset, limit, q)

    def whole(self, file: str) -> Row:
        if file not in self._rows:
            fix = "Give a file that /api/documents lists."
            raise BadInput(f"This batch has no document {file!r:.200}.", fix, "unknown_document")
        brief, read = self._rows[file]
        own = {key: brief[key] for key in ("file", "status", "marks")}
        return shorten(read() | own, "text", 200_000)

    def _described(self, rows: list[Row]) -> Row:
        folder = self._folder
        schema = folder.manifest.job.get("schema") or {"fields": []}
        fields = {field["name"]: field.get("description") for field in schema["fields"]}
        fields |= {name: fields.get(name) for row in rows for name in row["fields"] or ()}
        labels = folder.episode_rows.labelled("file")
        maybe = [folder.episode(number) for number, name in labels if str(name).startswith(_REPORT)]
        reports = {it.cell: it for it in maybe if _is_report(it)}
        return {
            "provisional": not self._is_written,
            "fields": [{"name": name, "description": said} for name, said in fields.items()],
            "columns": list(dict.fromkeys(name for row in rows for name in row["columns"] or ())),
            "statuses": Counter(row["status"] for row in rows),
            "marks": Counter(mark for row in rows for mark in row["marks"]),
            "reports": [
                {"episode": it.id, "question": it.plan.params["question"]}
                for it in reports.values()
            ],
        }

    def _written(self) -> Iterator[tuple[Row, Callable[[], Row]]]:
        path, offset = self._folder.path / "results.jsonl", 0

        def read(at: int) -> Row:
            with path.open("rb") as results:
                results.seek(at)
                return dict(json.loads(results.readline()))

        with path.open("rb") as results:
            for line in results:
                try:
                    if line.strip():
                        yield json.loads(line), partial(read, offset)
                except ValueError:
                    raise damaged(self._folder.path, "results.jsonl cannot be read") from None
                offset += len(line)

    def _unwritten(self) -> Iterator[tuple[Row, Callable[[], Row]]]:
        from hubbub.documents.batch.corrections import Corrections
        from hubbub.documents.batch.register import row_for

        folder, table = self._folder, DocumentRows(self._folder)
        corrections = Corrections(folder)

        def read(listed: DocumentRow) -> Row:
            return corrections.apply(row_for(folder, listed)[0])

        for listed in _begun(folder) if table.is_empty() else table.in_order():
            yield read(listed), partial(read, listed)


def _begun(folder: RunFolder) -> Iterator[DocumentRow]:
    """A batch in format 1 knows its documents only by their episodes."""
    for it in folder.last_attempts():
        number = None if it.status == "paused" else it.number
        yield DocumentRow(b"", 0, b"", it.label["file"], it.label.get("sha256"), number, {})


def _is_report(episode: Episode) -> bool:
    return "question" in episode.plan.params


def _brief(row: Row) -> Row:
    """`status` is what a reader filters by, so it also tells of pending and flagged documents."""
    brief = {key: row.get(key) for key in _IN_TABLE}
    brief |= {mark: list(row.get(mark, ())) for mark in _MARKS}
    status = "pending" if row.get("pending") else row["status"]
    marks = [mark for mark in _MARKS if brief[mark]]
    values = (brief["fields"] or {}).values()
    if status == "ok" and values and all(it in (None, []) for it in values):
        marks.append("no_values")
    return brief | {
        # A name that is not valid Unicode could not come back in a URL.
        "file": _SURROGATE.sub(lambda found: ascii(found[0])[1:-1], row["file"]),
        "status": "flagged" if status == "ok" and brief["flagged"] else status,
        "reason": None if status == "pending" else brief["reason"],
        "marks": marks,
    }
