"""Tables, read as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from hubbub.files.text import (
    NUMBER,
    TEXT_BYTES,
    Fault,
    PathName,
    read_text,
    stream_lines,
    unfenced,
)

# The delimiter and the header are found within this many lines.
_HEAD = 1000

# A row's first line, and its cells.
_Row = tuple[int, list[str]]


def read_table(path: PathName, *, encoding: str | None = None) -> list[dict[str, str]]:
    """Read a CSV file of up to 50 MB as one mapping of column name to text for each row.

    The delimiter is a comma, semicolon, tab or bar, or what a `sep=` line says. Titles above the
    header, blank rows, empty columns, repeats of the header and padding are dropped. A row that
    does not fit the header is refused with its line. A first column with no name, as pandas writes
    it, is called `index`.
    """
    try:
        return list(_records(_table(io.StringIO(read_text(path, encoding=encoding)))))
    except Fault as fault:
        raise fault.in_file(path) from None


def stream_table(
    path: PathName, *, encoding: str | None = None, column: str | None = None
) -> Iterator[dict[str, str]]:
    """As `read_table`, a row at a time and of any size.

    A first line that is just `column` is no title, but the header of a table with one column.
    """
    try:
        yield from _records(_table(stream_lines(path, encoding=encoding), column))
    except Fault as fault:
        raise fault.in_file(path) from None


def records(rows: Iterable[Sequence[str]], name: PathName) -> Iterator[dict[str, str]]:
    """As `read_table`, for the rows of a sheet. Errors begin with `name`."""
    try:
        yield from _records((n, [cell.strip() for cell in row]) for n, row in enumerate(rows, 1))
    except Fault as fault:
        raise fault.in_file(name) from None


def split_rows(text: str) -> list[list[str]] | None:
    """Every row of CSV text as cells, titles included, or None if it is not clearly a table."""
    try:
        rows = [row for _, row in _table(io.StringIO(text)) if any(row)]
    except Fault:
        return None
    wide = [row for row in rows if len(row) > 1]
    # Under a header of one cell, rows such as 1,5 are decimals.
    decimals = len(wide) < len(rows) and all("".join(row).lstrip("-").isdigit() for row in wide)
    return rows if 2 * len(wide) >= len(rows) and not decimals else None


def _table(source: Iterable[str], column: str | None = None) -> Iterator[_Row]:
    lines = (line.replace("\0", "") for line in unfenced(source))
    head = [line.lstrip("\ufeff") for line in islice(lines, _HEAD)]
    csv.field_size_limit(max(csv.field_size_limit(), TEXT_BYTES))
    if head and (hint := re.fullmatch(r'"?sep=(.)"?[,;\t ]*\n', head[0], re.IGNORECASE)):
        return _rows(chain(["\n"], head[1:], lines), hint[1])
    if head and column and head[0].strip('" \n').casefold() == column.casefold():
        return _rows(chain(head, lines), "\x1f")  # It splits no line.
    if (delimiter := _delimiter(head)) == "\t" and _has_bare_quotes(head):
        cells = (line.split("\t") for line in chain(head, lines))
        return ((n, [cell.strip() for cell in row]) for n, row in enumerate(cells, 1))
    return _rows(chain(head, lines), delimiter)


def _has_bare_quotes(lines: list[str]) -> bool:
    """Databases and data sets write a row on each line of a TSV file, and quote nothing."""
    try:
        list(_rows(lines, "\t"))
    except Fault:
        return len({line.count("\t") for line in lines if line.strip()}) == 1
    return False


def _rows(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[_Row]:
    tidy = (re.sub(r'(?<!")" +$', '"', line) for line in lines)
    reader = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip().lstrip("\ufeff") for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close each quoted cell, and write a quote inside one as "".'
        raise Fault(f"the quotes do not pair up ({error})", fix, line) from None


def _delimiter(lines: list[str]) -> str:
    """The delimiter that gives the most rows one width, and then the widest rows."""
    scores = {}
    for delimiter in ",;\t|":
        widths = Counter(len(row) for _, row in _rows(lines, delimiter, strict=False) if any(row))
        scores[delimiter] = max(((n, w) for w, n in widths.items() if w > 1), default=(0, 0))
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] == scores[second] != (0, 0):
        what = f"both {best!r} and {second!r} could be the delimiter"
        raise Fault(what, f"Add a first line such as sep={best}", 1)
    return best


def _header_at(filled: list[_Row], blank: set[int]) -> int:
    """The place of the header among the first rows that are not blank."""
    counts = [sum(map(bool, row)) for _, row in filled]
    start = 0
    if sum(count > 1 for count in counts) > 1 or counts[-1] > 1:
        while counts[start] == 1 or (filled[start][1][0][:1] == "#" and counts[start] < counts[-1]):
            start += 1
    # Notes of several cells count as titles only above a blank row and a header that is wider.
    for index in range(start + 1, min(len(filled), start + 20)):
        if filled[index][0] - 1 in blank and counts[index] > max(counts[:index]):
            start = index
            break
    return start - 1 if start and _heads(filled[start - 1][1], filled[start][1]) else start


def _heads(above: list[str], row: list[str]) -> bool:
    """Whether `above` is no title, but the header of `row` with one column unnamed."""
    if (
        len(above) != len(row)
        or [bool(a) for a, b in zip(above, row, strict=True) if b].count(False) != 1
    ):
        return False
    return not above[0] or any(NUMBER.fullmatch(cell) for cell in row)


def _records(rows: Iterator[_Row]) -> Iterator[dict[str, str]]:
    filled: list[_Row] = []
    blank: set[int] = set()
    for line, row in rows:
        if any(row):
            filled.append((line, row))
        else:
            blank.add(line)
        if len(filled) == _HEAD:
            break
    if not filled:
        raise Fault("the file holds no table", "Write a header row, then the data.", None)
    start = _header_at(filled, blank)
    header_line, written = filled[start]
    header = written
    if not header[0] and "index" not in header and any(row[0] for _, row in filled[start:]):
        header = ["index", *header[1:]]
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise Fault(f"the column {name!r} appears twice", "Rename one.", header_line)
    for line, row in chain(filled[start + 1 :], (it for it in rows if any(it[1]))):
        cells = row + [""] * (len(header) - len(row))
        if stray := [c for i, c in enumerate(row) if c and not "".join(header[i : i + 1])]:
            what = f"{stray[0][:40]!r} is under no column of the header on line {header_line}"
            fix = "Name every column in one header row, and quote cells that hold the delimiter."
            raise Fault(what, fix, line)
        if len(row) == 1 and sum(map(bool, header)) > 1:
            what = f"{row[0][:40]!r} is one cell, but the header on line {header_line} has more"
            raise Fault(what, "Remove the line, or give it its delimiters.", line)
        if cells != written or len(header) == 1:
            yield {name: cell for name, cell in zip(header, cells, strict=False) if name}
