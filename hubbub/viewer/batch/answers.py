"""The API's answers about a folder of many episodes.

A batch's own files say which episodes are the current ones. They are written when a command ends,
so while one runs, or after it was killed, the journal speaks instead.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import Episode, RunFolder, whole_cost
from hubbub.journal.reports.status import Pulse
from hubbub.viewer.episode.answers import status_of
from hubbub.viewer.paging import PAGE, Row, page, shorten

_SURROGATE = re.compile("[\ud800-\udfff]")
_IN_TABLE = ("file", "status", "reason", "episode", "format", "pages", "fields", "flagged")


class BatchAnswers:
    """Reads the folder once. Make another when the folder has changed."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        pulse = Pulse.of(folder)
        self._live, self._settled = pulse.live, not (pulse.live or pulse.killed)

    def episodes(
        self, offset: int = 0, limit: int = PAGE, q: str = "", status: str = "", condition: str = ""
    ) -> Row:
        rows = (
            row
            for row in self._episodes
            if status in ("", row["status"]) and condition in ("", row["condition"])
        )
        return page(rows, offset, limit, q)

    def sweep(self) -> Row:
        self._require("sweep")
        summary = self._summary or self._summary_so_far
        return {
            "provisional": self._summary is None,
            "conditions": [
                {key: value for key, value in condition.items() if key != "episodes"}
                for condition in summary["conditions"]
            ],
            "notes": summary["notes"],
            "error": summary.get("error"),
        }

    def documents(self, offset: int = 0, limit: int = PAGE, q: str = "", status: str = "") -> Row:
        rows = [row for row, _ in self._documents.values()]
        schema = self._folder.manifest.job.get("schema") or {"fields": []}
        return {
            "provisional": not self._has("results.jsonl"),
            "fields": [
                {"name": field["name"], "description": field.get("description")}
                for field in schema["fields"]
            ],
            "statuses": Counter(row["status"] for row in rows),
        } | page((row for row in rows if status in ("", row["status"])), offset, limit, q)

    def document(self, file: str) -> Row:
        if file not in self._documents:
            fix = "Give a file that /api/documents lists."
            raise BadInput(f"This batch has no document {file!r:.200}.", fix, "unknown_document")
        brief, place = self._documents[file]
        if isinstance(place, str):
            return shorten(_unwritten(self._folder.episode(place)) | brief, "text", 200_000)
        with (self._folder.path / "results.jsonl").open("rb") as results:
            results.seek(place)
            return shorten(json.loads(results.readline()) | brief, "text", 200_000)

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
                    "seed": (plan := json.loads(episode.plan_json))["segments"][-1]["seed"],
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
    def _summary_so_far(self) -> Row:
        """By the sweep's own statistics, over the episodes that have begun."""
        from hubbub.experiments.analysis import Analysis
        from hubbub.experiments.rows import Endings
        from hubbub.experiments.summary import Summary

        begun: dict[str, dict[int, Episode]] = defaultdict(dict)
        conditions, endings = {}, Endings(self._folder)
        for (name, episode), row in zip(self._current, self._episodes, strict=True):
            conditions[name] = {"name": name, "varied": episode.label.get("varied", {})}
            begun[row["condition"]][row["seed"]] = episode
        seeds = sorted({seed for own in begun.values() for seed in own})
        groups = [[endings.of(own.get(seed)) for seed in seeds] for own in begun.values()]
        analysis = Analysis(**self._folder.manifest.job.get("analysis", {}))
        summary = Summary(list(conditions.values()), groups, analysis)
        return {"conditions": summary.conditions(), "notes": summary.notes()}

    @cached_property
    def _documents(self) -> dict[str, tuple[Row, int | str]]:
        """A table's row for each file, and where the rest is: an offset, or an episode's id."""
        self._require("docs")
        if self._has("results.jsonl"):
            found: Iterator[tuple[Row, Any]] = self._written()
        else:
            found = ((_unwritten(episode), episode.id) for _, episode in self._current)
        rows = ((_brief(row), place) for row, place in found)
        return {row["file"]: (row, place) for row, place in rows}

    def _written(self) -> Iterator[tuple[Row, int]]:
        offset = 0
        with (self._folder.path / "results.jsonl").open("rb") as results:
            for line in results:
                try:
                    if line.strip():
                        yield json.loads(line), offset
                except ValueError:
                    raise damaged(self._folder.path, "results.jsonl cannot be read") from None
                offset += len(line)


def _unwritten(episode: Episode) -> Row:
    unended = {
        "status": "error",
        "reason": episode.error and episode.error["message"],
        "pending": episode.status == "paused",
    }
    return (episode.outcome or unended) | {"file": episode.label["file"], "episode": episode.id}


def _brief(row: Row) -> Row:
    """`status` is what a reader filters by, so it also tells of pending and flagged documents."""
    brief = {key: row.get(key) for key in _IN_TABLE}
    status = "pending" if row.get("pending") else "flagged" if row.get("flagged") else row["status"]
    # A name that is not valid Unicode could not come back in a URL.
    file = _SURROGATE.sub(lambda found: ascii(found[0])[1:-1], row["file"])
    return brief | {"file": file, "status": status, "flagged": row.get("flagged", [])}
