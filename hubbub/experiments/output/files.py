"""The files that a sweep leaves beside its journal."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.experiments.results import SweepResult, effect_table, episode_table, estimate_table
from hubbub.experiments.rows import Row, metrics_of
from hubbub.files import write_csv
from hubbub.journal.manifest import write_whole
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import WORLD_TIME
from hubbub.journal.writer import cannot_write

_TABLES = ("results.csv", "results.jsonl", "metrics.csv", "summary.csv", "differences.csv")
_PLOTS = [
    f"{name}.{kind}" for name in ("outcomes", "effects", "metrics") for kind in ("png", "svg")
]
_METRICS = ("condition", "seed", "status", "episode", "tick", "metric", "value", WORLD_TIME)
# A spreadsheet opens no more.
_MAX_COLUMNS = 16_384


def check_free(path: Path) -> None:
    """A new sweep must not write over someone's own files."""
    for name in (*_TABLES, *_PLOTS, "effects.csv", "summary.json"):
        if os.path.lexists(path / name):
            raise BadInput(f"{path} already holds {name}.", "Choose another --out.", "out_exists")


def write_outputs(result: SweepResult, folder: RunFolder, *, plots: bool) -> None:
    """Each file is replaced whole, and the result's `files` name them."""
    path, files = result.path, [*_TABLES, "summary.json"]
    try:
        for name in (*_PLOTS, "effects.csv"):  # An old one must not stand beside new figures.
            (path / name).unlink(missing_ok=True)
        columns, rows = episode_table(result)
        if len(columns) > _MAX_COLUMNS:
            result.notes.append(
                f"The outcomes hold more values than the {_MAX_COLUMNS:,} columns of a spreadsheet."
                ' results.csv has the first; results.jsonl and table("outcomes") have them all.'
            )
            last = columns.index("ticks")
            del columns[last - (len(columns) - _MAX_COLUMNS) : last]
        write_csv(path / "results.csv", columns, rows)
        write_whole(path / "results.jsonl", b"".join(_json(row) for row in result.rows))
        write_csv(path / "metrics.csv", _METRICS, _metrics(result, folder))
        write_csv(path / "summary.csv", *estimate_table(result, "means"))
        write_csv(path / "differences.csv", *estimate_table(result, "differences"))
        if result.all_effects:
            write_csv(path / "effects.csv", *effect_table(result.all_effects))
            files.append("effects.csv")
        if plots:
            from hubbub.experiments.output.plots import draw

            for name, image in draw(result, folder):
                write_whole(path / name, image)
                files.append(name)
        result.files[:] = files
        write_whole(path / "summary.json", _json(result.to_dict()))
    except OSError as error:
        raise cannot_write(path, error) from None


def _metrics(result: SweepResult, folder: RunFolder) -> Iterator[Row]:
    for row in result.rows:
        known = {name: row[name] for name in _METRICS[:4]}
        for tick, time, name, value in metrics_of(folder, row):
            yield known | {"tick": tick, "metric": name, "value": value, WORLD_TIME: time}


def _json(data: Any) -> bytes:
    return json.dumps(data).encode() + b"\n"
