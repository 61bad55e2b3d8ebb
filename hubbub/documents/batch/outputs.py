"""The forms of `results.jsonl`, `results.csv`, each list's table and `report.md`. All stream."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hubbub.documents.batch.rows import STATUSES, Row
from hubbub.documents.findings import NOT_FOUND
from hubbub.documents.schemas.loading import Schema
from hubbub.errors import BadInput
from hubbub.files import write_csv

FILES = ("results.jsonl", "results.csv", "report.md")
STATES = (*STATUSES, "pending")
MARKS = {
    "flagged": "a value that failed its check",
    "unchecked": "a value that was read from a picture, and not checked against text",
    "withdrawn": "a value that the model took back",
    "conflicts": "conflicting values",
    "corrected": "a value that a person set",
}
COUNTED = (*STATES, *MARKS)
ITEM_COLUMNS = ("file", "item", "quote", "page", "checked", "problem")

_OWN_COLUMNS = (
    "file status reason format pages flagged unchecked withdrawn corrected conflicts violations "
    "summary summary_kind"
)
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
            counts.update(key for key in MARKS if row[key])
            line = json.dumps(row, ensure_ascii=False)
            yield _LINE_ENDS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)

    _write(folder / "results.jsonl", lines())
    return dict(counts)


def read_rows(folder: Path, name: str = "results.jsonl") -> Iterator[Row]:
    with (folder / name).open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield from [json.loads(line)] if line.strip() else ()
            except ValueError:
                fix = f"To write it again: hubbub resume {folder}"
                raise BadInput(f"{folder / name}, line {number}: it is not JSON.", fix) from None


class Columns:
    """The columns of the tables: the schema's, and any others that the rows turn out to have."""

    def __init__(self, schema: Schema) -> None:
        self.fields = dict.fromkeys(field["name"] for field in schema["fields"])
        self.carried: dict[str, None] = {}
        self.parts: dict[str, dict[str, None]] = {}
        self.text = False
        for field in schema["fields"]:
            items = field["schema"].get("items") if field["many"] else None
            if isinstance(items, dict) and "propertyOrdering" in items:
                self.parts[field["name"]] = dict.fromkeys(items["propertyOrdering"])

    def see(self, row: Row) -> None:
        self.text |= "text" in row
        self.carried |= dict.fromkeys(row.get("columns", ()))
        for name, value in (row["fields"] or {}).items():
            self.fields[name] = None
            for item in value if isinstance(value, list) else ():
                if isinstance(item, dict):
                    self.parts.setdefault(name, {}).update(dict.fromkeys(item))


class _Headings:
    """Gives each column a heading of its own. A spreadsheet ignores case in one."""

    def __init__(self, own: Iterable[str]) -> None:
        self._taken = set(own)

    def add(self, name: str, prefix: str) -> str:
        while name.strip().casefold() in self._taken:
            name = f"{prefix}.{name}"
        self._taken.add(name.strip().casefold())
        return name


def write_tables(folder: Path, columns: Columns) -> None:
    """`results.csv`, and a table with a row for each item of each list of records."""
    _write_results(folder, columns)
    files = _Headings(["results"])
    for name in columns.parts:
        stem = files.add(
            re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).strip(". ")[:80] or "_", "fields"
        )
        _write_items(folder, folder / f"{stem}.csv", name, columns)


def _write_results(folder: Path, columns: Columns) -> None:
    own = _OWN_COLUMNS.split()
    own = [*(own if columns.fields else own[:5]), "text"] if columns.text else own
    headings, fields = _Headings(own), list(columns.fields)
    values = {name: headings.add(name, "fields") for name in fields}
    carried = {name: headings.add(name, "columns") for name in columns.carried}
    quotes, pages = (
        {name: headings.add(f"{name} {kind}", "fields") for name in fields}
        for kind in ("quote", "page")
    )

    def cells(row: Row) -> Row:
        found = {key: cell_text(row.get(key)) for key in own}
        found |= {key: cell_text(list(row[key])) for key in ("withdrawn", "corrected")}
        found["conflicts"] = "\n".join(
            f"{name}: {_words(other['value'])} (page {other['page']})"
            for name, others in row["conflicts"].items()
            for other in others
        )
        found |= {carried[name]: value for name, value in row.get("columns", {}).items()}
        found |= {values[name]: cell_text(value) for name, value in (row["fields"] or {}).items()}
        for name, evidence in row["evidence"].items():
            found[quotes[name]] = cell_text([f"{_mark(f)} {f['quote']}".strip() for f in evidence])
            found[pages[name]] = cell_text([f["page"] for f in evidence if f["page"] is not None])
        return found

    order = [*own[:3], *carried.values(), *values.values(), *own[3:]]
    order += [heading[name] for name in fields for heading in (quotes, pages)]
    write_csv(folder / "results.csv", order, map(cells, read_rows(folder)))


def _write_items(folder: Path, path: Path, field: str, columns: Columns) -> None:
    headings = _Headings(ITEM_COLUMNS)
    parts = {name: headings.add(name, field) for name in columns.parts[field]}
    carried = {name: headings.add(name, "columns") for name in columns.carried}

    def items() -> Iterator[Row]:
        for row in read_rows(folder):
            shared = {carried[name]: value for name, value in row.get("columns", {}).items()}
            for number, found in enumerate(row["evidence"].get(field, ()), 1):
                if isinstance(found["value"], dict):
                    cells = {key: found[key] for key in ITEM_COLUMNS[2:]}
                    cells |= {parts[name]: part for name, part in found["value"].items()}
                    yield shared | cells | {"file": row["file"], "item": number}

    order = [*ITEM_COLUMNS[:2], *parts.values(), *ITEM_COLUMNS[2:], *carried.values()]
    write_csv(path, order, items())


def _mark(finding: Row) -> str:
    if finding["problem"]:
        return "[not found]" if finding["problem"] == NOT_FOUND else f"[{finding['problem']}]"
    marks = {"quote": "[only the quote was checked]", "nothing": "[unchecked]"}
    return (marks | {"person": "[set by a person]"}).get(finding["checked"], "")


def write_report(folder: Path, counts: dict[str, int], notes: Sequence[str]) -> None:
    """`report.md`. It has no time or cost, so that the same results give the same file."""

    def lines() -> Iterator[str]:
        yield "# Documents\n"
        yield from (f"{escaped(note)}\n" for note in notes)
        yield "| Status | Files |\n|---|---:|"
        yield from (f"| {s} | {counts[s]:,} |" for s in STATES if counts[s])
        for mark, meaning in MARKS.items():
            if counts[mark]:
                yield f"\nFiles with {meaning}: {counts[mark]:,}."
        for row in read_rows(folder):
            yield from _section(row)

    _write(folder / "report.md", lines())


def _section(row: Row) -> Iterator[str]:
    facts = [f"**{'pending' if row['pending'] else row['status']}**", row["format"]]
    facts.append(row["pages"] and f"{row['pages']:,} page{'s' * (row['pages'] > 1)}")
    facts.append(row.get("text") and f"{len(row['text']):,} characters")
    yield f"\n## {escaped(row['file'])}\n"
    yield f"{', '.join(filter(None, facts))}. {escaped(row['reason'] or '')}".rstrip()
    if row["summary"]:
        label = " (extractive: the document's own sentences)" * (row["summary_kind"] != "model")
        yield f"\n### Summary{label}\n"
        yield from (f"- {escaped(point)}" for point in row["summary"])
    if row["fields"] is not None:
        yield "\n### Fields\n"
    for name, value in (row["fields"] or {}).items():
        absent = "not found in the parts that were read" if row["status"] != "ok" else "not stated"
        absent = "cleared by a person" if name in row["corrected"] else absent
        found = [_finding(finding) for finding in row["evidence"].get(name, ())]
        alone = f" {found.pop()}" if len(found) == 1 and not isinstance(value, list) else ""
        yield f"- **{escaped(name)}:**{f' *{absent}*' if value is None else alone}"
        yield from (f"  - {line}" for line in found)
        yield from (f"  - **Conflict:** {_finding(f)}" for f in row["conflicts"].get(name, ()))
        for finding in row["withdrawn"].get(name, ()):
            yield f"  - *Withdrawn after it failed its check:* {escaped(_words(finding['value']))}"
    yield from (f"- **Breaks the schema:** {escaped(fault)}" for fault in row["violations"])


def _finding(finding: Row) -> str:
    value, where = escaped(_words(finding["value"])), f"page {finding['page']}"
    if finding["checked"] == "person":
        return f"{value} (set by a person)"
    if finding["problem"] == NOT_FOUND:
        where = "**Flagged: not in the source**"
    elif finding["problem"]:
        where = f"**Flagged:** {escaped(finding['problem'].rstrip('.'))}, {where}"
    elif finding["checked"] == "nothing":
        where = f"**Unchecked: read from a picture**, {where}"
    elif finding["checked"] == "quote":
        where = f"only the quote was checked, {where}"
    return f"{value} ({where}: “{escaped(finding['quote'])}”)"


def cell_text(value: Any) -> Any:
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


def escaped(text: str) -> str:
    """One line of Markdown that shows the text, and is never a link, a picture or a tag."""
    return _MARKUP.sub(r"\\\g<0>", _UNSEEN.sub("\ufffd", " ".join(text.split())))


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
