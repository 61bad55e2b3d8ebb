"""What tokens cost, in US dollars."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple

from hubbub.errors import BadInput
from hubbub.models.protocol import Tokens

_FREE = ("human", "offline", "random")
_CACHE_WRITE = 1.25  # Anthropic's surcharge on input that it keeps for five minutes

# Ids that genai-prices lacks, at the Claude CLI's prices. A cache read is a tenth of the input.
_MISSING = {
    "claude-sonnet-5-6": (2, 10, 0.2, 2.5),
    "claude-opus-5-6": (4, 20, 0.4, 5),
    "claude-mythos-5-1": (10, 50, 1, 12.5),
    "claude-mythos-5": (10, 50, 1, 12.5),
}


class _Rate(NamedTuple):
    """USD per million tokens, for a prompt of more than `above` tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float


class Prices:
    """Prices from genai-prices' bundled table, with the user's own before them.

    `overrides` maps a spec or a model's name to USD per million tokens: input, output and,
    optionally, cache read and cache write.
    """

    def __init__(self, overrides: Mapping[str, Sequence[float]] = MappingProxyType({})) -> None:
        self._overrides = {name: _checked(name, prices) for name, prices in overrides.items()}
        self._found: dict[str, tuple[_Rate, ...]] = {}

    def known(self, spec: str) -> bool:
        """Whether a cap can be held on this model. The free ones are known."""
        return bool(self._rates(spec))

    def cost(self, spec: str, tokens: Tokens, *, batch: bool = False) -> float:
        """What an exchange cost; 0.0 for a model with no price."""
        for rate in reversed(self._rates(spec)):
            if tokens.input > rate.above:
                fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
                total = fresh * rate.input + tokens.output * rate.output
                total += tokens.cache_read * rate.cache_read + tokens.cache_write * rate.cache_write
                return total / (2e6 if batch else 1e6)
        return 0.0

    def ceiling(self, spec: str, tokens: Tokens, *, batch: bool = False) -> float:
        """The most that an exchange of up to this many tokens can cost."""
        totals = (
            tokens.input * max(rate.input, rate.cache_read, rate.cache_write)
            + tokens.output * rate.output
            for rate in self._rates(spec)
            if tokens.input > rate.above
        )
        return max(totals, default=0.0) / (2e6 if batch else 1e6)

    def _rates(self, spec: str) -> tuple[_Rate, ...]:
        if spec not in self._found:
            self._found[spec] = self._look_up(spec)
        return self._found[spec]

    def _look_up(self, spec: str) -> tuple[_Rate, ...]:
        if spec in _FREE:
            return (_Rate(-1, 0, 0, 0, 0),)
        vendor, _, name = spec.partition(":")
        if spec.startswith("claude-"):
            vendor, name = "anthropic", spec.removesuffix("[1m]")
        given = self._overrides.get(spec) or self._overrides.get(name) or _MISSING.get(name)
        if given:
            surcharge = _CACHE_WRITE if vendor == "anthropic" else 1
            defaults = (*given[:2], given[0], given[0] * surcharge)
            return (_Rate(-1, *given, *defaults[len(given) :]),)
        return _published(vendor, name) if vendor in ("anthropic", "openai") else ()


def _checked(name: str, prices: Sequence[float]) -> tuple[float, ...]:
    if not (
        isinstance(prices, list | tuple)
        and 2 <= len(prices) <= 4
        and all(isinstance(p, int | float) and math.isfinite(p) and p >= 0 for p in prices)
    ):
        raise BadInput(
            f"The price of {name!r} is {prices!r}.",
            "Give two to four numbers, in USD per million tokens and none below zero: "
            "input, output, cache read, cache write.",
        )
    return tuple(map(float, prices))


@cache
def _published(vendor: str, name: str) -> tuple[_Rate, ...]:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(input_tokens=1), name, provider_id=vendor)
    except LookupError:
        return ()
    table = found.model.get_prices(datetime.now(UTC))
    if table.input_mtok is None or table.output_mtok is None:
        return ()
    columns: list[Any] = [table.input_mtok, table.output_mtok]
    columns += [table.cache_read_mtok or columns[0], table.cache_write_mtok or columns[0]]
    starts = {tier.start for column in columns for tier in getattr(column, "tiers", ())}
    return tuple(
        _Rate(start, *(_price_above(start, column) for column in columns))
        for start in sorted({-1, *starts})
    )


def _price_above(start: int, column: Any) -> float:
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(column, "base", column))
