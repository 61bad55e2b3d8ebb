"""`results.jsonl`, `results.csv` and `report.md`, each streamed and then put in place whole."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hubbub.documents.batch.rows import STATUSES, Row
from hubbub.files import write_csv

FILES = ("results.jsonl", "results.csv", "report.md")
COUNTED = (*STATUSES, "pending", "flagged", "conflicts")

_OWN_COLUMNS = "file status reason format pages flagged conflicts violations summary summary_kind"
# JSON leaves these as they are, and many readers take them for line ends.
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|#&~$]|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]|:(?=//)|(?<=www)\.")
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_rows(folder: Path, rows: Iterable[Row]) -> dict[str, int]:
    """Write `results.jsonl`, and count its rows. A pending one is counted under no status."""
    counts = Counter(dict.fromkeys(COUNTED, 0))

    def lines() -> Iterator[str]:
        for row in rows:
            counts["pending" if row["pending"] else row["status"]] += 1
            counts.update(key for key in ("flagged", "conflicts") if row[key])
            line = json.dumps(row, ensure_ascii=False)
            yield _LINE_ENDS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)

    _write(folder / "results.jsonl", lines())
    return dict(counts)


def read_rows(folder: Path) -> Iterator[Row]:
    with (folder / "results.jsonl").open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def write_table(folder: Path, fields: Sequence[str], *, text: bool) -> None:
    """`results.csv`: for each field its value, its quote and its page."""
    own = [*_OWN_COLUMNS.split()[:5], "text"] if text else _OWN_COLUMNS.split()
    taken, columns = set(own), dict[tuple[str, str], str]()
    for kind in ("", " quote", " page"):
        for name in fields:
            column = name + kind
            while column.strip().casefold() in taken:  # A spreadsheet ignores case in a heading.
                column = f"fields.{column}"
            taken.add(column.strip().casefold())
            columns[name, kind] = column

    def cells(row: Row) -> Row:
        found = {key: _cell(row.get(key)) for key in own}
        found["conflicts"] = "\n".join(
            f"{name}: {_words(other['value'])} (page {other['page']})"
            for name, others in row["conflicts"].items()
            for other in others
        )
        for name, evidence in row["evidence"].items():
            found[columns[name, ""]] = _cell(row["fields"][name])
            found[columns[name, " quote"]] = _cell(
                [f["quote"] if f["verified"] else f"[not found] {f['quote']}" for f in evidence]
            )
            found[columns[name, " page"]] = _cell([f["page"] for f in evidence])
        return found

    order = [*own[:3], *(columns[name, ""] for name in fields), *own[3:]]
    order += [columns[name, kind] for name in fields for kind in (" quote", " page")]
    write_csv(folder / "results.csv", order, map(cells, read_rows(folder)))


def write_report(folder: Path, counts: dict[str, int], notes: Sequence[str]) -> None:
    """`report.md`. It has no time or cost, so that the same results give the same file."""

    def lines() -> Iterator[str]:
        yield "# Documents\n"
        yield from (f"{_escaped(note)}\n" for note in notes)
        yield "| Status | Files |\n|---|---:|"
        yield from (f"| {s} | {counts[s]:,} |" for s in (*STATUSES, "pending") if counts[s])
        if counts["flagged"]:
            yield f"\nFiles with a quote that is not in the source: {counts['flagged']:,}."
        if counts["conflicts"]:
            yield f"\nFiles with conflicting values: {counts['conflicts']:,}."
        for row in read_rows(folder):
            yield from _section(row)

    _write(folder / "report.md", lines())


def _section(row: Row) -> Iterator[str]:
    facts = [f"**{'pending' if row['pending'] else row['status']}**", row["format"]]
    facts.append(row["pages"] and f"{row['pages']:,} page{'s' * (row['pages'] > 1)}")
    facts.append(row.get("text") and f"{len(row['text']):,} characters")
    yield f"\n## {_escaped(row['file'])}\n"
    yield f"{', '.join(filter(None, facts))}. {_escaped(row['reason'] or '')}".rstrip()
    if row["summary"]:
        label = " (extractive: the document's own sentences)" * (row["summary_kind"] != "model")
        yield f"\n### Summary{label}\n"
        yield from (f"- {_escaped(point)}" for point in row["summary"])
    if row["fields"] is not None:
        yield "\n### Fields\n"
    for name, value in (row["fields"] or {}).items():
        absent = "not found in the parts that were read" if row["status"] != "ok" else "not stated"
        found = [_finding(finding) for finding in row["evidence"].get(name, ())]
        alone = f" {found.pop()}" if len(found) == 1 and not isinstance(value, list) else ""
        yield f"- **{_escaped(name)}:**{f' *{absent}*' if value is None else alone}"
        yield from (f"  - {line}" for line in found)
        yield from (f"  - **Conflict:** {_finding(f)}" for f in row["conflicts"].get(name, ()))
        for finding in row["withdrawn"].get(name, ()):
            yield f"  - *Withdrawn for want of a quote:* {_escaped(_words(finding['value']))}"
    yield from (f"- **Breaks the schema:** {_escaped(fault)}" for fault in row["violations"])


def _finding(finding: Row) -> str:
    where = f"page {finding['page']}" if finding["verified"] else "**Flagged: not in the source**"
    return f"{_escaped(_words(finding['value']))} ({where}: “{_escaped(finding['quote'])}”)"


def _cell(value: Any) -> Any:
    """A list is a line for each item."""
    if isinstance(value, list):
        return "\n".join(" ".join(_words(item).split()) for item in value)
    return _words(value) if isinstance(value, dict) else value


def _words(value: Any) -> str:
    if isinstance(value, dict):
        stated = {name: part for name, part in value.items() if part is not None}
        return "; ".join(f"{name}: {_part(part)}" for name, part in stated.items())
    return _part(value)


def _part(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _escaped(text: str) -> str:
    """One line of Markdown that shows the text, and is never a link, a picture or a tag."""
    return _MARKUP.sub(r"\\\g<0>", _UNSEEN.sub("\ufffd", " ".join(text.split())))


def _write(path: Path, lines: Iterable[str]) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
