"""A row for each episode. Nothing in it depends on the engine, the machine or an earlier kill."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from hubbub.experiments.design import Design
from hubbub.journal.reader import VALIDITY, Episode, RunFolder

Row = dict[str, Any]

MAX_COLUMNS = 1000

_FOLDERS = re.compile(r"(?<= at )/.*?([^/]+\.py, line)")


def last_attempts(folder: RunFolder) -> dict[str, Episode]:
    return {episode.cell: episode for episode in folder.episodes()}


def rows_of(folder: RunFolder, design: Design, kept: dict[str, Episode]) -> list[list[Row]]:
    """For each condition, a row for each seed."""
    answers = defaultdict(list)
    # Attempts that failed or were cut off are in the sweep's own usage.
    for episode, *amounts in folder.ledger_rows.last_answers():
        answers[episode].append(amounts)
    return [
        [
            {"condition": condition.name, "params": condition.plan.params}
            | {"model": condition.plan.segments[-1].model, "seed": seed}
            | _ending(kept.get(cell))
            | _spending(answers[kept[cell].number] if cell in kept else [])
            for seed, cell in zip(design.seeds, cells, strict=True)
        ]
        for condition, cells in zip(design.conditions, design.cells, strict=True)
    ]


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


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value under its path, such as `scores.Bully` or `sizes.0`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            step = str(key)
            if not step or "." in step or '"' in step:
                step = json.dumps(step, ensure_ascii=False)
            yield from leaves(item, f"{path}.{step}" if path else step)
    elif value is not None:
        yield path or "outcome", value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def shallowest_first(paths: Iterable[str]) -> list[str]:
    return sorted(dict.fromkeys(paths), key=lambda path: path.count("."))
