import datetime
import enum
from collections import Counter, deque
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    field_validator,
)

from hubbub import Unsendable
from hubbub.bus.codec import Codec

T = TypeVar("T")


class Move(enum.Enum):
    UP = 1


class Side(enum.StrEnum):
    BUY = "buy"


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Bid:
    price: float
    side: Side = Side.BUY


@dataclass
class Derived:
    base: int
    items: list = field(default_factory=list)

    def __post_init__(self):
        self.base += 1
        self.double = [self.base * 2]


class Holder(BaseModel):
    value: Any = Field(alias="the value")


class Doubling(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def double(cls, n):
        return n * 2


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    _memo: list = PrivateAttr(default_factory=list)


class Box(BaseModel, Generic[T]):
    item: T


@dataclass
class Empty:
    pass


def through(value):
    codec = Codec()
    return codec.decode(codec.encode(value))


def held(value):
    return Holder.model_validate({"the value": value})


json_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(json_data)
def test_json_data_arrives_exactly(value):
    assert repr(through(value)) == repr(value)
    assert repr(through(held(value)).value) == repr(value)
    assert Codec().to_json(value) == value


@pytest.mark.parametrize(
    "value",
    [
        Bid(1.5),
        {"bids": [Bid(1.0), {"deep": Derived(1, [Bid(2.0)])}]},
        Doubling(n=2),
        Box[Bid](item=Bid(3.0)),
        RootModel[list[int]]([1, 2]),
        Move.UP,
        Side.BUY,
        Empty(),
        [2**200, -(2**70)],
    ],
)
def test_a_value_arrives_as_the_type_it_was_sent_as(value):
    arrived = through(value)
    assert arrived == value
    assert repr(arrived) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        (1, (2, "x")),
        {3, 1, 2},
        frozenset({(1, 2)}),
        {1: "a", (2, 3): "b", Side.BUY: 1},
        deque([1]),
        b"\x00\xff",
        [b"t", 1],
        Point(1, 2),
        datetime.datetime(2026, 1, 2, 3, 4, 5, 6, tzinfo=datetime.UTC),
        datetime.date(2026, 1, 2),
        datetime.timedelta(days=1, microseconds=1),
        Decimal("1.10"),
        Fraction(1, 3),
        UUID(int=5),
        Path("a/b"),
    ],
)
def test_a_models_field_keeps_its_richer_type(value):
    arrived = through(held(value)).value
    assert (type(arrived), arrived) == (type(value), value)


def test_what_a_class_holds_beyond_its_fields_comes_too():
    loose = Loose(colour="red")
    loose._memo.append(1)
    assert through(loose) == loose
    assert vars(through(Derived(1))) == {"base": 2, "items": [], "double": [4]}
    assert Codec().to_json(loose) == {"colour": "red"}


def test_plain_data_is_made_plain():
    sent = [
        (1, 2),
        Point(3, 4),
        numpy.int64(5),
        numpy.float32(0.5),
        numpy.bool_(True),
        Counter("a"),
    ]
    assert repr(through(sent)) == "[[1, 2], [3, 4], 5, 0.5, True, {'a': 1}]"


def test_equal_sets_give_equal_bytes():
    assert Codec().encode(held({8, 0, 16})) == Codec().encode(held({16, 0, 8}))


def circle():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ({1, 2}, "sorted"),
        ([float("nan")], "nan"),
        (Bid(float("inf")), "inf"),
        (numpy.float64("nan"), "nan"),
        ({1: 2}, "not a string"),
        (numpy.zeros(2), "tolist"),
        (object(), "type object"),
        (held(print), "cannot be sent"),
        (held(SecretStr("lost on the way")), "SecretStr"),
        (Bid, "cannot be sent"),
        ("\ud800", "surrogate"),
        ([2**80, "\ud800"], "surrogate"),
        (circle(), "contains itself"),
    ],
)
def test_what_would_not_arrive_intact_is_refused(value, why):
    with pytest.raises(Unsendable, match=why):
        Codec().encode(value)


def test_two_classes_of_one_name_do_not_mix():
    def make(module):
        return dataclass(type("Bid", (), {"__annotations__": {"n": int}, "__module__": module}))

    ours, theirs = make("json"), make("enum")
    assert [type(item) for item in through([ours(1), theirs(1)])] == [ours, theirs]
