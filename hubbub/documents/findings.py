"""Values with their evidence: taken from an answer, checked, revised, and merged across parts."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from hubbub.documents.checking.values import Context, judge
from hubbub.documents.quotes import Passage, Source
from hubbub.documents.schemas.loading import Schema

NOT_FOUND = "The quote is not in the document."


@dataclass(frozen=True, slots=True)
class Finding:
    """A value and the quote for it. `before` and `after` are the text on each side of the quote."""

    value: Any
    quote: str
    page: int
    verified: bool = False
    before: str = ""
    after: str = ""


@dataclass(frozen=True, slots=True)
class Evidence(Finding):
    """A finding after its check. It is `verified` if what was `checked` holds.

    `checked` is `value` where the value was held to the quote, `quote` where only the quote was
    looked for, and `nothing` where there was no text to look in. `problem` says why it is flagged.
    """

    checked: Literal["value", "quote", "nothing"] = "quote"
    problem: str | None = None


F = TypeVar("F", bound=Finding)
Findings = dict[str, list[Finding]]
CheckedFindings = dict[str, list[Evidence]]


@dataclass(frozen=True, slots=True)
class Merged(Generic[F]):
    """One field of a whole document. `value` is None where the document does not state it.

    `evidence` has one finding for `value`, or one for each item of a list. `conflicts` has one for
    each different value that lost.
    """

    value: Any
    evidence: list[F]
    conflicts: list[F]


def findings_in(answer: BaseModel) -> Findings:
    """The findings in an instance of `answer_model`, by field; none where it is not stated."""
    return {
        name: [Finding(**item) for item in (cited if isinstance(cited, list) else [cited]) if item]
        for name, cited in answer.model_dump(mode="json").items()
    }


def check(findings: Findings, schema: Schema, source: Source, context: Context) -> CheckedFindings:
    """Look for each quote in the source, and hold each value to its quote."""
    fields = {field["name"]: field for field in schema["fields"]}
    return {
        name: [weigh(f, fields[name], source.find(f.quote, f.page), context) for f in found]
        for name, found in findings.items()
    }


def weigh(finding: Finding, field: Schema, passage: Passage | None, context: Context) -> Evidence:
    """A finding whose quote is at `passage` takes the source's words and its true page."""
    if passage is None:
        return Evidence(finding.value, finding.quote, finding.page, problem=NOT_FOUND)
    verdict = judge(finding.value, field, passage, context)
    return Evidence(
        value=finding.value,
        quote=passage.text,
        page=passage.page,
        verified=verdict.problem is None,
        before=passage.before,
        after=passage.after,
        checked=verdict.checked,
        problem=verdict.problem,
    )


def with_repeats_flagged(findings: CheckedFindings, source: Source) -> CheckedFindings:
    """Flag each record that is listed more often than its quote is in the text."""
    seen = Counter[object]()
    occurrences = cache(source.count)

    def counted(name: str, finding: Evidence) -> Evidence:
        if finding.verified and isinstance(finding.value, dict):
            seen[key := (name, key_of(finding.value), key_of(finding.quote))] += 1
            if seen[key] > 1 and seen[key] > occurrences(finding.quote):
                problem = "It is listed more often than the document has it."
                return replace(finding, verified=False, problem=problem)
        return finding

    return {name: [counted(name, it) for it in found] for name, found in findings.items()}


def unverified(findings: Mapping[str, Sequence[F]]) -> dict[str, list[F]]:
    """The findings that failed their check, for the fields that have any."""
    missing = {name: [f for f in found if not f.verified] for name, found in findings.items()}
    return {name: found for name, found in missing.items() if found}


def amend(
    first: dict[str, list[F]], revised: dict[str, list[F]]
) -> tuple[dict[str, list[F]], dict[str, list[F]]]:
    """Put a revision in the place of the unverified findings. Gives also those that it took back.

    What was verified stays, whatever the revision says of it.
    """
    amended, withdrawn = dict(first), {}
    for name, missing in unverified(first).items():
        good = {(key_of(f.value), key_of(f.quote)) for f in first[name] if f.verified}
        # Equal lines share a quote, so the right value for one may repeat a verified finding.
        misread = Counter(key_of(f.quote) for f in missing if _was_misread(f))
        fresh, mended = [], []
        for finding in revised.get(name, ()):
            if finding.verified and misread[quote := key_of(finding.quote)]:
                misread[quote] -= 1
                mended.append(finding)
            elif (key_of(finding.value), key_of(finding.quote)) not in good:
                fresh.append(finding)
        places: list[F | None] = []
        for finding in first[name]:
            place = finding if finding.verified else _take(mended, "quote", finding)
            places.append(place or _take(fresh, "value", finding))
        known = {key_of(f.value) for f in places if f}
        fresh = [finding for finding in fresh if key_of(finding.value) not in known]
        amended[name] = [f or fresh.pop(0) for f in places if f or fresh] + fresh
        if gone := [finding for finding in missing if key_of(finding.value) not in known]:
            withdrawn[name] = gone
    return amended, withdrawn


def _was_misread(finding: Finding) -> bool:
    return isinstance(finding, Evidence) and finding.problem != NOT_FOUND


def _take(findings: list[F], alike: Literal["value", "quote"], other: F) -> F | None:
    wanted = key_of(getattr(other, alike))
    same = (i for i, f in enumerate(findings) if key_of(getattr(f, alike)) == wanted)
    return None if (at := next(same, None)) is None else findings.pop(at)


def merge(schema: Schema, parts: Iterable[Mapping[str, Sequence[F]]]) -> dict[str, Merged[F]]:
    """Join the findings of a document's parts, given in order, into the schema's fields."""
    listed, merged = list(parts), {}
    for field in schema["fields"]:
        found = [part.get(field["name"], ()) for part in listed]
        unique = field["schema"].get("uniqueItems", False)
        merged[field["name"]] = joined(found, unique=unique) if field["many"] else chosen(found)
    return merged


def joined(parts: Sequence[Sequence[F]], *, unique: bool) -> Merged[F]:
    """Parts do not overlap, so equal items are each kept: two lines of an invoice may be alike.

    The exception is a text that several parts mention, such as a name or a risk. It is listed
    once, unless its quote has figures or is a whole line, or some part lists it twice.
    """
    counts = [Counter(key_of(finding.value) for finding in part) for part in parts]
    repeated = {key for count in counts for key, times in count.items() if times > 1}
    kept: list[F] = []
    places: dict[object, int] = {}
    for finding in (finding for part in parts for finding in part):
        key = key_of(finding.value)
        is_entry = key in repeated or any(map(str.isdigit, finding.quote)) or _is_line(finding)
        once = unique or (isinstance(finding.value, str) and not is_entry)
        place = places.setdefault(key, len(kept)) if once else len(kept)
        if place == len(kept):
            kept.append(finding)
        elif finding.verified and not kept[place].verified:
            kept[place] = finding
    return Merged([finding.value for finding in kept] or None, kept, [])


def _is_line(finding: Finding) -> bool:
    return finding.before.endswith("\n") and finding.after.startswith("\n")


def chosen(parts: Sequence[Sequence[F]], *, join_lists: bool = True) -> Merged[F]:
    """The first verified value wins, or else the first, and the rest are its conflicts.

    Values that differ only in case or spacing are the same, and records that agree where both are
    stated are combined. With `join_lists`, a list within a record goes on from part to part.
    """
    ranked = sorted((f for part in parts for f in part), key=lambda f: not f.verified)
    if not ranked:
        return Merged(None, [], [])
    value, evidence, conflicts = ranked[0].value, ranked[:1], dict[object, F]()
    for finding in ranked[1:]:
        both = _combined(value, finding.value, join_lists)
        if both is None:
            conflicts.setdefault(key_of(finding.value), finding)
        elif both != value:
            value = both
            evidence.append(finding)
    return Merged(value, evidence, list(conflicts.values()))


def _combined(first: Any, second: Any, join_lists: bool) -> Any:
    """What two stated values say together, or None if they disagree."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first if key_of(first) == key_of(second) else None
    both = dict(first)
    for name, part in second.items():
        if first.get(name) is None:
            both[name] = part
        elif join_lists and isinstance(first[name], list) and isinstance(part, list):
            is_new = (not isinstance(it, str) or it not in first[name] for it in part)
            both[name] = [*first[name], *compress(part, is_new)]
        elif part is not None:
            if (agreed := _combined(first[name], part, join_lists)) is None:
                return None
            both[name] = agreed
    return both


def key_of(value: Any) -> object:
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFC", value).casefold().split()).rstrip(".")
    if isinstance(value, dict):
        return frozenset((name, key_of(part)) for name, part in value.items() if part is not None)
    if isinstance(value, list):
        return tuple(map(key_of, value))
    return isinstance(value, bool), value
