"""Many small worlds in one folder."""

import asyncio
import os
import time

import pytest
from support.model_server import ModelServer

from hubbub import Agent, Arbiter, BadInput, World, replay, resume, run, run_many, scenario

MODEL = "anthropic:claude-haiku-4-5"


class Guesser(Agent):
    def __init__(self, fate):
        self.fate = fate

    async def step(self, turn):
        if self.fate == "crash":
            os._exit(1)
        if self.fate == "hang":
            time.sleep(600)
        self.guess = await turn.ask(
            f"Guess, {turn.rng.random()}", int, offline=turn.rng.random() // 0.1
        )

    def outcome(self):
        return self.guess


@scenario
def guessing(players: int = 1, fate: str = "well"):
    if fate == "unbuilt":
        raise ValueError("no such world")
    return World(Arbiter(), {f"p{i}": Guesser(fate) for i in range(players)}, ticks=2)


def test_each_episode_has_the_digest_of_its_own_run_and_can_be_replayed():
    results = run_many(guessing, [{"players": 1}, {"players": 2}], seeds=2, engine="inline")
    alone = [run(guessing, {"players": n}, seed=s, engine="inline") for n in (1, 2) for s in (0, 1)]

    assert [result.digest for result in results] == [result.digest for result in alone]
    assert len({result.path for result in results}) == 1
    assert replay(results[3].path, episode=results[3].episode).digest == alone[3].digest


def test_episodes_share_one_budget_and_a_resume_pays_for_nothing_twice():
    with ModelServer() as server:
        options = {"model": MODEL, "base_url": server.url, "engine": "inline", "max_tokens": 10}
        whole = run_many(guessing, seeds=30, **options)
        cost = sum(result.usage.cost_usd for result in whole)
        server.requests.clear()
        paused = run_many(guessing, seeds=30, budget_usd=cost * 0.9, out="capped", **options)
        resumed = resume("capped", budget_usd=1)

    assert {result.error.code for result in paused if result.status == "paused"} == {"budget"}
    assert 0 < sum(result.usage.cost_usd for result in paused) <= cost * 0.9
    assert [result.digest for result in resumed] == [result.digest for result in whole]
    assert len(server.requests) == 60


def test_no_episode_waits_for_another():
    second_tick = asyncio.Event()

    class Waiter(Agent):
        def __init__(self, slow):
            self.slow = slow

        async def step(self, turn):
            if self.slow:
                await second_tick.wait()
            elif turn.tick == 1:
                second_tick.set()

    @scenario
    def waiting(slow: bool):
        return World(Arbiter(), {"w": Waiter(slow)}, ticks=2)

    results = run_many(waiting, [{"slow": True}, {"slow": False}], engine="inline")

    assert [result.status for result in results] == ["finished", "finished"]


def test_an_episode_that_fails_hangs_or_kills_its_worker_costs_only_itself():
    fates = ["well", "crash", "unbuilt", "hang", "fine"]
    results = run_many(guessing, [{"fate": fate} for fate in fates], hosts=2, tick_deadline_s=3)
    codes = [result.error and result.error.code for result in results]

    assert codes == [None, "crash_loop", "scenario_error", "tick_deadline", None]
    assert results[0].digest == run(guessing, engine="inline").digest


def test_a_used_folder_is_not_extended():
    run_many(guessing, engine="inline", out="used")

    with pytest.raises(BadInput, match="already holds a run"):
        run_many(guessing, engine="inline", out="used")
