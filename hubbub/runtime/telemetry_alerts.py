"""Warns when a figure passes its threshold. An alert never stops a run."""

from collections import deque
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from math import inf
from statistics import fmean

from hubbub.errors import BadInput
from hubbub.journal.events import Event

# Rates are taken over the latest calls, and not before there are a few.
WINDOW = 20
FEWEST = 5
# A figure that hovers around its threshold is told of no more often than this.
QUIET_S = 60

_WORDING = {
    "latency_s": "Model calls take {value:.3g} s on average, above {threshold:g} s.",
    "error_rate": "{value:.0%} of model calls fail, above {threshold:.0%}.",
    "cache_hit_rate": "{value:.0%} of input tokens come from the cache, below {threshold:.0%}.",
    "cost_usd": "The run has spent ${value:.4f}, above ${threshold:g}.",
}


def check_alerts(thresholds: Mapping[str, float]) -> None:
    for name, threshold in thresholds.items():
        if name not in _WORDING:
            near = get_close_matches(name, _WORDING, n=1, cutoff=0.5)
            guess = f"Did you mean {near[0]!r}? " if near else ""
            fix = f"{guess}The alerts are: {', '.join(_WORDING)}."
            raise BadInput(f"There is no alert {name!r:.80}.", fix, "bad_setting")
        is_rate = name.endswith("_rate")
        if threshold < 0 or (is_rate and threshold > 1):
            fix = "Give a share from 0 to 1, such as 0.2." if is_rate else "Give 0 or more."
            raise BadInput(f"The alert {name} cannot be {threshold:g}.", fix, "bad_setting")


class Alerts:
    """A listener. It warns as a figure crosses its threshold, not for as long as it stays there."""

    def __init__(self, thresholds: Mapping[str, float], warn: Callable[..., None]) -> None:
        check_alerts(thresholds)
        self._thresholds, self._warn = thresholds, warn
        self._answers: deque[Event] = deque(maxlen=WINDOW)
        self._failed: deque[bool] = deque(maxlen=WINDOW)
        self._raised: set[str] = set()
        self._told: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        figures: dict[str, float] = {}
        if event["type"] == "progress":
            figures["cost_usd"] = event["cost_usd"]
        elif is_answer(event) or is_failed_attempt(event):
            self._failed.append(is_failed_attempt(event))
            if len(self._failed) >= FEWEST:
                figures["error_rate"] = fmean(self._failed)
        if is_answer(event):
            answers = self._answers
            answers.append(event)
            figures["latency_s"] = fmean(it["latency_s"] for it in answers)
            if len(answers) >= FEWEST and (tokens := sum(it["input_tokens"] for it in answers)):
                figures["cache_hit_rate"] = sum(it["cache_read_tokens"] for it in answers) / tokens
        for name, value in figures.items():
            if name in self._thresholds:
                self._judge(name, value, event["time"])

    def _judge(self, name: str, value: float, now: float) -> None:
        threshold = self._thresholds[name]
        if not (value < threshold if name == "cache_hit_rate" else value > threshold):
            self._raised.discard(name)
        elif name not in self._raised and now - self._told.get(name, -inf) >= QUIET_S:
            self._raised.add(name)
            self._told[name] = now
            message = _WORDING[name].format(value=value, threshold=threshold)
            self._warn(message, alert=name, value=value, threshold=threshold)


def is_answer(event: Event) -> bool:
    """Whether a model has just answered: not a person, and not an earlier run."""
    return (
        event["type"] == "trace_span"
        and (event["kind"], event["status"], event.get("source")) == ("model", "ok", "live")
        and event["name"] != "human"
    )


def is_failed_attempt(event: Event) -> bool:
    return event["type"] == "error" and "model" in event
