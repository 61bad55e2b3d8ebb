"""What a step of rows can do, and what it is told when it slips."""

import sqlite3
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field
from scipy import stats

import hubbub
from hubbub import Agent, Arbiter, ArrayCrowd, BadInput, Crowd, Population, World, scenario


class Mood(Enum):
    CALM = "calm"
    CROSS = "cross"


@dataclass
class Place:
    at: tuple[float, float]
    mood: Mood


class Report(BaseModel):
    size: int
    place: Place
    note: str


def play(step, *, open=None, resolve=None, accepts=None, rows=6, others=None, **options):
    """Six rows in blocks of four, whose outcome is what their step left in `self.seen`."""
    hooks = {"step": step, "outcome": lambda self: getattr(self, "seen", None)}
    population = type("Rows", (Population,), hooks)
    hooks = {name: it for name, it in (("open", open), ("resolve", resolve)) if it}
    arbiter = type("Judge", (Arbiter,), hooks | {"accepts": accepts})
    block_rows = options.pop("block_rows", 4)

    @scenario
    def world() -> World:
        crowd = ArrayCrowd("row", rows, lambda index: population(), block_rows=block_rows)
        return World(arbiter(), [crowd, others or {}], ticks=2)

    return hubbub.run(world, engine="inline", **{"hosts": 2} | options)


def seen(result):
    assert result.status == "finished", result.error
    return list(result.outcome.values())


def test_gossip_as_arrays_has_the_checksum_of_gossip():
    result = hubbub.run("gossip", {"agents": 100_000, "arrays": True}, engine="inline", hosts=2)
    assert result.outcome == {"checksum": "720102:331614:334440:333946"}


def test_an_ordinary_agent_gets_a_rows_message_as_its_own_type():
    class Reader(Agent):
        def on_task(self, message, turn):
            place = Place([4.0, 0.5], Mood.CROSS)
            self.fits = message.payload == Report.model_construct(size=2**40, place=place, note="é")

        def outcome(self):
            return self.fits

    def step(self, turn):
        at = np.column_stack([turn.index, np.full(len(turn), 0.5)])
        place = Place(at, np.where(turn.index > 3, Mood.CROSS, Mood.CALM))
        report = Report.model_construct(size=turn.index << 38, place=place, note="é")
        turn.send("reader", report, where=turn.index == 4)
        turn.send(5 - turn.index, report)
        self.seen = turn.inbox.last("place.at", default=(0, 0))

    result = play(step, others={"reader": Reader()})
    assert seen(result) == [True, *([5 - i, 0.5] for i in range(6))]


@pytest.mark.parametrize("kinds", [1, 3, 8, 9])
def test_a_data_frame_is_sent_as_its_columns_with_text_of_few_or_many_kinds(kinds):
    def step(self, turn):
        turn.send(turn.index, pd.DataFrame({"n": turn.index, "half": turn.index / 2}), "result")
        turn.send(turn.index, (-turn.index % kinds).astype(str))
        frames, texts = turn.inbox.of(kind="result"), turn.inbox.of(kind="task")
        self.seen = {"n": frames.sum("n"), "half": frames.sum("half"), "t": texts.last(default="")}

    expected = [{"n": i, "half": i / 2, "t": str(-i % kinds)} for i in range(20)]
    assert seen(play(step, rows=20, block_rows=16)) == expected


def test_a_sum_of_pairs_has_its_shape_before_any_mail_has_come():
    def step(self, turn):
        turn.send(0, np.column_stack([turn.index, -turn.index]))
        self.seen = turn.inbox.sum(default=(0, 0))

    assert seen(play(step, ticks=1)) == [[0, 0]] * 6
    assert seen(play(step))[:2] == [[15, -15], [0, 0]]


def test_all_publishing_to_all_is_refused_before_it_fills_the_memory():
    def step(self, turn):
        turn.subscribe("all")
        turn.publish("all", turn.inbox.count())

    assert (
        "120,989,000 published" in play(step, rows=11_000, block_rows=11_000, ticks=3).error.message
    )


def test_a_tick_that_is_too_large_for_the_journal_is_explained(monkeypatch):
    connect = sqlite3.connect

    def connect_with_a_small_limit(*arguments, **keywords):
        db = connect(*arguments, **keywords)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 50_000)
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_with_a_small_limit)
    with pytest.raises(BadInput, match="SQLite holds at most"):
        play(lambda self, turn: turn.rng.random(), rows=10_000, block_rows=5000)


def test_an_inbox_is_summarised_for_each_row():
    def step(self, turn):
        turn.send(np.tile([0, 5], (len(turn), 1)), turn.index * 1.5, where=turn.index % 2 == 1)
        turn.send(0, -1.0, where=turn.index == 2)
        box = turn.inbox
        self.seen = {
            "count": box.count(),
            "mean": box.mean(default=np.nan),
            "range": np.column_stack([box.min(default=9), box.max(default=9)]),
            "last": box.last(default=0),
            "third": box.of(sender="row-3").sum(),
        }
        if turn.tick and not turn.index[0]:
            assert box.sender.tolist() == [1, 2, 3, 5]
            assert [it.id for _, it in box.messages()][:2] == ["0:row-1:0", "0:row-2:0"]

    rows = seen(play(step))
    assert rows[0] == {"count": 4, "mean": 3.125, "range": [-1, 7.5], "last": 7.5, "third": 4.5}
    assert rows[1] == {"count": 0, "mean": None, "range": [9, 9], "last": 0, "third": 0}


def test_rows_reply_to_rows_and_send_to_an_ordinary_crowd_by_index():
    class Counter(Agent):
        total = 0

        def on_task(self, message, turn):
            self.total += message.payload

        def outcome(self):
            return self.total

    def step(self, turn):
        if not turn.tick:
            turn.send((turn.index + 3) % 6, turn.index)
            turn.send(turn.index % 2, turn.index, crowd="counter")
        asked = turn.inbox.of(kind="task")
        turn.reply(asked, asked.values * 10)
        self.seen = turn.inbox.of(kind="result").sum()

    result = play(step, others=Crowd("counter", 2, lambda i: Counter()), ticks=3, out="run")
    assert seen(result) == [6, 9, 0, 10, 20, 30, 40, 50]
    with hubbub.open_run("run") as opened:
        assert opened.turn("row-4", 2)["inbox"][0]["reply_to"] == "0:row-4:0"


def test_a_payload_is_a_snapshot_and_narrow_numbers_do_not_overflow():
    def step(self, turn):
        column = np.full(len(turn), 200, np.uint8) + turn.index.astype(np.uint8)
        turn.send(0, column)
        column[:] = 0
        self.seen = turn.inbox.sum()

    assert seen(play(step))[0] == 1215


def test_random_numbers_depend_on_seed_tick_and_row_alone():
    def step(self, turn):
        self.seen = np.column_stack([turn.rng.random(), turn.rng.normal()])

    def wake_the_odd(self, tick):
        tick.crowd("row").wake(None if tick.number == 0 else [1, 3, 5])

    whole = seen(play(step, block_rows=100, hosts=1))
    assert seen(play(step, block_rows=1, hosts=3)) == whole
    assert seen(play(step, open=wake_the_odd))[1::2] == whole[1::2]
    for other in (play(step, seed=1), play(step, ticks=1)):
        assert not np.isin(seen(other), whole).any()


def test_random_numbers_have_their_distributions_and_neighbours_are_independent():
    def step(self, turn):
        rng = turn.rng
        draws = [rng.random(), rng.random(), rng.normal(2, 3), rng.exponential(4)]
        self.seen = np.column_stack([*draws, rng.integers(3, 6), rng.choice([7, 8], p=[1, 3])])

    first, second, normal, wait, die, coin = np.array(
        seen(play(step, rows=8000, block_rows=4000))
    ).T
    assert stats.kstest(first, "uniform").pvalue > 0.001
    assert stats.kstest(normal, stats.norm(2, 3).cdf).pvalue > 0.001
    assert stats.kstest(wait, stats.expon(scale=4).cdf).pvalue > 0.001
    assert set(die) == {3, 4, 5} and abs((coin == 8).mean() - 0.75) < 0.02
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.04


@pytest.mark.parametrize(
    "step, told",
    [
        (lambda self, turn: turn.send(6, 1), "No agent is named 'row-6'"),
        (lambda self, turn: turn.send(-1, 1), "No agent is named 'row--1'"),
        (lambda self, turn: turn.send(turn.index / 2, 1), "as whole numbers"),
        (lambda self, turn: turn.send(0, 1, crowd="rows"), "Did you mean 'row'?"),
        (lambda self, turn: turn.send(0, np.arange(9)), "A column has 9 entries"),
        (lambda self, turn: turn.send(0, 1, where=turn.index), "True or False for each"),
        (lambda self, turn: turn.index * np.nan, "The number nan cannot be sent"),
        (lambda self, turn: list(turn.index), "A list could be an entry for each row"),
        (lambda self, turn: np.array([{}] * len(turn)), "holds a value of type dict"),
        (lambda self, turn: turn.decide(1) or 2, "decides twice"),
        (lambda self, turn: [it for it in turn.inbox], "read as columns"),
        (lambda self, turn: setattr(self, "table", np.eye(9)), "Rows.table has 9 entries"),
        (lambda self, turn: setattr(self, "age", pd.Series(turn.index)), "Rows.age is a Series"),
        (lambda self, turn: turn.send(0, {"a": 1}) or turn.inbox.sum("b"), "no field 'b'"),
        (lambda self, turn: turn.ask_groups("Well?", by={}), "is not a function"),
    ],
)
def test_a_slip_fails_the_run_and_is_explained(step, told):
    result = play(step)
    assert (result.status, result.error.code) == ("failed", "population_error")
    assert result.error.message.startswith("The step of row-") and told in result.error.message


@pytest.mark.parametrize(
    "accepts, fits",
    [
        (int, True),
        (bool, False),
        (Literal[0, 1, 2, 3, 4, 5], True),
        (Literal[0, 1, 3, 4, 5], False),
        (Annotated[int, Field(le=4)], False),
    ],
)
def test_every_rows_decision_is_held_to_what_the_arbiter_accepts(accepts, fits):
    result = play(lambda self, turn: turn.index, accepts=accepts)
    assert result.status == ("finished" if fits else "failed")


def test_a_rejected_row_leaves_the_decisions_and_is_told_why():
    def resolve(self, tick):
        rows = tick.crowd("row")
        rows.reject(rows.decisions.index[rows.decisions.values > 3], "Too much.")
        tick.reject("row-0", "Too little.")
        tick.record(left=rows.decisions.index.tolist())

    def step(self, turn):
        self.seen = turn.inbox.of(kind="revise").last(default="")
        return turn.index

    result = play(step, resolve=resolve)
    assert result.metrics[0]["left"] == [1, 2, 3]
    assert seen(result) == ["Too little.", "", "", "", "Too much.", "Too much."]


def test_a_sleeping_rows_mailbox_has_a_limit():
    def open(self, tick):
        tick.crowd("row").wake([1, 2])

    result = play(lambda self, turn: turn.send(5, 1), open=open, ticks=5, max_mailbox=5)
    assert (result.error.code, result.ticks) == ("mailbox_full", 3)
    assert "'row-5'" in result.error.message


def test_rows_hear_a_private_topic_only_if_they_are_listed():
    class Listeners(Population):
        topics = ["*"]

        def step(self, turn):
            self.heard = turn.inbox.count()

        def outcome(self):
            return self.heard

    class Crier(Arbiter):
        def open(self, tick):
            tick.publish("den", "Hush.")

    @scenario
    def world() -> World:
        crowd = ArrayCrowd("row", 3, lambda index: Listeners())
        return World(Crier(), crowd, ticks=1, private={"den": ["row-1"]})

    assert hubbub.run(world, engine="inline").outcome == {"row-0": 0, "row-1": 1, "row-2": 0}


def test_rows_that_are_spawned_in_every_tick_share_a_block_unless_they_differ():
    class Cells(Population):
        weights = np.array([1, 2, 3])

        def __init__(self, index, rate=1):
            self.size, self.rate = np.zeros(len(index), int), rate

        def step(self, turn):
            self.size += self.rate * self.weights[0]
            self.beside = np.full(len(turn), len(turn)) if turn.tick == 4 else None

        def outcome(self):
            return {"size": self.size, "beside": self.beside}

    class Dish(Arbiter):
        def open(self, tick):
            if tick.number == 0:
                tick.crowd("cell").spawn(2, Cells)
                tick.crowd("cell").spawn(1, Cells)
                tick.crowd("cell").spawn(1, lambda index: Cells(index, rate=10))

    @scenario
    def world() -> World:
        return World(Dish(), ArrayCrowd("cell", 0, Cells), ticks=5)

    result = hubbub.run(world, engine="inline", hosts=2)
    assert seen(result) == [{"size": 5, "beside": 3}] * 3 + [{"size": 50, "beside": 1}]


def test_a_population_in_an_ordinary_crowd_is_refused():
    @scenario
    def world() -> World:
        return World(Arbiter(), Crowd("row", 3, lambda index: Population()), ticks=1)

    with pytest.raises(BadInput, match="ArrayCrowd"):
        hubbub.run(world, engine="inline")
