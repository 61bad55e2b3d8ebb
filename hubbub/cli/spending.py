"""What a folder has used, in words."""

from collections.abc import Mapping
from typing import Any

from hubbub.cli.output import counted, money


def spent(usage: Mapping[str, Any]) -> str:
    """Tokens of a model with no price are not called free."""
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    unpriced = usage["input_tokens"] and not usage["cost_usd"]
    price = "at no known price (see --price)" if unpriced else money(usage["cost_usd"])
    said = f"{counted(usage['calls'], 'call')}, {tokens}, {price}"
    if usage["unconfirmed_usd"]:
        said += f", and up to {money(usage['unconfirmed_usd'])} unconfirmed"
    return said
