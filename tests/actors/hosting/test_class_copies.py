"""A script's classes work in another process as they do inline."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from hubbub import tool
from hubbub.actors.tool import Tool

T = TypeVar("T")

SENDER = """
import sys
from typing import Generic, TypeVar
from pydantic import BaseModel, TypeAdapter
from hubbub.actors.hosting.pickling import pickle_for_host

T = TypeVar("T")

class Box(BaseModel, Generic[T]):
    held: T

class Item(BaseModel):
    inner: "Box[Item] | None" = None

def arrives(value):
    adapter = TypeAdapter(Item)
    assert adapter.validate_json(adapter.dump_json(value.held)) == value.held
    return type(value) is Box[Item] and Box[Item](held={"inner": {"held": {}}}) == value

def made_here():
    return Box[list[int]](held=["1"])

nested = Box[Item](held=Item(inner=Box[Item](held=Item())))
open("first", "wb").write(pickle_for_host((nested, arrives, made_here)))
open("second", "wb").write(pickle_for_host(made_here()))
"""
RECEIVER = """
from hubbub.actors.hosting.pickling import from_pickle

nested, arrives, made_here = from_pickle(open("first", "rb").read())
own = made_here()
print(arrives(nested), type(from_pickle(open("second", "rb").read())) is type(own), own.held)
"""
FORMS = """
from __future__ import annotations
from dataclasses import dataclass, field
from typing import NamedTuple
from typing_extensions import TypedDict
from pydantic import BaseModel
from hubbub.actors.hosting.pickling import pickle_for_host

@dataclass
class Order:
    early: Early
    pair: Pair
    row: Row
    notes: list[str] = field(default_factory=list)

class Pair(NamedTuple):
    late: Late

class Row(TypedDict):
    late: Late

class Early(BaseModel):
    late: Late

class Late(BaseModel):
    n: int

open("form", "wb").write(pickle_for_host(Order))
"""
FILLER = """
import pydantic
from hubbub.actors.hosting.pickling import from_pickle

late = {"late": {"n": "1"}}
form = pydantic.TypeAdapter(from_pickle(open("form", "rb").read()))
order = form.validate_python({"early": late, "pair": late, "row": late})
print(order.early.late.n, order.pair.late.n, order.row["late"].n, order.notes)
"""


class Box(BaseModel, Generic[T]):
    held: T


@dataclass
class Receipt:
    box: Box[int]


def test_a_scripts_generic_models_that_name_each_other_work_in_another_process():
    subprocess.run([sys.executable, "-c", SENDER], check=True)

    said = subprocess.check_output([sys.executable, "-c", RECEIVER], text=True)

    assert said == "True True [1]\n"


def test_a_scripts_dataclass_with_postponed_annotations_is_a_schema_in_another_process():
    subprocess.run([sys.executable, "-c", FORMS], check=True)

    assert subprocess.check_output([sys.executable, "-c", FILLER], text=True) == "1 1 1 []\n"


def test_a_replay_finds_a_results_classes_behind_annotations_that_are_text():
    @tool(effect="read")
    def buy() -> Receipt: ...

    assert Tool(buy).result_classes == [Receipt, Box[int]]
