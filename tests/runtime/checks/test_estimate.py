"""An estimate plays the scenario for nothing, and brackets what the real run costs."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from support.model_server import ModelServer

from hubbub import Agent, Arbiter, ToolDenied, World, run, scenario, tool
from hubbub.runtime.checks.estimate import estimate

HAIKU = "anthropic:claude-haiku-4-5"


@tool(effect="write")
def pay() -> str:
    Path("paid").touch()
    return "paid"


class Asker(Agent):
    def __init__(self, model=None, context="main"):
        self.model, self.context = model, context

    async def step(self, turn):
        return await turn.ask("Pick a number. " * 20, int, max_tokens=100, context=self.context)


class Payer(Agent):
    async def step(self, turn):
        await turn.call(pay)


@scenario
def mixed() -> World:
    agents = {"a": Asker(), "b": Asker(), "c": Asker("deep"), "d": Asker("openai:mine")}
    return World(Arbiter(), agents, ticks=3)


@scenario
def alone(remembers: bool = True) -> World:
    return World(Arbiter(), {"a": Asker(context="main" if remembers else None)}, ticks=10)


def test_each_model_has_its_own_calls_and_price_and_none_is_called():
    with ModelServer() as server:
        found = estimate(
            mixed, model=HAIKU, models={"deep": "anthropic:claude-opus-5"}, base_url=server.url
        )

    rows = {row.model: row for row in found.models}
    assert {name: row.calls for name, row in rows.items()} == {
        "anthropic:claude-opus-5": 3,
        HAIKU: 6,
        "openai:mine": 3,
    }
    assert (found.calls, server.requests) == (12, [])
    assert 0 < rows[HAIKU].low_usd < rows[HAIKU].high_usd
    assert rows["openai:mine"].high_usd is found.high_usd is None


def test_the_range_holds_the_cost_of_the_real_run():
    found = estimate("town", model=HAIKU, ticks=4)
    with ModelServer() as server:
        real = run("town", model=HAIKU, ticks=4, base_url=server.url, engine="inline")

    assert found.calls == real.usage.calls == 32
    assert found.low_usd < real.usage.cost_usd < found.high_usd


def test_the_high_figure_is_for_answers_that_fill_their_limit_and_are_remembered():
    priced = {"model": "openai:mine", "prices": {"mine": [1, 10]}}

    once = estimate(alone, {"remembers": False}, **priced)
    kept = estimate(alone, **priced)

    # At worst, all input is billed as a write to the prompt cache.
    assert once.high_usd == pytest.approx((1.25 * once.input_tokens + 10 * 10 * 100) / 1e6)
    assert kept.input_tokens > 3 * once.input_tokens
    # The nine answers before the last are sent again 45 times in all.
    assert kept.high_usd > (kept.input_tokens + 45 * 80 + 10 * 10 * 100) / 1e6


def test_message_batches_halve_the_price():
    full, half = (estimate(alone, model=HAIKU, batch_api=batch) for batch in (False, True))

    assert half.high_usd == pytest.approx(full.high_usd / 2)


def test_it_needs_no_model_key_budget_or_person(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    assert estimate(alone).models[0].model is None
    assert estimate(alone, model="openai:unpriced", budget_usd=0).calls == 10
    assert estimate(alone, model=HAIKU, play="a").high_usd == 0


def test_no_tool_writes_and_no_folder_is_left(monkeypatch):
    @scenario
    def paying() -> World:
        class Strict(Arbiter):
            def resolve(self, tick):
                assert tick.failures["p"].type == ToolDenied.__name__

        return World(Strict(), {"p": Payer()}, ticks=2)

    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())

    found = estimate(paying, allow_destructive=True, read_only_tools=False)

    assert (found.status, found.failures, os.listdir()) == ("finished", 2, [])


@pytest.mark.parametrize("careful", [False, True])
def test_a_step_that_ends_at_a_denied_write_is_not_passed_off_as_free(careful):
    class Buyer(Asker):
        async def step(self, turn):
            with suppress(ToolDenied if careful else ()):
                await turn.call(pay)
            return await super().step(turn)

    @scenario
    def buying() -> World:
        return World(Arbiter(), {"b": Buyer()}, ticks=2)

    found = estimate(buying, model=HAIKU)

    assert (found.denied, found.calls) == (2, 2 * careful)
    if careful:
        assert found.error is None and found.high_usd > 0
    else:
        assert (found.error.code, found.high_usd) == ("incomplete_estimate", None)
        assert "b at tick 0: ToolDenied" in found.error.message and "catch" in found.error.fix


def test_a_dollar_covers_the_town_on_the_agent_sdk():
    found = estimate("town", model="claude-haiku-5-5")

    assert found.calls == 96 and found.high_usd < 0.5
