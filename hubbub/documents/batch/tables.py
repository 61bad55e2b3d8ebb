"""Tables as records: CSV, workbooks, JSON Lines and Parquet, and the items of a Python iterable."""

import hashlib
import json
import math
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

import hubbub.log as log
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import MAX_FILE_BYTES, Document
from hubbub.errors import BadInput, needs_extra
from hubbub.files import read_data, records, stream_lines, stream_table, unfenced

Record = dict[str, Any]

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*_DELIMITED, *_WORKBOOKS, *_LINES, ".json", ".parquet")
_PARQUET_ROWS = 1000
_TOP = 30  # rows of a sheet, among which its header is


def tables_in(
    path: str, encoding: str | None, columns: Sequence[str]
) -> list[tuple[str, Iterator[Record]]]:
    """A file's tables, each with its sheet's name if any. Workbooks and JSON are held whole.

    Sheets that have none of the `columns` are left out, if any has one.
    """
    suffix = Path(path).suffix.lower()
    if suffix in _WORKBOOKS:
        try:
            with open(path, "rb") as file:
                sheets = reader.read_sheets(path, file.read(MAX_FILE_BYTES + 1))
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
        if isinstance(sheets, Document):
            raise BadInput(f"Cannot read {path}. {sheets.reason}", "Or save it as CSV.")
        keys = set(map(column_key, columns))
        own = {n for n, rows in sheets for row in rows[:_TOP] if keys & set(map(column_key, row))}
        if own and (others := [name for name, _ in sheets if name not in own]):
            log.warning(
                f"{path}: these sheets lack the column, and are left out: {', '.join(others)}."
            )
        kept = [(name, rows) for name, rows in sheets if name in own or not own]
        return [(name, records(rows, f"{path}, sheet {name}")) for name, rows in kept]
    if suffix in _LINES:
        return [("", _json_lines(path, encoding))]
    if suffix == ".parquet":
        return [("", _parquet(path))]
    if suffix == ".json":
        if not isinstance(data := read_data(path, encoding=encoding), list):
            raise BadInput(
                f"{path} does not hold a list.", "Write a list with an object for each row."
            )
        return [("", (_record(item, f"{path}, item {n}") for n, item in enumerate(data, 1)))]
    return [("", stream_table(path, encoding=encoding, column=columns[0]))]


def column_key(name: object) -> str:
    """Names that differ only in case, spaces or underscores are one column's."""
    return "".join(str(name).casefold().replace("_", " ").replace("-", " ").split())


def save_items(items: Iterable[Any], column: str, earlier: Path, target: Path) -> None:
    """Write the `earlier` items, and then the new ones among `items`, as JSON Lines."""
    known = Counter[bytes]()
    if earlier.exists():
        shutil.copyfile(earlier, target)
        with earlier.open("rb") as lines:
            known.update(map(_fingerprint, lines))
    with target.open("ab") as file:
        for number, item in enumerate(_rows_of(items), 1):
            record = _record({column: item} if isinstance(item, str) else item, f"Item {number}")
            line = json.dumps(record).encode() + b"\n"
            if known[key := _fingerprint(line)]:
                known[key] -= 1
            else:
                file.write(line)
        if not file.tell():
            raise BadInput("There are no items.", "Pass at least one.", "no_documents")


def _rows_of(items: Any) -> Iterable[Any]:
    if not hasattr(items, "itertuples"):
        return items  # type: ignore[no-any-return]
    frame = items.reset_index() if any(items.index.names) else items
    frame = frame.astype(object).where(frame.notna(), None)
    return (dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(index=False))


def _fingerprint(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()[:12]


def _record(item: Any, where: str) -> Record:
    item = item._asdict() if hasattr(item, "_asdict") else item
    data = to_jsonable_python(item, bytes_mode="base64", fallback=_plain)
    if not isinstance(data, dict):
        fix = 'Give each row as a mapping, such as {"id": 1, "text": "..."}.'
        raise BadInput(f"{where} is {item!r:.60}, and has no columns.", fix)
    return {name: _finite(value) for name, value in data.items()}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _finite(value: Any) -> Any:
    """Data frames write a missing value as NaN, which JSON does not have."""
    if isinstance(value, dict):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _json_lines(path: str, encoding: str | None) -> Iterator[Record]:
    for number, line in enumerate(unfenced(stream_lines(path, encoding=encoding)), 1):
        if line := line.strip().lstrip("\ufeff").rstrip("\x1a"):
            try:
                item = json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                why = (
                    f"{path}, line {number}: it is not JSON ({getattr(error, 'msg', 'too large')})."
                )
                raise BadInput(why, "Write one whole object on each line.") from None
            yield _record(item, f"{path}, line {number}")


def _parquet(path: str) -> Iterator[Record]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise needs_extra("Reading Parquet", "tables") from None
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_PARQUET_ROWS):
                yield from (_record(item, path) for item in batch.to_pylist())
    except (OSError, pyarrow.ArrowException) as error:
        raise BadInput(f"Cannot read {path}: {error}", "Save it again.") from None
