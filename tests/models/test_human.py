"""A person at a pseudo-terminal."""

import asyncio
import json
import os
import sys
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from hubbub.models import BackendError, Entry, Request, ToolSpec
from hubbub.models.builtin.human import Human


class Buy(BaseModel):
    kind: Literal["buy"]
    items: list[str]


class Rest(BaseModel):
    kind: Literal["rest"]


class Day(BaseModel):
    tons: int = Field(ge=0, le=100, description="What you take.")
    action: Buy | Rest
    honest: bool
    remark: str | None = None


@pytest.fixture
def type_in(monkeypatch):
    keyboard, terminal = os.openpty()
    with open(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield lambda text: os.write(keyboard, text.encode())
    os.close(keyboard)


def request(prompt="Well?", **options):
    return Request((Entry("user", prompt),), **{"agent": "ada", "system": "You fish."} | options)


def wrapped(schema):
    return {"type": "object", "properties": {"answer": schema}, "required": ["answer"]}


def answer(asked):
    return asyncio.run(Human().complete(asked))


def test_a_form_is_filled_field_by_field_and_a_slip_is_asked_again(type_in, capsys):
    type_in("10 tons\nNaN\n101\n12\nbuy\ncod, 7\nyes\n\n")

    reply = answer(request(schema=Day.model_json_schema()))

    action = {"kind": "buy", "items": ["cod", "7"]}
    assert json.loads(reply.text) == {"tons": 12, "action": action, "honest": True}
    shown = capsys.readouterr()
    assert "tons (a whole number, at least 0, at most 100) What you take." in shown.err
    assert (shown.err.count("That does not fit"), shown.out) == (3, "")


@pytest.mark.parametrize(
    ("choices", "typed", "chosen"),
    [
        (["cooperate", "defect"], "2", "defect"),
        (["cooperate", "defect"], "3\nDefect", "defect"),
        ([5, 1, 2], "1", 1),
        (["cooperate", "defect"], '{"answer": "defect"}', "defect"),
    ],
)
def test_a_choice_is_made_by_number_or_name(type_in, choices, typed, chosen):
    type_in(typed + "\n")

    assert json.loads(answer(request(schema=wrapped({"enum": choices}))).text) == {"answer": chosen}


def test_questions_come_one_at_a_time_and_the_brief_once(type_in, capsys):
    async def story():
        human = Human()
        both = asyncio.gather(*(human.complete(request(p)) for p in ("First?", "Second?")))
        await asyncio.sleep(0.05)
        early = capsys.readouterr().err
        type_in("één\ntwo\n")
        return early, [reply.text for reply in await both]

    early, texts = asyncio.run(story())

    assert texts == ["één", "two"]
    assert all(part in early for part in ("ada", "You fish.", "First?")) and "Second?" not in early
    assert "You fish." not in capsys.readouterr().err


def test_another_agents_text_cannot_steer_the_terminal(type_in, capsys):
    type_in("No\n")

    answer(request("Hi\x1b[2J\x9b1m\x07\rthere"))

    assert "Hi[2J1mthere" in capsys.readouterr().err


def test_a_person_can_use_a_tool(type_in):
    price = ToolSpec("price", "Look up.", {"properties": {"item": {"type": "string"}}})
    type_in("/price\ncod\n")

    (call,) = answer(request(tools=(price,))).tool_calls

    assert (call.name, call.arguments) == ("price", {"item": "cod"})


def test_half_an_answer_to_a_closed_question_is_dropped(type_in):
    async def story():
        human = Human()
        type_in("I was going to s")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(human.complete(request()), 0.1)
        type_in("Fresh\n")
        return await human.complete(request())

    assert asyncio.run(story()).text == "Fresh"


def test_the_end_of_input_pauses_the_run(type_in):
    type_in("\x04")

    with pytest.raises(BackendError) as caught:
        answer(request())

    assert caught.value.fault == "auth"


def test_only_a_terminal_counts_as_a_person(type_in, monkeypatch):
    assert Human.available()
    with open(os.devnull) as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        assert not Human.available()
