"""Hubbub's side of the workloads other than `gossip`, on the public API."""

from dataclasses import dataclass
from typing import Literal

from peers.prompts import prompt, system
from pydantic import BaseModel

from hubbub import Agent, Arbiter, ArrayCrowd, Crowd, World, scenario
from hubbub.scenarios.gossip import ArrayTally, Gossipers


class Decision(BaseModel):
    choice: Literal[0, 1, 2]
    reason: str


class Order(BaseModel):
    amount: int


class Trader(Agent):
    """Sends what the peers' agents send: one prompt, and no history."""

    def __init__(self, index, rules):
        self.index, self.rules, self.system = index, rules, system(index, rules)

    async def step(self, turn):
        text = prompt(self.index, turn.tick, self.rules)
        return await turn.ask(text, Decision, context=None, max_tokens=64)


class Count(Arbiter):
    decisions = 0

    def resolve(self, tick):
        self.decisions += len(tick.decisions)

    def outcome(self, agents):
        return {"decisions": self.decisions}


@scenario
def think(agents: int = 500, rules: bool = False) -> World:
    return World(Count(), Crowd("trader", agents, lambda i: Trader(i, rules)), ticks=4)


class MixedTally(ArrayTally):
    accepts = int | Decision


@scenario
def mixed(rows: int = 1_000_000, traders: int = 100) -> World:
    """`gossip` as an array crowd, and `think` beside it."""
    gossipers = ArrayCrowd("agent", rows, lambda index: Gossipers(index, rows))
    thinkers = Crowd("trader", traders, lambda i: Trader(i, False))
    return World(MixedTally(), [gossipers, thinkers], ticks=5)


class Bidder(Agent):
    system = "You trade at a market."

    def __init__(self, schemas):
        self.schemas = schemas

    async def step(self, turn):
        return await turn.ask(f"Tick {turn.tick}.", (Decision, Order)[turn.tick % self.schemas])


@scenario
def bids(schemas: int = 1) -> World:
    return World(Count(), Crowd("bidder", 8, lambda i: Bidder(schemas)), ticks=20)


@dataclass
class News:
    text: str


class Reader(Agent):
    topics = ("news",)

    def step(self, turn):
        return len(turn.inbox) or None


class Caller(Count):
    """Wakes ten agents a tick, and shows and sends them something."""

    def __init__(self, agents):
        self.agents = agents

    def open(self, tick):
        stride = self.agents // 10
        names = [f"reader-{i * stride + tick.number % stride}" for i in range(10)]
        tick.wake(names)
        tick.show(tick.number)
        for name in names:
            tick.send(name, News("Your turn."))


@scenario
def sparse(agents: int = 100_000, ticks: int = 400) -> World:
    return World(Caller(agents), Crowd("reader", agents, lambda i: Reader()), ticks=ticks)


class Crier(Count):
    def open(self, tick):
        tick.publish("news", News("All is well. " * 80))


@scenario
def broadcast(agents: int = 100_000) -> World:
    return World(Crier(), Crowd("reader", agents, lambda i: Reader()), ticks=5)
