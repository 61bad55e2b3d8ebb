"""A replay holds the user's code to what it asked, and nobody else to their words."""

import pydantic
import pytest
from pydantic import Field, create_model
from support.worlds_that_ask import Story

import hubbub
from hubbub.actors.asking import conversation, schemas
from hubbub.testing import ScriptedModel


@pytest.fixture
def code():
    return {"prompt": "Bid.", "field": "coins", "about": "Yours.", "most": 50, "check": "Too dear."}


@pytest.fixture
def story(code):
    def step(turn):
        field = int, Field(le=code["most"], description=code["about"])
        bid = create_model("Bid", **{code["field"]: field})
        return turn.ask(code["prompt"], bid, check=lambda it: code["check"] * (it.coins > 9))

    story = Story(step, ticks=12, summarize=True, context_tokens=300)
    story.model = ScriptedModel(answer)
    story.run(story.model)
    return story


def answer(request):
    if request.schema is None:
        return "I bid."
    tries = request.entries[-1 if len(request.entries) == 1 else -2].text
    return {"coins": {'{"coins":99}': 20, '{"coins":20}': 1}.get(tries.replace(" ", ""), 99)}


def test_new_wording_replays_but_is_not_reused(story, monkeypatch):
    assert story.result.validity.repaired == 12 and story.result.validity.trimmed > 0
    monkeypatch.setattr(conversation, "_REPAIR", "Not so. " * 30 + "{why}")
    monkeypatch.setattr(conversation, "_SUMMARISE", "In {words} words: {record}")
    monkeypatch.setattr(schemas, "complaints", lambda error: "Other words.")

    assert story.replays()
    assert story.run(story.model, reuse=story.result.path, ticks=1).reuse.misses == 3


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        ("prompt", "Bid now.", "entries"),
        ("check", "Too", "entries"),
        ("field", "cents", "schema"),
        ("about", "Mine.", "schema"),
        ("most", 15, "schema"),
    ],
)
def test_what_the_code_asks_may_not_change(story, code, name, value, part, upgraded, monkeypatch):
    code[name] = value
    if upgraded:
        monkeypatch.setattr(pydantic, "VERSION", "9.0")
        part = "entries" if name == "most" else part  # Found by what it does to an answer.

    error = hubbub.replay(story.result.path, scenario=story.scenario).error

    assert error.code == "divergence" and f"tick 0, the request ({part}) of ada" in error.message
