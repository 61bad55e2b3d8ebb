"""A benchmark of the runtime: every agent sends one typed message and one decision a tick."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from hubbub import Agent, Arbiter, ArrayCrowd, Crowd, Population, Tick, Turn, World, scenario

if TYPE_CHECKING:  # Without `arrays`, no process has to import NumPy.
    from hubbub import ArrayTurn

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
        return checksum(sum(agents.values()), self.counts)


class Gossipers(Population):
    """`Gossiper`, for many at once: `value` and `receiver` are columns."""

    def __init__(self, index: Any, agents: int) -> None:
        self.agents, self.value = agents, index

    def step(self, turn: "ArrayTurn") -> Any:
        self.value = (self.value + turn.inbox.sum("value")) % MOD
        receiver = (7 * turn.index + 13 * turn.tick + 1 + self.value) % self.agents
        turn.send(receiver, Gossip(turn.tick, self.value))
        return self.value % 3

    def outcome(self) -> Any:
        return self.value


class ArrayTally(Arbiter):
    accepts = int
    counts: Counter[int] = Counter()

    def resolve(self, tick: Tick) -> None:
        decisions = tick.crowd("agent").decisions.values
        self.counts.update({choice: int((decisions == choice).sum()) for choice in range(3)})

    def outcome(self, agents: dict[str, Any]) -> dict[str, str]:
        return checksum(int(agents["agent"].values.sum()), self.counts)


def checksum(total: int, counts: Counter[int]) -> dict[str, str]:
    return {"checksum": ":".join(map(str, [total % MOD, counts[0], counts[1], counts[2]]))}


@scenario
def gossip(
    agents: Annotated[int, Field(ge=1, description="How many gossip.")] = 1000,
    arrays: Annotated[bool, Field(description="Step them as NumPy columns.")] = False,
) -> World:
    """Agents pass numbers around. It measures the runtime, and needs no model."""
    if arrays:
        crowd = ArrayCrowd("agent", agents, lambda index: Gossipers(index, agents))
        return World(ArrayTally(), crowd, ticks=10)
    return World(Tally(), Crowd("agent", agents, lambda i: Gossiper(i, agents)), ticks=10)
