import asyncio
import datetime
import enum
import ipaddress
import json
import random
import uuid
from collections import Counter
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import UUID4, AwareDatetime, BaseModel, Field, HttpUrl, TypeAdapter

from hubbub.models import BackendError, Entry, Request
from hubbub.models.builtin.random_model import RandomModel, sample


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Leaf(BaseModel):
    kind: Literal["leaf"] = "leaf"


class Fork(BaseModel):
    kind: Literal["fork"]
    left: Annotated["Fork | Leaf", Field(discriminator="kind")]
    right: Annotated["Fork | Leaf", Field(discriminator="kind")]


class Family(BaseModel):
    children: list["Family"]
    parent: "Family | None"


def within(kind, **limits):
    return Annotated[kind, Field(**limits)]


TYPES = [
    *(int, float, bool, str, None, Any, Colour, Fork, Family, Decimal, HttpUrl, UUID4, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta, AwareDatetime, ipaddress.IPv6Address),
    *(list[int], set[Colour], tuple[int, str], tuple[int, ...], tuple[()], int | str | None),
    *(dict[str, float], dict[int, bool], dict[Colour, int], dict[str, Any], Literal[1, "a"]),
    within(int, gt=3, lt=5),
    within(int, le=-1000),
    within(int, ge=10**20, multiple_of=7),
    within(float, gt=0, lt=1e-5),
    within(float, ge=0.123, le=0.123),
    within(float, ge=-1, le=1, multiple_of=0.1),
    within(Decimal, gt=0, le=5, decimal_places=2),
    within(str, min_length=50, max_length=51),
    within(str, max_length=0),
    within(str, pattern=r"^[A-Z]{2}-\d{3,}(x|yz)?[^a-z]\w+$"),
    within(str, pattern=r"^[a-f]+$", min_length=12),
    within(list[bool], min_length=9),
    within(set[within(int, ge=1, le=3)], min_length=3),
    within(dict[within(str, pattern="^k[0-9]$"), int], min_length=2),
]


@pytest.mark.parametrize("kind", TYPES, ids=range(len(TYPES)))
def test_noise_is_valid_for_what_pydantic_describes(kind):
    adapter = TypeAdapter(kind)
    schema = adapter.json_schema()
    validator = jsonschema.Draft202012Validator(schema)

    for seed in range(25):
        value = sample(schema, random.Random(seed))
        adapter.validate_json(json.dumps(value))
        validator.validate(value)


def test_choices_are_equally_likely():
    rng = random.Random(1)

    counts = Counter(sample({"enum": list("abc")}, rng) for _ in range(3000))

    assert all(900 < counts[choice] < 1100 for choice in "abc")


def test_the_noise_of_a_seed_never_changes():
    schema = TypeAdapter(tuple[int, float, str, bool, Colour, list[int]]).json_schema()

    assert sample(schema, random.Random(7)) == [32, 15.08, "bread lantern", True, "red", [3, 43]]


def ask(schema, seed):
    request = Request((Entry("user", "Well?"),), schema=schema, seed=seed)
    return asyncio.run(RandomModel().complete(request)).text


def test_the_random_model_follows_the_requests_seed():
    assert ask(None, 1) == ask(None, 1) != ask(None, 2)
    Fork.model_validate_json(ask(Fork.model_json_schema(), 1))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"properties": {"me": {"$ref": "#"}}, "required": ["me"]},
    ],
)
def test_a_schema_with_no_value_is_a_clear_error(schema):
    with pytest.raises(BackendError, match="cannot answer this schema"):
        ask(schema, 1)
