"""The real command line, on finished, live and killed runs."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
import time
from pathlib import Path

from support.cli import COMMAND, here, here_json, hubbub
from support.model_server import STALL, ModelServer
from support.processes import until

from hubbub import Agent, Arbiter, World, open_run, run, scenario

STALLED = """
import asyncio
from hubbub import Agent, Arbiter, World, scenario

class Asker(Agent):
    async def step(self, turn):
        await turn.ask("quick")
        return await turn.ask(f"{turn.name} {turn.tick}")

class Ponderer(Agent):
    async def step(self, turn):
        while turn.tick == 1:
            await asyncio.sleep(1)

class Clumsy(Agent):
    def step(self, turn):
        raise KeyError("cup")

class Reaper(Arbiter):
    def resolve(self, tick):
        tick.remove("gone")

@scenario
def stalled():
    agents = {"ada": Asker(), "bob": Ponderer(), "cy": Clumsy(), "gone": Agent()}
    return World(Reaper(), agents, ticks=2)
"""


def now_of(path):
    with open_run(path) as opened:
        return opened.summary()["now"]


def states_of(path):
    return {it["agent"]: it["state"] for it in now_of(path)["agents"]}


def test_a_stalled_call_is_listed_before_the_older_queue_behind_it():
    def queue():
        """A word of the run from before the stall may have the first call still in flight."""
        waiting = now_of("live")["waiting"]
        return len(waiting) >= 3 and [it["on"] for it in waiting].count(model) == 1 and waiting

    model = "openai:small"
    words = f"run commons --engine inline --concurrency 1 --model {model} --out live"
    with ModelServer([None, STALL]) as server:
        command = [*COMMAND, *words.split(), "--base-url", server.url]
        with subprocess.Popen(command) as running:
            try:
                server.wait_for_requests(2)
                waiting = until(queue)
            finally:
                running.kill()

    assert waiting[0]["on"] == model and "free slot" in waiting[1]["on"]


def test_a_live_run_says_who_waits_on_what_and_a_killed_one_where_it_stood():
    Path("stalled.py").write_text(STALLED)
    released = threading.Event()

    async def answer(seen):
        while seen.prompt == "ada 1" and not released.is_set():
            await asyncio.sleep(0.05)
        return "fine"

    wanted = dict(arbiter="idle", ada="waiting", bob="processing", cy="failed", gone="completed")
    with ModelServer(answer) as server:
        options = ["--model", "openai:small", "--base-url", server.url, "--engine", "inline"]
        running = subprocess.Popen([*COMMAND, "run", "stalled.py", *options, "--out", "live"])
        following = None
        try:
            server.wait_for_requests(4)
            follow = [*COMMAND, "events", "live", "--follow", "--json"]
            following = subprocess.Popen(follow, stdout=subprocess.PIPE, text=True)
            deadline = time.monotonic() + 60
            while (states := states_of("live")) != wanted and time.monotonic() < deadline:
                time.sleep(0.1)
            with open_run("live") as opened:
                live, turn = opened.summary(), opened.turn("ada")
            shown = here("show", "live").stdout
            begun = following.stdout.readline()
            assert following.poll() is None
        finally:
            running.kill()
            running.wait()
            released.set()
            rest = following and following.stdout.read()

    assert states == wanted
    (wait,) = live["now"]["waiting"]
    assert (live["status"], wait["tick"], wait["on"]) == ("running", 1, "openai:small")
    assert re.search(r"ada +1 +[\d.]+ m?s +openai:small", shown)
    assert (turn["tick"], turn["committed"]) == (1, False)
    assert [(call["prompt"], call["reply"]) for call in turn["calls"]] == [("quick", "fine")]
    assert following.wait() == 0
    with open_run("live") as opened:
        assert json.loads(begun + rest)["events"] == list(opened.events())
        killed = opened.summary()
    assert (killed["status"], killed["error"]["code"]) == ("paused", "killed")
    assert [it["agent"] for it in killed["now"]["was_waiting"]] == ["ada"]
    assert "hubbub resume live" in here("events", "live", "--follow").stderr
    assert states_of("live") == wanted | {"ada": "idle", "bob": "idle"}


def test_reading_runs_nothing_from_the_folder_changes_nothing_and_keeps_text_as_text(traded):
    folder = Path(shutil.copytree(traded.path, "run"))
    for source in folder.rglob("*.py"):
        source.write_text("open('ran', 'w')")
    (folder / "checkpoints").mkdir(exist_ok=True)
    for checkpoint in [folder / "checkpoints/00000001.checkpoint", *folder.glob("checkpoints/*")]:
        checkpoint.write_bytes(b"cbuiltins\nopen\n(S'ran'\nS'w'\ntR.")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    shown = {
        "show run": "ValueError: =1+1 [red]\\x1b]0;owned\\x07",
        "show run --tick 1": "topic news.gossip",
        "show run --tick 2 --agent ada --full": "\n  | Decision\\u2028 é\n",
        "show run --tick 1 --agent arbiter": "ValueError: =1+1 [red]\\x1b",
        "show run --diff run": "The runs are the same",
        "events run": "tick 1, drunk: step_failed: ValueError: =1+1 [red]\\x1b",
        "export run --format csv": "run-export/messages.csv",
        "insights run": "no gin here",
    }

    for command, expected in shown.items():
        done = hubbub(*command.split())
        assert (done.returncode, done.stderr) == (0, ""), command
        assert expected in done.stdout, command
        assert not re.search("[\x00-\x09\x0b-\x1f\u2028]", done.stdout), command

    assert not Path("ran").exists()
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_long_text_is_shortened_unless_full_and_never_in_json():
    class Bore(Agent):
        def step(self, turn):
            return "so " * 1000 + "the end"

    @scenario
    def boring():
        return World(Arbiter(), {"bore": Bore()}, ticks=1)

    turn = ["show", run(boring, engine="inline").path, "--agent", "bore", "--tick", "0"]

    short = here(*turn).stdout
    assert "the end" not in short and "2,407 more characters" in short and "--full" in short
    assert "the end" in here(*turn, "--full").stdout
    assert here_json(*turn)[1]["decision"].endswith("the end")


def test_a_bad_question_exits_with_2_and_one_document(traded):
    code, document = here_json("events", traded.path, "--type", "span")

    assert (code, document["error"]["code"]) == (2, "bad_input")
