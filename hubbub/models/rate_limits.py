"""What a server's headers say about its rate limits."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Measure = Literal["requests", "input_tokens", "output_tokens", "tokens"]


class RateLimit(NamedTuple):
    """How much of one measure a server allows each minute, and how much is left right now."""

    measure: Measure
    per_minute: int
    remaining: int


# Anthropic's `tokens` headers are left out, since they repeat the tighter of its two token limits.
_HEADERS: dict[str, Measure] = {
    "anthropic-ratelimit-requests-limit": "requests",
    "anthropic-ratelimit-input-tokens-limit": "input_tokens",
    "anthropic-ratelimit-output-tokens-limit": "output_tokens",
    "x-ratelimit-limit-requests": "requests",
    "x-ratelimit-limit-tokens": "tokens",
}


def read_limits(headers: Mapping[str, str]) -> tuple[RateLimit, ...]:
    """The limits in Anthropic's or OpenAI's form. One that is not two counts is passed over."""
    found = []
    for name, measure in _HEADERS.items():
        if (limit := headers.get(name)) is not None:
            remaining = headers.get(name.replace("-limit", "-remaining"), "")
            if _is_count(limit) and _is_count(remaining) and int(limit):
                found.append(RateLimit(measure, int(limit), int(remaining)))
    return tuple(found)


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 16
