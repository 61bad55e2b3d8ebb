import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.chaos import Driver, contents

import hubbub
from hubbub import Agent, Arbiter, BadInput, World, scenario

NEIGHBOURLY = """
from pathlib import Path

from hubbub import Agent, Arbiter, World, scenario, tool
from words import GREETING

@tool(effect="write")
def post(text: str) -> int:
    Path("posted").touch()
    return len(text)

class Caller(Agent):
    async def step(self, turn):
        from shelf.late import twice

        return twice(await turn.call(post, text=await turn.ask(GREETING)))

@scenario
def calls() -> World:
    return World(Arbiter(), {"ada": Caller()}, ticks=2)
"""


def without_privilege():
    """Root ignores permissions, unless it gives that power up."""
    drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    can = os.geteuid() == 0 and shutil.which("setpriv")
    return drop if can and subprocess.run([*drop, "true"]).returncode == 0 else []


def test_a_moved_read_only_folder_replays_and_forks_with_nothing_else(paid, server):
    Path("home/shelf").mkdir(parents=True)
    Path("home/calls.py").write_text(NEIGHBOURLY)
    Path("home/words.py").write_text("GREETING = 'Good day.'")
    Path("home/shelf/late.py").write_text("from .two import TWO\ntwice = lambda n: TWO * n")
    Path("home/shelf/two.py").write_text("TWO = 2")
    Path("home/unrelated.py").write_text("SECRET = 1")
    first = hubbub.run("home/calls.py", out="home/run", **paid)
    shutil.move("home/run", "far away")
    shutil.rmtree("home")
    os.remove("posted")
    before, asked = contents("far away"), len(server.requests)
    no_key = {name: value for name, value in os.environ.items() if "API_KEY" not in name}

    _, writable = Driver("replay", "far away", env=no_key).result()
    subprocess.run(["chmod", "-R", "a-w", "far away"], check=True)
    command = "fork", "far away", "--at", 2, "--out", "fork"
    code, forked = Driver(*command, env=no_key, before=without_privilege()).result()

    assert (code, writable["digest"], forked["digest"]) == (0, first.digest, first.digest)
    assert (writable["usage"]["replayed"], len(server.requests)) == (2, asked)
    assert contents("far away") == before
    assert "source/unrelated.py" not in before and not Path("posted").exists()
    assert Path("fork/source/words.py").stat().st_mode & 0o200


CHANGES = {
    "prompt": ("the price is", "the cost is", "tick 0, the request (entries) of", "the cost is"),
    "decision": ("1 + self.load % 99", "1 + self.load % 7", "tick 3, the decision of porter", "{"),
    "message": ("+ grams, turn.tick)", "+ grams, turn.tick % 2)", "2, the message of ada", "0]"),
    "view": ("show(self.price)", "show(self.price), tick.show(0, 'porter')", "0, the view", "0"),
    "unused record": (
        "await turn.call(weigh, coins=bid.coins) if",
        "3 * bid.coins if",
        "tick 0, the request of ada",
        "null",
    ),
    "one more call": ("turn.tick % 5 == 0", "turn.tick % 5 < 2", "tick 1, the request", "weigh"),
    "longer": ("ticks=days", "ticks=days + 1", "tick 10, the course", "goes on"),
    "shorter": ("ticks=days", "ticks=days - 1", "tick 9, the course", "has ended"),
    "outcome": ('{"price": self', '{"cost": self', "tick 10, the outcome of the arbiter", "cost"),
    "roster": ('"bo", "cy"', '"bo", "di"', "tick 0, the roster", "di"),
    "raising": ("tick.record(", "1 / (tick.number - 4), tick.record(", "tick 4", "ZeroDivision"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_code_stops_a_replay_at_the_first_difference(world, calm, change):
    old, new, where, now = CHANGES[change]
    assert old in world.read_text()
    world.write_text(world.read_text().replace(old, new))

    result = hubbub.replay(calm.path, scenario=world)

    headline, recorded, current = result.error.message.splitlines()
    assert (result.status, result.error.code, result.digest) == ("failed", "divergence", None)
    assert where in headline and now in current
    assert recorded.split(":", 1)[1] != current.split(":", 1)[1]


def test_a_fork_shares_its_first_ticks_for_nothing_and_leaves_the_parent(calm, server):
    before = contents(calm.path)

    same = hubbub.fork(calm.path, 6, base_url=server.url)
    other = hubbub.fork(calm.path, 6, base_url=server.url, seed=9)
    free = hubbub.fork(calm.path, 6, model="offline")

    assert same.digest == calm.digest
    assert len({calm.digest, other.digest, free.digest}) == 3
    assert other.metrics[:6] == free.metrics[:6] == calm.metrics[:6]
    asks = [s.prompt for s in server.requests if "day " in s.prompt]  # A repair names no day.
    assert min(int(prompt.split("day ")[1].split(":")[0]) for prompt in asks) == 6
    assert (same.usage.calls + other.usage.calls, free.usage.calls) == (len(server.requests), 0)
    assert [hubbub.replay(it.path).digest for it in (other, free)] == [other.digest, free.digest]
    assert contents(calm.path) == before


def test_a_fork_may_be_at_either_end_but_not_beyond(world, calm_offline):
    parent = calm_offline.path

    assert (
        hubbub.fork(parent, 0, seed=3).digest == hubbub.run(world, seed=3, engine="inline").digest
    )
    assert hubbub.fork(parent, 10, ticks=12).digest == (
        hubbub.run(world, ticks=12, engine="inline").digest
    )
    with pytest.raises(BadInput, match="tick 10 can never run"):
        hubbub.fork(parent, 10, intervention=lambda *_: None)
    for at in (-1, 11, True, "3"):
        with pytest.raises(BadInput, match="from 0 to 10"):
            hubbub.fork(parent, at)


def test_an_intervention_from_a_file_is_kept_through_a_fork_of_a_fork(calm_offline):
    Path("shock.py").write_text(
        "def crash(market, tick):\n    tick.record(was=market.price)\n    market.price = 0\n"
    )
    child = hubbub.fork(calm_offline.path, 3, intervention="shock.py:crash", out="child")
    os.remove("shock.py")
    grandchild = hubbub.fork("child", 6, seed=5, out="grandchild")
    shutil.rmtree("child")

    assert child.metrics[3]["was"] == calm_offline.metrics[2]["price"]
    assert grandchild.metrics[:6] == child.metrics[:6] != calm_offline.metrics[:6]
    code, replayed = Driver("replay", "grandchild").result()
    assert (code, replayed["digest"]) == (0, grandchild.digest)


class Dice(Arbiter):
    bonus = 0

    def open(self, tick):
        tick.record(roll=tick.rng.random() + self.bonus)


@scenario
def dice() -> World:
    return World(Dice(), {"idle": Agent()}, ticks=6)


def test_each_fork_keeps_its_own_lambda():
    def bonus(amount):
        return lambda arbiter, tick: setattr(arbiter, "bonus", amount)

    hubbub.run(dice, engine="inline", out="run")
    child = hubbub.fork("run", 2, intervention=bonus(10), out="child")
    grandchild = hubbub.fork("child", 4, intervention=bonus(20), out="grandchild")

    assert [int(row["roll"]) for row in grandchild.metrics] == [0, 0, 10, 10, 20, 20]
    assert [hubbub.replay(it.path).digest for it in (child, grandchild)] == [
        child.digest,
        grandchild.digest,
    ]


def test_a_fork_of_a_fork_keeps_the_seed_that_held_at_its_tick():
    parent = hubbub.run(dice, engine="inline", out="run")
    child = hubbub.fork("run", 3, seed=8, out="child")

    assert hubbub.fork("child", 3).digest == child.digest
    assert hubbub.fork("child", 2).digest == parent.digest


def test_new_code_may_differ_only_from_the_forks_tick_on(world, calm, server):
    world.write_text(world.read_text().replace("% 101", "% (101 if tick.number < 5 else 2)"))

    late = hubbub.fork(calm.path, 7, scenario=world, base_url=server.url)
    assert (late.error.code, server.requests) == ("divergence", [])
    assert "tick 5" in late.error.message

    result = hubbub.fork(calm.path, 5, scenario=world, base_url=server.url)
    world.unlink()
    assert result.outcome["price"] < 2
    assert hubbub.replay(result.path).digest == result.digest
