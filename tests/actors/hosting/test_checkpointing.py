"""State comes back from a checkpoint exactly as it was, or gets no checkpoint."""

import io
import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path

import numpy
import pandas
import pytest
from pydantic import BaseModel

from hubbub import HubbubError
from hubbub.actors.hosting.checkpointing import Checkpointer
from hubbub.actors.variables.guard import Guard, Watched


def restored(state):
    checkpointer = Checkpointer(Guard(Watched()))
    return checkpointer.load(checkpointer.pickle(state))


def churn(items, rng):
    for _ in range(rng.randrange(300)):
        item = rng.choice([int, str, lambda n: (n, n % 7)])(rng.randrange(90))
        rng.choice([items.add, items.add, items.discard])(item)
        if items and rng.random() < 0.05:
            items.pop()
        if rng.random() < 0.01:
            items -= set(range(80))


def test_a_set_keeps_its_order_through_whatever_happens_to_it_next():
    for seed in range(100):
        items = set()
        churn(items, random.Random(seed))
        copy, again = restored([items, items])

        churn(items, random.Random(-seed)), churn(copy, random.Random(-seed))

        assert list(copy) == list(items) and again is copy


def test_a_view_still_shows_its_array():
    grid = numpy.asfortranarray(numpy.zeros((3, 4)))

    grid, column, backwards = restored(restored([grid, grid[:, 1], grid[::-1]]))
    column += [1, 2, 3]

    assert grid[:, 1].tolist() == [1, 2, 3] and backwards[:, 1].tolist() == [3, 2, 1]


def test_functions_still_share_what_they_close_over():
    def make(count=0):
        def bump():
            nonlocal count
            count += 1

        return bump, lambda: count

    bump, read = restored(make())
    bump()

    assert read() == 1


class Mood(Enum):
    CALM = 1


class Note(BaseModel):
    text: str = ""


@dataclass(frozen=True, slots=True)
class Cell:
    x: int


def test_ordinary_state_keeps_its_checkpoint():
    plain = [
        Counter("aab"),
        OrderedDict(a=1),
        deque([1], 3),
        date(2020, 1, 1),
        Path("a"),
        Mood.CALM,
    ]
    plain += [Note(), Cell(1), frozenset({"a", "b", 3}), defaultdict(list), numpy.float32(1)]
    rngs = random.Random(1), numpy.random.default_rng(1)

    copy, *others, table, add = restored([plain, *rngs, pandas.Series([1]), partial(max, 1)])

    assert copy == plain and [it.random() for it in others] == [it.random() for it in rngs]
    assert (table.tolist(), add(2)) == ([1], 2)


class Forgetful:
    def __getstate__(self):
        return {}


class Tally(Counter):
    def __init__(self):
        self.since = 3


@pytest.mark.parametrize(
    ("state", "named"),
    [
        ({}.keys(), "dict_keys"),
        (iter({1: 2}), "dict_keyiterator"),
        (io.StringIO(), "StringIO"),
        (Forgetful(), "its own __getstate__"),
        (Tally(), "Tally with attributes"),
        ({object(), object()}, "follows their addresses"),
        ((n for n in "ab"), "generator"),
    ],
)
def test_state_that_would_come_back_otherwise_gets_none(state, named):
    with pytest.raises(HubbubError, match=named):
        restored([state])
