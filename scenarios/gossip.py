"""A benchmark of the runtime: every agent sends one typed message and one decision a tick."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hubbub import Agent, Arbiter, Crowd, Tick, Turn, World, scenario

MOD = 1_000_003


@dataclass
class Gossip:
    tick: int
    value: int


class Gossiper(Agent):
    def __init__(self, index: int, agents: int) -> None:
        self.index, self.agents, self.value = index, agents, index

    def step(self, turn: Turn) -> int:
        value, tick = self.value, turn.tick
        for message in turn.inbox:
            value += message.payload.value
        self.value = value = value % MOD
        receiver = (7 * self.index + 13 * tick + 1 + value) % self.agents
        turn.send(f"agent-{receiver}", Gossip(tick, value))
        return value % 3

    def outcome(self) -> int:
        return self.value


class Tally(Arbiter):
    accepts = int
    counts: Counter[int] = Counter()

    def resolve(self, tick: Tick[None, int]) -> None:
        self.counts.update(tick.decisions.values())

    def outcome(self, agents: dict[str, int]) -> dict[str, str]:
        figures = [sum(agents.values()) % MOD, *(self.counts[choice] for choice in range(3))]
        return {"checksum": ":".join(map(str, figures))}


@scenario
def gossip(agents: Annotated[int, Field(ge=1, description="How many gossip.")] = 1000) -> World:
    """Agents pass numbers around. It measures the runtime, and needs no model."""
    return World(Tally(), Crowd("agent", agents, lambda i: Gossiper(i, agents)), ticks=10)
