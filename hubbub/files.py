"""The one place where users' files are read, as people really save them, and CSV is written.

Every fault is a `BadInput` that names the file, the line where there is one, and the fix.
"""

import codecs
import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hubbub.charsets import guess_encoding
from hubbub.errors import BadInput

__all__ = ["decode", "read_data", "read_table", "read_text", "split_rows", "write_csv"]

_TEXT_BYTES = 50_000_000
_DATA_BYTES = 10_000_000
_DEPTH = 100
_ALIASED_VALUES = 100_000
_EXCEL_CELL = 32_767
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_CONTROLS = re.compile("[\x01-\x08\x0e-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")

_Path = str | os.PathLike[str]
_Rows = list[tuple[int, list[str]]]


def decode(data: bytes, *, declared: str | None = None) -> str:
    """Turn bytes in any common encoding into text with no byte-order mark and `\\n` line ends.

    `declared` is the encoding that a header or tag claims. It counts only where the bytes have no
    mark and are not UTF-8, since such claims often outlive a re-save. Binary data is `BadInput`.
    """
    encoding = next((name for mark, name in _BOMS if data.startswith(mark)), None)
    # Unmarked UTF-16 and ISO-2022 are valid UTF-8 too, but full of control characters.
    controls = len(re.findall(rb"\0+|[\1-\10\16-\32]", data[:10_000]))
    if encoding is None and controls <= len(data[:10_000]) / 12 and b"\x1b$" not in data:
        encoding = next((name for name in ("utf-8", declared) if name and _fits(data, name)), None)
    if encoding is None:
        encoding = guess_encoding(data)
    if encoding is None:
        raise BadInput("The data is not text in any known encoding.", "Save it as UTF-8 text.")
    text = data.decode(encoding, errors="replace").lstrip("\ufeff").rstrip("\x1a\0")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _fits(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except (UnicodeError, LookupError):
        return False
    return True


def read_text(path: _Path, *, limit_bytes: int = _TEXT_BYTES) -> str:
    """Read and `decode` a file. One that is missing, binary or too large is `BadInput`."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > limit_bytes:
        raise BadInput(f"{path} is larger than {limit_bytes:,} bytes.", "Use a smaller file.")
    try:
        return decode(data)
    except BadInput:
        raise BadInput(f"{path} is not a text file.", "Save it as UTF-8 text.") from None


def _unfenced(text: str) -> str:
    """Drop the Markdown fence that comes along from a chat, keeping the line numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] if fenced else text


class _Fault(Exception):
    """What is wrong, the fix, and the line if known. The reader adds the file's name."""

    def in_file(self, path: _Path) -> BadInput:
        what, fix, line = self.args
        return BadInput(f"{path}{f', line {line}' if line else ''}: {what}.", fix)


def _too_deep(line: int | None = None) -> _Fault:
    return _Fault(f"values are nested more than {_DEPTH} deep", "Flatten them.", line)


def _twice(key: str, line: int | None) -> _Fault:
    return _Fault(f"the key {key!r} appears twice", "Keep one of them.", line)


def read_data(path: _Path) -> Any:
    """Read JSON, TOML or YAML of up to 10 MB, known by its content, as JSON data.

    Keys are always text. In YAML only `true`, `false`, `null` and decimal numbers (`1e3` too) are
    anything else: `no`, `010`, `1:30` and dates stay as typed, for the receiving type to read.
    TOML's dates become ISO text. Repeated keys, NaN, infinity, nesting past 100 levels and aliases
    that repeat more than 100,000 values are refused.
    """
    text = _unfenced(read_text(path, limit_bytes=_DATA_BYTES))
    suffix = Path(path).suffix.lower()
    lines = (line.strip() for line in io.StringIO(text))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    try:
        if not first:
            raise _Fault("the file holds no data", "Write JSON, TOML or YAML in it.", None)
        if gap := re.search(r"(?m)^ *+(-|[\w ]++[:=])?\xa0", text):
            line = text.count("\n", 0, gap.start()) + 1
            raise _Fault("a pasted no-break space hides the layout", "Retype the spaces.", line)
        table = re.fullmatch(r"\[\[?[\w. -]+\]\]?\s*(#.*)?", first) and "=" in text
        if table or re.match(r"""([\w.-]+|"[^"]*"|'[^']*')\s*=""", first):
            return _plain(_toml(text))
        if first.startswith(("{", "[", "//", "/*")):
            try:
                return _plain(_json(text))
            except _Fault:
                # YAML would take most broken JSON, and read it as something else.
                if suffix not in (".yaml", ".yml") or re.search(r"(^|\s)/[/*]", text):
                    raise
        return _plain(_yaml(text))
    except RecursionError:
        raise _too_deep().in_file(path) from None
    except _Fault as fault:
        raise fault.in_file(path) from None
    except ValueError as error:  # such as an integer of thousands of digits
        raise BadInput(f"{path}: {error}.", "Correct the value, or quote it.") from None


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > _DEPTH:
        raise _too_deep()
    if isinstance(value, dict):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise _Fault(f"a number reads as {value}", "Use a finite number, or quote it.", None)
    return value.isoformat() if hasattr(value, "isoformat") else value


def _json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise _repeated_json_key(text)
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        fix = "JSON takes straight double quotes, and no comments or trailing commas."
        raise _Fault(f"not valid JSON ({error.msg})", fix, error.lineno) from None


def _repeated_json_key(text: str) -> _Fault:
    """Find the line, which the JSON parser does not tell its hook."""
    scopes: list[set[str]] = []
    for token in re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]', text):
        if token[0] == "{":
            scopes.append(set())
        elif token[0] == "}":
            scopes.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in scopes[-1]:
                break
            scopes[-1].add(key)
    return _twice(key, text.count("\n", 0, token.start()) + 1)


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        what, _, place = str(error).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else len(text.splitlines())
        fix = "Give each key once, and put text in straight quotes."
        raise _Fault(f"not valid TOML ({what})", fix, line) from None


def _yaml(text: str) -> Any:
    """Build data from the parser's events, so that depth and aliases are checked as they come."""
    import yaml

    events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    anchors: dict[str, tuple[Any, int]] = {}
    values = aliased = 0

    def until(end: type) -> Iterator[Any]:
        return iter(lambda: None if isinstance(event := next(events), end) else event, None)

    def build(event: Any, depth: int) -> Any:
        nonlocal values, aliased
        line, before = event.start_mark.line + 1, values
        if depth > _DEPTH:
            raise _too_deep(line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _Fault(f"*{event.anchor} names no earlier value", "Put it in quotes.", line)
            value, size = anchors[event.anchor]
            values, aliased = values + size, aliased + size
            if aliased > _ALIASED_VALUES:
                raise _Fault(f"aliases repeat over {_ALIASED_VALUES:,} values", "Use fewer.", line)
            return value
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "str", "int", "float", "bool", "null", "seq", "map"):
            raise _Fault(f"the tag {event.tag} is not plain data", "Remove or quote it.", line)
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            values += len(event.value) // 100
            value = event.value if event.style or tag == "str" else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [build(item, depth + 1) for item in until(yaml.SequenceEndEvent)]
        else:
            value = mapping(depth + 1)
        if event.anchor:
            anchors[event.anchor] = value, values - before
        return value

    def mapping(depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key in until(yaml.MappingEndEvent):
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                raise _Fault("a key is not plain text", "Put it in quotes.", line)
            if key.value in found:
                raise _twice(key.value, line)
            found[key.value] = build(next(events), depth)
        bases = found.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise _Fault("<< merges something that is no mapping", "Remove it.", line)
            found = {**base, **found}
        return found

    try:
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        documents = [(start.start_mark, build(next(events), 0)) for start in starts]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        what = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "nesting" in what:
            raise _too_deep() from None
        fix = "Indent with spaces, and put quotes round text that holds ': ' or ' #'."
        raise _Fault(f"not valid YAML ({what})", fix, mark.line + 1 if mark else None) from None
    filled: list[Any] = [document for document in documents if document[1] is not None]
    if len(filled) > 1:
        raise _Fault(
            "a second YAML document starts", "Keep one, without '---'.", filled[1][0].line + 1
        )
    return filled[0][1] if filled else None


def _scalar(text: str) -> Any:
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    if text.lower() in words:
        return words[text.lower()]
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return text


def read_table(path: _Path) -> list[dict[str, str]]:
    """Read a CSV file of up to 50 MB as one mapping of column name to text for each row.

    The delimiter is a comma, semicolon, tab or bar, or what a `sep=` line says. Titles above the
    header, blank rows, empty columns, repeats of the header and padding are dropped. A row that
    does not fit the header is refused with its line.
    """
    try:
        return _records(_table(read_text(path)))
    except _Fault as fault:
        raise fault.in_file(path) from None


def split_rows(text: str) -> list[list[str]] | None:
    """Every row of CSV text as cells, titles included, or None if it is not clearly a table."""
    try:
        rows = [row for _, row in _table(text) if any(row)]
    except _Fault:
        return None
    wide = [row for row in rows if len(row) > 1]
    # Under a header of one cell, rows such as 1,5 are decimals.
    decimals = len(wide) < len(rows) and all("".join(row).lstrip("-").isdigit() for row in wide)
    return rows if 2 * len(wide) >= len(rows) and not decimals else None


def _table(text: str) -> _Rows:
    text = _unfenced(text).replace("\0", "")
    csv.field_size_limit(max(csv.field_size_limit(), _TEXT_BYTES))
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
        raise _Fault(f"the quotes do not pair up ({error})", fix, line) from None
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
        raise _Fault(what, f"Add a first line such as sep={best}", 1)
    return best


def _records(rows: _Rows) -> list[dict[str, str]]:
    filled = [(line, row) for line, row in rows if any(row)]
    if not filled:
        raise _Fault("the file holds no table", "Write a header row, then the data.", None)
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
            raise _Fault(f"the column {name!r} appears twice", "Rename one.", header_line)
    records = []
    for line, row in filled[start + 1 :]:
        cells = row + [""] * (len(header) - len(row))
        if stray := [c for i, c in enumerate(row) if c and not "".join(header[i : i + 1])]:
            what = f"{stray[0][:40]!r} is under no column of the header on line {header_line}"
            raise _Fault(what, "Name its column, or quote cells that hold the delimiter.", line)
        if len(row) == 1 and sum(map(bool, header)) > 1:
            what = f"{row[0][:40]!r} is one cell, but the header on line {header_line} has more"
            raise _Fault(what, "Remove the line, or give it its delimiters.", line)
        if cells != header or len(header) == 1:
            records.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    return records


def write_csv(path: _Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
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
    if risky and not (text[0] == "-" and _NUMBER.fullmatch(text)):
        text = f"'{text}"
    if len(text) > _EXCEL_CELL // 2 and len(units := text.encode("utf-16-le", "replace")) > (
        2 * _EXCEL_CELL
    ):
        kept = units[: 2 * (_EXCEL_CELL - 60)].decode("utf-16-le", "ignore")
        text = f"{kept} [cut: {len(text) - len(kept):,} more characters]"
    return text
