"""Agents' own rows, the world's time, and numbers that are missing."""

from datetime import date
from math import inf, nan

from pydantic import BaseModel

from hubbub import Agent, Arbiter, World, open_run, replay, run, scenario
from hubbub.testing import ScriptedModel


class Score(BaseModel):
    value: float


class Believer(Agent):
    belief = 3

    def step(self, turn):
        turn.record(belief=0, ratio=nan)
        turn.record(belief=self.belief + turn.tick, score=Score(value=inf))

    def outcome(self):
        return nan


class Calendar(Arbiter):
    def open(self, tick):
        tick.time = date(2030, 1, 1 + tick.number)
        tick.record(ratio=nan)

    def outcome(self, agents):
        return {"mean": sum(agents.values()) / len(agents), "count": len(agents)}


def believing(belief):
    @scenario
    def believers() -> World:
        agents = {"bo": Believer(), "ada": Believer()}
        agents["ada"].belief = belief
        return World(Calendar(), agents, ticks=2)

    return believers


def test_an_agents_records_make_one_row_and_a_nan_loses_only_itself():
    result = run(believing(5), engine="inline", hosts=2)

    with open_run(result.path) as opened:
        rows = opened.tick(1)["records"]
    assert rows == [
        {"agent": name, "row": {"belief": belief, "ratio": None, "score": {"value": None}}}
        for name, belief in [("bo", 4), ("ada", 6)]
    ]
    assert result.outcome == {"mean": None, "count": 2}
    assert result.metrics[1] == {"tick": 1, "world_time": "2030-01-02", "ratio": None}


def test_a_replay_vouches_for_the_rows():
    result = run(believing(5), engine="inline")

    error = replay(result.path, scenario=believing(6)).error

    assert error.code == "divergence" and "the record of ada differs" in error.message


class Respondent(Agent):
    context_tokens = 100

    async def step(self, turn):
        await turn.ask("FEED")
        await turn.ask("SURVEY", remember=False)
        await turn.ask("LONG " * 60, remember=False)  # Its trimming leaves no trace either.
        await turn.ask("NEXT")


@scenario
def polled() -> World:
    return World(Arbiter(), {"ada": Respondent()}, ticks=1)


def test_an_ask_that_is_not_remembered_sees_its_context_and_leaves_it_alone():
    model = ScriptedModel(lambda _: "ok")

    run(polled, engine="inline", model=model)

    seen = [[entry.text for entry in request.entries[:-1]] for request in model.requests]
    assert seen == [[], ["FEED", "ok"], [], ["FEED", "ok"]]
