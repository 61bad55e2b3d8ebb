"""Models with settings of their own, in sweeps."""

import json
from pathlib import Path

import pytest
from support.model_server import ModelServer
from support.worlds_that_ask import API

from hubbub import Agent, Arbiter, Model, ModelError, World, scenario, sweep

OPTIONS = {"engine": "inline", "plots": False, "out": "out"}


class Speaker(Agent):
    model = "deep"

    async def step(self, turn):
        try:
            self.said = await turn.ask("Speak.", choices=[1, 2])
        except ModelError:
            self.said = 0

    def outcome(self):
        return self.said


@scenario
def speech():
    return World(Arbiter(), {"ada": Speaker()}, ticks=1)


@pytest.mark.parametrize("key", ["model", "deep", "models.deep", "models"])
def test_a_model_or_a_tier_varies_by_name_and_a_new_price_buys_nothing_again(key):
    def go(price):
        models = [
            Model("openai:q", base_url=server.url, name=name, price=price)
            for name, server in (("one", one), ("two", two))
        ]
        values = [{"deep": it} for it in models] if key == "models" else models
        return sweep(speech, vary={key: values}, budget_usd=1, **OPTIONS)

    with ModelServer(lambda seen: "1") as one, ModelServer(lambda seen: "2") as two:
        first, again = go((1, 1)), go((2, 2))

    assert [row["outcome"] for row in first.rows] == [{"ada": 1}, {"ada": 2}]
    assert "one" in first.rows[0]["condition"] and "http" not in first.rows[0]["condition"]
    assert (again.ran, len(one.requests), len(two.requests)) == (0, 1, 1)


def test_an_experiment_file_gives_a_model_as_a_table():
    with ModelServer() as server:
        model = {"spec": "openai:q", "base-url": server.url, "name": "mine", "price": [1, 2]}
        written = {"scenario": "town", "ticks": 1, "vary": {"model": [model]}}
        Path("study.json").write_text(json.dumps(written))
        result = sweep("study.json", **OPTIONS)

    assert (result.rows[0]["condition"], result.usage.cost_usd > 0) == ("model=mine", True)


def test_varied_models_of_one_vendor_keep_their_key_at_the_base_url():
    with ModelServer() as server:
        sweep(speech, vary={"model": [API, f"{API}-x"]}, base_url=server.url, **OPTIONS)

    assert {seen.key for seen in server.requests} == {"sk-dummy-anthropic-key"}


def test_each_varied_model_finds_its_own_key_address_and_headers():
    with ModelServer() as own, ModelServer() as groq:
        Path(".env").write_text(f"OWN_KEY=own-key\nGROQ_API_KEY=groq-key\nGROQ_BASE_URL={groq.url}")
        mine = Model("openai:q", base_url=own.url, api_key_env="OWN_KEY", headers={"X-Token": "t"})
        result = sweep(speech, vary={"model": [mine, "groq:q"]}, **OPTIONS)

    assert result.status == "finished" and own.requests[0].headers["x-token"] == "t"
    assert (own.requests[0].key, groq.requests[0].key) == ("own-key", "groq-key")


def test_episodes_with_an_unanswered_ask_are_run_again_only_if_asked():
    with ModelServer(["Neither."]) as server:
        options = OPTIONS | {"model": API, "base_url": server.url, "seeds": 3, "max_repairs": 0}
        assert sweep(speech, **options).validity.unanswered == 1
        assert sweep(speech, **options).ran == 0
        again = sweep(speech, rerun_unanswered=True, **options)

    assert (again.ran, again.validity.unanswered, len(server.requests)) == (1, 0, 4)
