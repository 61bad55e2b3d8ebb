"""Ranks what is worth improving, over any number of past runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.turns import bounds

Row = dict[str, Any]

# A fork's shared ticks are its parent's, and would count twice.
_OWN_CALLS = "FROM calls WHERE source = 'live'"
_PHASES = """
    SELECT 'phase', phase, count(*), total(seconds), max(seconds) FROM ticks
    JOIN (SELECT number, coalesce(json_extract(plan, '$.parent.tick'), 0) AS first FROM episodes)
    ON number = episode WHERE tick >= first GROUP BY phase
"""
_CALLS = f"SELECT kind, name, count(*), total(seconds), max(seconds) {_OWN_CALLS} GROUP BY 1, 2"
_ASKS = f"""
    SELECT form, count(*), sum(invalid > 0), sum(invalid) FROM (
        SELECT form, count(invalid) AS invalid {_OWN_CALLS} AND kind = 'model'
        GROUP BY episode, tick, agent, number
    ) GROUP BY form
"""
_COMPLAINTS = f"SELECT form, invalid, count(*) {_OWN_CALLS} AND invalid NOT NULL GROUP BY 1, 2"
_TOOLS = f"SELECT name, count(*), count(fault) {_OWN_CALLS} AND kind = 'tool' GROUP BY name"


def insights(*folders: str | PathLike[str], limit: int | None = 10) -> dict[str, Any]:
    """The costliest agents, slowest stages, most repaired schemas and most failing tools.

    A folder that holds runs, such as `runs/`, stands for them all. Rows of one name add up.
    """
    paths = list({path.resolve(): path for it in folders for path in _runs_in(it)}.values())
    if not paths:
        raise BadInput("No run was given.", "Give the folder of one or more.")
    top, totals = slice(*bounds(0, limit)), _Totals()
    for path in paths:
        with RunFolder(path) as folder:
            totals.add(folder)
    return {
        "runs": list(map(str, paths)),
        "cost_usd": round(totals.cost_usd, 10),
        **({"unpriced_calls": totals.unpriced_calls} if totals.unpriced_calls else {}),
        "costliest_agents": totals.costliest_agents()[top],
        "slowest_stages": totals.slowest_stages()[top],
        "repaired_schemas": totals.repaired_schemas()[top],
        "failing_tools": totals.failing_tools()[top],
    }


def _runs_in(folder: str | PathLike[str]) -> Iterator[Path]:
    path = Path(folder).expanduser()
    inside = [] if (path / "manifest.json").exists() else sorted(path.glob("*/journal.db"))
    return iter([found.parent for found in inside] or [path])


class _Totals:
    def __init__(self) -> None:
        self.cost_usd, self.unpriced_calls = 0.0, 0
        self._agents: dict[str, Counter[str]] = defaultdict(Counter)
        self._stages: dict[tuple[str, str | None], list[Any]] = defaultdict(lambda: [0, 0.0, 0.0])
        self._schemas: dict[str, Counter[str]] = defaultdict(Counter)
        self._complaints: dict[str, Counter[str]] = defaultdict(Counter)
        self._tools: dict[str, Counter[str]] = defaultdict(Counter)
        self._faults: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, folder: RunFolder) -> None:
        for row in folder.usage_by("agent"):
            self._agents[row.pop("agent")].update(row)
            self.cost_usd += row["cost_usd"]
            self.unpriced_calls += row.get("unpriced_calls", 0)
        for kind, name, count, seconds, longest in folder.query(f"{_PHASES} UNION ALL {_CALLS}"):
            stage = self._stages[kind, name]
            stage[:] = stage[0] + count, stage[1] + seconds, max(stage[2], longest)
        for form, asks, repaired, invalid in folder.query(_ASKS):
            self._schemas[form].update(asks=asks, repaired=repaired, invalid_answers=invalid)
        for form, complaint, count in folder.query(_COMPLAINTS):
            self._complaints[form][complaint] += count
        for name, calls, failed in folder.query(_TOOLS):
            self._tools[name].update(calls=calls, failed=failed)
        for call in folder.calls("source = 'live' AND kind = 'tool' AND fault NOT NULL"):
            self._faults[call["name"]][call["result"]["message"]] += 1

    def costliest_agents(self) -> list[Row]:
        """Where models have no price, tokens decide."""
        rows: list[Row] = [
            {"agent": name}
            | {field: round(amount, 10) for field, amount in usage.items()}
            | {"share": usage["cost_usd"] / self.cost_usd if self.cost_usd else None}
            for name, usage in self._agents.items()
        ]
        return sorted(rows, key=lambda r: (-r["cost_usd"], -r["input_tokens"] - r["output_tokens"]))

    def slowest_stages(self) -> list[Row]:
        """Calls overlap each other and their ticks, so the seconds do not add up to a run's."""
        rows: list[Row] = [
            {"kind": kind, "name": name, "count": count, "seconds": round(seconds, 6)}
            | {"mean_s": round(seconds / count, 6), "max_s": round(longest, 6)}
            for (kind, name), (count, seconds, longest) in self._stages.items()
        ]
        return sorted(rows, key=lambda row: -row["seconds"])

    def repaired_schemas(self) -> list[Row]:
        """`repaired` counts the asks with an invalid answer, whether or not a repair worked."""
        rows: list[Row] = [
            {"schema": name, **counts, "rate": counts["repaired"] / counts["asks"]}
            | {"commonest": self._complaints[name].most_common(1)[0][0]}
            for name, counts in self._schemas.items()
            if self._complaints[name]
        ]
        return sorted(rows, key=lambda row: (-row["repaired"], -row["rate"]))

    def failing_tools(self) -> list[Row]:
        rows: list[Row] = [
            {"tool": name, **counts, "rate": counts["failed"] / counts["calls"]}
            | {"commonest": self._faults[name].most_common(1)[0][0]}
            for name, counts in self._tools.items()
            if self._faults[name]
        ]
        return sorted(rows, key=lambda row: (-row["failed"], -row["rate"]))
