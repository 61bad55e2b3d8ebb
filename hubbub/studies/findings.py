"""What a survey or a judge gives back, and how its measures join the folder's."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hubbub.errors import BadInput
from hubbub.experiments import intervals
from hubbub.experiments.analysis import MAX_FAILED_SHARE
from hubbub.experiments.output.files import write_outputs
from hubbub.experiments.output.text import Block, aligned, blocks_of, interval_text
from hubbub.experiments.reopening import reopened
from hubbub.experiments.results import SweepResult
from hubbub.files import write_csv
from hubbub.journal.added import Added, caveats_on, keep_added, origin_of
from hubbub.journal.manifest import write_whole
from hubbub.journal.reader import VALIDITY, Episode, RunFolder
from hubbub.journal.reports.frames import frame
from hubbub.journal.reports.naming import label, leaves
from hubbub.journal.reports.showing import Showing, html_page
from hubbub.journal.writer import cannot_write
from hubbub.runtime.commands.pool import BatchEnding
from hubbub.runtime.result import Figures
from hubbub.studies.inquiry import AskGroup, Inquiry
from hubbub.studies.measures import mean_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Row = dict[str, Any]

_SHOWN_ROWS = 20


@dataclass(frozen=True, repr=False)
class Findings(Showing):
    """`rows` has one for each answer, and `failures` counts those that have an `error` instead.

    `measures` has, by episode, the mean of each number in its answers. `path` is the folder of the
    survey or score itself, and `usage` covers that folder's whole life.
    """

    kind: str
    name: str
    status: str
    error: Figures | None
    path: Path
    source: Path
    columns: list[str]
    rows: list[Figures]
    measures: dict[str, dict[str, Any]]
    usage: Figures
    validity: Figures
    notes: list[str]
    agreement: dict[str, Figures] = field(default_factory=dict)
    """With labels: for each field of the rubric, how far the judge agrees with them."""
    _sweep: SweepResult | None = None
    _keys: dict[str, Row] = field(default_factory=dict)
    """For each episode of its own folder that gave these rows, how the rows name it."""

    def __str__(self) -> str:
        return "\n\n".join([*map(aligned, self.blocks()), *self._footnotes()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title = f"{self.kind.capitalize()} of {self.source}: {len(self.rows):,} answers"
        return html_page(title, self.blocks(), self._footnotes())

    @property
    def failures(self) -> int:
        return sum(row["error"] is not None for row in self.rows)

    @property
    def sweep(self) -> SweepResult:
        """The sweep that was asked about, with these measures among its own."""
        if self._sweep is None:
            message = f"This {self.kind} is not of a whole sweep, so it compares no conditions."
            raise BadInput(message, "Read its table() or its `measures`.", "not_a_sweep")
        return self._sweep

    @property
    def effect(self) -> dict[str, Figures]:
        return self.sweep.effect

    @property
    def conditions(self) -> list[Figures]:
        return self.sweep.conditions

    def effects(self, measure: str) -> dict[str, Figures]:
        return self.sweep.effects(measure)

    def table(self, name: str = "answers") -> "DataFrame":
        """A row for each answer. Its `episode`, `condition` and `seed` are those of the source.

        "calls" has what was sent to the model and what came back, and "recalls" what each agent
        recalled. Their `tick` gives way to the `at` of a survey.
        """
        if name == "answers":
            return frame(self.rows, self.columns)
        if name not in ("calls", "recalls"):
            fix = "Use answers, calls or recalls."
            raise BadInput(f"A {self.kind} has no table {name!r:.80}.", fix)
        table = super().table(name).drop(columns="tick")
        keys = [self._keys[episode] for episode in table["episode"]]
        shared = [key for key in ("episode", "at") if key in self.columns]
        return table.assign(**{key: [it[key] for it in keys] for key in shared})

    def plot(self, *measures: str, kind: Literal["outcomes", "effects"] = "outcomes") -> "Figure":
        """Its measures by condition or, for one run, how often each answer was given."""
        if self._sweep is not None:
            return self._sweep.plot(*(measures or self._names), kind=kind)
        from hubbub.studies.plots import plot_answers

        return plot_answers(self.rows, measures, f"{self.kind} of {self.source.name}")

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        names = "kind name status error failures usage validity notes rows measures agreement"
        data = {name: getattr(self, name) for name in names.split()}
        compared = self._sweep.to_dict() if self._sweep else {}
        statistics = {key: compared[key] for key in ("conditions", "effects") if key in compared}
        return data | {"path": str(self.path), "source": str(self.source)} | statistics

    def blocks(self) -> list[Block]:
        """The first answers, or of a sweep the measures by condition; then the agreement."""
        if self._sweep is not None and self._names:
            blocks = blocks_of(self._sweep.conditions, self._sweep.all_effects, only=self._names)
        else:
            blocks = [self._first_rows(), *self._means()]
        if self.agreement:
            heading = ["field", "n", "agreement [95% interval]", "kappa", "correlation"]
            blocks.append([heading, *(_agreed(*it) for it in self.agreement.items())])
        return blocks

    def _shown(self, folder: RunFolder) -> list[Episode]:
        return list(map(folder.episode, self._keys))

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.measures.values() for name in own))

    def _first_rows(self) -> Block:
        shown = self.rows[:_SHOWN_ROWS]
        keys = ("condition", "seed", "at", "agent", "question", "message")
        keys_shown = [k for k in keys if k == "agent" or len({it.get(k) for it in self.rows}) > 1]
        keys_shown = [key for key in keys_shown if key in self.columns]
        lines = [[*(label(str(it[key])) for key in keys_shown), _said(it)] for it in shown]
        return [[*keys_shown, "answer"], *lines]

    def _means(self) -> list[Block]:
        if len(self.rows) < 2 or not self._names:
            return []
        lines = [["measure", "mean"]]
        for name in self._names[:_SHOWN_ROWS]:
            values = [float(own[name]) for own in self.measures.values() if name in own]
            lines.append([label(name), interval_text(intervals.of_mean(values)._asdict())])
        return [lines]

    def _footnotes(self) -> list[str]:
        stopped = [f"{self.status.capitalize()}: {self.error['message']}"] if self.error else []
        return [*self.notes, *stopped]


class FindingsBuilder:
    """Takes in an inquiry's answers, and then writes its files and makes its result."""

    def __init__(self, inquiry: Inquiry, groups: Sequence[AskGroup], notes: list[str]) -> None:
        self._inquiry, self._groups, self._notes = inquiry, groups, notes
        self._rows: list[Row] = []
        self._numbers: dict[tuple[str, str], list[dict[str, Any] | None]] = defaultdict(list)

    def add(self, row: Row, measure: str, numbers: dict[str, Any]) -> None:
        """`measure` names the answers that are averaged together within the row's episode."""
        self._rows.append(row)
        self._numbers[row["episode"], measure].append(None if row["error"] else numbers)

    def findings(
        self, ending: BatchEnding, columns: list[str], *, averaged: bool, of_all: bool, joins: bool
    ) -> Findings:
        """`of_all` says that the whole folder was asked, and `joins` that it keeps the measures."""
        inquiry, parent, sweep = self._inquiry, self._inquiry.parent, None
        if of_all and parent.manifest.kind == "sweep":
            sweep = reopened(parent)
        limit = sweep.analysis.max_failed_share if sweep else MAX_FAILED_SHARE
        measures = self._measures(limit, averaged)
        episodes = [it.episode for it in self._groups if it.episode]
        validity = {name: sum(it.validity[name] for it in episodes) for name in VALIDITY}
        self._notes += caveats_on(validity)
        if failed := next((row for row in self._rows if row["error"]), None):
            count = sum(bool(row["error"]) for row in self._rows)
            self._notes.append(f"{count:,} of the asks failed, the first with: {failed['error']}")
        try:
            self._write_rows(columns)
            if joins and of_all and inquiry.is_inside:
                origins = {it.keys["episode"]: origin_of(it.source) for it in self._groups}
                by_origin = {origins[key]: own for key, own in measures.items()}
                keep_added(inquiry.path, by_origin, validity)
                if sweep is not None and not parent.is_live:
                    sweep = reopened(parent)
                    write_outputs(sweep, parent, plots=parent.manifest.job["plots"])
        except OSError as error:
            raise cannot_write(inquiry.path, error) from None
        return Findings(
            kind=inquiry.kind,
            name=inquiry.name,
            status=ending.status,
            error=ending.error,
            path=inquiry.path,
            source=parent.path,
            columns=columns,
            rows=list(map(Figures, self._rows)),
            measures=measures,
            usage=ending.usage,
            validity=Figures(validity),
            notes=self._notes,
            _sweep=sweep and _with_measures(sweep, measures),
            _keys={it.episode.id: it.keys for it in self._groups if it.episode},
        )

    def _measures(self, max_failed_share: float, averaged: bool) -> Added:
        """The mean of the few who answered would pass for that of all."""
        measures: Added = {}
        lost = set()
        for (episode, _), answers in self._numbers.items():
            good = [it for it in answers if it is not None]
            if not good or (len(answers) - len(good)) / len(answers) > max_failed_share:
                lost.add(episode)
            else:
                measures.setdefault(episode, {}).update(mean_of(good) if averaged else good[0])
        if lost:
            self._notes.append(
                f"{len(lost):,} episodes lack a measure, since more than "
                f"{max_failed_share * 100:g}% of its asks failed."
            )
        return measures

    def _write_rows(self, columns: list[str]) -> None:
        path, rows = self._inquiry.path, self._rows
        lines = (json.dumps(row).encode() + b"\n" for row in rows)
        write_whole(path / "answers.jsonl", b"".join(lines))
        spread = [row | dict(leaves(row["answer"], "answer")) for row in rows]
        names = dict.fromkeys([*columns, *(name for row in spread for name in row)])
        write_csv(path / "answers.csv", list(names), spread)


def _with_measures(sweep: SweepResult, measures: Added) -> SweepResult:
    rows = [
        Figures(row | {"scores": (own := measures.get(row["episode"], {})) | row["scores"] | own})
        for row in sweep.rows
    ]
    chosen = list(sweep.analysis.measures)
    chosen += dict.fromkeys(name for own in measures.values() for name in own if chosen)
    return sweep.revised(rows=rows, analysis=replace(sweep.analysis, measures=chosen))


def _said(row: Row) -> str:
    answer = row["answer"]
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return label(f"failed: {row['error']}" if row["error"] else text, 160)


def _agreed(name: str, it: Figures) -> list[str]:
    share = {"mean": it["agreement"], "low": it["low"], "high": it["high"]}
    figures = ["-" if it[key] is None else f"{it[key]:.2f}" for key in ("kappa", "correlation")]
    return [label(name), f"{it['n']:,}", interval_text(share), *figures]
