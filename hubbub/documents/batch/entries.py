"""The documents that some files hold: each file itself, its attachments or members, or its rows.

They are gathered before any call is made, so that a bad table costs nothing, and they wait in a
temporary file, so that memory does not grow with their number.
"""

import hashlib
import heapq
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Any, Self

from hubbub.documents.batch import tables
from hubbub.documents.batch.inputs import File, content_of, read_again, shown
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import ROW_SUFFIX, Document
from hubbub.documents.extraction.extract import telling_suffix
from hubbub.documents.extraction.members import may_hold_others
from hubbub.errors import BadInput

_NO_TABLE = Document("unsupported", "It is not a table, and --rows reads only tables.")


@dataclass(frozen=True)
class BatchEntry:
    """One document. It has `data`, or is its whole file, or else has only a `refusal`.

    `facts` are the keys that its row takes from a table: `row` and `columns`.
    """

    file: File
    place: int
    name: str
    suffix: str = ""
    sha256: str | None = None
    size: int = 0
    data: bytes | None = None
    refusal: Document | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def load(self) -> Callable[[], bytes]:
        if (data := self.data) is None:
            return partial(read_again, self.file.path, str(self.sha256))
        return lambda: data


class BatchEntries:
    """`counts` has the number of documents in each file, by its location."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding, self._spool = encoding, tempfile.TemporaryFile()  # noqa: SIM115
        self._chosen: set[str] | None = None
        self._total = 0
        self.counts: dict[bytes, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def __len__(self) -> int:
        return self._total

    def __iter__(self) -> Iterator[BatchEntry]:
        offset, end = 0, self._spool.seek(0, os.SEEK_END)
        while offset < end:
            self._spool.seek(offset)
            entry: BatchEntry = pickle.load(self._spool)
            offset = self._spool.tell()
            if self._chosen is None or entry.name in self._chosen:
                yield entry

    def add(self, files: Iterable[File], only: Collection[str] | None = None) -> None:
        """Take in all the files' documents, or `only` those of some names."""
        self._spool.seek(0, os.SEEK_END)
        for file in files:
            count = 0
            for count, entry in enumerate(self._rows(file) if file.rows else self._whole(file), 1):
                if only is None or entry.name in only:
                    pickle.dump(replace(entry, place=count - 1), self._spool)
                    self._total += 1
                    if self._chosen is not None:
                        self._chosen.add(entry.name)
            self.counts[file.location] = count

    def sample(self, size: int) -> None:
        """Keep those whose names have the lowest hashes, so that a sample holds any smaller one."""
        names = (entry.name for entry in self)
        self._chosen = set(heapq.nsmallest(size, names, lambda name: _hash(name.encode())))
        self._total = len(self._chosen)

    def _whole(self, file: File) -> Iterator[BatchEntry]:
        name = shown(file.name)
        if isinstance(content := content_of(file.path), Document):
            yield BatchEntry(file, 0, name, refusal=content)
            return
        own = BatchEntry(file, 0, name, telling_suffix(name), _hash(content), len(content))
        found = reader.unpack(name, content) if may_hold_others(name, content) else None
        if isinstance(found, Document):
            yield BatchEntry(file, 0, name, refusal=found)
            return
        if found is None or found.is_document:
            yield own
        for path, data in found.members if found else ():
            if isinstance(data, Document):
                yield BatchEntry(file, 0, f"{name}/{path}", refusal=data)
            else:
                suffix = telling_suffix(path)
                yield BatchEntry(file, 0, f"{name}/{path}", suffix, _hash(data), len(data), data)

    def _rows(self, file: File) -> Iterator[BatchEntry]:
        name = shown(file.name)
        if PurePath(name).suffix.lower() not in tables.SUFFIXES or not os.path.isfile(file.path):
            yield BatchEntry(file, 0, name, refusal=_NO_TABLE)
            return
        sheets = tables.tables_in(file.path, self._encoding, file.rows)
        seen: dict[str, None] = {}
        usable = False
        for sheet, records in sheets:
            prefix = f"{name}/{sheet}" if len(sheets) > 1 else name
            for number, record in enumerate(records, 1):
                found = [_column(record, wanted) for wanted in file.rows]
                if not usable:
                    seen |= dict.fromkeys(list(record)[:30] if len(seen) < 30 else ())
                    usable = None not in found
                texts = [(it, _text(record[it])) for it in found if it is not None]
                lines = [f"{it}: {text}" if file.rows[1:] else text for it, text in texts if text]
                data = "\n".join(lines).encode(errors="replace")
                facts = {"row": number, "columns": record}
                content = ROW_SUFFIX, _hash(data), len(data), data
                yield BatchEntry(file, 0, f"{prefix}#{number}", *content, facts=facts)
        if not seen:
            yield BatchEntry(file, 0, name, refusal=Document("no_text", "The table has no rows."))
        elif not usable:
            missing = next((it for it in file.rows if _column(seen, it) is None), file.rows[0])
            fix = f"Give --rows one of its columns: {', '.join(map(repr, seen))}."
            raise BadInput(f"{name} has no column {missing!r}.", fix, "unknown_column")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _column(record: tables.Record, wanted: str) -> str | None:
    if wanted in record:
        return wanted
    alike = [name for name in record if tables.column_key(name) == tables.column_key(wanted)]
    return alike[0] if len(alike) == 1 else None


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
