"""The town keeps its rules, whoever plays it."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest
from support.model_server import ModelServer
from support.processes import children, clis

from hubbub import replay, run
from hubbub.journal.reader import RunFolder
from hubbub.scenarios.town import PERSONAS

MODEL = "anthropic:claude-haiku-5-5"
LOCAL_URL = os.environ.get("HUBBUB_TEST_LOCAL_URL")


def story(result):
    with RunFolder(result.path) as folder:
        ticks = [folder.tick(1, number) for number in range(result.ticks)]
        return [[m["payload"] for m in t.messages() if m["topic"] == "story"] for t in ticks]


def name_of(seen):
    return seen.system.removeprefix("You are ").partition(",")[0]


def played(actions, ticks=2, **params):
    """Those named do the same in every tick, and the others rest. Gives the last prompts too."""

    def answer(seen):
        return {"do": "rest", "place": "square", "say": ""} | actions.get(name_of(seen), {})

    with ModelServer(answer) as server:
        result = run("town", params, ticks=ticks, model=MODEL, base_url=server.url, engine="inline")
    assert (result.status, result.failures) == ("finished", 0)
    return result, {name_of(seen): seen for seen in server.requests}


@pytest.mark.parametrize("seed", range(5))
def test_by_rules_the_rumour_spreads_and_only_those_who_heard_it_come(seed):
    result = run("town", seed=seed, engine="inline")

    outcome = result.outcome
    assert (result.ticks, result.failures, result.validity.offline) == (12, 0, 96)
    assert result.validity.dropped == 0
    assert len(outcome["saw_the_whale"]) > 2 and outcome["meals"] > 8
    assert result.metrics[0]["heard"] == 2 < result.metrics[-1]["heard"]
    assert story(result)[-1][-1].startswith("A whale rises")


def test_only_those_present_hear_a_remark_and_nobody_knows_finns_secret():
    _, seen = played({"Ada": {"say": "The till is under the stairs."}})

    assert [name for name in PERSONAS if "under the stairs" in seen[name].prompt] == ["Bo"]
    assert [name for name in PERSONAS if "whale" in seen[name].text] == ["Finn"]


def test_of_two_buyers_one_gets_the_loaf_and_the_other_the_reason():
    result, seen = played({"Ada": {"do": "buy"}, "Bo": {"do": "buy"}})

    told = [name for name in PERSONAS if "the last loaf is gone" in seen[name].prompt]
    assert told in (["Ada"], ["Bo"])
    assert (result.outcome["meals"], sum(result.outcome["coins"].values())) == (1, 24)


def test_the_impossible_is_rejected_with_a_reason():
    actions = {"Dev": {"do": "buy"}, "Edie": {"do": "go"}, "Hugo": {"do": "buy"}}

    result, seen = played(actions, coins=1)

    assert "nothing is sold here" in seen["Dev"].prompt
    assert "this is the square already" in seen["Edie"].prompt
    assert "a pie costs 2 coins" in seen["Hugo"].prompt
    assert (result.outcome["rejected"], result.outcome["meals"]) == (6, 0)


def test_noise_breaks_nothing_even_for_days():
    result = run("town", model="random", ticks=50, engine="inline")

    assert (result.status, result.failures) == ("finished", 0)
    assert result.outcome["meals"] and min(result.outcome["coins"].values()) >= 0


def test_the_day_goes_on_when_a_resident_gives_no_valid_answer():
    with ModelServer(lambda seen: "Hmm." if name_of(seen) == "Bo" else None) as server:
        result = run("town", ticks=2, model=MODEL, base_url=server.url, engine="inline")

    assert (result.status, result.failures) == ("finished", 2)


def test_run_cluster_has_the_agent_sdk_play_each_resident_in_a_ray_actor_of_its_own():
    counted = threading.Event()

    async def answer(seen):
        while not counted.is_set():
            await anyio.sleep(0.05)

    script = Path(__file__).parents[2] / "run_cluster.py"
    with ModelServer(answer) as server:
        flags = ["--model", "claude-haiku-5-5", "--base-url", server.url, "--ticks", "2", "--json"]
        command = [sys.executable, script, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
            try:
                server.wait_for_requests(8, timeout_s=200)
                actors = children(lambda p: "ray::Hubbub" in p.name(), driver.pid, recursive=True)
                asking = [actor for actor in actors if clis(actor.pid)]
            finally:
                counted.set()
            document = json.loads(driver.stdout.read())

    assert (len(actors), len(asking)) == (9, 8)
    assert (driver.returncode, document["scenario"], document["failures"]) == (0, "town", 0)
    assert (document["usage"]["calls"], document["validity"]["offline"]) == (16, 0)
    assert sorted(map(name_of, server.requests)) == sorted([*PERSONAS] * 2)
    assert all("claude-cli" in seen.headers["user-agent"] for seen in server.requests)
    assert replay(document["path"], engine="inline").digest == document["digest"]


@pytest.mark.skipif(not LOCAL_URL, reason="HUBBUB_TEST_LOCAL_URL is not set")
@pytest.mark.timeout(900)
def test_a_real_local_model_plays_the_town():
    model = f"openai:{os.environ.get('HUBBUB_TEST_LOCAL_MODEL', 'smol')}"

    result = run("town", ticks=2, model=model, base_url=LOCAL_URL, concurrency=2, engine="inline")

    assert (result.status, result.failures, result.validity.offline) == ("finished", 0, 0)
    assert result.usage.calls >= 16
    assert replay(result.path).digest == result.digest
