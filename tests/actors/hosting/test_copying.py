"""What `deepcopy` would leave shared is copied, or refused with the agent and the attribute."""

import itertools
import queue
import random
import sqlite3
import threading

import pytest

from hubbub import Agent, Arbiter, BadInput, Crowd, World, run, scenario


class Notebook:
    def __init__(self):
        self.lock, self.lines = threading.RLock(), []


class Spy(Agent):
    notebook, tray, numbers = Notebook(), queue.Queue(), itertools.count()
    roll = random.Random(1).random

    def __init__(self, draw, names):
        self.draw, self.names, self.library = draw, names, random

    def step(self, turn):
        self.notebook.lines.append(turn.name)
        self.tray.put(turn.name)
        self.seen = [self.draw(), self.roll(), self.tray.qsize(), next(self.numbers)]

    def outcome(self):
        return [len(self.notebook.lines), *self.seen, list(self.names)]


@scenario
def spies(rng):
    cells = set(range(0, 4000, 8))
    cells -= set(range(0, 3900))
    return World(Arbiter(), {name: Spy(rng.random, cells) for name in ("ada", "bo")}, ticks=1)


def test_locks_bound_methods_and_sets_are_each_agents_own_and_alike_on_both_engines():
    inline = run(spies, engine="inline")

    assert inline.outcome["ada"] == inline.outcome["bo"]
    assert (inline.outcome["bo"][0], inline.outcome["bo"][3:5]) == (1, [1, 0])
    assert run(spies, hosts=1).digest == inline.digest


class Clerk(Agent):
    def __init__(self, db, lines):
        self.desk = {"db": db, "lines": lines}

    def step(self, turn):
        self.desk["lines"].append(self.desk["db"].execute("SELECT 1").fetchone()[0])

    def outcome(self):
        return self.desk["lines"]


@scenario
def office(one_each: bool):
    db, lines = sqlite3.connect(":memory:"), []
    clerks = {n: Clerk(sqlite3.connect(":memory:") if one_each else db, lines) for n in "ab"}
    return World(Arbiter(), clerks, ticks=1)


def test_a_connection_may_belong_to_one_agent_and_not_to_two():
    assert run(office, {"one_each": True}, engine="inline").outcome == {"a": [1], "b": [1]}
    with pytest.raises(BadInput, match="`desk` of b holds a Connection.*and a holds the same"):
        run(office, {"one_each": False}, engine="inline")


def test_ray_refuses_a_world_without_a_pickle_instead_of_building_it_again():
    with pytest.raises(BadInput, match="`desk` of a cannot be sent to Ray"):
        run(office, {"one_each": True}, hosts=1)


class Peeker(Agent):
    def __init__(self, peek):
        self.peek = peek

    def outcome(self):
        return self.peek()


class Keeper(Arbiter):
    secret = "old"

    def resolve(self, tick):
        tick.spawn("peeker", Peeker(lambda: self.secret))
        self.secret = "new"


def test_a_spawned_agent_cannot_watch_the_arbiter_through_a_closure():
    world = scenario(lambda: World(Keeper(), Crowd("a", 0, Agent), ticks=1))

    assert run(world, engine="inline").outcome == {"peeker": "old"}
