"""The API's answers about a folder of many episodes.

A batch's own files say which episodes are the current ones. They are written when a command ends,
so while one runs, or after it was killed, the journal speaks instead.
"""

import json
from collections import defaultdict
from functools import cache, cached_property
from typing import TYPE_CHECKING

from hubbub.errors import BadInput
from hubbub.journal.added import caveats_on_added
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import Episode, RunFolder, whole_cost
from hubbub.journal.reports.naming import name_of
from hubbub.journal.reports.status import Pulse
from hubbub.viewer.batch import inquiries
from hubbub.viewer.batch.documents import Documents
from hubbub.viewer.episode.answers import seed_of, status_of
from hubbub.viewer.paging import PAGE, Row, page, shorten

if TYPE_CHECKING:
    from hubbub.experiments.analysis import Analysis


class BatchAnswers:
    """Reads the folder once. Make another when the folder has changed."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        pulse = Pulse.of(folder)
        self._live, self._settled = pulse.live, not (pulse.live or pulse.killed)
        self._answers = cache(lambda inquiry: inquiries.answers(folder.path, inquiry))

    def episodes(
        self, offset: int = 0, limit: int = PAGE, q: str = "", status: str = "", condition: str = ""
    ) -> Row:
        rows = (
            row
            for row in self._episodes
            if status in ("", row["status"]) and condition in ("", row["condition"])
        )
        return page(rows, offset, limit, q)

    def sweep(self, baseline: str = "") -> Row:
        """By the sweep's own statistics, over the episodes that have ended."""
        self._require("sweep")
        from hubbub.experiments.factors import Factors
        from hubbub.experiments.summary import Summary

        design, groups, analysis = self._endings
        written = self._summary or {}
        answer = {"provisional": not written, "error": written.get("error")}
        if not design:
            nothing: Row = {"conditions": [], "effects": {}, "terms": {}, "notes": []}
            return answer | nothing | {"baseline": None}
        analysis = analysis.revised(design, baseline or None)
        summary, place = Summary(design, groups, analysis), analysis.place_of_baseline(design)
        remarks = written.get("remarks", written.get("notes")) or []
        factors = Factors(design, place)
        levels = list(factors.levels.values())
        references = [name_of({key: design[place]["varied"][key]}) for key in factors.levels]
        return answer | {
            "baseline": design[place]["name"],
            "conditions": [
                {key: value for key, value in condition.items() if key != "episodes"}
                for condition in summary.conditions()
            ],
            "effects": summary.all_effects(),
            "terms": {
                name: [{"level": levels[axis][at], "against": references[axis]} for axis, at in it]
                for name, it in factors.terms.items()
            },
            "notes": [*remarks, *caveats_on_added(self._folder.path), *summary.notes()],
        }

    def documents(self, offset: int = 0, limit: int = PAGE, q: str = "", status: str = "") -> Row:
        return self._documents.table(offset, limit, q, status)

    def document(self, file: str) -> Row:
        return self._documents.whole(file)

    def answers(
        self, inquiry: str, episode: str = "", offset: int = 0, limit: int = PAGE, q: str = ""
    ) -> Row:
        names = episode, episode.partition("-")[0]  # A sweep's rows name an episode by its cell.
        rows = (row for row in self._answers(inquiry) if not episode or row["episode"] in names)
        return page(rows, offset, limit, q)

    def _require(self, kind: str) -> None:
        if (found := self._folder.manifest.kind) != kind:
            what = f"This is a {found} folder, and not a {kind} folder."
            raise BadInput(what, "/api/folder says which kind it is.", "unknown_route")

    def _has(self, name: str) -> bool:
        return self._settled and (self._folder.path / name).is_file()

    @cached_property
    def _summary(self) -> Row | None:
        if self._folder.manifest.kind != "sweep" or not self._has("summary.json"):
            return None
        try:
            return dict(json.loads((self._folder.path / "summary.json").read_bytes()))
        except (ValueError, TypeError):
            raise damaged(self._folder.path, "summary.json cannot be read") from None

    @cached_property
    def _episodes(self) -> list[Row]:
        costs = {row["episode"]: whole_cost(row) for row in self._folder.usage_by("episode")}
        return [
            shorten(
                {
                    "id": episode.id,
                    "status": status_of(episode, self._live),
                    "condition": condition,
                    "seed": seed_of(episode, plan["segments"][-1]["seed"]),
                    "params": plan["params"],
                    "ticks": episode.ticks,
                    "failures": episode.failures,
                    "cost_usd": costs.get(episode.number, 0.0),
                    "reason": episode.error["message"] if episode.error else episode.reason,
                    "outcome": episode.outcome,
                },
                "outcome",
            )
            for condition, episode in self._current
            for plan in [json.loads(episode.plan_json)]
        ]

    @cached_property
    def _current(self) -> list[tuple[str | None, Episode]]:
        """Each cell's last attempt, with the name of its condition."""
        cells = {episode.cell: episode for episode in self._folder.last_attempts()}
        if self._summary is None:
            return [(episode.label.get("condition"), episode) for episode in cells.values()]
        return [
            (condition["name"], cells[cell])
            for condition in self._summary["conditions"]
            for cell in ((it or "").partition("-")[0] for it in condition["episodes"])
            if cell in cells
        ]

    @cached_property
    def _endings(self) -> tuple[list[Row], list[list[Row]], "Analysis"]:
        """The conditions, each one's row for every seed, and the choices for their statistics."""
        from hubbub.experiments.analysis import Analysis
        from hubbub.experiments.rows import Endings

        written = self._summary or {"conditions": [], "seeds": []}
        design = {it["name"]: it["varied"] for it in written["conditions"]}
        begun: dict[str, dict[int, Episode]] = defaultdict(dict)
        for (_, episode), row in zip(self._current, self._episodes, strict=True):
            design.setdefault(row["condition"], episode.label.get("varied", {}))
            begun[row["condition"]][row["seed"]] = episode
        seeds = sorted({*written["seeds"], *(seed for own in begun.values() for seed in own)})
        endings = Endings(self._folder)
        return (
            [{"name": name, "varied": varied} for name, varied in design.items()],
            [[endings.of(begun[name].get(seed)) for seed in seeds] for name in design],
            Analysis(**written.get("analysis", self._folder.manifest.job.get("analysis", {}))),
        )

    @cached_property
    def _documents(self) -> Documents:
        self._require("docs")
        return Documents(self._folder, is_written=self._has("results.jsonl"))
