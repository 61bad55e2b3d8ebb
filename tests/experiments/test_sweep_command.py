"""`hubbub sweep`, on both engines and through a kill."""

import json
import subprocess
from pathlib import Path

import pytest
from support.cli import COMMAND, here, here_json, hubbub_json
from support.coins import write_coins
from support.model_server import STALL, ModelServer

from hubbub import BadInput, resume, run, sweep

HAIKU = "anthropic:claude-haiku-5-5"


def test_the_results_are_the_same_bytes_inline_on_ray_and_after_a_kill():
    """With paid calls, some of them cut off, and failed cells that the resume tries again."""
    with ModelServer() as server:
        design = {"vary": {"breaks": [0, 5]}, "seeds": 6, "model": HAIKU, "base_url": server.url}
        inline = sweep(write_coins(), **design, plots=False, engine="inline", out="inline")
        sweep("coins.py", **design, plots=False, hosts=2, out="ray")

        server.requests.clear()
        server.answer = lambda _: STALL if len(server.requests) > 56 else None
        words = "sweep coins.py --vary breaks=0,5 --seeds 6 --engine inline --no-plots --out killed"
        command = [*COMMAND, *words.split(), "--model", HAIKU, "--base-url", server.url]
        with subprocess.Popen([*command, "--concurrency", "2"]) as process:
            try:
                server.wait_for_requests(58)
            finally:
                process.kill()
        server.answer = None
        resumed = resume("killed")

    assert inline.episodes.failed and inline.rows[0].cost_usd and resumed.usage.unconfirmed_usd
    for name in ("results.csv", "results.jsonl", "metrics.csv", "summary.csv", "differences.csv"):
        assert len({Path(out, name).read_bytes() for out in ("inline", "ray", "killed")}) == 1, name


def test_lists_are_typed_as_json_and_the_document_is_the_folders_summary():
    lists = '[["TitForTat","Grudger"],["TitForTat","Defector"]]'
    words = "sweep dilemma -p turns=10 --seeds 2 --engine inline --no-plots --out out"

    code, document = here_json(*words.split(), "--vary", f"players={lists}")

    assert (code, document) == (0, json.loads(Path("out/summary.json").read_text()))
    assert document["conditions"][1]["differences"]["scores.TitForTat"]["mean"] == 9 - 30


def test_a_failed_cell_is_exit_1_with_its_reason_also_on_a_resume():
    sweep(write_coins(), vary={"breaks": [0, 10]}, seeds=2, engine="inline", plots=False, out="out")

    done = here("resume", "out")

    assert done.returncode == 1 and "2 failed" in done.stdout
    assert "the table broke" in done.stdout and "2 of 4 episodes finished" in done.stdout


def test_failed_steps_and_a_model_without_a_price_are_both_owned_up_to():
    words = "sweep commons -p months=1 --engine inline --no-plots --out out --model openai:x"
    with ModelServer(answer=lambda seen: "No idea.") as server:
        done = here(*words.split(), "--base-url", f"{server.url}/v1")

    assert done.returncode == 1
    assert "5 steps failed. See why: hubbub show out --episode" in done.stdout
    assert "unpriced (see --price)" in done.stdout and "$0.00" not in done.stdout


def test_a_sweep_that_is_given_one_seed_says_how_to_pass_it():
    with pytest.raises(BadInput, match=r"seeds=\[3\]"):
        sweep("commons", seed=3)


def test_a_counterfactual_is_one_command():
    run(write_coins(), engine="inline", out="base")
    words = "sweep base --at 1 --intervention coins.py:windfall --seeds 3 --no-plots"

    code, document = hubbub_json(*words.split())

    effect = document["conditions"][1]["differences"]["pot"]
    assert (code, effect["mean"], effect["n"]) == (0, 100, 3)


def test_half_a_counterfactual_is_exit_2_with_the_whole_command():
    code, document = here_json("sweep", "base", "--at", 2)

    assert code == 2 and "--intervention FILE:NAME" in document["error"]["fix"]
