"""A run notes and keeps the data files that it reads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.chaos import contents
from support.cli import here

import hubbub
from hubbub import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.runtime.driver import data

WORLD = """
import json, os
from pathlib import Path
import numpy
from hubbub import Agent, Arbiter, World, run, scenario, tool

HERE = Path(__file__).parent
WAGE = json.loads((HERE / "rules.json").read_text())

@tool(effect="read")
def look() -> str:
    return Path("live.txt").read_text() if Path("live.txt").exists() else ""

class Worker(Agent):
    async def step(self, turn):
        await turn.call(look)
        return int(Path("late.txt").read_text()) if turn.tick == 2 else 0

class Bank(Arbiter):
    def __init__(self, total):
        self.total = total

    def resolve(self, tick):
        if os.environ.get("FAIL_AT") == str(tick.number):
            raise RuntimeError("Stopped.")
        self.total += WAGE + sum(tick.decisions.values())

    def outcome(self, agents):
        return self.total

@scenario
def bank(prices: str = "prices.txt"):
    Path(".env").read_text() if Path(".env").exists() else None
    names = [path.read_text() for path in sorted(Path("people").glob("*.txt"))]
    return World(Bank(int(numpy.loadtxt(prices).sum())), {n: Worker() for n in names}, ticks=3)

if __name__ == "__main__":
    run(bank, out="run", engine="inline")
"""
FILES = {"rules.json": "1", "late.txt": "100", "prices.txt": "10 20", "people/a.txt": "ada"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    Path("project/people").mkdir(parents=True)
    monkeypatch.chdir("project")
    for name, text in (FILES | {"bank.py": WORLD, "live.txt": "now", ".env": "A=1"}).items():
        Path(name).write_text(text)


def stopped_at(tick, monkeypatch, start=hubbub.run, **options):
    monkeypatch.setenv("FAIL_AT", str(tick))
    start("bank.py", out="run", engine="inline", **options)
    monkeypatch.delenv("FAIL_AT")


def hand_over(tmp_path):
    """Leaves the run's folder, and nothing else of the project."""
    Path("run").rename(tmp_path / "run")
    os.chdir(tmp_path)
    shutil.rmtree("project")


@pytest.mark.parametrize("name", ["rules.json", "prices.txt", "people/a.txt"])
def test_a_run_goes_on_only_with_the_same_bytes(name, monkeypatch):
    stopped_at(1, monkeypatch)
    Path(name).write_text("5")
    before = contents("run")

    for go_on in (lambda: hubbub.resume("run"), lambda: hubbub.fork("run", 1)):
        with pytest.raises(BadInput, match=f"{name} has changed"):
            go_on()
    assert contents("run") == before

    Path(name).write_text(FILES[name])
    assert hubbub.resume("run").outcome == 133


def test_a_file_may_be_mended_if_it_has_shaped_no_kept_tick(monkeypatch):
    stopped_at(2, monkeypatch)
    for name, text in (("late.txt", "200"), ("live.txt", "later"), (".env", "A=2")):
        Path(name).write_text(text)

    assert hubbub.resume("run").outcome == 233
    assert hubbub.replay("run").status == "finished"


def test_a_file_may_be_removed_if_it_has_shaped_no_kept_tick(monkeypatch):
    optional = 'if turn.tick == 2 and Path("late.txt").exists()'
    Path("bank.py").write_text(WORLD.replace("if turn.tick == 2", optional))
    stopped_at(2, monkeypatch)
    Path("late.txt").unlink()

    assert hubbub.resume("run").outcome == 33
    assert hubbub.replay("run").status == "finished"


def test_a_file_that_the_run_replaces_or_removes_is_not_its_data():
    note = """
        Path("draft").write_text(str(tick.number))
        os.replace("draft", "note.txt")
        self.total += int(Path("note.txt").read_text())
        if Path("once").exists() and Path("once").read_text():
            Path("once").unlink()
            raise RuntimeError("Stopped.")
        self.total +="""
    Path("bank.py").write_text(WORLD.replace("\n        self.total +=", note))
    Path("once").write_text("yes")
    assert hubbub.run("bank.py", out="run", engine="inline").status == "failed"

    assert hubbub.resume("run").outcome == 133 + 0 + 1 + 2


def test_a_replay_uses_the_data_that_the_run_had():
    first = hubbub.run("bank.py", out="run", engine="inline")
    for name in FILES:
        Path(name).write_text("5")

    assert hubbub.replay("run").digest == first.digest
    assert hubbub.run("bank.py", engine="inline").outcome == 25


def test_a_scripts_folder_alone_replays_and_forks(tmp_path):
    subprocess.run([sys.executable, "bank.py"], check=True)
    hand_over(tmp_path)

    forked = hubbub.fork("run", 1, out="forked")

    assert hubbub.replay("run").outcome == forked.outcome == 133
    shutil.rmtree("run")
    assert hubbub.replay("forked").digest == forked.digest
    kept = {path.name for path in Path("forked/source/data-files").glob("*/*")}
    assert kept == {Path(name).name for name in FILES}


def test_what_hosts_on_ray_read_is_kept_and_served(tmp_path):
    first = hubbub.run("bank.py", {"prices": os.path.abspath("prices.txt")}, out="run", hosts=1)
    hand_over(tmp_path)

    assert (first.outcome, hubbub.replay("run").digest) == (133, first.digest)


def test_a_sweeps_folder_alone_replays_whole(tmp_path):
    hubbub.sweep("bank.py", seeds=3, out="run", engine="inline", plots=False)
    hand_over(tmp_path)

    replayed = hubbub.replay("run")
    assert (replayed.status, replayed.episodes.confirmed) == ("finished", 3)
    assert "3 of 3 episodes" in here("replay", "run").stdout

    source = Path("run/source/bank.py")
    source.write_text(source.read_text().replace("+= WAGE", "-= WAGE"))
    diverged = hubbub.replay("run")
    assert (diverged.error.code, diverged.episodes.diverged) == ("divergence", 3)
    assert here("replay", "run").returncode == 1


def test_a_batch_is_not_finished_with_other_bytes(monkeypatch):
    stopped_at(1, monkeypatch, hubbub.run_many, seeds=2)
    Path("rules.json").write_text("5")

    with pytest.raises(BadInput, match=r"rules\.json has changed"):
        hubbub.resume("run")


def test_a_file_that_changes_during_a_run_pauses_it():
    class Reader(hubbub.Agent):
        def step(self, turn):
            if turn.tick == 1:
                subprocess.run("echo 5 > late.txt", shell=True, check=True)
            return Path("late.txt").read_text()

    def reading():
        return hubbub.World(hubbub.Arbiter(), {"ada": Reader()}, ticks=3)

    result = hubbub.run(hubbub.scenario(reading), engine="inline")

    assert (result.status, result.error.code) == ("paused", "data_changed") and result.ticks <= 1


def test_a_large_or_secret_file_is_kept_only_as_a_hash(monkeypatch):
    monkeypatch.setattr(data, "MAX_FILE_BYTES", 100)
    Path("prices.txt").write_text("1 " * 100)
    Path("late.txt").write_text(os.environ["OPENAI_API_KEY"])

    hubbub.run("bank.py", out="run", engine="inline")

    with RunFolder("run") as folder:
        files = folder.data_file_rows.of(1)
    unkept = [file.path for file in files if not Path("run", file.copy).exists()]
    assert (len(files), unkept) == (4, ["late.txt", "prices.txt"])
    Path("prices.txt").write_text("1")
    with pytest.raises(BadInput, match="Put the old file back"):
        hubbub.replay("run")
