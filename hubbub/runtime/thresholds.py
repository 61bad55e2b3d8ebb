"""The figures that an alert can watch, and the check of the thresholds that a user gives."""

from collections.abc import Mapping
from difflib import get_close_matches

from hubbub.errors import BadInput

WORDING = {
    "latency_s": "Model calls take {value:.3g} s on average, above {threshold:g} s.",
    "error_rate": "{value:.0%} of model calls fail, above {threshold:.0%}.",
    "cache_hit_rate": "{value:.0%} of input tokens come from the cache, below {threshold:.0%}.",
    "cost_usd": "The run has spent ${value:.4f}, above ${threshold:g}.",
}


def check_alerts(thresholds: Mapping[str, float]) -> None:
    for name, threshold in thresholds.items():
        if name not in WORDING:
            near = get_close_matches(name, WORDING, n=1, cutoff=0.5)
            guess = f"Did you mean {near[0]!r}? " if near else ""
            fix = f"{guess}The alerts are: {', '.join(WORDING)}."
            raise BadInput(f"There is no alert {name!r:.80}.", fix, "bad_setting")
        is_rate = name.endswith("_rate")
        if threshold < 0 or (is_rate and threshold > 1):
            fix = "Give a share from 0 to 1, such as 0.2." if is_rate else "Give 0 or more."
            raise BadInput(f"The alert {name} cannot be {threshold:g}.", fix, "bad_setting")
