"""The row that each input gets. The user's fields are nested, so they may have any name."""

from collections.abc import Sequence
from typing import Any

from hubbub.documents.extraction.document import Document
from hubbub.documents.findings import Finding, Findings, merge
from hubbub.documents.schemas.answers import violations
from hubbub.documents.schemas.loading import Schema

Row = dict[str, Any]

STATUSES = ("ok", "no_text", "password", "unsupported", "too_large", "error")


def row_of(document: Document) -> Row:
    """What is known of a document before any model has seen it."""
    return {
        "status": document.status,
        "reason": document.reason,
        "format": document.format,
        "pages": len(document.pages),
        "unread_pages": document.unread_pages,
        "ocr_pages": document.ocr_pages,
        "properties": {"title": document.title, "author": document.author},
        "fields": None,
        "evidence": {},
        "conflicts": {},
        "withdrawn": {},
        "flagged": [],
        "violations": [],
        "summary": None,
        "summary_kind": None,
    }


def extracted(schema: Schema, parts: Sequence[Findings], withdrawn: Sequence[Findings]) -> Row:
    """The keys of a row that come from the checked findings of its parts."""
    merged = merge(schema, parts)
    values = {name: field.value for name, field in merged.items()}
    taken_back = {name: [f for part in withdrawn for f in part.get(name, ())] for name in merged}
    return {
        "fields": values,
        "evidence": _shown({name: field.evidence for name, field in merged.items()}),
        "conflicts": _shown({name: field.conflicts for name, field in merged.items()}),
        "withdrawn": _shown(taken_back),
        "flagged": [
            n for n, field in merged.items() if not all(f.verified for f in field.evidence)
        ],
        "violations": violations(schema, values),
    }


def _shown(findings: Findings) -> dict[str, list[Row]]:
    return {
        name: [{key: getattr(finding, key) for key in Finding.__slots__} for finding in found]
        for name, found in findings.items()
        if found
    }
