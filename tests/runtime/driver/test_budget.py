import asyncio
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.cli import here
from support.model_server import DROP, STALL, Call, ModelServer, Status
from support.worlds_that_ask import API, Story, asking

import hubbub
from hubbub import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.models import Reply, Tokens
from hubbub.runtime.driver import batches, breaker
from hubbub.runtime.driver.budget import dollars
from hubbub.runtime.pacing import rates
from hubbub.testing import BackendError, ScriptedModel

LONG = "word " * 70
BATCHED = {"batch_api": True, "engine": "inline"}
CROWD = """
import sys, hubbub

class Talker(hubbub.Agent):
    async def step(self, turn):
        return await turn.ask(f"{turn.name} at {turn.tick}", max_tokens=100)

@hubbub.scenario
def crowd(size: int = 3):
    return hubbub.World(hubbub.Arbiter(), hubbub.Crowd("t", size, lambda _: Talker()), ticks=2)

if __name__ == "__main__":
    options = {"model": sys.argv[1], "base_url": sys.argv[2], "batch_api": len(sys.argv) > 3}
    hubbub.run(crowd, engine="inline", out="run", budget_usd=1, **options)
"""


def billed(server):
    """By the server's own count, at Claude Haiku 4.5's prices."""
    return (server.input_tokens + 5 * server.output_tokens) / 1e6


def run_until(condition, *arguments):
    """Start the crowd in a process of its own, and kill -9 it when the condition holds."""
    Path("crowd.py").write_text(CROWD)
    with subprocess.Popen([sys.executable, "crowd.py", *arguments]) as driver:
        while not condition():
            assert driver.poll() is None
            time.sleep(0.02)
        driver.kill()


@pytest.fixture(autouse=True)
def in_a_hurry(monkeypatch):
    monkeypatch.setattr(batches, "QUIET_S", 0.05)
    monkeypatch.setattr(batches, "ARRIVAL_S", 0)
    monkeypatch.setattr(breaker, "FIRST_S", 0.01)


def test_200_agents_on_two_ray_hosts_pass_neither_the_cap_nor_the_concurrency():
    Path("crowd.py").write_text(CROWD)
    with ModelServer(lambda seen: LONG, latency_s=0.01) as server:
        options = {"params": {"size": 200}, "model": API, "base_url": server.url}
        paused = hubbub.run("crowd.py", hosts=2, budget_usd=0.12, concurrency=12, **options)
        assert (paused.status, paused.error.code, paused.failures) == ("paused", "budget", 0)
        assert 0.118 < billed(server) <= 0.12 and 1 < server.peak_in_flight <= 12
        assert paused.usage.cost_usd == pytest.approx(billed(server))

        finished = hubbub.resume(paused.path, budget_usd=1, engine="inline")
        assert len(server.requests) == finished.usage.calls == 400

    options["model"] = ScriptedModel(lambda request: LONG)
    assert finished.digest == hubbub.run("crowd.py", engine="inline", **options).digest


def test_the_cap_holds_on_the_agent_sdk_which_would_ask_again_by_itself():
    story = Story(asking("Well?", int, max_tokens=100), ticks=50)

    with ModelServer(lambda seen: LONG) as server:
        result = story.run("claude-haiku-4-5", server, budget_usd=0.006)

    assert result.error.code == "budget" and 0 < billed(server) <= 0.006
    assert result.usage.calls == len(server.requests)


def test_the_sdks_own_loop_runs_on_what_is_left_of_a_small_cap_and_pauses_when_that_is_spent():
    Path("log.txt").write_text(("cod " * 20 + "\n") * 400)
    options = {"tools": ["Read"], "allowed_tools": ["Read"], "cwd": os.getcwd()}
    story = Story(asking("Well?", max_tokens=100, context=None), ticks=2, sdk_options=options)
    read = Call("Read", {"file_path": os.path.abspath("log.txt")})

    with ModelServer(["Fine", read, read, "Cod"]) as server:
        paused = story.run("claude-haiku-4-5", server, budget_usd=0.02)
        assert (paused.error.code, paused.ticks, paused.failures) == ("budget", 1, 0)
        assert paused.usage.cost_usd == pytest.approx(billed(server)) and len(server.requests) == 2
        options["max_input_tokens"] = 100_000
        result = story.resume(budget_usd=0.2)

    assert result.outcome == {"ada": ["Fine", "Cod"]} and story.replays()


def test_calls_that_fit_one_at_a_time_wait_for_each_other():
    with ModelServer(lambda seen: "Fine") as server:
        result = Story(asking(), agents=20).run(API, server, budget_usd=0.007)

    assert (result.status, server.peak_in_flight) == ("finished", 1)


def test_a_cap_too_small_for_one_call_says_what_a_call_may_cost():
    with ModelServer() as server:
        result = Story(asking()).run("anthropic:claude-haiku-5-5", server, budget_usd=0.00002)

    wanted = r"The budget of \$0.00002 has \$0.00002 left, .* could cost up to \$0.0005\d*\."
    assert re.fullmatch(wanted, result.error.message) and server.requests == []
    amounts = [dollars(usd) for usd in (-1e-18, 0.5, 0.012345, 0.99999, 1234.5)]
    assert amounts == ["$0.00", "$0.50", "$0.0123", "$1.00", "$1,234.50"]


@pytest.mark.parametrize("where", ["run", "agent"])
def test_a_cap_on_an_unpriced_model_is_refused_until_it_has_a_price(where):
    with ModelServer() as server:
        story = Story(asking(), model=f"openai:smol@{server.url}" if where == "agent" else None)
        model = "openai:smol" if where == "run" else API
        with pytest.raises(BadInput, match=r"--price openai:smol\S*=INPUT,OUTPUT"):
            story.run(model, server, budget_usd=1)
        assert server.requests == []
        result = story.run(model, server, budget_usd=1, prices={"openai:smol": [1, 5]})

    assert (result.status, len(server.requests)) == ("finished", 1)
    assert result.usage.cost_usd == pytest.approx(billed(server))


def test_an_unpriced_model_is_not_shown_as_free_and_can_be_priced_later():
    answer, events = Reply("Fine", tokens=Tokens(1000, 100)), []
    story = Story(asking(), ticks=3)
    model = ScriptedModel([answer, answer, BackendError("auth", "No."), answer])

    paused = story.run(model, out="run", on_event=events.append)

    assert paused.usage.unpriced_calls == 2
    assert [it["cost_usd"] for it in events if it.get("kind") == "model"] == [None, None]
    for command in ("show run", "show run --tick 0 --agent ada", "insights run"):
        shown = here(*command.split()).stdout
        assert "unpriced" in shown and "$0" not in shown
    usage = story.resume(model=model, prices={"model": [1, 10]}, budget_usd=1).usage
    assert usage.cost_usd == 0.006 and "unpriced_calls" not in usage


def test_a_server_that_bills_past_the_worst_case_is_found_out_by_its_first_call():
    async def dear(request):
        await asyncio.sleep(0.002)
        return Reply("Fine", tokens=Tokens(input=4000, output=10))

    story, events = Story(asking("Well?", max_tokens=1000), agents=30), []
    options = {"prices": {"model": [1, 1]}, "budget_usd": 0.02, "on_event": events.append}
    result = story.run(ScriptedModel(dear), **options)

    assert result.error.code == "budget" and 0.012 < result.usage.cost_usd <= 0.02
    assert sum("Later calls reserve" in event.get("message", "") for event in events) == 1
    assert story.resume(model=ScriptedModel(dear)).usage.cost_usd == result.usage.cost_usd


def test_replies_that_break_off_are_charged_their_worst_case():
    with ModelServer(lambda seen: DROP) as server:
        result = Story(asking()).run(API, server, budget_usd=0.012)

    assert (result.error.code, len(server.requests)) == ("budget", 2)
    assert "Calls that broke off hold $0.01" in result.error.message


def test_what_a_crash_left_in_flight_stays_charged():
    with ModelServer(lambda seen: STALL if len(server.requests) in (5, 6) else "Fine") as server:
        run_until(lambda: len(server.requests) == 6 and server.in_flight == 2, API, server.url)
        with RunFolder("run") as folder:
            spent = folder.usage()
        capped = hubbub.resume("run", budget_usd=spent["cost_usd"] + spent["unconfirmed_usd"])
        result = hubbub.resume("run", budget_usd=1)

    assert (capped.error.code, result.status, result.usage.calls) == ("budget", "finished", 6)
    assert result.usage.unconfirmed_usd == spent["unconfirmed_usd"] >= 2 * 500e-6


def test_usage_is_kept_by_agent_and_model():
    async def step(turn):
        await turn.ask("Well?", model="fast" if turn.name == "bo" and turn.tick else None)

    with ModelServer() as server:
        smol = hubbub.Model("openai:smol", base_url=server.url, name="smol")
        result = Story(step, agents=2, ticks=2).run(API, server, models={"fast": smol})

    with RunFolder(result.path) as folder:
        agents, models = folder.usage_by("agent"), folder.usage_by("model")
    assert [(row["agent"], row["calls"]) for row in agents] == [("ada", 2), ("bo", 2)]
    assert [(row["model"], row["calls"]) for row in models] == [(API, 3), ("smol", 1)]
    assert sum(row["input_tokens"] for row in models) == server.input_tokens


@pytest.mark.parametrize(
    ("limit", "most"), [({"requests_per_minute": 4}, 4), ({"tokens_per_minute": 450}, 4)]
)
def test_no_minute_has_more_than_its_share(limit, most, monkeypatch):
    monkeypatch.setattr(rates, "WINDOW_S", 0.3)
    times = []

    async def answer(request):
        await asyncio.sleep(0.1 * (request.agent == "a0"))  # The server may count it late.
        times.append(time.monotonic())
        return Reply("Fine", tokens=Tokens(input=40, output=60))

    story = Story(asking("Well?", max_tokens=60, context=None), agents=12)
    assert story.run(ScriptedModel(answer), **limit).status == "finished"

    assert min(b - a for a, b in zip(times, times[most:], strict=False)) >= 0.3


def test_a_resume_remembers_the_minute_before_it():
    story, model = Story(asking(), ticks=2), ScriptedModel(["Fine", BackendError("auth", "No.")])

    story.run(model, requests_per_minute=2)
    result = story.resume(model=model, deadline_s=0.3)

    assert (result.error.code, len(model.requests)) == ("deadline", 2)


def test_unused_tokens_are_given_back_and_a_request_past_the_limit_goes_alone():
    model = ScriptedModel(lambda request: Reply("Fine", tokens=Tokens(1, 1)))

    assert Story(asking(), agents=20).run(model, tokens_per_minute=1500).usage.calls == 20
    assert Story(asking()).run(model, tokens_per_minute=10).usage.calls == 1


@pytest.mark.parametrize("model", [API, "claude-haiku-4-5"])
def test_a_ticks_calls_go_as_one_batch_at_half_price_and_a_failed_one_goes_again(model):
    story = Story(asking(), agents=20, ticks=2)

    with ModelServer([Status(529)]) as server:
        result = story.run(model, server, batch_api=True, concurrency=2)
        assert [len(batch) for batch in server.batches.values()] == [20, 1, 20]
        assert result.usage.cost_usd == pytest.approx(billed(server) / 2)
        assert story.run(API, server).digest == result.digest


def batch_is_recorded():
    try:
        with RunFolder("run") as folder:
            return bool(folder.query("SELECT 1 FROM ledger WHERE batch LIKE 'msgbatch%'"))
    except BadInput:
        return False


def test_a_batch_is_found_after_a_kill_in_its_sending_and_told_from_a_twins():
    taken, killed = threading.Event(), threading.Event()

    with ModelServer(lambda seen: seen.batch) as server:
        server.after_submit = lambda batch: taken.set() or killed.wait(60)
        run_until(taken.is_set, API, server.url, "batch")
        killed.set()
        twin = hubbub.run("crowd.py", model=API, base_url=server.url, **BATCHED)
        result = hubbub.resume("run")

    with RunFolder("run") as folder:
        replies = {call["result"]["reply"]["text"] for call in folder.calls("tick = 0")}
    assert (result.status, replies, len(server.requests)) == ("finished", {"msgbatch_0"}, 12)
    assert result.usage.unconfirmed_usd == 0
    assert result.usage.cost_usd + twin.usage.cost_usd == pytest.approx(billed(server) / 2)


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize("fault", [DROP, Status(502)])
def test_a_batch_whose_id_never_came_is_sent_again_only_if_the_api_lacks_it(fault, arrived):
    def once(batch):
        server.after_submit = None
        if not arrived:
            del server.batches[batch]
        return fault

    with ModelServer() as server:
        server.after_submit = once
        result = Story(asking()).run(API, server, **BATCHED)

    assert (result.status, result.usage.calls, len(server.batches)) == ("finished", 1, 1)
    assert len(server.requests) == 2 - arrived


def leave_a_batch(story, server):
    server.hold_batches, story.result = True, None
    story.run(API, server, batch_api=True, deadline_s=0.5, out="run")
    while not batch_is_recorded():
        story.resume(deadline_s=1)
    server.hold_batches = False


def test_a_batchs_answer_is_not_given_to_a_prompt_that_has_changed_since():
    prompt = ["Old"]
    story = Story(lambda turn: turn.ask(prompt[0]))

    with ModelServer(lambda seen: seen.prompt) as server:
        leave_a_batch(story, server)
        prompt[0] = "New"
        result = story.resume()

    assert result.outcome == {"ada": ["New"]}
    assert result.usage.cost_usd == pytest.approx(billed(server) / 2)


def test_a_batch_that_the_api_does_not_know_pauses_until_it_is_given_up():
    story = Story(asking())

    with ModelServer() as server:
        leave_a_batch(story, server)
        server.batches.clear()
        assert story.resume().error.code == "batch_lost"
        result = story.resume(batch_api=False)

    assert (result.status, result.failures) == ("finished", 0) and result.usage.unconfirmed_usd > 0
