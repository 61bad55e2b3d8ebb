"""What a run gives back."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from hubbub.journal.reader import CACHE_USAGE, Episode, RunFolder
from hubbub.journal.reports.naming import leaves
from hubbub.journal.reports.showing import Showing, html_page

USAGE = ("calls", "replayed", "input_tokens", "output_tokens", "cost_usd", "unconfirmed_usd")

# Up to this many ticks, a result holds its metrics even if its folder is deleted.
_EAGER_TICKS = 5000
_SHOWN_VALUES = 30


class Figures(dict[str, Any]):
    """A dict whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True)
class Result(Showing):
    """`status` is finished, paused or failed. `reason` is what `stop` was given.

    `error` has a `code`, a `message` and a `fix`. `usage` covers the folder's whole life, and its
    `replayed` this command alone. `episode` is set for one of a batch, and `reuse` with `reuse=`.
    """

    status: str
    reason: str | None
    error: Figures | None
    scenario: str
    seed: int
    ticks: int
    agents: int
    digest: str | None
    outcome: Any
    failures: int
    path: Path
    usage: Figures
    validity: Figures
    timing: Figures
    episode: str | None = None
    reuse: Figures | None = None
    params: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        """A row for each tick that recorded any, such as `{"tick": 0, "stock": 100}`."""
        with RunFolder(self.path) as folder:
            return folder.metrics(folder.episode(self.episode).number)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        data = {item.name: getattr(self, item.name) for item in fields(self)}
        absent = ["params", *(name for name in ("episode", "reuse") if data[name] is None)]
        return {k: v for k, v in data.items() if k not in absent} | {"path": str(self.path)}

    @property
    def _only_episode(self) -> str | None:
        return self.episode

    def _repr_html_(self) -> str:
        values = list(leaves(self.outcome))
        cost = "unpriced" if self.usage.get("unpriced_calls") else f"${self.usage['cost_usd']:.4f}"
        counts = {"ticks": self.ticks, "agents": self.agents, "failures": self.failures}
        health = counts | self.validity | {"calls": self.usage["calls"], "cost": cost}
        blocks: list[Any] = [[("outcome", "value"), *values[:_SHOWN_VALUES]]] if values else []
        notes = [f"{self.error['message']} {self.error['fix']}"] if self.error else []
        if len(values) > _SHOWN_VALUES:
            notes.append(f'table("outcomes") has all {len(values):,} values.')
        title = f"{self.scenario}, seed {self.seed}: {self.status}, in {self.path}"
        return html_page(title, [*blocks, [list(health), list(health.values())]], notes)


def usage_of(folder: RunFolder, episode: int | None = None, replayed: int = 0) -> Figures:
    usage = folder.usage(episode) | {"replayed": replayed}
    figures = Figures(
        {name: usage[name] for name in (*USAGE, *CACHE_USAGE, "unpriced_calls") if name in usage}
    )
    if ladders := folder.call_rows.ladders(episode):
        figures["ladder"] = Figures(ladders)
    return figures


def result_of(folder: RunFolder, episode: Episode, replayed: int = 0, **changes: Any) -> Result:
    """An episode as its folder has it. `changes` are what one command knows better."""
    error, plan = changes.pop("error", episode.error), episode.plan
    known: dict[str, Any] = {name: getattr(episode, name) for name in _AS_KEPT} | {
        "error": error and Figures(error),
        "scenario": plan.scenario,
        "seed": plan.segments[-1].seed,
        "path": folder.path,
        "usage": usage_of(folder, episode.number, replayed),
        "validity": Figures(episode.validity),
        "timing": Figures(episode.timing),
        "episode": None if folder.manifest.kind == "run" else episode.id,
        "params": plan.params,
    }
    result = Result(**known | changes)
    if episode.ticks <= _EAGER_TICKS and result.episode is None:
        vars(result)["metrics"] = folder.metrics(episode.number)
    return result


_AS_KEPT = ("status", "reason", "ticks", "agents", "digest", "outcome", "failures")
