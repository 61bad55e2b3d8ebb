"""A 400 counts against an agent only while its model is serving others."""

import pytest
from support import model_server as mock
from support.model_server import ModelServer, Status
from support.worlds_that_ask import API, Story, asking

from hubbub import Agent, Arbiter, ModelError, World, run, scenario, tool
from hubbub.runtime.driver import rejections

HELD = Status(400, message="This organization has been disabled.")


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(rejections, "_GRACE_S", 0.05)


async def careful(turn):
    try:
        return await turn.ask(f"{turn.name} at {turn.tick}")
    except ModelError:
        return "nothing"


@pytest.mark.parametrize("served", [0, 4])
def test_a_server_that_refuses_everything_pauses_the_run_and_a_resume_asks_again(served):
    story = Story(careful, agents=3, ticks=3)
    with ModelServer(lambda seen: HELD if len(server.requests) > served else None) as server:
        paused = story.run(API, server, concurrency=1)
        server.answer = None
        resumed = story.resume()
        calm = story.run(API, server)

    assert (paused.error.code, paused.validity.unanswered) == ("model_refuses", 0)
    assert HELD.message in paused.error.message and resumed.digest == calm.digest


@pytest.mark.parametrize("refused", ["ada", "cy"])
def test_one_agents_refused_request_is_its_own_and_is_counted_even_if_caught(refused):
    # None of these words may stop the run.
    blocked = Status(400, message="Blocked: 'credit balance, temperature, does not support'.")
    story = Story(careful, agents=3, ticks=2)
    with ModelServer(lambda seen: blocked if refused in seen.prompt else "Fine") as server:
        result = story.run(API, server, concurrency=1)

    assert result.outcome.pop(refused) == ["nothing"] * 2
    assert list(result.outcome.values()) == [["Fine"] * 2] * 2
    assert (result.failures, result.validity.unanswered) == (0, 2) and story.replays()


def test_a_server_that_takes_text_and_refuses_all_tools_pauses_the_run():
    @tool(effect="read")
    def look() -> int:
        return 1

    class Late(Agent):
        async def step(self, turn):
            self.tools = [look] * turn.tick
            return await turn.ask("Well?")

    @scenario
    def world():
        return World(Arbiter(), {"ada": Late()}, ticks=2)

    no_tools = Status(400, message="auto tool choice requires --enable-auto-tool-choice")
    with ModelServer(lambda seen: no_tools if seen.tools else None) as server:
        result = run(world, model="openai:smol", base_url=server.url, engine="inline")

    assert (result.error.code, result.ticks, result.failures) == ("model_refuses", 1, 0)


def test_a_window_too_small_for_any_request_pauses_and_one_long_prompt_does_not():
    with ModelServer(lambda seen: mock.TOO_LONG) as server:
        assert Story(careful).run(API, server).error.code == "model_refuses"
        server.answer = lambda seen: mock.TOO_LONG if "ada" in seen.prompt else None
        assert Story(careful).run(API, server).outcome == {"ada": ["nothing"]}


def test_spent_credit_that_has_no_code_is_named_and_lets_the_fallback_model_in():
    with ModelServer(lambda seen: mock.NO_CREDIT) as server:
        assert Story(asking()).run(API, server).error.code == "credit"
        assert Story(asking()).run(API, server, fallback_model="random").validity.degraded == 1
