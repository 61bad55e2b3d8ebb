"""`verify` names the first agent that is not repeatable, and the likely cause."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.cli import here_json, hubbub

from hubbub import Agent, Arbiter, BadInput, World, scenario, tool
from hubbub.runtime.checks.verify import verify

WORLD = """
import datetime, random, time
from hubbub import Agent, Arbiter, World, scenario, tool

random.seed(42)
BOARD = []
FRUIT = {"apple", "pear", "plum", "fig", "lime", "date"}

@tool(effect="read")
def look_up(key: float) -> int:
    return 1

class Steady(Agent):
    def step(self, turn):
        return turn.rng.random()

class Odd(Agent):
    async def step(self, turn):
        if turn.tick == 1:
            return FLAW

class Board(Arbiter):
    def open(self, tick):
        BOARD[:] = [tick.number]

@scenario
def flawed() -> World:
    return World(Board(), {"ann": Steady(), "bob": Odd(), "cy": Odd()}, ticks=3)
"""


def flawed(flaw):
    Path("flawed.py").write_text(WORLD.replace("FLAW", flaw))
    return "flawed.py"


@pytest.mark.parametrize(
    ("flaw", "cause", "what"),
    [
        ("datetime.datetime.now().hour", "wall clock", "decision"),
        ("await turn.call(look_up, key=time.time())", "wall clock", "tool request (arguments)"),
        ("await turn.ask(str(datetime.date.today()), offline='ok')", "wall clock", "prompt"),
        ("random.random()", "global random", "decision"),
        (
            "turn.note(' '.join(FRUIT)) or await turn.ask('Well?', offline='ok')",
            "set order",
            "system prompt, notes or schema",
        ),
    ],
)
def test_the_first_agent_that_differs_is_named_with_the_cause(flaw, cause, what):
    verdict = verify(flawed(flaw), engine="inline")

    found = verdict.difference
    assert (found.agent, found.tick, found.cause, found.what) == ("bob", 1, cause, what)
    assert found.first != found.other and verdict.repeatable is False


def test_state_that_is_shared_through_a_global_shows_on_ray():
    code, document = here_json("verify", flawed("len(BOARD)"), "--hosts", 1)

    found = document["difference"]
    assert (code, document["error"]["code"]) == (1, "not_repeatable")
    assert (found["agent"], found["cause"], found["first"], found["other"]) == (
        "bob",
        "shared state",
        1,
        0,
    )


def test_a_world_that_a_run_would_refuse_is_not_called_repeatable():
    verdict = verify(flawed("len(BOARD)"), engine="inline")

    assert (verdict.repeatable, verdict.difference.cause) == (False, "shared state")
    assert "`BOARD` was changed" in verdict.error.message


def test_state_that_a_checkpoint_loses_shows_in_the_trial_that_restores_one():
    world = Path(flawed("self.token is cached()"))
    keeps = """
import functools
cached = functools.cache(object)
Odd.token = None

async def step(self, turn, first=Odd.step):
    self.token = self.token or cached()
    return await first(self, turn)

Odd.step = step
"""
    world.write_text(world.read_text().replace("BOARD[:] = [tick.number]", "pass") + keeps)

    found = verify(world, engine="inline").difference

    assert (found.agent, found.cause, found.trial) == ("bob", "checkpoint", "from a checkpoint")


def test_the_verdict_shows_both_sides_and_the_fix():
    done = hubbub("verify", flawed("int(time.time() // 3600)"))

    assert done.returncode == 1
    assert "bob is not repeatable. At tick 1, the decision of bob differs." in done.stderr
    assert "first run: " in done.stderr and "Use turn.tick" in done.stderr


def test_a_world_that_keeps_the_rules_passes_with_no_model_and_no_effect():
    @tool(effect="read")
    def clock() -> float:
        with open("reads", "a") as file:
            file.write(".")
        return time.time()

    @tool(effect="write")
    def pay() -> None:
        Path("paid").touch()

    class Careful(Agent):
        model = "anthropic:claude-opus-5"

        async def step(self, turn):
            if turn.tick == 1:
                await turn.call(pay)
            return await turn.ask(f"It is {await turn.call(clock)}.", int)

    @scenario
    def careful() -> World:
        return World(Arbiter(), {"a": Careful()}, ticks=2)

    verdict = verify(careful, engine="inline", model="claude-haiku-5-5", allow_destructive=True)

    assert (verdict.repeatable, verdict.error, verdict.failures) == (True, None, 1)
    assert len(verdict.trials) == 9 and {trial.digest for trial in verdict.trials} == {
        verdict.digest
    }
    assert (os.listdir(), Path("reads").read_text()) == (["reads"], ".")


def test_a_script_that_verifies_its_own_scenario_is_not_run_again():
    tail = "import hubbub\nopen('ran', 'a').write('.')\nprint(hubbub.verify(flawed).error.message)"
    Path("script.py").write_text(WORLD.replace("FLAW", "time.time()") + tail)

    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert done.stdout.startswith("bob is not repeatable"), done.stderr
    assert Path("ran").read_text() == "."


def test_a_world_that_fails_gets_no_verdict():
    Path("broken.py").write_text(WORLD.replace("[tick.number]", "[1 / tick.number]"))

    verdict = verify("broken.py")

    assert verdict.repeatable is None and "ZeroDivisionError" in verdict.error.message


def test_a_world_that_cannot_be_built_is_bad_input():
    Path("broken.py").write_text(WORLD.replace("Steady(),", "Steady,"))

    with pytest.raises(BadInput, match="'ann' is a class"):
        verify("broken.py")
