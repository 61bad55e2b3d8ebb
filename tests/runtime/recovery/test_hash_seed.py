"""A set of strings has one order on the command line, in a script and on every host."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.cli import hubbub_json

import hubbub

WORLD = """
import sys
import hubbub
from hubbub import Agent, Arbiter, World, scenario
from hubbub.testing import ScriptedModel

print("top", file=sys.stderr)
MODEL = ScriptedModel(lambda request: "yes")
NAMES = {f"agent-{n}" for n in range(9)}

class Voter(Agent):
    async def step(self, turn):
        await turn.ask(" ".join(NAMES))
        return [*NAMES, *{"ada", "bo", "cy", "di", "ed", "flo", "gus"}, hash(turn.name)]

class Count(Arbiter):
    def resolve(self, tick):
        tick.record(votes=str(tick.decisions))

@scenario
def vote():
    return World(Count(), {name: Voter() for name in ORDER}, ticks=1)

if __name__ == "__main__":
    print(hubbub.run(vote, engine="inline", model=MODEL, out="by-script").digest)
"""


def environment(seed=None):
    unset = {name: it for name, it in os.environ.items() if name != "PYTHONHASHSEED"}
    return unset if seed is None else unset | {"PYTHONHASHSEED": str(seed)}


def script(top="", seed=None):
    Path("vote.py").write_text(top + WORLD.replace("ORDER", "set(map(str, range(9)))"))
    command = [sys.executable, "vote.py"]
    return subprocess.run(command, env=environment(seed), capture_output=True, text=True)


def recorded_seed(folder):
    return json.loads(Path(folder, "manifest.json").read_text())["pythonhashseed"]


def test_a_plain_script_is_pinned_and_the_command_line_replays_it_under_any_seed():
    done = script()

    code, again = hubbub_json("replay", "by-script", env=environment(7))

    assert (code, again["digest"], recorded_seed("by-script")) == (0, done.stdout.strip(), 0)
    assert done.stderr == "top\n"


def test_the_command_line_takes_up_a_folder_under_the_seed_that_its_script_chose():
    done = script(seed=7)

    code, again = hubbub_json("replay", "by-script", env=environment())

    assert (code, again["digest"], recorded_seed("by-script")) == (0, done.stdout.strip(), 7)


def test_a_run_on_ray_from_any_python_replays_on_the_command_line():
    Path("vote.py").write_text(WORLD.replace("ORDER", "'ab'"))

    result = hubbub.run("vote.py", hosts=1, model="random")

    code, again = hubbub_json("replay", result.path, "--engine=inline")
    assert (code, again["digest"], recorded_seed(result.path)) == (0, result.digest, 0)


def test_a_script_that_has_done_something_is_not_started_again_and_is_told_of_its_sets():
    done = script("import os\nprint('once', flush=True)\nos.environ['PYTHONHASHSEED'] = '42'\n")

    again = hubbub.replay("by-script")

    assert done.stdout.count("once") == 1 and "PYTHONHASHSEED=0" in done.stderr
    assert recorded_seed("by-script") is None
    assert again.error.code == "divergence" and "This code uses sets" in again.error.fix
