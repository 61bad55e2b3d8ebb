"""What researchers pass from a script: NumPy's numbers, `~`, and the wrong function's keywords."""

from pathlib import Path

import numpy
import pytest

import hubbub
from hubbub import Agent, Arbiter, BadInput, Crowd, World, scenario
from hubbub.viewer import write_html

ONE, TWO = numpy.arange(1, 3)


@pytest.fixture(autouse=True)
def inline(monkeypatch):
    monkeypatch.setenv("HUBBUB_ENGINE", "inline")


class Roller(Agent):
    def step(self, turn):
        return turn.rng.random()


@scenario
def dice() -> World:
    return World(Arbiter(), Crowd("die", TWO, lambda index: Roller()), ticks=TWO + 1)


def test_numpys_whole_numbers_are_whole_numbers():
    plain = hubbub.run(dice, seed=1, ticks=2)

    assert hubbub.run(dice, seed=ONE, ticks=TWO).digest == plain.digest
    assert hubbub.fork(plain.path, ONE, seed=ONE).digest == plain.digest
    assert hubbub.run_many(dice, seeds=numpy.arange(2), ticks=TWO)[1].digest == plain.digest
    assert hubbub.sweep(dice, seeds=TWO, ticks=TWO, plots=False).rows[1].digest == plain.digest
    with hubbub.open_run(plain.path) as run:
        assert (run.tick(ONE), run.turn("die-0", ONE)) == (run.tick(1), run.turn("die-0", 1))


def test_a_folder_under_home_is_found_as_it_was_named(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    digest = hubbub.run(dice, out="~/one").digest
    hubbub.run_many(dice, out="~/many")

    assert hubbub.replay("~/one").digest == hubbub.resume("~/many")[0].digest == digest
    assert len(hubbub.insights("~")["runs"]) == 2
    write_html("~/one", "~/one.html")
    assert Path("home/one.html").is_file()


def test_a_tick_limit_that_a_resume_cannot_use_is_not_passed_over_in_silence(capsys):
    hubbub.run(dice, out="one")
    hubbub.run_many(dice, out="many")

    assert hubbub.resume("one", ticks=9).ticks == 3
    assert "hubbub fork one --at 3 --ticks 9" in capsys.readouterr().err
    with pytest.raises(BadInput, match="another tick limit"):
        hubbub.resume("many", ticks=9)


def read_late():
    with hubbub.open_run("runs/one") as run:
        rows = run.rows("decisions")
    list(rows)


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda: hubbub.run(dice, seeds=3), "use `run_many`"),
        (lambda: hubbub.run_many(dice, seeds=2.0), "Give a count"),
        (lambda: hubbub.run_many(dice, 5), "not a mapping"),
        (lambda: hubbub.fork("runs/one", 1, params={}), "intervention"),
        (lambda: hubbub.replay("runs"), "Did you mean runs/one?"),
        (lambda: write_html("runs/one", "world.py"), "could replace"),
        (read_late, "is closed"),
    ],
)
def test_a_slip_is_named_and_costs_no_file(slip, said):
    hubbub.run(dice, out="runs/one")
    Path("world.py").write_text("mine")

    with pytest.raises(BadInput, match=said):
        slip()
    assert Path("world.py").read_text() == "mine"
