"""Globals, class attributes and closures: each run sees what its own set-up set, or is refused."""

import asyncio
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import hubbub
from hubbub.testing import ScriptedModel

WORLD = """
import asyncio, collections, functools, itertools, os, random
from dataclasses import dataclass, field
import numpy as np
from hubbub import *
import rules

TAX, TABLE, LOG, GRID = 0, {"tax": 0}, [], np.zeros(2)
DICE, IDS = random.Random(0), itertools.count()

IDLE, SEEN, QUEUE = "at rest", collections.defaultdict(list), asyncio.Queue()

class Config:
    tax = 0
    levy = 0

@functools.cache
def levy(times):
    return Config.levy * times

@functools.lru_cache
def settings():
    return {"tax": 0}

@dataclass
class Options:
    tax: int = 0

OPTIONS = Options()

@dataclass
class Order:
    id: int = field(default_factory=itertools.count().__next__)

@tool(effect="read")
def look() -> int:
    TABLE["looks"] = TABLE.get("looks", 0) + 1
    return TAX

class Payer(Agent):
    async def step(self, turn, seen=[]):
        global TAX
        await turn.ask("Work?", offline="yes")
        STEP

class State(Arbiter):
    revenue = 0

    def resolve(self, tick):
        assert not tick.failures, tick.failures
        self.revenue += sum(tick.decisions.values())
        RESOLVE

    def outcome(self, agents):
        return self.revenue

@scenario
def world(rng, tax: int = 1):
    global TAX
    SET_UP
    return World(State(), AGENTS, ticks=3)
"""


def written(step="return 1", set_up="pass", resolve="pass", agents='{"a": Payer(), "b": Payer()}'):
    Path("rules.py").write_text("TAX = 0\n")
    text = WORLD.replace("STEP", step).replace("SET_UP", set_up).replace("RESOLVE", resolve)
    Path("taxes.py").write_text(text.replace("AGENTS", agents))
    return "taxes.py"


SETTINGS = {
    "Config.tax = tax": "Config.tax",
    "setattr(Config, 'rate', tax)": "Config.rate",
    "TAX = tax": "TAX",
    "TABLE['tax'] += tax": "TABLE['tax']",
    "rules.TAX = tax": "rules.TAX",
    "OPTIONS.tax = tax": "OPTIONS.tax",
    "GRID[0] += tax": "int(GRID[0])",
    "LOG.append(tax)": "sum(LOG)",
    "os.environ['TAX'] = str(tax)": "int(os.environ['TAX'])",
    "Config.levy = tax": "levy(1)",
    "settings()['tax'] = tax": "settings()['tax']",
    "Agent.toll = tax": "self.toll",
    "TABLE['phase'] = IDLE": "(TABLE['phase'] is IDLE) * TAX",
    "Payer.number = next(IDS) + tax": "self.number",
}


@pytest.mark.parametrize("engine", ["inline", "ray"])
def test_each_episode_and_host_sees_what_its_own_set_up_set(engine):
    world = written(f"return {' + '.join(SETTINGS.values())}", "; ".join(SETTINGS))
    options = {"engine": engine, "hosts": 1, "model": ScriptedModel(lambda request: "yes")}

    many = hubbub.run_many(world, [{"tax": 1}, {"tax": 7}, {"tax": 50}], seeds=2, **options)
    alone = hubbub.run(world, {"tax": 7}, **options)

    assert [it.outcome / 6 / len(SETTINGS) for it in many] == [1, 1, 7, 7, 50, 50]
    assert alone.digest == many[2].digest


def test_runs_that_overlap_in_one_process_keep_their_own_settings():
    world = written("return Config.tax", "Config.tax = tax")
    options = {"engine": "inline", "model": ScriptedModel(lambda request: "yes")}

    async def both():
        return await asyncio.gather(*(hubbub.arun(world, {"tax": n}, **options) for n in (1, 7)))

    assert [it.outcome for it in asyncio.run(both())] == [6, 42]


def test_a_script_on_ray_sees_its_set_up_and_what_its_caller_set():
    tail = """
    import hubbub
    rules.TAX = 100
    many = hubbub.run_many(world, [{"tax": 1}, {"tax": 7}], hosts=1, model="random")
    print([it.outcome for it in many], hubbub.run(world, {"tax": 7}, hosts=1).outcome)
    """
    world = Path(written("return TAX + Config.tax + rules.TAX", "TAX = Config.tax = tax"))
    world.write_text(world.read_text() + textwrap.dedent(tail))

    assert subprocess.check_output([sys.executable, world], text=True) == "[612, 684] 684\n"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"step": "TAX += 1; return TAX"}, "global `TAX`"),
        ({"step": "Config.tax += 1; return Config.tax"}, "`Config.tax`"),
        ({"step": "LOG.append(1); return len(LOG)"}, "global `LOG`"),
        ({"step": "LOG.append(1)", "resolve": "self.revenue += len(LOG); LOG.clear()"}, "`LOG`"),
        ({"step": "return OPTIONS.tax", "resolve": "OPTIONS.tax += 1"}, "`OPTIONS`"),
        ({"step": "return rules.TAX", "resolve": "rules.TAX += 1"}, "`rules.TAX`"),
        ({"step": "GRID[0] += 1; return GRID[0]"}, "`GRID`"),
        ({"step": "return next(IDS)"}, "`IDS`"),
        ({"step": "return DICE.random()"}, "`DICE`"),
        ({"step": "return random.random()", "set_up": "random.seed(1)"}, "generator of `random`"),
        ({"step": "return np.random.rand()"}, "generator of `numpy.random`"),
        (
            {"step": "return settings().pop('tax', 0)", "set_up": "settings()"},
            "`settings`",
        ),
        ({"step": "QUEUE.put_nowait(1); return QUEUE.qsize()"}, "`QUEUE`"),
        ({"step": "SEEN[0].append(1); return len(SEEN[0])"}, "`SEEN`"),
        ({"resolve": "self.revenue += Order().id"}, "default of `Order.id`"),
        ({"step": "seen.append(1); return len(seen)"}, "default argument of step"),
        ({"step": "Payer.last = turn.name"}, "`Payer.last`"),
        ({"step": "return await turn.call(look) + len(TABLE)"}, "`TABLE`"),
        ({"agents": "Crowd('p', 2, lambda i: rng.random() and Payer())"}, "`rng`"),
    ],
)
def test_a_variable_that_agents_see_change_is_refused_by_name(change, named):
    world = written(**change)

    for result in (hubbub.run(world, engine="inline"), hubbub.run(world, engine="inline")):
        assert (result.status, result.ticks, result.error.code) == ("failed", 0, "shared_state")
        assert named in result.error.message


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ("import random as dice; return dice.random()", "generator of `random`"),
        ("dice = None or random; return dice.random()", "generator of `random`"),
        ("import pandas; return len(pandas.Series(range(9)).sample(1))", "`numpy.random`"),
        ("settings()['tax'] += 1; return settings()['tax']", "`settings`"),
    ],
)
def test_a_change_to_state_that_the_code_does_not_name_is_refused(step, named):
    result = hubbub.run(written(step, "np.random.seed(1)"), engine="inline")

    assert result.error.code == "shared_state" and named in result.error.message


def test_a_missing_key_of_a_defaultdict_is_refused_with_a_fix_that_works():
    refused = hubbub.run(written(step="return len(SEEN[0])"), engine="inline")

    assert ".get(key, default)" in refused.error.fix
    assert hubbub.run(written(step="return SEEN.get(0, 0)"), engine="inline").status == "finished"


def test_an_agent_that_is_handed_a_function_of_the_global_generator_is_refused():
    world = written(set_up="ada = Payer(); ada.pick = random.choice", agents='{"ada": ada}')

    with pytest.raises(hubbub.BadInput, match="holds a method of the global generator"):
        hubbub.run(world, engine="inline")


def test_on_ray_such_a_variable_is_refused_too():
    result = hubbub.run(written("return len(LOG)", resolve="LOG.append(1)"), hosts=1)

    assert (result.error.code, result.ticks) == ("shared_state", 0)


@pytest.mark.parametrize(
    "step",
    [
        "LOG.append(turn.name); TABLE[turn.name] = 1; return 1",
        "SEEN[turn.name].append(1); TABLE.setdefault(turn.name, []).append(1); return 1",
        "return levy(turn.tick) + settings()['tax'] + turn.rng.sample([1], 1)[0]",
        "return await turn.call(look) + 1",
        "await asyncio.sleep(random.random() / 1000); return random.Random(1).randint(1, 1)",
    ],
)
def test_a_log_that_no_step_reads_and_a_tools_own_state_are_let_be(step):
    assert hubbub.run(written(step), engine="inline").outcome == 6


def test_the_arbiter_may_keep_a_variable_of_its_own_but_not_in_a_sweep():
    world = written(resolve="Config.tax += 1; self.revenue += Config.tax + next(IDS)")

    first = hubbub.run(world, engine="inline")

    assert first.outcome == 6 + (1 + 2 + 3) + (0 + 1 + 2)
    assert hubbub.replay(first.path).status == "finished"
    for episode in hubbub.run_many(world, seeds=2, engine="inline"):
        assert episode.error.code == "shared_state"


@pytest.mark.parametrize(
    ("set_up", "named"),
    [("random.random()", "generator of `random`"), ("next(NAMES)", "global `NAMES`")],
)
def test_a_set_up_that_could_not_be_repeated_is_refused(set_up, named):
    world = Path(written(set_up=set_up))
    world.write_text(world.read_text() + "NAMES = iter(['ada', 'bo'])\n")

    with pytest.raises(hubbub.BadInput, match=named):
        hubbub.run(world, engine="inline")
