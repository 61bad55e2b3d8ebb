import enum
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, Field, model_validator
from support.model_server import CUT_OFF, REFUSAL, ModelServer
from support.worlds_that_ask import BACKENDS, Story, asking

from hubbub import InvalidAnswer
from hubbub.testing import Reply, ScriptedModel


class Catch(BaseModel):
    tons: float = Field(ge=0)
    note: str = ""

    @model_validator(mode="after")
    def lucky(self):
        if self.tons == 13:
            raise ValueError("13 is unlucky")
        return self


class Tree(BaseModel):
    children: list["Tree"]


@dataclass
class Haul:
    crates: int


class Move(enum.Enum):
    SHARE = "share"
    KEEP = "keep"


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ('{"tons": "10 tons"}', "tons: Input should be a valid number"),
        ('{"tons": -5}', "greater than or equal to 0"),
        ('{"tons": NaN}', "not a finite number"),
        ('{"tons": "Infinity"}', "valid number"),
        ('{"tons": 1e999}', "not a finite number"),
        pytest.param('{"tons": 1' + "0" * 400 + "}", "not a finite number", id="huge"),
        ('{"tons": true}', "valid number"),
        ('{"tons": 13}', "13 is unlucky"),
        ("{}", "tons: Field required"),
        ("10 tons", "not one JSON value"),
        ('```json\n{"tons": 1}\n```\nor\n```json\n{"tons": 2}\n```', "more than one JSON object"),
        pytest.param("[" * 100_000, "not one JSON value", id="deep"),
        ("", "not one JSON value"),
    ],
)
def test_an_invalid_reply_goes_back_with_the_complaint(reply, complaint):
    model = ScriptedModel([reply, {"tons": 3}])

    result = Story(asking("How much?", Catch)).run(model)

    assert result.outcome == {"ada": [{"tons": 3, "note": ""}]}
    assert complaint in model.prompts[1]
    assert (result.validity.repaired, result.usage.calls) == (1, 2)


@pytest.mark.parametrize(
    ("options", "reply", "value"),
    [
        ({"schema": Catch}, 'Here:\n```json\n{"tons": 2}\n```\nBye', Catch(tons=2)),
        ({"schema": Catch}, '```\n{"tons": 2, "note": "```"}```', Catch(tons=2, note="```")),
        ({"schema": Catch}, '{"tons": "2"}', Catch(tons=2)),
        ({"schema": Haul}, '{"crates": 2}', Haul(2)),
        ({"schema": Tree}, '{"children": [{"children": []}]}', Tree(children=[Tree(children=[])])),
        ({"schema": list[Haul]}, '{"answer": [{"crates": 2}]}', [Haul(2)]),
        ({"schema": dict[str, int]}, '{"answer": {"a": 1}}', {"a": 1}),
        ({"schema": int}, "7", 7),
        ({"schema": int | None}, '{"answer": null}', None),
        ({"schema": Move}, '{"answer": "keep"}', Move.KEEP),
        ({"schema": Literal["a", "b"]}, '{"answer": "b"}', "b"),
        ({"choices": ["a", "b"]}, " b\n", "b"),
        ({"choices": list(Move)}, '{"answer": "share"}', Move.SHARE),
        ({"choices": [True, 1]}, '{"answer": 1}', 1),
        ({}, "Any words \ud83d", "Any words ?"),
    ],
)
def test_a_valid_reply_becomes_the_type_that_was_asked_for(options, reply, value):
    async def step(turn):
        return repr(await turn.ask("Well?", **options))

    story = Story(step)
    result = story.run(ScriptedModel([Reply(reply)]))

    assert result.outcome == {"ada": [repr(value)]}
    assert story.replays()


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_repairs_and_then_gives_up_in_the_step(backend):
    async def step(turn):
        try:
            return (await turn.ask("How much?", Catch)).tons
        except InvalidAnswer as error:
            return str(error)

    replies = [{"tons": -5}, "10 tons", {"tons": 4}, REFUSAL, "No.", CUT_OFF, '```{"tons": 6}```']
    story = Story(step, ticks=3)
    with ModelServer(replies) as server:
        result = story.run(backend, server)

    first, second, third = result.outcome["ada"]
    assert (first, third, len(server.requests)) == (4, 6, 7)
    assert "No valid answer in 3 tries" in second and "max_tokens" in second
    assert result.validity.repaired == 1
    # The context has the good answer, and nothing of the bad ones.
    assert [role for role, _ in server.requests[-1].turns] == ["user", "assistant", "user"]
    assert story.replays()


def raises(number):
    if number < 5:
        raise ValueError("Too few")


def asserts(number):
    assert number >= 5, "Too few"


async def later(number):
    return "" if number >= 5 else "Too few"


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        (lambda n: None if n >= 5 else "Too few", "Too few"),
        (lambda n: n >= 5, "did not pass the check"),
        (raises, "Too few"),
        (asserts, "Too few"),
        (later, "Too few"),
    ],
)
def test_a_checks_complaint_goes_back_to_the_model(check, complaint):
    model = ScriptedModel([1, 5])

    assert Story(asking("How many?", int, check=check)).run(model).outcome == {"ada": [5]}
    assert complaint in model.prompts[1]


def test_a_fault_in_a_check_fails_the_step_and_is_not_the_models_to_mend():
    async def step(turn):
        await turn.ask("Well?", check=lambda _: 1 / 0 if turn.tick else turn.ask("And?"))

    model = ScriptedModel(["a", "b"])
    nested, broken = Story(step, ticks=2).run(model).outcome["ada"]

    assert "A check or a tool cannot ask" in nested and broken.startswith("ZeroDivisionError")
    assert model.prompts == ["Well?", "Well?"]


@pytest.mark.parametrize("repairs", [0, 4])
def test_repairs_are_bounded(repairs):
    model = ScriptedModel(lambda request: "c")

    result = Story(asking("Which?", choices=["a", "b"])).run(model, max_repairs=repairs)

    assert (result.failures, len(model.prompts)) == (1, repairs + 1)
    assert 'one of: ["a", "b"]' in result.outcome["ada"][0]


@pytest.mark.parametrize(
    "options",
    [
        {"choices": []},
        {"choices": "ab"},
        {"choices": [1], "schema": int},
        {"schema": object()},
        {"max_tokens": 0},
        {"timeout_s": float("nan")},
        {"timeout_s": "30"},
        {"temperature": 7},
        {"temperature": "0.5"},
        {"model": ScriptedModel([])},
    ],
)
def test_an_ask_that_makes_no_sense_raises_in_the_step(options):
    result = Story(asking("Well?", **options)).run(ScriptedModel([]))

    assert result.outcome["ada"][0].startswith("BadInput")
