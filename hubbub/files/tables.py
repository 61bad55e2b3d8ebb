"""CSV, read as spreadsheets save it and written so that they open it safely."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hubbub.files.text import NUMBER, TEXT_BYTES, Fault, PathName, read_text, unfenced

_EXCEL_CELL = 32_767
_CONTROLS = re.compile("[\x01-\x08\x0e-\x1f\x7f-\x9f]")

_Rows = list[tuple[int, list[str]]]


def read_table(path: PathName) -> list[dict[str, str]]:
    """Read a CSV file of up to 50 MB as one mapping of column name to text for each row.

    The delimiter is a comma, semicolon, tab or bar, or what a `sep=` line says. Titles above the
    header, blank rows, empty columns, repeats of the header and padding are dropped. A row that
    does not fit the header is refused with its line.
    """
    try:
        return _records(_table(read_text(path)))
    except Fault as fault:
        raise fault.in_file(path) from None


def split_rows(text: str) -> list[list[str]] | None:
    """Every row of CSV text as cells, titles included, or None if it is not clearly a table."""
    try:
        rows = [row for _, row in _table(text) if any(row)]
    except Fault:
        return None
    wide = [row for row in rows if len(row) > 1]
    # Under a header of one cell, rows such as 1,5 are decimals.
    decimals = len(wide) < len(rows) and all("".join(row).lstrip("-").isdigit() for row in wide)
    return rows if 2 * len(wide) >= len(rows) and not decimals else None


def _table(text: str) -> _Rows:
    text = unfenced(text).replace("\0", "")
    csv.field_size_limit(max(csv.field_size_limit(), TEXT_BYTES))
    if hint := re.match(r'"?sep=(.)"?[,;\t ]*(?=\n)', text, re.IGNORECASE):
        return _rows(text[hint.end() :], hint[1])
    return _rows(text, _delimiter(text[:100_000]))


def _rows(text: str, delimiter: str, *, strict: bool = True) -> _Rows:
    """Each row's first line and stripped cells."""
    text = re.sub(r'(?m)(?<!")" +$', '"', text)
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    rows, line = [], 1
    try:
        for row in reader:
            rows.append((line, [cell.strip().lstrip("\ufeff") for cell in row]))
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close each quoted cell, and write a quote inside one as "".'
        raise Fault(f"the quotes do not pair up ({error})", fix, line) from None
    return rows


def _delimiter(text: str) -> str:
    """The delimiter that gives the most rows one width, and then the widest rows."""
    scores = {}
    for delimiter in ",;\t|":
        widths = Counter(len(row) for _, row in _rows(text, delimiter, strict=False) if any(row))
        scores[delimiter] = max(((n, w) for w, n in widths.items() if w > 1), default=(0, 0))
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] == scores[second] != (0, 0):
        what = f"both {best!r} and {second!r} could be the delimiter"
        raise Fault(what, f"Add a first line such as sep={best}", 1)
    return best


def _records(rows: _Rows) -> list[dict[str, str]]:
    filled = [(line, row) for line, row in rows if any(row)]
    if not filled:
        raise Fault("the file holds no table", "Write a header row, then the data.", None)
    counts = [sum(map(bool, row)) for _, row in filled]
    blank = {line for line, row in rows if not any(row)}
    start = 0
    if sum(count > 1 for count in counts) > 1 or counts[-1] > 1:
        while counts[start] == 1 or (filled[start][1][0][:1] == "#" and counts[start] < counts[-1]):
            start += 1
    # Notes of several cells count as titles only above a blank row and a header that is wider.
    for index in range(start + 1, min(len(filled), start + 20)):
        if filled[index][0] - 1 in blank and counts[index] > max(counts[:index]):
            start = index
            break
    header_line, header = filled[start]
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise Fault(f"the column {name!r} appears twice", "Rename one.", header_line)
    records = []
    for line, row in filled[start + 1 :]:
        cells = row + [""] * (len(header) - len(row))
        if stray := [c for i, c in enumerate(row) if c and not "".join(header[i : i + 1])]:
            what = f"{stray[0][:40]!r} is under no column of the header on line {header_line}"
            raise Fault(what, "Name its column, or quote cells that hold the delimiter.", line)
        if len(row) == 1 and sum(map(bool, header)) > 1:
            what = f"{row[0][:40]!r} is one cell, but the header on line {header_line} has more"
            raise Fault(what, "Remove the line, or give it its delimiters.", line)
        if cells != header or len(header) == 1:
            records.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    return records


def write_csv(path: PathName, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Stream rows into a CSV file that Excel opens properly, replacing `path` only when done.

    A missing value or None is an empty cell, and a nested value is JSON. Text that a spreadsheet
    would run as a formula gets a leading apostrophe; a negative number stays as it is. A cell past
    Excel's 32,767 characters, which would spill into other rows, is cut and says so. Control
    characters, which a terminal would obey, are spelled out.
    """
    target = Path(path)
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(_cell, columns))
            writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _cell(value: object) -> str:
    if isinstance(value, bool | dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = "" if value is None else str(value).replace("\0", "")
    text = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    risky = re.match(r"[\t\r]|[\s\ufeff]*[-=+@＝＋－＠]", text)
    if risky and not (text[0] == "-" and NUMBER.fullmatch(text)):
        text = f"'{text}"
    if len(text) > _EXCEL_CELL // 2 and len(units := text.encode("utf-16-le", "replace")) > (
        2 * _EXCEL_CELL
    ):
        kept = units[: 2 * (_EXCEL_CELL - 60)].decode("utf-16-le", "ignore")
        text = f"{kept} [cut: {len(text) - len(kept):,} more characters]"
    return text
