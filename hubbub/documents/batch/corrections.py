"""The values that people have set, which `corrections.jsonl` keeps, and their place in a row."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from hubbub.documents.batch.rows import Row
from hubbub.documents.schemas.loading import CLASS
from hubbub.errors import BadInput
from hubbub.journal.manifest import write_whole
from hubbub.journal.reader import RunFolder
from hubbub.journal.sql.documents import DocumentRows

FILE = "corrections.jsonl"


class Correction(NamedTuple):
    file: str
    sha256: str | None
    field: str
    value: Any


class Corrections:
    """A correction follows its content when a file is renamed or a table's rows move.

    If a file has changed under its name, the correction still holds, and its row says so.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._path, self._kept = folder.path / FILE, dict[object, Correction]()
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                self._note([Correction(**json.loads(line))] if line.strip() else [])
            except (ValueError, TypeError):
                why = f"{self._path}, line {number}: it is not a correction."
                raise BadInput(why, "Mend or delete that line.") from None
        self._has_classes = "classes" in folder.manifest.job["schema"]
        self._by_name = defaultdict[str, list[Correction]](list)
        self._moved = defaultdict[str | None, list[Correction]](list)
        named = {correction[:2] for correction in self._kept.values()}
        listed = DocumentRows(folder).in_order() if named else ()
        in_place = named.intersection((row.name, row.sha256) for row in listed)
        for correction in self._kept.values():
            self._by_name[correction.file].append(correction)
            if correction.sha256 and correction[:2] not in in_place:
                self._moved[correction.sha256].append(correction)

    def _note(self, corrections: Iterable[Correction]) -> None:
        for correction in corrections:
            self._kept.pop(correction[:3], None)  # The latest comes last, and wins.
            self._kept[correction[:3]] = correction

    def save(self, corrections: Iterable[Correction]) -> None:
        """Add these on disk. This object goes on giving what it held before."""
        self._note(corrections)
        lines = (json.dumps(it._asdict(), ensure_ascii=False) for it in self._kept.values())
        write_whole(self._path, "".join(f"{line}\n" for line in lines).encode(errors="replace"))

    def of(self, name: str, sha256: str | None, *, is_row: bool) -> dict[str, Correction]:
        """A document's corrections, by field."""
        named = self._by_name.get(name, ())
        stale = () if is_row else [it for it in named if it.sha256 != sha256]
        own = [it for it in named if it.sha256 == sha256]
        return {it.field: it for it in (*stale, *self._moved.get(sha256, ()), *own)}

    def apply(self, row: Row) -> Row:
        """`corrected` keeps, by field, the value and evidence that the person's replaced."""
        row["corrected"], notes = {}, []
        for name, it in self.of(row["file"], row["sha256"], is_row="row" in row).items():
            was = (row["fields"] or {}).get(name)
            evidence = row["evidence"].pop(name, [])
            row["corrected"][name] = {"value": was, "evidence": evidence}
            row["fields"] = (row["fields"] or {}) | {name: it.value}
            values = it.value if isinstance(it.value, list) else [it.value]
            if it.value is not None:
                row["evidence"][name] = [_by_a_person(value, evidence) for value in values]
            row["conflicts"].pop(name, None)
            for key in ("flagged", "unchecked"):
                row[key] = [other for other in row[key] if other != name]
            row["violations"] = [v for v in row["violations"] if not v.startswith(f"{name}: ")]
            if it.sha256 not in (row["sha256"], None):
                notes.append(f"Its {name} was corrected before the file changed.")
            elif name == CLASS and was != it.value and self._has_classes:
                notes.append(
                    "Its fields are those of its class before the correction. Run it again."
                )
        row["reason"] = " ".join(filter(None, [row["reason"], *notes])) or None
        return row


def _by_a_person(value: Any, evidence: list[Row]) -> Row:
    """An item that the person left as it was keeps its quote."""
    bare = {"value": value, "quote": "", "page": None, "verified": True, "before": "", "after": ""}
    own = next((it for it in evidence if it["verified"] and it["value"] == value), bare)
    return own | {"checked": "person", "problem": None}
