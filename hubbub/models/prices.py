"""What tokens cost, in US dollars."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple

from hubbub.errors import BadInput
from hubbub.models.protocol import Tokens
from hubbub.models.spec import FREE_SPECS, Model, checked_price, model_of

_CACHE_WRITE = 1.25  # Anthropic's and OpenAI's surcharge on input that they keep

# Ids that genai-prices lacks, at the Claude CLI's prices. A cache read is a tenth of the input.
_MISSING = {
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
    optionally, cache read and cache write. It goes before a `Model`'s own price.
    """

    def __init__(self, overrides: Mapping[str, Sequence[float]] = MappingProxyType({})) -> None:
        self._overrides = {name: checked_price(name, it) for name, it in overrides.items()}
        self._labelled: dict[str, Model] = {}
        self._found: dict[str, tuple[_Rate, ...]] = {}

    def add(self, label: str, model: Model) -> None:
        """From now on, `label` stands for this model."""
        self._labelled[label] = model
        self._found.pop(label, None)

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

    def saved(self, spec: str, tokens: Tokens, *, batch: bool = False) -> float:
        """What the prompt cache took off an exchange's cost. Writing to it makes this negative."""
        if not tokens.cache_read and not tokens.cache_write:
            return 0.0
        plain = Tokens(tokens.input, tokens.output)
        return self.cost(spec, plain, batch=batch) - self.cost(spec, tokens, batch=batch)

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
        if spec in FREE_SPECS or spec.startswith("onnx:"):
            return (_Rate(-1, 0, 0, 0, 0),)
        try:
            model = self._labelled.get(spec) or model_of(spec)
        except BadInput:  # The name of a model that an earlier command used.
            return _given(self._overrides.get(spec), _CACHE_WRITE)
        names = spec, model.label, model.spec, model.served_as
        given = next((self._overrides[it] for it in names if it in self._overrides), model.price)
        if model.provider is None:
            return _given(given, 1)
        return (
            _given(given, _CACHE_WRITE)
            or _published(model.provider.vendor, model.served_as)
            or _given(_MISSING.get(model.served_as), _CACHE_WRITE)
        )


def _given(prices: Sequence[float] | None, surcharge: float) -> tuple[_Rate, ...]:
    if not prices:
        return ()
    defaults = (*prices[:2], prices[0], prices[0] * surcharge)
    return (_Rate(-1, *prices, *defaults[len(prices) :]),)


@cache
def _published(vendor: str, name: str) -> tuple[_Rate, ...]:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(input_tokens=1), name, provider_id=vendor)
    except LookupError:
        return ()
    # Some providers are cheaper at night, and a run may last until the morning.
    hours = (datetime.now(UTC) + timedelta(hours=hour) for hour in range(24))
    tables = map(found.model.get_prices, hours)
    table = max(tables, key=lambda it: _price_above(-1, it.output_mtok or 0))
    # An embedding model writes no tokens, and so has no price for them.
    if table.input_mtok is None or (table.output_mtok is None and "embed" not in name):
        return ()
    columns: list[Any] = [table.input_mtok, table.output_mtok or 0]
    columns += [table.cache_read_mtok or columns[0], table.cache_write_mtok or columns[0]]
    starts = {tier.start for column in columns for tier in getattr(column, "tiers", ())}
    return tuple(
        _Rate(start, *(_price_above(start, column) for column in columns))
        for start in sorted({-1, *starts})
    )


def _price_above(start: int, column: Any) -> float:
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(column, "base", column))
