"""An array crowd that asks a model once for each of its six groups, in every tick."""

import os
import signal
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from hubbub import Arbiter, ArrayCrowd, Population, World, scenario

REGIONS = np.array(["north", "south"])


class Stance(BaseModel):
    support: float
    reason: str


class Voters(Population):
    system = "You vote."

    def __init__(self, index, samples, fallback, trap):
        self.age, self.region = 20 + index % 3 * 20, REGIONS[index % 2]
        self.options = {"samples": samples}
        self.options |= {"fallback": Stance(support=0, reason="none")} if fallback else {}
        self.trap = trap

    async def step(self, turn):
        if self.trap and turn.tick == 1 and not turn.index[0] and not Path(self.trap).exists():
            Path(self.trap).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        stances = await turn.ask_groups(
            lambda age, region: f"Day {turn.tick}. You are {age}, in the {region}.",
            Stance,
            by={"age": self.age, "region": self.region},
            offline=lambda age, region: Stance(support=age / 100, reason=region),
            **self.options,
        )
        turn.record(support=stances["support"], reason=stances["reason"])
        return turn.rng.random() < stances["support"]


class Poll(Arbiter):
    accepts = bool

    def resolve(self, tick):
        tick.record(yes=int(tick.crowd("voter").decisions.values.sum()), failed=len(tick.failures))


@scenario
def poll(samples: int = 1, fallback: bool = False, trap: str = "") -> World:
    def voters(index):
        return Voters(index, samples, fallback, trap)

    return World(Poll(), ArrayCrowd("voter", 600, voters, block_rows=64), ticks=3)
