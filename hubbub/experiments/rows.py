"""A row for each episode. Nothing in it depends on the engine, the machine or an earlier kill."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from hubbub.experiments.design import Design
from hubbub.journal.added import added_to, origin_of
from hubbub.journal.reader import VALIDITY, Episode, RunFolder
from hubbub.journal.reports.naming import leaves
from hubbub.journal.ticks import WORLD_TIME

Row = dict[str, Any]

_FOLDERS = re.compile(r"(?<= at )/.*?([^/]+\.py, line)")


def last_attempts(folder: RunFolder) -> dict[str, Episode]:
    return {episode.cell: episode for episode in folder.episodes()}


def rows_of(folder: RunFolder, design: Design, kept: dict[str, Episode]) -> list[Row]:
    """For each condition in turn, a row for each seed."""
    endings = Endings(folder)
    return [
        {"condition": condition.name, "params": condition.plan.params}
        | {"model": condition.plan.segments[-1].model, "seed": seed}
        | endings.of(kept.get(cell))
        for condition, cells in zip(design.conditions, design.cells, strict=True)
        for seed, cell in zip(design.seeds, cells, strict=True)
    ]


class Endings:
    """How each of a folder's episodes stands, what it cost, and how it was scored."""

    def __init__(self, folder: RunFolder) -> None:
        self._answers = defaultdict(list)
        # Attempts that failed or were cut off are in the sweep's own usage.
        for episode, *amounts in folder.ledger_rows.last_answers():
            self._answers[episode].append(amounts)
        self._steps, self._asks = folder.tick_rows.steps(), folder.call_rows.asks()
        self._scores = added_to(folder.path)

    def of(self, episode: Episode | None) -> Row:
        if episode is None:
            return _ending(None) | _spending([]) | {"failed_share": 0.0, "scores": {}}
        payers = [*episode.label.get("answers_of", ()), episode.number]
        return (
            _ending(episode)
            | _spending([answer for number in payers for answer in self._answers[number]])
            | {"failed_share": self._failed_share(episode)}
            | {"scores": self._scores.get(origin_of(episode), {})}
        )

    def _failed_share(self, episode: Episode) -> float:
        """Of its steps or of its asks, whichever is larger. An agent may have caught the error."""
        asks, unanswered = self._asks.get(episode.number, (0, 0))
        of_asks = unanswered / max(1, asks + episode.validity["offline"])
        of_steps = episode.failures / max(1, self._steps.get(episode.number, 0))
        return min(1.0, max(of_asks, of_steps))


def _ending(episode: Episode | None) -> Row:
    row: Row = {"status": "paused"} | dict.fromkeys(("reason", "error", "digest", "outcome"))
    row |= {"ticks": 0, "failures": 0, "validity": dict.fromkeys(VALIDITY, 0), "episode": None}
    if episode is None:
        return row
    row |= {name: getattr(episode, name) for name in ("status", "ticks", "failures", "validity")}
    row["episode"] = episode.cell
    if episode.status == "finished":
        row |= {"reason": episode.reason, "digest": episode.digest, "outcome": episode.outcome}
    elif episode.status == "failed" and episode.error:
        # A traceback names folders, which differ on a worker. The journal has the whole of it.
        said = _FOLDERS.sub(r"\1", episode.error["message"].partition('\n  File "')[0])
        row |= {"reason": said, "error": episode.error | {"message": said}}
    return row


def _spending(answers: list[list[Any]]) -> Row:
    inputs, outputs, costs = ([answer[place] for answer in answers] for place in range(3))
    cost_usd = total_usd(costs)
    usage = {"calls": len(answers), "input_tokens": sum(inputs), "output_tokens": sum(outputs)}
    return {"cost_usd": cost_usd, "usage": usage | {"cost_usd": cost_usd}}


def total_usd(costs: list[Any]) -> float | None:
    """None if a model had no price."""
    return None if None in costs else round(math.fsum(costs), 10)


def metrics_of(folder: RunFolder, row: Row) -> Iterator[tuple[int, Any, str, Any]]:
    """Each value that a row's episode recorded: its tick, the world's time, its name and itself."""
    for recorded in folder.metrics(folder.episode(row["episode"]).number) if row["episode"] else ():
        tick, time = recorded.pop("tick"), recorded.pop(WORLD_TIME, None)
        for name, value in leaves(recorded):
            yield tick, time, name, value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def shallowest_first(paths: Iterable[str]) -> list[str]:
    return sorted(dict.fromkeys(paths), key=lambda path: path.count("."))
