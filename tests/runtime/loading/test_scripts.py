"""Loading a scenario runs what it needs of a script, and nothing else."""

import ast
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest

import hubbub
from hubbub.runtime.loading.executing import script_of

WORLD = """
import json, os, random, shutil, sqlite3, subprocess, sys
from pathlib import Path
from hubbub import Agent, Arbiter, World, fork, run, scenario

OUT, RULES, RATE = Path("out"), {{}}, 1
random.seed(3)
LUCK = random.random()
RULES["wage"] = 2
for name in ("tax", "tip"):
    RULES.setdefault(name, len(RULES))

def raise_the_rate():
    global RATE
    RATE = 5

raise_the_rate()

class Bank(Arbiter):
    bonus = 0

    def outcome(self, agents):
        return [RULES, RATE, LUCK, self.bonus, OUT.name]

Bank.bonus = 7

@scenario
def bank():
    return World(Bank(), {{"ada": Agent()}}, ticks=2)

def tidy():
    shutil.rmtree(OUT, ignore_errors=True)

print("Starting.")
shutil.rmtree(OUT, ignore_errors=True)
tidy()
with open("log", "a") as log:
    log.write(f"{{RULES}}")
os.system("echo shell >> log")
subprocess.run(["touch", f"{{OUT}}.began"])
{start}
"""
UNGUARDED = """
result = run(bank, out=OUT, engine="inline")
Path("report").write_text(result.digest)

def shock(arbiter, tick):
    arbiter.bonus = 0

fork(OUT, 1, intervention=shock, out="forked")
RATE = 9
"""
IN_MAIN = """
def main():
    tidy()
    run(bank, out=OUT, engine="inline")

main()
"""
GUARDED = """
if __name__ == "__main__":
    run(bank, out=OUT, engine="inline")
"""


@pytest.mark.parametrize("start", [UNGUARDED, IN_MAIN, GUARDED], ids=["bare", "main", "guarded"])
def test_a_replay_does_none_of_the_scripts_own_work(start, capfd):
    Path("script.py").write_text(WORLD.format(start=start))
    subprocess.run([sys.executable, "script.py"], check=True, capture_output=True)
    for name in ("log", "out.began", "report"):
        Path(name).unlink(missing_ok=True)
    before = set(Path().iterdir())

    results = [hubbub.replay(folder.parent) for folder in Path().glob("*/journal.db")]

    assert {(result.status, result.outcome[1]) for result in results} == {("finished", 5)}
    assert set(Path().iterdir()) == before and "Starting" not in capfd.readouterr().out


IN_A_LOOP = """
for RATE in (1, 2):
    RULES["wage"] = RATE * 10
    run(bank, out=f"at-{RATE}", engine="inline")
"""


@pytest.mark.parametrize("guard", ["if True:", "if __name__ == '__main__':"])
def test_each_run_of_a_script_keeps_the_globals_that_were_set_for_it(guard):
    Path("script.py").write_text(WORLD.format(start=guard + indent(IN_A_LOOP, "    ")))
    subprocess.run([sys.executable, "script.py"], check=True, capture_output=True)

    replayed = [hubbub.replay("at-2"), hubbub.replay("at-1"), hubbub.fork("at-2", 1, out="fork")]
    hubbub.replay("at-1")

    found = [(it.outcome[0]["wage"], it.outcome[1]) for it in (*replayed, hubbub.replay("fork"))]
    assert found == [(20, 2), (10, 1), (20, 2), (20, 2)]


WITH_OPTIONS = """
import argparse, pathlib, tempfile
from hubbub import *

class Config:
    tax = 0

class Bank(Arbiter):
    def outcome(self, agents):
        return [args.wage, Config.tax, TIP]

@scenario
def bank():
    return World(Bank(), {"ada": Agent()}, ticks=1)

SCRATCH = pathlib.Path(tempfile.mkdtemp(dir="."), "tip.txt")
SCRATCH.write_text("3")
TIP = int(SCRATCH.read_text())
"""
ITS_RUNS = """
parser = argparse.ArgumentParser()
parser.add_argument("--wage", type=int, required=True)
parser.add_argument("--api-key")
args = parser.parse_args()
key = args.api_key
for tax in (1, 2):
    Config.tax = tax
    run(bank, engine="inline", out=f"at-{args.wage}-{tax}")
"""


@pytest.mark.parametrize("guard", ["", 'if __name__ == "__main__":'])
def test_a_scripts_options_and_settings_come_back_but_not_its_keys(guard):
    Path("script.py").write_text(WITH_OPTIONS + guard + indent(ITS_RUNS, "    " * bool(guard)))
    for options in (["--wage=5", "--api-key=hush-hush"], ["--api-key", "hush-hush", "--wage", "6"]):
        subprocess.run([sys.executable, "script.py", *options], check=True, capture_output=True)

    replayed = [hubbub.replay(folder).outcome for folder in ("at-5-2", "at-6-1")]

    assert replayed == [[5, 2, 3], [6, 1, 3]]
    assert not any(b"hush" in it.read_bytes() for it in Path().glob("at-*/*.*"))


def test_a_module_is_run_whole_but_cannot_delete_a_run():
    Path("module.py").write_text(WORLD.format(start=""))
    first = hubbub.run("module.py", engine="inline", out="out")
    assert Path("out.began").exists()
    Path("module.py").write_text(WORLD.format(start="# Edited, and so loaded again."))

    assert hubbub.replay("out").digest == first.digest


def test_what_a_scenario_needs_is_followed_through_aliases_annotations_and_decorators():
    source = """
        from __future__ import annotations
        import sys, time, hubbub as hb
        sys.path.insert(0, "lib")
        Choice = make_choices()
        TABLE = {"rows": []}
        rows = TABLE["rows"]
        rows.sort()
        ANSWER = expensive()
        time.sleep(60)
        assert TABLE
        def register(function): TABLE["rows"].append(function)
        @register
        def strategy(): pass
        @hb.scenario
        def world(choice: Choice): return TABLE
        sweep = hb.sweep(world)
        table = sweep.table()
        import matplotlib
    """.replace("\n        ", "\n")

    script = script_of(ast.parse(source), Path())

    left_out = [ast.unparse(it.node) for it in script.statements if it not in script.needed()]
    assert left_out == [
        "ANSWER = expensive()",
        "time.sleep(60)",
        "assert TABLE",
        "sweep = hb.sweep(world)",
        "table = sweep.table()",
        "import matplotlib",
    ]


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in [
    "import json\\nfrom hubbub import *",
    "RULES = json.load(open('rules.jsn'))",
    "RULES = json.load(open('rules.json'))",
    "DIARY = 'my private ' + str('notes')\\nopen('diary', 'w').write(DIARY)",
    "%time 1",
    "class Bank(Arbiter):\\n    def outcome(self, agents): return 0",
    "@scenario\\ndef bank(): return World(Bank(), {'ada': Agent()}, ticks=1)",
    "run(bank, engine='inline', out='first')",
    "class Bank(Arbiter):\\n    def outcome(self, agents): return RULES['wage']",
    "run(bank, engine='inline', out='out').outcome",
]:
    shell.run_cell(cell, store_history=True)
"""


def test_a_notebooks_run_replays_from_its_folder_alone(tmp_path):
    Path("rules.json").write_text('{"wage": 4}')
    environment = {"IPYTHONDIR": str(tmp_path / "ipython"), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", NOTEBOOK], check=True, env=environment)
    Path("rules.json").unlink(), Path("diary").unlink()

    result = hubbub.replay("out")

    assert (result.status, result.outcome) == ("finished", 4) and not Path("diary").exists()
    assert "private" not in Path("out/source/notebook_cells.py").read_text()
