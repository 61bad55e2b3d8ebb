"""What a reply is charged."""

from dataclasses import replace
from typing import Any, NamedTuple

from hubbub.models.protocol import Miscount, Reply, Tokens

# A proxy may add to a prompt, but not more than any model's window holds.
_ABSURD_EXCESS = 2_000_000


class Counts(NamedTuple):
    """A server's figures as it gave them, which may be anything."""

    input: Any = None
    output: Any = None
    cache_read: Any = None
    cache_write: Any = None
    reasoning: Any = None
    total: Any = None


def charge(counts: Counts, worst: Tokens) -> tuple[Tokens, Miscount]:
    """The largest reading that the figures allow. What they do not give is the worst case."""
    most = worst.input + worst.output + _ABSURD_EXCESS
    given = [_whole(count) for count in counts]
    is_absurd = any(count > most for count in given)
    sent, written, read, stored, reasoning, total = (0 if n > most else n for n in given)
    if read + stored > sent:  # This server counts the cache beside the input.
        sent += read + stored
    unknown = not (sent and written)
    if written:
        written += reasoning if reasoning > written else 0
    else:
        written = worst.output
    sent = sent or worst.input
    tokens = Tokens(sent, max(written, total - sent), read, stored)
    return tokens, "absurd" if is_absurd else "missing" if unknown else ""


def chat_counts(usage: object) -> Counts:
    """From a chat completion's `usage`, under each name that servers use."""
    top = _table(usage)
    prompt = _table(top.get("prompt_tokens_details"))
    reasoning = _table(top.get("completion_tokens_details")).get("reasoning_tokens")
    return Counts(
        top.get("prompt_tokens"),
        top.get("completion_tokens"),
        prompt.get("cached_tokens")
        or top.get("prompt_cache_hit_tokens")
        or top.get("cache_read_input_tokens"),
        prompt.get("cache_write_tokens") or top.get("cache_creation_input_tokens"),
        reasoning or top.get("reasoning_tokens"),
        top.get("total_tokens"),
    )


def messages_counts(usage: object) -> Counts:
    """From the Messages API's `usage`, which counts the cache beside the input."""
    top = _table(usage)
    names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    fresh, read, stored = (_whole(top.get(name)) for name in names)
    return Counts(fresh + read + stored, top.get("output_tokens"), read, stored)


def charged(reply: Reply, counts: Counts, worst: Tokens) -> Reply:
    tokens, miscount = charge(counts, worst)
    return replace(reply, tokens=tokens, miscount=miscount)


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _whole(count: object) -> int:
    """Zero for what is no count."""
    if isinstance(count, str) and count.isdecimal() and len(count) < 30:
        return int(count)
    if isinstance(count, bool) or not isinstance(count, int | float) or not count > 0:
        return 0
    return int(min(count, 1 << 62))
