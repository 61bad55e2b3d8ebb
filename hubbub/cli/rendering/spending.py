"""What a folder has used, in words."""

from collections.abc import Mapping
from typing import Any

from hubbub.cli.rendering.output import cost_of, counted, money

PACED_BY = {
    "provider": "the provider's limit",
    "budget": "the budget",
    "limits": "your --concurrency, --rpm or --tpm",
    "slowest_call": "the slowest call",
    "hubbub": "Hubbub and the scenario's code",
}


def spent(usage: Mapping[str, Any]) -> str:
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    price = cost_of(usage) + " (see --price)" * ("unpriced_calls" in usage)
    said = f"{counted(usage['calls'], 'call')}, {tokens}, {price}"
    if usage["unconfirmed_usd"]:
        said += f", and up to {money(usage['unconfirmed_usd'])} unconfirmed"
    return "; ".join([said, *from_cache(usage), *climbed(usage)])


def from_cache(usage: Mapping[str, Any]) -> list[str]:
    """A line on what the prompt cache did, if it was used."""
    if "cache_read_tokens" not in usage:
        return []
    share, usd = (
        usage["cache_read_tokens"] / max(1, usage["input_tokens"]),
        usage["cache_saved_usd"],
    )
    said = f"{share:.0%} of the input came from the prompt cache"
    if usd < 0:
        return [f"{said}, and writing to it cost {money(-usd)} more than it saved"]
    return [f"{said}, which saved {money(usd)}" if usd else said]


def climbed(usage: Mapping[str, Any]) -> list[str]:
    """A line on the ladders of models, if any ask had one."""
    if not (ladder := usage.get("ladder")):
        return []
    said = f"{ladder['went_up']:,} of {counted(ladder['asks'], 'ask')} went up the ladder"
    if (usd := ladder["saved_usd"]) is not None:
        said += f", which {'saved' if usd >= 0 else 'lost'} about {money(abs(usd))}"
    return [said]


def paced(timing: Mapping[str, Any]) -> list[str]:
    """A line on what set the pace, unless the run was too short to tell."""
    seconds = timing.get("paced_s", {})
    if (total := sum(seconds.values())) < 1:
        return []
    shares = [f"{PACED_BY[name]} {s / total:.0%}" for name, s in seconds.items() if s >= total / 20]
    return [f"set by {', '.join(shares)}"]
