"""Warns when a figure passes its threshold. An alert never stops a run."""

from collections import deque
from collections.abc import Callable, Mapping
from math import inf
from statistics import fmean

from hubbub.journal.events import Event
from hubbub.runtime.thresholds import WORDING, check_alerts

# Rates are taken over the latest calls, and not before there are a few.
WINDOW = 20
FEWEST = 5
# A figure that hovers around its threshold is told of no more often than this.
QUIET_S = 60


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
            message = WORDING[name].format(value=value, threshold=threshold)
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
