"""Hegselmann and Krause's bounded confidence: everyone moves to the mean of those near enough."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field

from hubbub import Agent, Arbiter, BadInput, Crowd, Tick, Turn, World, scenario

SYSTEM = "You hold an opinion on a scale from 0 to 1, and listen only to people who are near it."

Stance = Literal["mean"] | Annotated[float, Field(ge=0, le=1)]


@dataclass
class Circle:
    """An agent's opinion, and those that it can hear, its own included."""

    own: float
    count: int
    lowest: float
    mean: float
    highest: float


class Citizen(Agent):
    """Played by the model. Without one, it takes the mean."""

    system = SYSTEM

    async def step(self, turn: Turn[Circle]) -> Any:
        it = turn.view
        prompt = (
            f"Your opinion is {it.own:.3f}. The {it.count} opinions that you hear, yours among "
            f"them, run from {it.lowest:.3f} to {it.highest:.3f}, and their mean is {it.mean:.3f}. "
            'What is your opinion now? Give a number, or "mean".'
        )
        return await turn.ask(prompt, Stance, offline="mean")


class Conformist(Agent):
    def step(self, turn: Turn[Circle]) -> str:
        return "mean"


class Society(Arbiter):
    """Opinions are exact fractions: where a gap equals epsilon, rounding changes the result."""

    accepts = Stance

    def __init__(self, agents: int, epsilon: float, rounds: int) -> None:
        self.opinions = {f"agent-{i}": Fraction(i, agents - 1) for i in range(agents)}
        self.epsilon, self.rounds_left = Fraction(str(epsilon)), rounds
        self.means: dict[str, Fraction] = {}

    def open(self, tick: Tick[Circle]) -> None:
        ranked = sorted(self.opinions.values())
        sums = [Fraction(0), *accumulate(ranked)]
        for name, own in self.opinions.items():
            low = bisect_left(ranked, own - self.epsilon)
            high = bisect_right(ranked, own + self.epsilon)
            mean = self.means[name] = (sums[high] - sums[low]) / (high - low)
            figures = map(float, (ranked[low], mean, ranked[high - 1]))
            tick.show(Circle(float(own), high - low, *figures), to=name)

    def resolve(self, tick: Tick[Circle]) -> None:
        before = self.opinions
        self.opinions = before | {
            name: self.means[name] if stance == "mean" else Fraction(str(stance))
            for name, stance in tick.decisions.items()
        }
        moved = sum(before[name] != own for name, own in self.opinions.items())
        clusters = self.clusters()
        tick.record(moved=moved, clusters=len(clusters), distinct=len(set(self.opinions.values())))
        # The rule alone always comes to rest. A model need not.
        self.rounds_left -= bool(tick.failures) or set(tick.decisions.values()) != {"mean"}
        if not moved or not self.rounds_left:
            tick.record(positions=[float(sum(cluster) / len(cluster)) for cluster in clusters])
            tick.stop("the rounds are over" if moved else "nothing changes")

    def clusters(self) -> list[list[Fraction]]:
        """From the lowest opinion up, split wherever two neighbours cannot hear each other."""
        ranked = sorted(self.opinions.values())
        cuts = [i for i, (a, b) in enumerate(pairwise(ranked), 1) if b - a > self.epsilon]
        return [ranked[start:end] for start, end in pairwise([0, *cuts, len(ranked)])]

    def outcome(self, agents: dict[str, Any]) -> dict[str, Any]:
        sizes = list(map(len, self.clusters()))
        return {"clusters": len(sizes), "sizes": sizes}


@scenario
def opinions(
    rng: Random,
    agents: Annotated[int, Field(ge=2, le=1000, description="Spread evenly from 0 to 1.")] = 50,
    epsilon: Annotated[float, Field(ge=0, le=1, description="How far each one listens.")] = 0.2,
    bots: Annotated[int, Field(ge=0, description="How many keep the rule with any model.")] = 0,
    rounds: Annotated[
        int, Field(ge=1, description="The most rounds in which anyone departs from the rule.")
    ] = 10,
) -> World:
    """Opinions gather into clusters, as in the Hegselmann-Krause model."""
    if bots > agents:
        raise BadInput(f"There are {bots} bots among {agents} agents.", "Have fewer bots.")
    ruled = set(rng.sample(range(agents), bots))
    crowd = Crowd("agent", agents, lambda index: Conformist() if index in ruled else Citizen())
    return World(Society(agents, epsilon, rounds), crowd)
