"""The commands, as a person or a script meets them."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.cli import COMMAND, here, here_json, hubbub, hubbub_json
from support.model_server import ModelServer

from hubbub import run, run_many

MODEL = "anthropic:claude-haiku-4-5"


def started(*words):
    return subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def wait_for(path, process):
    while not os.path.exists(path):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def on_a_terminal(*words, answers=()):
    """All that a terminal is sent. Each answer is typed when its cue has been seen."""
    mine, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    seen, answers, read = b"", list(answers), 0
    with subprocess.Popen([*COMMAND, *words], env=os.environ | {"TERM": "xterm"}, **streams):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(mine, 65536):
                seen += chunk
                if answers and answers[0][0] in seen[read:]:
                    os.write(mine, answers.pop(0)[1])
                    read = len(seen)
    os.close(mine)
    return seen.decode()


def test_a_first_run_tells_its_story_and_says_that_it_played_by_rules():
    done = hubbub("run", "town", "-p", "food=2", "--out", "my run")

    assert (done.returncode, done.stderr) == (0, "")
    assert re.findall(r"^Tick (\d+)", done.stdout, re.MULTILINE) == list(map(str, range(12)))
    assert "Finn: “I saw a whale" in done.stdout and "decides" not in done.stdout
    assert "played by rules: 96 answers" in done.stdout
    assert "hubbub view 'my run'" in done.stdout
    assert "hubbub run town -p food=2 --model claude-" in done.stdout


def test_json_is_alone_on_stdout_whoever_prints():
    done = hubbub("run", "world.py", "-p", "bob=print", "--seed", 7, "--json")

    assert json.loads(done.stdout)["digest"] == run("world.py", {"bob": "print"}, seed=7).digest
    assert all(f"from {who}" in done.stderr for who in ("Python", "C", "a child"))


def test_a_failure_is_in_the_summary_and_the_exit_code_and_text_stays_text(world):
    line = world.read_text().split("raise ValueError")[0].count("\n") + 1

    done = here("run", world, "-p", "ann=raise", "-p", "bob=talk")

    assert done.returncode == 1
    assert f"ann at tick 0: ValueError: no [red]luck\\x1b[2J (world.py, line {line})" in done.stdout
    assert "  bob to ann: [bold]hi[/]\\x1b]0;title\\x07 Tick 9\n" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_a_long_run_does_not_flood_the_terminal():
    done = here("run", "world.py", "--ticks", 60, "--out", "out")

    assert done.stdout.count("Tick ") == 50 and "hubbub show out --tick 50" in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_exits_with_130_and_resumes(number):
    with started("run", "world.py", "-p", "bob=hang", "--out", "out", "--json") as process:
        wait_for("hung", process)
        process.send_signal(number)
        document = json.loads(process.communicate()[0])

    assert (process.returncode, document["status"]) == (130, "paused")
    code, resumed = hubbub_json("resume", "out")
    assert (code, resumed["digest"]) == (0, run("world.py").digest)


def test_ctrl_c_before_the_run_begins_is_an_interruption_too():
    Path("slow.py").write_text("import time\nopen('loading', 'w').close()\ntime.sleep(200)")

    with started("run", "slow.py", "--json") as process:
        wait_for("loading", process)
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate()

    assert (process.returncode, json.loads(out)["error"]["code"]) == (130, "interrupted")
    assert b"Traceback" not in errors


def test_a_reader_that_goes_away_does_not_stop_the_run():
    with started("run", "world.py", "--out", "out") as process:
        process.stdout.close()
        errors = process.stderr.read()

    assert errors == b""
    assert here_json("replay", "out")[1]["status"] == "finished"


def test_a_spent_budget_pauses_and_a_larger_one_finishes():
    with ModelServer() as server:
        options = {"model": MODEL, "base_url": server.url, "out": "out"}
        assert run("world.py", {"bob": "ask"}, budget_usd=0, **options).status == "paused"

        done = here("resume", "out", "--budget-usd", 1)

    assert done.returncode == 0
    assert re.search(r"Cost +\$0\.\d+ for 3 calls", done.stdout) and "rules" not in done.stdout


def test_a_replay_confirms_a_run_and_shows_where_changed_code_parts_from_it(world):
    digest = run(world, out="out").digest

    same = hubbub("replay", "out")
    world.write_text(world.read_text().replace("0, 99", "100, 199"))
    changed = hubbub("replay", "out")

    assert same.returncode == 0 and digest in same.stdout
    assert (changed.returncode, changed.stdout) == (1, "")
    assert "At tick 0, the decision of ann differs" in changed.stderr


def test_a_fork_takes_an_intervention_and_prints_only_its_own_ticks():
    total = run("world.py", out="a").outcome["total"]

    done = hubbub("fork", "a", "--at", 2, "--intervention", "world.py:windfall", "--out", "b")

    assert re.findall(r"Tick \d", done.stdout) == ["Tick 2"]
    assert f"total: {total + 1000}" in done.stdout and "hubbub show a --diff b" in done.stdout


def test_a_batch_resumes_and_one_of_its_episodes_forks():
    results = run_many("world.py", seeds=2, out="many")

    code, batch = here_json("resume", "many")
    _, forked = here_json("fork", "many", "--episode", results[1].episode, "--at", 1)

    assert (code, [it["digest"] for it in batch["episodes"]]) == (0, [r.digest for r in results])
    assert forked["digest"] == results[1].digest


def test_each_destructive_call_is_granted_or_denied_by_its_own_id():
    code, paused = here_json("run", "world.py", "-p", "ann=shred", "-p", "bob=shred", "--out", "o")
    listed = here("approve", "o").stdout
    ids = dict(map(reversed, re.findall(r"(\w+)  (\w+), at tick 0, would call shred", listed)))

    _, decided = here_json("approve", "o", "--grant", ids["bob"], "--deny", ids["ann"])
    _, resumed = here_json("resume", "o")

    assert (code, paused["error"]["code"], decided["pending"]) == (3, "approval", [])
    assert '{"name": "bob"}' in listed
    assert (resumed["failures"], Path("shredded").read_text()) == (1, "bob")


def test_a_new_scenario_runs_and_is_never_overwritten():
    assert here_json("new", "2 lakes")[1] == {"path": "2 lakes.py", "scenario": "my_2_lakes"}
    few, many = (run("2 lakes.py", {"fishers": count}) for count in (2, 9))
    Path("2 lakes.py").write_text("mine")

    assert (few.metrics[-1]["stock"], many.reason) == (100, "the lake is empty")
    assert here("new", "2 lakes.py").returncode == 2
    assert Path("2 lakes.py").read_text() == "mine"


def test_list_shows_parameters_as_they_are_typed():
    assert re.search(r"agents=1000 +How many gossip\. \[int\]", here("list").stdout)
    [found] = here_json("list", "world.py")[1]["scenarios"]
    assert (found["name"], found["parameters"]["length"]["default"]) == ("world", 3)


def test_an_estimate_is_a_table_of_models():
    done = hubbub("estimate", "town", "--model", MODEL)

    assert re.search(rf"{MODEL} +96 +[\d,]+ +[\d,]+ +\$0\.\d+ to \$\d", done.stdout)
    assert not os.path.exists("runs")


def test_a_terminal_gets_a_live_line_and_its_cursor_back():
    shown = on_a_terminal("run", "world.py")

    assert "Getting ready" in shown and "Finished world" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


def test_a_player_sees_the_question_and_neither_progress_nor_the_others_moves():
    words = "run", "world.py", "-p", "bob=ask", "--play", "bob", "--ticks", "1"

    shown = on_a_terminal(*words, answers=[(b"> ", b"1000\n")])

    playing = shown[shown.index("How many?") :]
    assert "\x1b[2K" not in playing and "decides" not in shown
    assert re.search(r"total: 10\d\d", playing)
