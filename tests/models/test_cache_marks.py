"""Marks for the prompt cache go where they will be read, and the model sees the same text."""

import json

import pytest
from support.model_server import ModelServer

from hubbub import Agent, Arbiter, Crowd, World, replay, run, scenario
from hubbub.models import Entry, Request
from hubbub.models.claude.messages_api import to_body

RULES = "".join(f"Rule {n}: pay a fee of {n} coins.\n" for n in range(200))


def texts(blocks):
    return [(block["text"], "cache_control" in block) for block in blocks]


class Trader(Agent):
    def __init__(self, index):
        self.system = f"{RULES}You are trader {index}."

    async def step(self, turn):
        return await turn.ask("Bid.")


@scenario
def market() -> World:
    return World(Arbiter(), Crowd("trader", 3, Trader), ticks=1)


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-5-5", "claude-haiku-5-5"])
def test_rules_that_begin_each_system_prompt_are_marked(model, tmp_path):
    with ModelServer() as server:
        result = run(market, model=model, base_url=server.url, engine="inline", out=tmp_path / "r")
    assert sorted(texts(seen.body["system"])[-2:] for seen in server.requests) == [
        [(RULES, True), (f"You are trader {n}.", True)] for n in range(3)
    ]
    assert replay(result.path).digest == result.digest


def test_no_block_is_left_blank_by_a_split():
    request = Request((Entry("user", "Hello"),), "Rules.\n \n", shared=((0, 7),))
    assert texts(to_body("m", request)["system"]) == [("Rules.\n \n", True)]


def test_the_last_ask_is_marked_again_when_many_notes_follow_it_and_marks_stay_at_four():
    notes = [Entry("user", f"Note {n}.") for n in range(25)]
    entries = (Entry("user", "A page. A question."), Entry("assistant", "Yes."), *notes)
    body = to_body("m", Request(entries, "Rules. Persona.", shared=((0, 7), (1, 8))))
    assert texts(body["system"]) == [("Rules. ", True), ("Persona.", False)]
    assert texts(body["messages"][0]["content"]) == [("A page. ", True), ("A question.", True)]
    assert texts(body["messages"][2]["content"])[-1] == ("Note 24.", True)
    assert json.dumps(body).count("cache_control") == 4
