import asyncio
import json
import os
import pty
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.model_server import ModelServer
from support.worlds_that_ask import API, Story, asking

from hubbub import BadInput, ModelError
from hubbub.actors.hosting import backends
from hubbub.models import Reply, Tokens
from hubbub.testing import BackendError, ScriptedModel


def saying(word):
    return ScriptedModel(lambda request: word)


async def three_asks(turn):
    return [await turn.ask("Who?", model=model, offline="rule") for model in (None, "deep", "fast")]


def test_an_asks_model_goes_before_the_agents_and_an_unmapped_tier_is_the_runs():
    models = {"deep": saying("deep"), "own": saying("own")}

    plain = Story(three_asks).run(saying("run"), models=models)
    own = Story(three_asks, model="own").run(saying("run"), models=models)

    assert plain.outcome == {"ada": [["run", "deep", "run"]]}
    assert own.outcome == {"ada": [["own", "deep", "run"]]}


@pytest.mark.parametrize("dry", ["offline", "random"])
def test_a_dry_run_never_calls_a_model_that_an_agent_names(dry):
    with ModelServer() as server:
        result = Story(three_asks, model=API).run(dry, server, models={"deep": API})

    assert (server.requests, result.validity.offline, result.failures) == ([], 3, 0)


def test_random_is_seeded_differs_between_asks_and_passes_the_check():
    async def step(turn):
        options = {"choices": range(1000), "check": lambda number: number % 2 == 0}
        return await asyncio.gather(turn.ask("Pick", **options), turn.ask("Pick", **options))

    story = Story(step, agents=2, ticks=2)
    one, again, other = (story.run("random", seed=seed) for seed in (1, 1, 2))

    picks = [pick for ticks in one.outcome.values() for pair in ticks for pick in pair]
    assert one.digest == again.digest != other.digest
    assert len(set(picks)) == 8 and not any(pick % 2 for pick in picks)


def test_with_no_model_a_key_turns_none_on_and_the_offline_answer_is_held_to_the_schema():
    async def step(turn):
        return await turn.ask("How many?", int, offline=[3, lambda: 4, "some"][turn.tick])

    result = Story(step, ticks=3).run()

    assert result.outcome["ada"][:2] == [3, 4] and result.validity.offline == 2
    assert result.outcome["ada"][2].startswith("InvalidAnswer: The offline answer is not valid")


def test_with_no_model_and_no_offline_answer_the_run_says_what_to_pass():
    with pytest.raises(BadInput, match="--model") as caught:
        Story(asking()).run()

    assert caught.value.code == "no_model"


@pytest.mark.parametrize(
    ("script", "report"),
    [
        ([], "no answer left for 'ada', who asked 'Well"),
        (lambda request: {}["tons"], r"(?s)raised KeyError: 'tons'.*test_choosing_models"),
        ([Reply(text=None)], r"Expected `str`, got `null` - at `\$.text`"),
        ([Reply(tokens=Tokens(-1))], "counted"),
        ([BackendError("oops", "Oh.")], "'oops', which is not one of rate_limit"),
    ],
)
def test_a_broken_backend_stops_the_run_whatever_the_agent_catches(script, report):
    async def step(turn):
        try:
            return await turn.ask("Well?")
        except ModelError:
            return "swallowed"

    with pytest.raises(BadInput, match=report):
        Story(step).run(ScriptedModel(script))


def test_an_asks_temperature_and_effort_go_before_the_runs():
    async def step(turn):
        await turn.ask("One")
        await turn.ask("Two", temperature=0, effort="high")

    with ModelServer() as server:
        Story(step).run(API, server, temperature=0.5, effort="low")

    sent = [(s.body["temperature"], s.body["output_config"]["effort"]) for s in server.requests]
    assert sent == [(0.5, "low"), (0, "high")]


@pytest.mark.parametrize("whose", ["run", "ask"])
@pytest.mark.parametrize("model", ["anthropic:claude-haiku-5-5", "claude-haiku-5-5"])
def test_a_temperature_that_the_model_does_not_take_is_refused_before_any_call(model, whose):
    options = {"run": {}, "ask": {}} | {whose: {"temperature": 0.5}}

    with ModelServer() as server, pytest.raises(BadInput, match="takes no temperature"):
        Story(asking("Well?", **options["ask"])).run(model, server, **options["run"])

    assert server.requests == []


def test_a_backend_that_was_not_warmed_is_opened_off_the_loop_and_off_the_asks_clock(monkeypatch):
    loop_is_free, opened = threading.Event(), []

    def open_slowly(spec, access):
        opened.append(loop_is_free.wait(30))
        return saying("Here")

    async def step(turn):
        asyncio.get_running_loop().call_later(0.7, loop_is_free.set)
        return await turn.ask("Well?", timeout_s=0.5)

    monkeypatch.setattr(backends, "open_backend", open_slowly)
    result = Story(step, agents=2, model="openai:late").run()

    assert (result.outcome, opened) == ({"ada": ["Here"], "bo": ["Here"]}, [True])


GAME = """
import json, sys, hubbub

class Player(hubbub.Agent):
    async def step(self, turn):
        self.bid = await turn.ask("Your bid?", int, offline=1, check=lambda n: n < 10 or "Too high")

    def outcome(self):
        return self.bid

@hubbub.scenario
def game():
    return hubbub.World(hubbub.Arbiter(), {"ada": Player(), "bo": Player()}, ticks=1)

if __name__ == "__main__":
    if sys.argv[1] == "run":
        result = hubbub.run(game, play="ada", engine="inline", out="run")
    else:
        result = getattr(hubbub, sys.argv[1])("run")
    print(json.dumps(result.to_dict()))
"""


def test_a_person_is_waited_for_validated_and_recorded():
    def command(name, stdin=subprocess.DEVNULL):
        arguments = [sys.executable, "game.py", name]
        done = subprocess.run(arguments, stdin=stdin, capture_output=True, text=True, timeout=120)
        return json.loads(done.stdout), done.stderr

    Path("game.py").write_text(GAME)
    away, _ = command("run")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"50\n60\n70\n7\n")
    played, screen = command("resume", terminal)
    os.close(keyboard), os.close(terminal)

    assert (away["status"], away["error"]["code"], away["failures"]) == ("paused", "person", 0)
    assert played["outcome"] == {"ada": 7, "bo": 1} and screen.count("Too high") == 3
    assert command("replay")[0]["digest"] == played["digest"]
