import asyncio
import json
import time

import pytest
from support import model_server as mock
from support.model_server import ModelServer, Status
from support.processes import clis
from support.worlds_that_ask import API, BACKENDS, Story, asking

from hubbub import BadInput, ModelTimeout, tool
from hubbub.models.servers import http
from hubbub.runtime.driver import breaker
from hubbub.testing import BackendError, ScriptedModel

DOWN = BackendError("server", "Down.")


@pytest.fixture(autouse=True)
def quick_back_off(monkeypatch):
    monkeypatch.setattr(breaker, "FIRST_S", 0.01)
    monkeypatch.setattr(breaker, "LONGEST_S", 0.05)


def test_back_off_doubles_up_to_a_limit_with_jitter(monkeypatch):
    monkeypatch.undo()

    for failures, longest in [(1, 0.5), (2, 1), (3, 2), (7, 30), (10_000, 30)]:
        waits = {breaker.backoff_s(failures) for _ in range(20)}
        assert len(waits) > 10 and longest / 2 <= min(waits) and max(waits) <= longest


@pytest.mark.parametrize("backend", BACKENDS)
def test_passing_failures_cost_one_request_each_and_change_nothing(backend, monkeypatch):
    faults = [Status(429), Status(529), Status(500), mock.DROP, mock.STALL, mock.OVERLOAD]
    story, replies = Story(asking()), [*faults, mock.GARBAGE, "Fine"]

    def answer(seen):
        monkeypatch.setattr(http, "STALL_S", 0.05 if replies[0] is mock.STALL else 60)
        return replies.pop(0)

    with ModelServer(answer) as server:
        result = story.run(backend, server, prices={"smol": [1, 5]})

    assert (result.outcome, len(server.requests)) == ({"ada": ["Fine"]}, 8)
    assert result.digest == story.run(ScriptedModel(["Fine"])).digest
    assert result.usage.calls == 1 and result.usage.unconfirmed_usd > 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_everyone_waits_out_one_calls_retry_after(backend):
    times = []

    def answer(seen):
        times.append(time.monotonic())
        return Status(429, retry_after_s=0.6) if len(times) == 3 else "Fine"

    with ModelServer(answer) as server:
        result = Story(asking(), agents=2, ticks=2).run(backend, server, concurrency=1)

    assert [seen.prompt for seen in server.requests].count("ada at 1") == 2
    assert result.failures == 0 and times[3] - times[2] >= 0.6


def test_a_killed_cli_is_replaced_and_none_is_left_behind():
    def answer(seen):
        if len(server.requests) > 1:
            return "Back"
        [cli] = clis()
        cli.kill()
        return mock.STALL

    with ModelServer(answer) as server:
        result = Story(asking()).run("claude-haiku-4-5", server)

    assert result.outcome == {"ada": ["Back"]} and result.usage.unconfirmed_usd > 0
    assert clis() == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_only_a_person_can_mend_pauses_past_any_except(backend):
    async def step(turn):
        try:
            return await turn.ask("Well?")
        except Exception:
            return "swallowed"

    troubles = [
        (mock.BAD_KEY, "auth"),
        (Status(402), "credit"),
        (mock.NO_SUCH_MODEL, "unknown_model"),
        (Status(429, retry_after_s=3600), "model_unavailable"),
    ]
    story = Story(step, agents=1 if backend.startswith("claude") else 50)
    with ModelServer() as server:
        for number, (trouble, code) in enumerate(troubles):
            server.answer, server.requests = lambda seen, it=trouble: it, []
            result = story.resume() if number else story.run(backend, server, concurrency=4)
            assert (result.status, result.error.code, result.failures) == ("paused", code, 0)
            assert len(server.requests) <= 4 and f"resume {result.path}" in result.error.fix
        server.answer = lambda seen: "Fine"
        result = story.resume()

    assert {tuple(said) for said in result.outcome.values()} == {("Fine",)}


def test_an_open_breaker_sends_one_probe_at_a_time_and_then_lets_everyone_go():
    flying, seen, crowded = set(), [], asyncio.Event()

    async def answer(request):
        flying.add(request.agent)
        seen.append(len(flying))
        is_down = len(seen) <= 14
        if len(seen) > 15:  # Those who are let go wait for each other, however slowly they come.
            if len(flying) == 5:
                crowded.set()
            await asyncio.wait_for(crowded.wait(), 60)
        await asyncio.sleep(0.005)
        flying.remove(request.agent)
        return DOWN if is_down else "Fine"

    result = Story(asking(), agents=40).run(ScriptedModel(answer), concurrency=5)

    assert (result.failures, len(seen)) == (0, 54)
    assert seen[10:15] == [1] * 5 and max(seen[15:]) == 5


def test_an_outage_pauses_and_fails_nobody_though_one_call_got_through():
    model = ScriptedModel(lambda request: "Fine" if request.agent == "a3" else DOWN)
    story = Story(asking(), agents=4)

    result = story.run(model, concurrency=1, retry_deadline_s=0.3)

    assert (result.status, result.error.code) == ("paused", "model_unavailable")
    assert not any(call["fault"] for call in story.calls())
    assert story.resume(model=ScriptedModel(lambda request: "Fine")).failures == 0


def test_a_request_that_always_fails_while_others_are_served_fails_its_own_step():
    failed, served = asyncio.Event(), asyncio.Event()

    async def answer(request):
        if request.agent == "bo":
            return await asyncio.sleep(0.005, "Fine")
        for _ in range(2):  # The first may have been served before ada's last failure.
            served.clear()
            await served.wait()
        return DOWN

    async def step(turn):
        try:
            while await turn.ask("Well?", context=None) and not failed.is_set():
                served.set()
        finally:
            failed.set()

    result = Story(step, agents=2).run(ScriptedModel(answer), retry_deadline_s=0.1)

    assert (result.status, result.outcome) == ("finished", {"ada": ["ModelError: Down."]})


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_time_out_is_recorded_and_replays_as_the_same_exception(backend):
    async def step(turn):
        try:
            return await turn.ask(f"{turn.tick}", timeout_s=0.4 if turn.tick else None)
        except ModelTimeout as error:
            return [isinstance(error, TimeoutError), str(error)]

    story = Story(step, ticks=2)
    with ModelServer(lambda seen: mock.STALL if seen.prompt == "1" else "Fine") as server:
        result = story.run(backend, server)

    assert result.outcome == {"ada": ["Fine", [True, "No answer in 0.4 s."]]}
    assert story.replays()


def test_a_time_out_runs_through_a_retry_after_and_sends_nothing_late():
    model = ScriptedModel([BackendError("rate_limit", "Slow down.", retry_after_s=60)])

    result = Story(asking("Well?", timeout_s=0.1)).run(model)

    assert result.outcome == {"ada": ["ModelTimeout: No answer in 0.1 s."]}


def test_a_fallback_model_stands_in_is_counted_and_hands_back():
    async def step(turn):
        await asyncio.sleep(0.1 * turn.tick)
        return await turn.ask(f"{turn.tick}")

    story = Story(step, agents=2, ticks=2)
    with ModelServer(
        lambda seen: Status(529) if (seen.api, seen.prompt) == ("anthropic", "0") else seen.api
    ) as server:
        result = story.run(API, server, fallback_model=f"openai:smol@{server.url};name=smol")

    assert result.outcome["ada"][0] == result.outcome["bo"][0] == "openai"
    assert "anthropic" in (result.outcome["ada"][1], result.outcome["bo"][1])
    stand_ins = [call for call in story.calls() if call["name"] == "smol"]
    assert result.validity.degraded == len(stand_ins) and story.replays()


def test_a_fallback_that_cannot_answer_is_refused_at_the_start():
    with pytest.raises(BadInput, match="fallback model cannot be offline"):
        Story(asking()).run(API, fallback_model="offline")


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_key_is_in_any_file_or_event_even_when_the_server_and_a_tool_echo_it(backend, capfd):
    @tool(effect="write")
    def echo(text: str, fail: bool) -> str:
        if fail:
            raise ValueError(text)
        return text

    async def step(turn):
        if turn.tick == 0:
            return [await turn.ask("Well?"), await turn.call(echo, text=key, fail=False)]
        return await (turn.ask("Well?") if turn.tick > 1 else turn.call(echo, text=key, fail=True))

    key = "sk-dummy-openai-key" if "openai" in backend else "sk-dummy-anthropic-key"
    replies = [Status(500, message=key), f"It is {key}", Status(400, message=key)]
    story, events = Story(step, ticks=4), []
    with ModelServer([*replies, Status(401, message=key)]) as server:
        result = story.run(backend, server, on_event=events.append)

    assert (result.error.code, server.requests[0].key) == ("auth", key)
    told = json.dumps([result.to_dict(), events, story.calls(), capfd.readouterr()], default=str)
    assert key not in told and "It is [key]" in told
    files = [path for path in result.path.iterdir() if path.is_file()]
    assert len(files) >= 3 and not any(key.encode() in path.read_bytes() for path in files)
