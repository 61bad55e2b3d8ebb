"""What a folder has used, in words."""

from collections.abc import Mapping
from typing import Any

from hubbub.cli.rendering.output import cost_of, counted, money


def spent(usage: Mapping[str, Any]) -> str:
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    price = cost_of(usage) + " (see --price)" * ("unpriced_calls" in usage)
    said = f"{counted(usage['calls'], 'call')}, {tokens}, {price}"
    if usage["unconfirmed_usd"]:
        said += f", and up to {money(usage['unconfirmed_usd'])} unconfirmed"
    return said
