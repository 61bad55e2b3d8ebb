"""Reads a job's folder: its spending, its result rows and its tables."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.tables import COLUMNS, export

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
        return run.ledger_rows.by_month()


def rows_in(folder: Path, kind: str, result: Row | None) -> Iterator[Row]:
    """Rows of `results`: one for a run, and one for each episode or document of a batch."""
    scores: Mapping[str, float] = {}
    if kind == "run" and result is not None:
        yield _episode(result)
    elif (path := folder / "results.jsonl").is_file():
        with path.open("rb") as lines:
            for data in map(json.loads, lines):
                yield _episode(data) if kind == "sweep" else _document(data, scores)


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
    with RunFolder(folder) as run:
        episodes = list(run.episodes())
        export(run, episodes, scratch, format=format, tables=[name], force=True)
    return scratch / path.name


def _episode(data: Row) -> Row:
    validity = data.get("validity", {})
    return {
        "status": data["status"],
        "failed": data["status"] == "failed" or bool(data.get("failures")),
        "flagged": any(validity.get(name) for name in ("repaired", "trimmed", "degraded")),
        "accuracy": None,
        "data": data,
    }


def _document(data: Row, scores: Mapping[str, float]) -> Row:
    return {
        "status": "paused" if data["pending"] else data["status"],
        "failed": data["status"] == "error" and not data["pending"],
        "flagged": bool(data["flagged"]),
        "accuracy": scores.get(data["file"]),
        "data": data,
    }
