"""Reads a job's folder: its spending, its result rows and its tables."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from hubbub.documents.review.evaluation import compare
from hubbub.errors import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.opened import open_run
from hubbub.journal.reports.tables import COLUMNS

Row = dict[str, Any]


def has_run(folder: Path) -> bool:
    return (folder / "manifest.json").exists()


def opened(folders: Iterable[Path]) -> Iterator[RunFolder]:
    """Each that can be read, one at a time."""
    for path in folders:
        with suppress(BadInput), RunFolder(path) as folder:
            yield folder


def spending_in(folder: Path) -> list[Row]:
    with RunFolder(folder) as run:
        more = run.ledger_rows.surcharges()
        rows = run.ledger_rows.by_month()
    return [row | {"surcharge_usd": more.get(row["model"], 0.0)} for row in rows]


def rows_in(folder: Path, kind: str, result: Row | None) -> Iterator[Row]:
    """Rows of `results`: one for a run, and one for each episode or document of a batch."""
    if kind == "run" and result is not None:
        yield _episode(result)
    elif (path := folder / "results.jsonl").is_file():
        with path.open("rb") as lines:
            for data in map(json.loads, lines):
                yield _episode(data) if kind == "sweep" else _document(data)


def tables_in(folder: Path) -> dict[str, list[str]]:
    """The formats of each table. A batch's own files come before the journal's tables."""
    written: dict[str, list[str]] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix in (".csv", ".jsonl") and not path.name.startswith((".", "events.jsonl")):
            written.setdefault(path.stem, []).append(path.suffix[1:])
    return written | {name: ["csv", "jsonl"] for name in COLUMNS if name not in written}


def table_file(folder: Path, name: str, format: str, scratch: Path) -> Path:
    """A file of the folder, or one that is written in `scratch`."""
    tables = tables_in(folder)
    if format not in tables.get(name, ()):
        listed = ", ".join(f"{table}.{it}" for table, formats in tables.items() for it in formats)
        message = f"The job has no table {f'{name}.{format}'!r:.80}."
        raise BadInput(message, f"It has: {listed}.", "unknown_table")
    if (path := folder / f"{name}.{format}").is_file():
        return path
    with open_run(folder) as run:
        run.export(scratch, format="csv" if format == "csv" else "jsonl", tables=[name])
    return scratch / path.name


def _episode(data: Row) -> Row:
    validity = data.get("validity", {})
    return {
        "status": data["status"],
        "failed": data["status"] == "failed" or bool(data.get("failures")),
        "flagged": any(validity.get(name) for name in ("repaired", "trimmed", "degraded")),
        "accuracy": None,
        "data": _without_nul(data),
    }


def _document(data: Row) -> Row:
    """Flags and accuracy are those of the model's own values, also after corrections."""
    reviewed = compare(data, {name: data["fields"][name] for name in data.get("corrected") or ()})
    return {
        "status": "paused" if data["pending"] else data["status"],
        "failed": data["status"] == "error" and not data["pending"],
        "flagged": bool(data["flagged"]) or any(it.flagged for it in reviewed),
        "accuracy": fmean(it.score for it in reviewed) if reviewed else None,
        "data": _without_nul(data),
    }


def _without_nul(value: Any) -> Any:
    """In PostgreSQL, one NUL would fail every query that looks into the column."""
    if isinstance(value, dict):
        return {_without_nul(key): _without_nul(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_nul, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
