"""What a sweep or a counterfactual gives back."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput, HubbubError
from hubbub.experiments.rows import MAX_COLUMNS, Row, leaves, shallowest_first
from hubbub.experiments.table import table_of
from hubbub.journal.reader import VALIDITY
from hubbub.runtime.result import Figures

_FIRST = ("condition", "seed", "status", "reason", "model")
_SPENT = ("calls", "input_tokens", "output_tokens", "cost_usd")
_LAST = ("ticks", "failures", *_SPENT, *VALIDITY, "digest", "episode")
_ESTIMATE = ("mean", "low", "high", "n", "missing", "method")
_HEALTH = ("failed", "unfinished", "failures")

Table = tuple[list[str], Iterator[Row]]


@dataclass(frozen=True)
class SweepResult:
    """`status` is `finished` when every episode has ended, even in failure.

    `rows` has one for each episode, as in results.jsonl. `conditions` has each one's counts, its
    `means` and its paired `differences` from the first, both by measure. `usage` covers the
    folder's whole life; `ran` and `skipped` this command alone. Printing it gives the table.
    """

    status: str
    error: Figures | None
    scenario: str
    path: Path
    seeds: list[int] = field(repr=False)
    episodes: Figures
    ran: int
    skipped: int
    failures: int
    conditions: list[Figures] = field(repr=False)
    usage: Figures
    validity: Figures
    timing: Figures
    reuse: Figures | None
    notes: list[str]
    files: list[str]
    rows: list[Figures] = field(repr=False)

    def __str__(self) -> str:
        stopped = [f"{self.status.capitalize()}: {self.error['message']}"] if self.error else []
        return "\n\n".join([table_of(self.conditions), *self.notes, *stopped])

    @property
    def effect(self) -> dict[str, Figures]:
        """Of two conditions, the second less the first: each measure's `mean`, `low` and `high`."""
        if len(self.conditions) != 2:
            message = f"An effect is between two conditions, and there are {len(self.conditions)}."
            raise BadInput(message, "Read the `differences` of one of the `conditions`.")
        return dict(self.conditions[1]["differences"])

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints and summary.json holds: all but the rows."""
        data = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "rows"}
        return data | {"path": str(self.path)}

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each episode, and the columns of results.csv."""
        try:
            import pandas
        except ImportError:
            raise HubbubError("pandas is not installed.", "Run: pip install pandas") from None
        columns, rows = episode_table(self)
        return pandas.DataFrame(list(rows), columns=columns)


def episode_table(result: SweepResult) -> Table:
    """Parameters and outcomes have a column for each value, and at the end one for the whole."""

    def spread(row: Row) -> Row:
        outcome = row["outcome"]
        nested = dict(leaves(outcome, "outcome")) if isinstance(outcome, dict | list) else {}
        return {f"params.{name}": value for name, value in row["params"].items()} | nested

    names = dict.fromkeys(name for row in result.rows for name in spread(row))
    columns = [*_FIRST, *shallowest_first(names)[:MAX_COLUMNS], *_LAST, "params", "outcome"]
    return columns, (row | row["usage"] | row["validity"] | spread(row) for row in result.rows)


def estimate_table(result: SweepResult, which: str) -> Table:
    """The `means` or the `differences`, a row for each condition and measure."""
    against = {"against": result.conditions[0]["name"]} if which == "differences" else {}
    rows = (
        it | it["validity"] | {"condition": it["name"], "measure": measure} | against | estimate
        for it in result.conditions
        for measure, estimate in it[which].items()
    )
    return ["condition", *against, "measure", *_ESTIMATE, *_HEALTH, *VALIDITY], rows
