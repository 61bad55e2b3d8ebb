"""The files that a sweep leaves beside its journal."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.experiments.results import SweepResult, episode_table, estimate_table
from hubbub.experiments.rows import Row, is_number, leaves
from hubbub.files import write_csv
from hubbub.journal.manifest import write_whole
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import cannot_write

_TABLES = ("results.csv", "results.jsonl", "metrics.csv", "summary.csv", "differences.csv")
_PLOTS = ("outcomes.png", "outcomes.svg", "metrics.png", "metrics.svg")
_METRICS = ("condition", "seed", "status", "episode", "tick", "metric", "value")
_GATHERED = 100

# By metric, then condition, then tick: the values of the episodes that finished.
Series = dict[str, dict[str, dict[int, "array[float]"]]]


def check_free(path: Path) -> None:
    """A new sweep must not write over someone's own files."""
    for name in (*_TABLES, *_PLOTS, "summary.json"):
        if os.path.lexists(path / name):
            raise BadInput(f"{path} already holds {name}.", "Choose another --out.", "out_exists")


def write_outputs(
    result: SweepResult, folder: RunFolder, kept: dict[str, Episode], *, plots: bool
) -> None:
    """Each file is replaced whole, and its name added to the result's `files`."""
    path = result.path
    series: Series = {}
    try:
        for name in _PLOTS:  # An old plot must not stand beside new figures.
            (path / name).unlink(missing_ok=True)
        write_csv(path / "results.csv", *episode_table(result))
        write_whole(path / "results.jsonl", b"".join(_json(row) for row in result.rows))
        write_csv(path / "metrics.csv", _METRICS, _metrics(result, folder, kept, series))
        write_csv(path / "summary.csv", *estimate_table(result, "means"))
        write_csv(path / "differences.csv", *estimate_table(result, "differences"))
        result.files.extend([*_TABLES, "summary.json"])
        if plots:
            from hubbub.experiments.plots import draw

            for name, image in draw(result, series):
                write_whole(path / name, image)
                result.files.append(name)
        write_whole(path / "summary.json", _json(result.to_dict()))
    except OSError as error:
        raise cannot_write(path, error) from None


def _metrics(
    result: SweepResult, folder: RunFolder, kept: dict[str, Episode], series: Series
) -> Iterator[Row]:
    """Tidy rows. The series for the plots are gathered on the way."""
    for row in result.rows:
        known = {name: row[name] for name in _METRICS[:4]}
        for recorded in folder.metrics(kept[row["episode"]].number) if row["episode"] else ():
            tick = recorded.pop("tick")
            for name, value in leaves(recorded):
                yield known | {"tick": tick, "metric": name, "value": value}
                if row["status"] != "finished" or not is_number(value):
                    continue
                if name not in series and (len(series) < _GATHERED or "." not in name):
                    series[name] = defaultdict(lambda: defaultdict(lambda: array("d")))
                if name in series:
                    series[name][row["condition"]][tick].append(value)


def _json(data: Any) -> bytes:
    return json.dumps(data).encode() + b"\n"
