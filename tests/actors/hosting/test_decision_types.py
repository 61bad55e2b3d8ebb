"""Pydantic judges a decision, and a payload keeps which of its fields were set."""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel

from hubbub import Agent, Arbiter, World, run, scenario
from hubbub.bus.codec import Codec


class Count(TypedDict):
    n: Annotated[int, Field(ge=0)]
    at: NotRequired[tuple[int, int]]


class Patch(BaseModel):
    name: str | None = None
    age: int | None = None


@dataclass
class Vote:
    name: str


class Veto(Vote):
    pass


class Side(Enum):
    LEFT = "left"


class Decider(Agent):
    def __init__(self, decision):
        self.decision = decision

    def step(self, turn):
        return self.decision


class Judge(Arbiter):
    def resolve(self, tick):
        self.got = [list(tick.decisions), [it.type for it in tick.failures.values()]]

    def outcome(self, agents):
        return self.got


@pytest.mark.parametrize(
    ("accepts", "good", "bad"),
    [
        (Count, {"n": 1}, {"n": -1}),
        (list[Count] | None, [{"n": 1, "at": (1, 2)}], [{"n": "1"}]),
        (Annotated[int, Field(ge=0)], 5, -5),
        (Annotated[float, Field(le=1)], 1, 1.5),
        (tuple[int, str], (1, "a"), (1, 2)),
        (dict[str, Patch], {"a": Patch()}, {"a": {"age": 1}}),
        (Side | Vote, Side.LEFT, "left"),
        (Vote | None, Veto("a"), {"name": "a"}),
        (Literal[1, 2], 1, True),
        ((int, str), "a", 1.5),
    ],
)
def test_a_decision_is_held_to_the_whole_type(accepts, good, bad):
    judge = Judge()
    judge.accepts = accepts
    world = scenario(lambda: World(judge, {"good": Decider(good), "bad": Decider(bad)}, ticks=1))

    assert run(world, engine="inline").outcome == [["good"], ["TypeError"]]


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    patches: list[Patch] = []
    note: str = ""


@pytest.mark.parametrize(
    "sent", [Patch(age=3), Patch(), Loose(patches=[Patch(name=None)], hue=1), RootModel[int](1)]
)
def test_a_payload_keeps_which_fields_were_set(sent):
    codec = Codec()

    arrived = codec.decode(codec.encode(sent))

    assert arrived.model_dump(exclude_unset=True) == sent.model_dump(exclude_unset=True)
    assert arrived.model_fields_set == sent.model_fields_set
    assert codec.to_json(sent) == sent.model_dump()
