"""A team over many tasks, with an episode and a row for each."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub import BadInput, Result, World, run_many
from hubbub.errors import needs_extra
from hubbub.extending import Options
from hubbub.files import write_csv

_COLUMNS = ("task", "status", "result", "error", "episode", "cost_usd")


@dataclass(frozen=True)
class TeamBatch:
    """`rows` has one for each task that the folder was ever given, in order.

    A row's `status` is `ok`, `failed` or `paused`. The batch is `paused` if any row is.
    """

    path: Path
    rows: list[dict[str, Any]]

    @property
    def status(self) -> str:
        return "paused" if any(row["status"] == "paused" for row in self.rows) else "finished"

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["status"] == "failed"]

    def table(self) -> Any:
        """The rows as a pandas table. A task or result with fields has a column for each."""
        try:
            import pandas
        except ImportError:
            raise needs_extra("A table of a team's results", "tables") from None

        columns, rows = self._flat()
        return pandas.DataFrame(rows, columns=columns)

    def to_csv(self, path: str | PathLike[str]) -> None:
        write_csv(path, *self._flat())

    def _flat(self) -> tuple[list[str], list[dict[str, Any]]]:
        columns: dict[str, dict[str, None]] = {name: {} for name in _COLUMNS}
        rows: list[dict[str, Any]] = [{} for _ in self.rows]
        for row, flat in zip(self.rows, rows, strict=True):
            for name, value in row.items():
                if value is not None:
                    fields = value.items() if isinstance(value, dict) else None
                    cells = {f"{name}.{k}": v for k, v in fields} if fields else {name: value}
                    flat |= cells
                    columns[name] |= dict.fromkeys(cells)
        return [it for name, own in columns.items() for it in own or [name]], rows


def run_each(
    scenario: Callable[..., World],
    params: list[dict[str, Any]],
    ticks: int | None,
    out: str | PathLike[str] | None,
    options: Options,
) -> TeamBatch:
    if not params:
        raise BadInput("There are no tasks to run.", "Pass a list with at least one.")
    results = run_many(
        scenario,
        params,
        ticks=ticks,
        out=out,
        extend=True,
        redo=lambda outcome: outcome["error"] is not None,
        **options,
    )
    return TeamBatch(results[0].path, list(map(_row, results)))


def _row(result: Result) -> dict[str, Any]:
    answer = result.outcome or {"result": None, "error": result.error and result.error["message"]}
    status = "ok" if answer["error"] is None else "failed"
    return {
        "task": result.params["tasks"][0],
        "status": "paused" if result.status == "paused" else status,
        "result": answer["result"],
        "error": answer["error"],
        "episode": result.episode,
        "cost_usd": None if result.usage.get("unpriced_calls") else result.usage["cost_usd"],
    }
