"""Names that only a type checker imports, which Python 3.14 allows without quotes."""

import sys
from pathlib import Path

import pytest

import hubbub

WORLD = """
from dataclasses import dataclass
from typing import TYPE_CHECKING
from hubbub import Agent, Arbiter, Crowd, World, scenario, tool

if TYPE_CHECKING:
    from decimal import Decimal
    from random import Random
    from hubbub import Turn

@dataclass
class Step:
    length: int

@tool(effect="read")
def double(n: int) -> Decimal:
    return 2 * n

class Walker(Agent):
    luck: Random

    def __init__(self, index: int, rng: Random) -> None:
        self.index = index

    async def step(self, turn: Turn) -> Step:
        self.index = await turn.call(double, n=self.index)
        return Step(self.index)

    def outcome(self):
        return self.index

class Judge(Arbiter):
    accepts = Step

@scenario
def world(rng: Random, size: int = 2) -> World:
    return World(Judge(), Crowd("walker", size, Walker), ticks=2)
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are lazy from Python 3.14.")
@pytest.mark.parametrize("engine", ["inline", "ray"])
def test_a_world_may_annotate_with_names_that_are_never_imported(engine):
    Path("lazy.py").write_text(WORLD)

    result = hubbub.run("lazy.py", engine=engine, hosts=1)

    assert (result.error, result.failures) == (None, 0)
    assert result.outcome == {"walker-0": 0, "walker-1": 4}
