"""What a sweep or a counterfactual gives back."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hubbub.errors import BadInput
from hubbub.experiments.analysis import Analysis, Baseline, Conditions, matching, no_measure
from hubbub.experiments.output.text import aligned, blocks_of, remarks_on
from hubbub.experiments.rows import Row, shallowest_first
from hubbub.experiments.summary import Summary, validity_of
from hubbub.journal.reader import VALIDITY, Episode, RunFolder
from hubbub.journal.reports.frames import frame
from hubbub.journal.reports.naming import leaves
from hubbub.journal.reports.showing import Showing, html_page
from hubbub.runtime.result import Figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_FIRST = ("condition", "seed", "status", "reason", "model")
_SPENT = ("calls", "input_tokens", "output_tokens", "cost_usd")
_LAST = ("ticks", "failures", "failed_share", "excluded", *_SPENT, *VALIDITY, "digest", "episode")
_ESTIMATE = ("mean", "low", "high", "n", "missing", "method")
_COMPARED = ("lost", "adjusted_low", "adjusted_high", "comparisons")
_HEALTH = ("failed", "unfinished", "excluded", "failures")
_DOCUMENT = "status error scenario path seeds episodes ran skipped failures conditions usage"
_DOCUMENT += " validity timing reuse notes files"

Table = tuple[list[str], Iterator[Row]]


@dataclass(frozen=True, repr=False)
class SweepResult(Showing):
    """`status` is `finished` when every episode has ended, even in failure.

    `rows` has one for each episode, as in results.jsonl. `conditions` has each one's counts, its
    `means` and its paired `differences` from the baseline, both by measure. `usage` covers the
    folder's whole life; `ran` and `skipped` this command alone. Printing it gives the tables.
    """

    status: str
    error: Figures | None
    scenario: str
    path: Path
    seeds: list[int]
    ran: int
    skipped: int
    usage: Figures
    timing: Figures
    reuse: Figures | None
    rows: list[Figures]
    design: Conditions
    """Each condition's `name` and what is `varied` in it."""
    analysis: Analysis
    remarks: list[str]
    """The notes that come from running it, and not from its statistics."""
    caveats: list[str]
    """The notes on measures that surveys and judges have added."""
    files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n\n".join([*map(aligned, self._blocks()), *self._footnotes()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title = f"{self.scenario}: {self.episodes['finished']:,} of {len(self.rows):,} episodes"
        return html_page(f"{title} finished", self._blocks(), self._footnotes())

    @cached_property
    def conditions(self) -> list[Figures]:
        return [
            Figures(it | {key: _by_name(it[key]) for key in ("means", "differences")})
            for it in map(with_attributes, self._summary.conditions())
        ]

    @cached_property
    def episodes(self) -> Figures:
        counts = self._summary.counts_of(list(self.rows))
        return Figures(total=len(self.rows), **{k: v for k, v in counts.items() if k != "failures"})

    @property
    def failures(self) -> int:
        return sum(row["failures"] for row in self.rows)

    @property
    def validity(self) -> Figures:
        return Figures(validity_of(list(self.rows)))

    @cached_property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.caveats, *self._summary.notes()]

    @property
    def effect(self) -> dict[str, Figures]:
        """Of two conditions, the other less the baseline: each measure's `mean`, `low`, `high`."""
        if len(self.conditions) != 2:
            message = f"An effect is between two conditions, and there are {len(self.conditions)}."
            fix = "Call effects(MEASURE), or read the `differences` of one of the `conditions`."
            raise BadInput(message, fix)
        return dict(next(it for it in self.conditions if not it["baseline"])["differences"])

    def effects(self, measure: str) -> dict[str, Figures]:
        """One measure's main effects, such as `seller`, and interactions, such as `seller:buyer`.

        A main effect is a factor's other level less its baseline level, averaged over the other
        factors. A factor with more levels has one for each, such as `price=20`.
        """
        return _by_name(self._summary.effects(measure))

    def analyse(
        self,
        *,
        baseline: Baseline | None = None,
        measures: str | Iterable[str] | None = None,
        max_failed_share: float | None = None,
    ) -> "SweepResult":
        """The same episodes with other choices. Nothing is run or written."""
        analysis = self.analysis.revised(self.design, baseline, measures, max_failed_share)
        known = self._summary.known
        for pattern in analysis.measures if measures is not None else ():
            if not matching(pattern, known):
                raise no_measure(pattern, known)
        return self.revised(analysis=analysis)

    def revised(self, **changes: Any) -> "SweepResult":
        return replace(self, files=list(self.files), **changes)

    def table(self, name: str = "episodes") -> "DataFrame":
        """As a run's, over this sweep's episodes. It also has means, differences and effects."""
        if name == "episodes":
            columns, rows = episode_table(self)
        elif name in ("means", "differences"):
            columns, rows = estimate_table(self, name)
        elif name == "effects":
            columns, rows = effect_table({it: self.effects(it) for it in self._summary.measures})
        else:
            return super().table(name)
        return frame(({it: row.get(it) for it in columns} for row in rows), columns, spread=False)

    def to_pandas(self) -> "DataFrame":
        """A row for each episode, with a column for each parameter, outcome and score."""
        return self.table("episodes")

    def plot(
        self, *measures: str, kind: Literal["outcomes", "effects", "metrics"] = "outcomes"
    ) -> "Figure":
        """Means by condition, the factors' effects, or metrics by tick, all with intervals."""
        from hubbub.experiments.output.plots import plot

        return plot(self, measures, kind)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints and summary.json holds: all but the rows."""
        analysis = asdict(self.analysis) | {"measures": list(self.analysis.measures)}
        data = {name: getattr(self, name) for name in _DOCUMENT.split()}
        more = {"effects": self.all_effects, "analysis": analysis, "remarks": self.remarks}
        return data | {"path": str(self.path)} | more

    @cached_property
    def all_effects(self) -> dict[str, dict[str, dict[str, Any]]]:
        """With two factors or more, the `effects` of the first measures."""
        return self._summary.all_effects()

    @cached_property
    def _summary(self) -> Summary:
        size, rows = len(self.seeds), list[Row](self.rows)
        groups = [rows[at : at + size] for at in range(0, len(rows), size)]
        return Summary(self.design, groups, self.analysis)

    def _blocks(self) -> list[list[list[str]]]:
        return blocks_of(self.conditions, self.all_effects)

    def _footnotes(self) -> list[str]:
        stopped = [f"{self.status.capitalize()}: {self.error['message']}"] if self.error else []
        return [*remarks_on(self.conditions), *self.notes, *stopped]

    def _shown(self, folder: RunFolder) -> list[Episode]:
        return [folder.episode(row["episode"]) for row in self.rows if row["episode"]]


def with_attributes(item: Mapping[str, Any]) -> Figures:
    """Usage and validity read as they do on a run's result."""
    return Figures({**item} | {k: Figures(item[k]) for k in ("usage", "validity") if k in item})


def episode_table(result: SweepResult) -> Table:
    """Parameters and outcomes have a column for each value, and at the end one for the whole."""

    def spread(row: Row) -> Row:
        outcome = row["outcome"]
        nested = dict(leaves(outcome, "outcome")) if isinstance(outcome, dict | list) else {}
        params = {f"params.{name}": value for name, value in row["params"].items()}
        return params | {f"score.{name}": it for name, it in row["scores"].items()} | nested

    def whole(row: Row) -> Row:
        excluded = {"excluded": result._summary.is_excluded(row)}
        return {**row, **row["usage"], **row["validity"]} | excluded | spread(row)

    names = dict.fromkeys(name for row in result.rows for name in spread(row))
    columns = [*_FIRST, *shallowest_first(names), *_LAST, "params", "outcome"]
    return columns, map(whole, result.rows)


def estimate_table(result: SweepResult, which: str) -> Table:
    """The `means` or the `differences`, a row for each condition and measure."""
    baseline = next(it["name"] for it in result.conditions if it["baseline"])
    against = {"against": baseline} if which == "differences" else {}
    rows = (
        it | it["validity"] | {"condition": it["name"], "measure": measure} | against | estimate
        for it in result.conditions
        for measure, estimate in it[which].items()
    )
    figures = [*_ESTIMATE, *_COMPARED] if against else _ESTIMATE
    return ["condition", *against, "measure", *figures, *_HEALTH, *VALIDITY], rows


def effect_table(effects: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Table:
    rows = (
        {"measure": measure, "factor": term, **effect}
        for measure, terms in effects.items()
        for term, effect in terms.items()
    )
    return ["measure", "factor", "mean", "low", "high", "n", "method", *_COMPARED], rows


def _by_name(estimates: Mapping[str, Mapping[str, Any]]) -> dict[str, Figures]:
    return {name: Figures(estimate) for name, estimate in estimates.items()}
