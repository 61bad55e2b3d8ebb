"""Values with their evidence: taken from an answer, checked, and merged across chunks."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from hubbub.documents.quotes import Source
from hubbub.documents.schemas.loading import Schema

__all__ = ["Finding", "Findings", "Merged", "amend", "check", "findings_in", "merge", "unverified"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A value and the quote for it. `verified` says that the quote is in the source, not that it
    bears out the value. `before` and `after` are then the text on each side of it."""

    value: Any
    quote: str
    page: int
    verified: bool = False
    before: str = ""
    after: str = ""


Findings = dict[str, list[Finding]]


@dataclass(frozen=True, slots=True)
class Merged:
    """One field of a whole document. `value` is None where the document does not state it.

    `evidence` has one finding for `value`, or one for each item of a list. `conflicts` has one for
    each different value that lost.
    """

    value: Any
    evidence: list[Finding]
    conflicts: list[Finding]


def findings_in(answer: BaseModel) -> Findings:
    """The findings in an instance of `answer_model`, by field; none where it is not stated."""
    return {
        name: [Finding(**item) for item in (cited if isinstance(cited, list) else [cited]) if item]
        for name, cited in answer.model_dump(mode="json").items()
    }


def check(findings: Mapping[str, Sequence[Finding]], source: Source) -> Findings:
    """Mark each finding whose quote is in the source, with its true page and the source's words."""

    def checked(finding: Finding) -> Finding:
        if not (found := source.find(finding.quote, finding.page)):
            return replace(finding, verified=False)
        return Finding(finding.value, found.text, found.page, True, found.before, found.after)

    return {name: [checked(finding) for finding in found] for name, found in findings.items()}


def unverified(findings: Findings) -> Findings:
    """The findings whose quotes are not in the source, for the fields that have any."""
    missing = {name: [f for f in found if not f.verified] for name, found in findings.items()}
    return {name: found for name, found in missing.items() if found}


def amend(first: Findings, revised: Findings) -> tuple[Findings, Findings]:
    """Put a revision in the place of the unverified findings. Gives also those that it took back.

    What was verified stays, whatever the revision says of it.
    """
    amended, withdrawn = dict(first), Findings()
    for name, missing in unverified(first).items():
        good = {(_key(f.value), _key(f.quote)) for f in first[name] if f.verified}
        fresh = [f for f in revised.get(name, ()) if (_key(f.value), _key(f.quote)) not in good]
        places: list[Finding | None] = []
        for finding in first[name]:
            same = (i for i, f in enumerate(fresh) if _key(f.value) == _key(finding.value))
            at = None if finding.verified else next(same, None)
            places.append(finding if finding.verified else None if at is None else fresh.pop(at))
        known = {_key(f.value) for f in places if f}
        fresh = [finding for finding in fresh if _key(finding.value) not in known]
        amended[name] = [f or fresh.pop(0) for f in places if f or fresh] + fresh
        if gone := [finding for finding in missing if _key(finding.value) not in known]:
            withdrawn[name] = gone
    return amended, withdrawn


def merge(schema: Schema, chunks: Iterable[Mapping[str, Sequence[Finding]]]) -> dict[str, Merged]:
    """Join the findings of a document's chunks, given in order, into the schema's fields.

    Lists are joined. An item that an earlier chunk gave is dropped, unless it is a number or an
    object with another quote: two lines of an invoice may be alike. For a single value the first
    verified one wins, or else the first, and the rest are its conflicts. Values that differ only
    in case or spacing are the same, and objects that agree where both are stated are combined.
    """
    parts = list(chunks)
    return {
        field["name"]: (_joined if field["many"] else _chosen)(
            [part.get(field["name"], ()) for part in parts]
        )
        for field in schema["fields"]
    }


def _joined(chunks: list[Sequence[Finding]]) -> Merged:
    kept: list[Finding] = []
    places: dict[object, int] = {}
    for chunk in chunks:
        earlier = len(kept)
        for finding in chunk:
            key = _key(finding.value)
            if not isinstance(finding.value, str):
                key = key, _key(finding.quote), finding.page
            place = places.setdefault(key, len(kept))
            if place >= earlier:
                kept.append(finding)
            elif finding.verified and not kept[place].verified:
                kept[place] = finding
    return Merged([finding.value for finding in kept] or None, kept, [])


def _chosen(chunks: list[Sequence[Finding]]) -> Merged:
    ranked = sorted((f for chunk in chunks for f in chunk), key=lambda f: not f.verified)
    if not ranked:
        return Merged(None, [], [])
    value, evidence, conflicts = ranked[0].value, ranked[:1], dict[object, Finding]()
    for finding in ranked[1:]:
        both = _combined(value, finding.value)
        if both is None:
            conflicts.setdefault(_key(finding.value), finding)
        elif both != value:
            value = both
            evidence.append(finding)
    return Merged(value, evidence, list(conflicts.values()))


def _combined(first: Any, second: Any) -> Any:
    """What two stated values say together, or None if they disagree."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first if _key(first) == _key(second) else None
    both = dict(first)
    for name, part in second.items():
        if first.get(name) is None:
            both[name] = part
        elif part is not None:
            if (agreed := _combined(first[name], part)) is None:
                return None
            both[name] = agreed
    return both


def _key(value: Any) -> object:
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFC", value).casefold().split()).rstrip(".")
    if isinstance(value, dict):
        return frozenset((name, _key(part)) for name, part in value.items() if part is not None)
    if isinstance(value, list):
        return tuple(map(_key, value))
    return isinstance(value, bool), value
