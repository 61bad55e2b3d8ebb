"""The row that each input gets. The user's fields are nested, so they may have any name."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from hubbub.documents.checking.values import Context
from hubbub.documents.extraction.document import Document
from hubbub.documents.findings import CheckedFindings, Evidence, Finding, merge, weigh
from hubbub.documents.quotes import Passage
from hubbub.documents.schemas.answers import violations
from hubbub.documents.schemas.loading import Schema

Row = dict[str, Any]

STATUSES = ("ok", "no_text", "password", "unsupported", "too_large", "error")
_EVIDENCE_KEYS = [field.name for field in fields(Evidence)]


def row_of(document: Document) -> Row:
    """What is known of a document before any model has seen it."""
    return {
        "status": document.status,
        "reason": document.reason,
        "format": document.format,
        "pages": len(document.pages),
        "unread_pages": document.unread_pages,
        "ocr_pages": document.ocr_pages,
        "vision_pages": [],
        "guessed_encoding": document.guessed_encoding,
        "properties": {"title": document.title, "author": document.author},
        "fields": None,
        "evidence": {},
        "conflicts": {},
        "withdrawn": {},
        "flagged": [],
        "unchecked": [],
        "violations": [],
        "summary": None,
        "summary_kind": None,
    }


def extracted(
    schema: Schema, parts: Sequence[CheckedFindings], withdrawn: Sequence[CheckedFindings]
) -> Row:
    """The keys of a row that come from the checked findings of its parts."""
    merged = merge(schema, parts)
    values = {name: field.value for name, field in merged.items()}
    taken_back = {name: [f for part in withdrawn for f in part.get(name, ())] for name in merged}
    evidence = {name: field.evidence for name, field in merged.items()}
    return {
        "fields": values,
        "conflicts": _shown({name: field.conflicts for name, field in merged.items()}),
        "withdrawn": _shown(taken_back),
        "violations": violations(schema, values),
    } | _with_marks(evidence)


def checked_again(row: Row, schema: Schema) -> Row:
    """A row in format 1, whose quotes alone were checked, with its values held to them too."""
    described = {field["name"]: field for field in schema["fields"]}

    def again(name: str, kept: Row) -> Evidence:
        it = Finding(**kept)
        passage = Passage(it.page, 0, it.quote, it.before, it.after) if it.verified else None
        return weigh(it, described[name], passage, Context(it.before + it.quote + it.after))

    evidence, conflicts, withdrawn = (
        {name: [again(name, kept) for kept in found] for name, found in row[key].items()}
        for key in ("evidence", "conflicts", "withdrawn")
    )
    others = {"conflicts": _shown(conflicts), "withdrawn": _shown(withdrawn)}
    return row_of(Document()) | row | others | _with_marks(evidence)


def _with_marks(evidence: CheckedFindings) -> Row:
    return {
        "evidence": _shown(evidence),
        "flagged": [name for name, found in evidence.items() if any(f.problem for f in found)],
        "unchecked": [
            name for name, found in evidence.items() if any(f.checked == "nothing" for f in found)
        ],
    }


def _shown(findings: CheckedFindings) -> dict[str, list[Row]]:
    return {
        name: [{key: getattr(finding, key) for key in _EVIDENCE_KEYS} for finding in found]
        for name, found in findings.items()
        if found
    }
