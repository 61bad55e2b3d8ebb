"""Tidy tables, in pandas and in Parquet."""

from datetime import datetime

import pandas
import pytest
from pydantic import BaseModel

from hubbub import Agent, Arbiter, BadInput, Crowd, World, open_run, run, run_many, scenario, sweep
from hubbub.testing import ScriptedModel

NAMES = ["episodes", "outcomes", "metrics", "agents", "decisions", "messages", "calls"]


class Bid(BaseModel):
    coins: int


class Bidder(Agent):
    def __init__(self, index):
        self.index = index

    async def step(self, turn):
        turn.record(belief=self.index + turn.tick, condition="its own")
        turn.send("arbiter", "=1+1" if self.index else {"ready": True})
        return await turn.ask("Bid?", Bid, offline=Bid(coins=1))

    def outcome(self):
        return {"party": "left", "job": "x", "town": "y", "belief": 3}


class House(Arbiter):
    def open(self, tick):
        tick.time = datetime(2030, 1, 1, 9 + tick.number)
        tick.record(stock=tick.number, seed="barley")


@scenario
def auction(reserve: int = 0, bidders: int = 2) -> World:
    return World(House(), Crowd("bidder", bidders, Bidder), ticks=2)


OPTIONS = {"engine": "inline", "model": ScriptedModel(lambda _: Bid(coins=7))}


def test_any_two_tables_of_a_sweep_join():
    result = sweep(auction, vary={"reserve": [0, 1]}, seeds=2, plots=False, **OPTIONS)

    keys, episodes = ["episode", "condition", "seed"], result.to_pandas()
    with open_run(result.path) as opened:
        for name in NAMES:
            for table in (
                result.table(name),
                opened.table(name),
                pandas.DataFrame(opened.rows(name)),
            ):
                assert len(episodes.merge(table, on=keys)) == len(table) >= 4
    both = result.table("agents").merge(result.table("decisions"), on=[*keys, "tick", "agent"])
    assert len(both) == 16 and set(both["decision.coins"]) == {7}


def test_a_runs_tables_have_the_worlds_time_and_keep_names_that_clash():
    result = run(auction, seed=4, **OPTIONS)

    agents, metrics = result.table("agents"), result.table("metrics")

    assert agents[["tick", "agent", "belief"]].values.tolist() == [
        *[[0, "bidder-0", 0], [0, "bidder-1", 1], [1, "bidder-0", 1], [1, "bidder-1", 2]]
    ]
    assert (set(agents["condition"]), set(agents["record.condition"])) == ({"all"}, {"its own"})
    assert (set(metrics["seed"]), set(metrics["metric.seed"])) == ({4}, {"barley"})
    assert agents["world_time"].dt.hour.tolist() == [9, 9, 10, 10]
    assert result.plot().axes[0].get_xlabel() == "time"
    assert list(result.table("failures").columns[:3]) == ["episode", "tick", "agent"]
    with pytest.raises(BadInput, match="no table 'agent'"):
        result.table("agent")


def test_each_result_of_a_batch_has_its_own_rows_under_its_parameters():
    results = run_many(auction, [{"reserve": 1}, {"reserve": 2}], engine="inline")

    table = results[1].table("metrics")

    assert set(zip(table["episode"], table["condition"], strict=True)) == {
        (results[1].episode, "reserve=2")
    }


def test_no_value_of_a_wide_outcome_is_dropped():
    result = sweep(auction, {"bidders": 300}, ticks=0, engine="inline", plots=False)

    assert result.to_pandas().filter(like=".belief").shape[1] == 300
    assert pandas.read_csv(result.path / "results.csv").filter(like=".belief").shape[1] == 300
    assert len(result.table("outcomes")) == 1200


def test_parquet_holds_every_table_with_its_types():
    result = run(auction, **OPTIONS)

    with open_run(result.path) as opened:
        files = opened.export("flat", format="parquet")["files"]

    assert all(len(pandas.read_parquet(it["path"])) == it["rows"] for it in files)
    agents = pandas.read_parquet("flat/agents.parquet")
    pandas.testing.assert_frame_equal(agents, result.table("agents"))
    payloads = pandas.read_parquet("flat/messages.parquet")["payload"].tolist()
    assert payloads[:2] == ['{"ready": true}', '"=1+1"']
