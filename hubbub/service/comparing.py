"""How the versions of a set-up compare on errors, flags, accuracy and cost."""

import math
from typing import Any

from hubbub.experiments.intervals import MeanEstimate, of_mean, of_share
from hubbub.service.database.setups import Record


def summary(record: Record) -> dict[str, Any]:
    counts = {"jobs": record.jobs, "failed_jobs": record.failed_jobs, "rows": len(record.failed)}
    rates = {name: estimate._asdict() for name, estimate in _estimates(record).items()}
    return counts | rates | {"cost_usd": record.cost_usd, "cost_usd_per_row": _per_row(record)}


def difference(trial: Record, live: Record) -> dict[str, Any]:
    """The trial's figures less the live version's."""
    before, after = _estimates(live), _estimates(trial)
    old, new = _per_row(live), _per_row(trial)
    cost = None if old is None or new is None else new - old
    return {name: _less(after[name], before[name]) for name in after} | {"cost_usd_per_row": cost}


def _estimates(record: Record) -> dict[str, MeanEstimate]:
    # A t interval on values that are all the same would have no width.
    shares = set(record.accuracy) <= {0.0, 1.0}
    return {
        "errors": of_share(record.failed),
        "flags": of_share(record.flagged),
        "accuracy": (of_share if shares else of_mean)(record.accuracy),
    }


def _per_row(record: Record) -> float | None:
    known = record.cost_usd is not None and record.failed
    return (record.cost_usd or 0.0) / len(record.failed) if known else None


def _less(a: MeanEstimate, b: MeanEstimate) -> dict[str, float | None]:
    """Newcombe's interval for independent samples, which combines the ends of their own."""
    if a.mean is None or b.mean is None:
        return dict.fromkeys(("mean", "low", "high"))
    mean = a.mean - b.mean
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return {"mean": mean, "low": None, "high": None}
    return {
        "mean": mean,
        "low": mean - math.hypot(a.mean - a.low, b.high - b.mean),
        "high": mean + math.hypot(a.high - a.mean, b.mean - b.low),
    }
