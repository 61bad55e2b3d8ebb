"""What a run would cost, found by playing it without a model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from msgspec import msgpack

from hubbub.actors.asking.context import BYTES_PER_TOKEN
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import OPENING_STEP, FreeAsk, Notes
from hubbub.models.prices import Prices
from hubbub.models.protocol import Tokens
from hubbub.models.spec import label_of, model_of
from hubbub.runtime.checks.dry_run import rehearse
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.scenarios import ScenarioLike, find_scenario
from hubbub.runtime.result import Figures, Result
from hubbub.runtime.settings import configure
from hubbub.settings.definition import Settings
from hubbub.settings.options import Options

# The runtime counts a token for every three bytes, to be safe. English has about four.
_TERSE = 3 / 4
_SMALLEST_CACHED = 1024
_USD = ("low_usd", "high_usd", "cache_saved_usd")


@dataclass(frozen=True)
class Estimate:
    """`models` has a row for each: `model`, `calls`, `input_tokens` and `output_tokens` as they
    were played, and `low_usd` and `high_usd`, which are None if its price is unknown.

    The low figure is for answers as short as the offline ones, with prompt caching. The high one
    is for answers that all fill `max_tokens` and are remembered, with no cache hits. Neither counts
    repairs or a model's tool rounds. `denied` counts the calls of tools that write.
    `cache_saved_usd` is what the prompt cache has taken off the low figure.

    `failures` are steps that raised, and so may have asked less. The figures are then only a floor:
    `error` says so, with the code `incomplete_estimate`, and the total `high_usd` is None.
    """

    status: str
    error: Figures | None
    scenario: str
    ticks: int
    agents: int
    failures: int
    denied: int
    calls: int
    input_tokens: int
    output_tokens: int
    low_usd: float | None
    high_usd: float | None
    cache_saved_usd: float | None
    models: list[Figures]

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return asdict(self)


def estimate(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    ticks: int | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """Count the calls and tokens of a run with these settings, and price them.

    Asks get their offline answers, or else noise. Read tools run, others are denied, and no folder
    is left. It runs inline, unless an engine or a cluster is given.
    """
    if not options.get("engine") and not options.get("address"):
        options["engine"] = "inline"
    config, found = configure(options), find_scenario(scenario)
    plan = plan_for(found, params, config.segment(0, seed), ticks)
    status = _Totals(config.settings)
    with TemporaryDirectory(prefix="hubbub-estimate-") as scratch:
        result = rehearse(found.function, plan, config, Path(scratch, "run"))
        for ask in _asks(result.path):
            status.add(ask)
        error = _doubt(result)
    rows = status.rows()

    def total(name: str) -> Any:
        if error and name == "high_usd":
            return None
        values = [row[name] for row in rows]
        return None if None in values else round(sum(values), 10)

    played = result.status, error, result.scenario, result.ticks, result.agents, result.failures
    totals = map(total, ("calls", "input_tokens", "output_tokens", *_USD))
    return Estimate(*played, result.validity["degraded"], *totals, models=rows)  # type: ignore[misc]


def _doubt(result: Result) -> Figures | None:
    """Why the whole scenario was not counted, if it was not."""
    fix = "Give the command again when that is dealt with."
    if result.validity["degraded"]:
        fix = (
            'An estimate runs only tools that are marked effect="read". Mark those that only read, '
            "catch hubbub.ToolDenied around the others, "
            "or measure a short real run with --ticks and --budget-usd."
        )
    if result.error:
        return Figures(result.error, fix=fix)
    if not result.failures:
        return None
    with RunFolder(result.path) as folder:
        episode = folder.episode().number
        if not (first := folder.tick_rows.with_failures(episode, 1)):
            return None  # Tasks were cut off by --ticks, and the figures are for those ticks.
        tick = first[0]
        record = folder.tick(episode, tick)
        _, name, kind, said, _ = record.notes.failures[0]
    message = (
        f"The estimate is incomplete: {result.failures:,} of the steps raised, and what they would "
        f"have asked next is not counted. The first was {name} at tick {tick}: {kind}: {said}"
    )
    return Figures(code="incomplete_estimate", message=message, fix=fix)


def _asks(path: Path) -> Iterator[FreeAsk]:
    with RunFolder(path) as folder:
        for notes in folder.tick_rows.notes():
            yield from msgpack.decode(notes, type=Notes).asks


class _Totals:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._prices = settings, Prices(settings.prices)
        self._sums: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        # For each context: its last request's size, and how much longer its answers could be.
        self._contexts: dict[tuple[str, str], tuple[int, int]] = {}
        self._openings: defaultdict[str | None, set[int]] = defaultdict(set)

    def add(self, ask: FreeAsk) -> None:
        assert ask.estimate is not None
        model, sent, answered, longest = ask.estimate
        answered, before, slack = min(answered, longest), 0, 0
        if ask.context is not None:
            before, slack = self._contexts.get((ask.agent, ask.context), (0, 0))
            self._contexts[ask.agent, ask.context] = sent, slack + longest - answered
        cached = int(before * _TERSE) if before <= sent else 0
        low = Tokens(input=int(sent * _TERSE), output=int(answered * _TERSE))
        cached = min(low.input, max(cached, self._shared_tokens(ask)))
        cached *= cached >= _SMALLEST_CACHED
        # A conversation is written to the cache from its second ask on.
        written = low.input - cached if before and low.input >= _SMALLEST_CACHED else 0
        low = replace(low, cache_read=cached, cache_write=written)
        full = min(sent + slack, max(sent, self._settings.context_tokens))
        spec, sums = model or "", self._sums[model]
        batch = self._settings.batch_api and bool(spec) and model_of(spec).takes_batches
        sums["calls"] += 1
        sums["input_tokens"] += sent
        sums["output_tokens"] += answered
        sums["low_usd"] += self._prices.cost(spec, low, batch=batch)
        sums["cache_saved_usd"] += self._prices.saved(spec, low, batch=batch)
        sums["high_usd"] += self._prices.ceiling(
            spec, Tokens(input=full, output=longest), batch=batch
        )

    def _shared_tokens(self, ask: FreeAsk) -> int:
        """How much of its start an earlier request to the same model had too."""
        assert ask.estimate is not None
        seen = self._openings[ask.estimate[0]]
        steps = sum(1 for _ in takewhile(seen.__contains__, ask.opening))
        seen.update(ask.opening)
        return int(steps * OPENING_STEP / BYTES_PER_TOKEN * _TERSE)

    def rows(self) -> list[Figures]:
        rows = []
        for model, sums in self._sums.items():
            known = model is not None and self._prices.known(model)
            usd = {end: round(sums[end], 10) if known else None for end in _USD}
            rows.append(Figures({"model": model and label_of(model)} | sums | usd))
        return sorted(rows, key=lambda row: (-(row["high_usd"] or 0), row["model"] or ""))
