"""What one agent changes, no other sees, on either engine."""

import threading
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from hubbub import Agent, Arbiter, Crowd, World, run, scenario


class Goods(BaseModel):
    items: list[str]


class Vandal(Agent):
    topics = ["market"]
    diary = []
    ledger = ({"pages": []},)

    def __init__(self, shared):
        self.shared = shared

    def step(self, turn):
        for goods in [turn.view, *(message.payload for message in turn.inbox)]:
            assert type(goods) is Goods and goods.items == ["loaf"]
            goods.items.append(turn.name)
        for own in (self.diary, self.shared, self.ledger[0]["pages"]):
            own.append(turn.name)
        sent = Goods(items=["loaf"])
        turn.publish("market", sent)
        sent.items.clear()
        return self.diary

    def outcome(self):
        return [self.diary, self.shared, self.ledger[0]["pages"]]


class Market(Arbiter):
    seen = []

    def open(self, tick):
        self.goods = Goods(items=["loaf"])
        tick.show(self.goods)
        self.goods.items.append("afterwards")
        if tick.number == 0:
            twin = Vandal([])
            tick.spawn("twin-a", twin)
            tick.spawn("twin-b", twin)

    def resolve(self, tick):
        self.seen.append(self.goods.items)
        for diary in tick.decisions.values():
            diary.clear()

    def outcome(self, agents):
        return {"seen": self.seen, "agents": agents}


@scenario
def market():
    shared = []
    one = Vandal(shared)
    crowds = [Crowd("new", 2, lambda i: Vandal(shared)), Crowd("same", 2, lambda i: one)]
    return World(Market(), [{"a": one, "b": one}, *crowds], ticks=2)


@pytest.mark.parametrize("engine", ["inline", "ray"])
def test_an_agent_that_changes_what_it_was_given_affects_nobody(engine):
    result = run(market, engine=engine, hosts=2)

    assert result.failures == 0
    assert result.outcome["seen"] == [["loaf", "afterwards"]] * 2
    assert len(result.outcome["agents"]) == 8
    assert all(own == [[name, name]] * 3 for name, own in result.outcome["agents"].items())
    assert (Vandal.diary, Market.seen) == ([], [])


class Counter(Agent):
    steps = 0

    def step(self, turn):
        self.steps += 1

    def outcome(self):
        return self.steps


def test_a_factory_that_hands_out_one_plain_agent_still_gives_private_copies():
    only = Counter()

    @scenario
    def clones():
        return World(Arbiter(), Crowd("c", 3, lambda i: only), ticks=2)

    assert run(clones, engine="inline").outcome == {"c-0": 2, "c-1": 2, "c-2": 2}
    assert only.steps == 0


@scenario
def awkward(rng):
    @dataclass
    class Note:
        text: str

    class Locksmith(Agent):
        def __init__(self, index=0, rng=None):
            self.lock, self.luck = threading.Lock(), rng.random()

        def step(self, turn):
            turn.send("smith-1", Note(str(self.luck)))
            return all(isinstance(message.payload, Note) for message in turn.inbox)

        def outcome(self):
            return Note(str(self.luck))

    class Judge(Arbiter):
        accepts = bool

        def resolve(self, tick):
            assert all(tick.decisions.values())

    agents = [{"first": Locksmith(rng=rng)}, Crowd("smith", 3, Locksmith)]
    return World(Judge(), agents, ticks=2)


def test_local_classes_locks_and_set_up_generators_give_one_digest_on_both_engines():
    inline, on_ray = run(awkward, engine="inline"), run(awkward, hosts=2)

    assert (inline.status, inline.failures) == ("finished", 0)
    assert len({note["text"] for note in inline.outcome.values()}) == 4
    assert (on_ray.error, on_ray.digest) == (None, inline.digest)
    assert run(awkward, engine="inline", seed=1).outcome != inline.outcome


def test_an_agent_that_refuses_to_be_pickled_is_still_copied():
    class Shy(Counter):
        def __reduce_ex__(self, protocol):
            raise TypeError("not me")

    @scenario
    def shy():
        return World(Arbiter(), dict.fromkeys("ab", Shy()), ticks=2)

    assert run(shy, engine="inline").outcome == {"a": 2, "b": 2}
