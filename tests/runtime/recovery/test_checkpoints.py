import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support.model_server import BAD_KEY

import hubbub
from hubbub.journal import checkpoints

pytestmark = pytest.mark.usefixtures("eager_checkpoints")


class Anything:
    def __contains__(self, stamp):
        return True


def pause_at(tick, world, server, paid, params=None, **options):
    server.answer = lambda seen: BAD_KEY if f"day {tick}:" in seen.prompt else None
    result = hubbub.run(world, params, out="run", **paid | options)
    server.answer = None
    assert (result.status, result.ticks) == ("paused", tick)


@pytest.mark.parametrize("tick, before, after", [(2, 1, 3), (5, 3, 2), (7, 2, 1), (8, 4, 4)])
def test_a_checkpoint_brings_all_state_back_on_any_number_of_hosts(
    world, server, paid, calm, log, tick, before, after
):
    pause_at(tick, world, server, paid, hosts=before)

    result = hubbub.resume("run", hosts=after, on_event=log)

    assert log.about("checkpoint") == [f"Going on from the checkpoint at tick {tick}."]
    assert (result.digest, result.validity) == (calm.digest, calm.validity)
    assert (result.usage.replayed, result.usage.calls) == (0, calm.usage.calls)
    assert hubbub.replay("run").status == "finished"


def test_a_torn_checkpoint_is_passed_over_for_the_one_before(world, server, paid, calm, log):
    pause_at(6, world, server, paid)
    os.truncate(max(Path("run/checkpoints").iterdir()), 300)

    assert hubbub.resume("run", on_event=log).digest == calm.digest
    assert log.about("checkpoint") == ["Going on from the checkpoint at tick 5."]


def test_a_checkpoint_of_other_code_is_passed_over(world, server, paid, calm, log):
    pause_at(6, world, server, paid)
    world.write_text(world.read_text() + "# A remark.\n")

    assert hubbub.resume("run", on_event=log).digest == calm.digest
    assert log.about("checkpoint") == []


def test_a_checkpoint_of_another_run_is_passed_over(world, server, paid, calm, log):
    pause_at(6, world, server, paid)
    hubbub.run(world, seed=1, ticks=5, out="other", **paid)
    for path in Path("run/checkpoints").iterdir():
        path.write_bytes(max(Path("other/checkpoints").iterdir()).read_bytes())

    assert hubbub.resume("run", on_event=log).digest == calm.digest
    assert log.about("checkpoint") == []


def test_a_checkpoint_that_does_not_load_is_passed_over(world, server, paid, calm, log):
    pause_at(6, world, server, paid)
    kept = next(checkpoints.load(Path("run"), Anything()))
    checkpoints.save(Path("run"), msgspec.structs.replace(kept, arbiter=kept.arbiter[:-9]))

    assert hubbub.resume("run", on_event=log).digest == calm.digest
    assert len(log.about("does not load")) == 1


def test_state_without_a_pickle_gets_one_warning_and_is_replayed(world, server, paid, calm, log):
    pause_at(6, world, server, paid, {"locked": True}, on_event=log)

    assert len(log.about("cannot be pickled")) == 1
    result = hubbub.resume("run")
    assert (result.digest, result.usage.calls) == (calm.digest, calm.usage.calls)


def test_a_fork_starts_from_a_checkpoint_within_its_shared_ticks(world, paid, calm, log):
    hubbub.run(world, ticks=7, out="run", **paid)

    assert hubbub.fork("run", 6, ticks=10, on_event=log).digest == calm.digest
    assert log.about("checkpoint") == ["Going on from the checkpoint at tick 6."]


BY_IDENTITY = """
import functools
from hubbub import *

IDLE, HOME = "at rest", (0, 1)

class Bag(dict):
    def __init__(self):
        self.__dict__ = self

class Walker(Agent):
    state = seen = None

    @functools.cache
    def first_tick(self):
        return self.tick

    def step(self, turn):
        self.tick = turn.tick
        STEP

@scenario
def walk():
    return World(Arbiter(), {"ada": Walker()}, ticks=4)
"""


@pytest.mark.parametrize(
    ("step", "is_restored"),
    [
        ("was, self.state = self.state, IDLE; return was is IDLE", True),
        ("was, self.state = self.state, HOME; return was is HOME", True),
        ("self.seen = self.seen or {id(self): turn.tick}; return self.seen.get(id(self))", False),
        ("return self.first_tick()", False),
        (
            "self.state = self.state or Bag(); self.state.n = turn.tick; return self.state['n']",
            False,
        ),
    ],
)
def test_what_depends_on_an_objects_identity_comes_back_or_is_replayed(step, is_restored, log):
    Path("walk.py").write_text(BY_IDENTITY.replace("STEP", step))
    whole = hubbub.run("walk.py", engine="inline")
    short = hubbub.run("walk.py", engine="inline", ticks=2)

    assert hubbub.fork(short.path, 2, ticks=4, on_event=log).digest == whole.digest
    assert bool(log.about("from the checkpoint")) == is_restored


ALIASED = """
import math, numpy, pandas
from hubbub import *

class Keeper(Agent):
    def step(self, turn):
        if turn.tick == 0:
            self.cells = cells = numpy.zeros(2)
            self.kept = kept = KEPT
        self.cells[0] = self.tick = turn.tick
        kept = self.kept
        return SEEN

@scenario
def keep():
    return World(Arbiter(), {"ada": Keeper()}, ticks=4)
"""


@pytest.mark.parametrize(
    ("kept", "seen", "cause"),
    [
        ("pandas.Series(cells, copy=False)", "float(kept[0])", "shares its memory"),
        ("pandas.DataFrame({'a': cells}, copy=False)", "float(kept.a[0])", "shares its memory"),
        ("pandas.DataFrame({'a': cells, 'b': ['x', 'y']})", "float(kept.a[0])", None),
        ("(it := pandas.DataFrame({'a': cells}), it.a, it.set_index('a'))", "len(kept[1])", None),
        ("pandas.Series([cells, 1])", "float(kept[0][0])", "in a cell"),
        (
            "(it := bytearray(1), numpy.frombuffer(it, 'u1'))",
            "kept[1].fill(turn.tick) or kept[0][0]",
            "shares its memory",
        ),
        ("vars(self)", "kept['tick']", "has an alias"),
        ("[math.nan]", "math.nan in kept", "a NaN"),
        ("{math.nan}", "math.nan in kept", "a NaN"),
        ("{math.nan: 1}", "kept.get(math.nan)", "a NaN"),
        ("pandas.Series([math.nan, 1, 'a'])", "kept[0] is math.nan", "a NaN"),
        ("numpy.array([math.nan]), math.inf, b'G\\x7f\\xf8'", "str(kept)", None),
    ],
)
def test_what_pickle_would_take_apart_gets_no_checkpoint(kept, seen, cause, log):
    Path("keep.py").write_text(ALIASED.replace("KEPT", kept).replace("SEEN", seen))
    whole = hubbub.run("keep.py", engine="inline")
    short = hubbub.run("keep.py", engine="inline", ticks=2, on_event=log)

    assert hubbub.fork(short.path, 2, ticks=4, on_event=log).digest == whole.digest
    assert bool(log.about("from the checkpoint")) == (cause is None)
    assert cause is None or log.about(cause)


SCRIPT = """
import hubbub
from hubbub.runtime.loop import tick_loop
from hubbub.runtime.commands import world_runner

world_runner.CHECKPOINT_S = world_runner._CHECKPOINT_SHARE = 0
tick_loop._FLUSH_S = -1
options = {"tick_deadline_s": 2, "on_event": lambda event: print(event.get("message"))}
hubbub.run(bazaar, {"traps": os.path.abspath("traps")}, engine="inline", out="run", **options)
hubbub.resume("run", engine="ray", hosts=2, **options)
"""


def test_a_scripts_checkpoints_hold_on_ray_and_under_another_name(world, traps, calm_offline, log):
    """It has no `__main__` guard, and loading it again must not start another run."""
    world.write_text(world.read_text() + SCRIPT)
    (traps / "ada-3").write_text("wait once")
    (traps / "ada-7").write_text("wait once")
    done = subprocess.run([sys.executable, world], capture_output=True, text=True, timeout=200)
    assert "from the checkpoint at tick 3" in done.stdout, done.stdout + done.stderr
    assert "ada has been busy" in done.stdout.partition("at tick 3")[2]

    result = hubbub.resume("run", engine="inline", on_event=log)

    assert result.digest == calm_offline.digest
    assert log.about("checkpoint") == ["Going on from the checkpoint at tick 7."]
