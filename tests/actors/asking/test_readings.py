"""A reply is read when it has exactly one reading, and never otherwise."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field
from support.worlds_that_ask import Story, asking
from typing_extensions import TypedDict

from hubbub import tool
from hubbub.actors.asking.readings import interpret
from hubbub.actors.asking.schemas import Complaint, form_of
from hubbub.models import Reply, ToolCall
from hubbub.testing import ScriptedModel


class Bid(BaseModel):
    coins: int = 0
    lots: list[int] = []


@dataclass
class Deal:
    bid: Bid
    note: str = ""


class Loose(TypedDict, total=False):
    coins: int


class Aliased(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    coins: int = Field(0, alias="Coins")


class Side(Enum):
    BUY = "buy"
    SELL = "sell"


class Order(BaseModel):
    side: Side | None = None
    to: list[Literal["Bo", "Cy"]] = []
    note: Literal["none"] | str = ""


def read(wanted, text, tools=()):
    form = form_of(None, wanted) if isinstance(wanted, list) else form_of(wanted, None)
    return interpret(form, text, tools)


@pytest.mark.parametrize(
    ("wanted", "text", "value", "interpreted"),
    [
        (Bid, '{"coins": 5}', Bid(coins=5), False),
        (Bid, '```json\n{"coins": 5}\n```', Bid(coins=5), False),
        (Bid, 'My {best} bid:\n{"coins": 5}\nI hope that helps.', Bid(coins=5), True),
        (Bid, '{"coins": 5} Again: {"coins":5}', Bid(coins=5), True),
        (Bid, '"{\\"coins\\": 5}"', Bid(coins=5), True),
        (Bid, '{"lots": "[1, 2]"}', Bid(lots=[1, 2]), True),
        (Bid, '{"coins": 5, "lots": [], "why": "cheap"}', Bid(coins=5), True),
        (Aliased, '{"coins": 5}', Aliased(coins=5), False),
        (dict[str, int], '{"answer": {"cod": 1}}', {"cod": 1}, False),
        (list[list[Bid]], '```json\n[[{"coins": 5}]]\n```', [[Bid(coins=5)]], False),
        (int, 'So: {"answer": 3}.', 3, True),
        (["Bo", "Cy"], "Bo", "Bo", False),
        (["Bo", "Cy"], "**bo.**", "Bo", True),
        (["Bo", "Cy"], '{"answer": "CY"}', "Cy", True),
        (["no-deal", "deal"], "No deal!", "no-deal", True),
        (["don't know", "yes"], "Dont know", "don't know", True),
        ([1, -1], "-1.", -1, True),
        (Side, "Buy.", Side.BUY, True),
        (Order, '{"side": "BUY", "note": "None"}', Order(side="buy", note="None"), True),
        (Order, '{"to": "[\\"bo\\"]"}', Order(to=["Bo"]), True),
        (Deal, '{"bid": {"lots": "[1]"}}', Deal(Bid(lots=[1])), True),
        (None, "The price (of cod) is 4.", "The price (of cod) is 4.", False),
    ],
)
def test_a_reply_with_one_reading_is_read(wanted, text, value, interpreted):
    assert read(wanted, text, ["price"]) == (value, interpreted)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        (Bid, '{"Bid": {"coins": 5}}'),
        (Bid, '{"type": "object", "properties": {"coins": 5}}'),
        (Bid, '{"coin": 5, "lots": []}'),
        (Deal, '{"bid": {"amount": 5}, "note": ""}'),
        (list[Bid], '{"answer": [{"coins": 1}, {"amount": 5}]}'),
        (Loose, '{"answer": {"coins": 5}}'),
        (Bid, '{"coins": 9} or {"coins": 5}'),
        (Bid, '```json\n{"coins": 9}\n```\nNo: {"coins": 5}'),
        (Bid, '{"coins": 9, "coins": 5}'),
        (Bid, '{"first": {"coins": 5}, "second": {"co'),
        (Bid, "{'offer': {\"coins\": 5}}"),
        (Bid, 'Here: [9, {"coins": 5}]'),
        (Bid, 'Here: [{"coins": 5}]'),
        (Bid, '<function=price>{"coins": 5}</function>'),
        (Bid, "I would sooner give {} than bid."),
        (["bo", "Bo"], "BO"),
        (["Bo", "Cy"], "Not Bo."),
        (["C", "Go"], "C#"),
        (Order, '{"side": "do not buy"}'),
        ([1, 15], "-1"),
        ([1, 15], "1.5"),
        (None, '<tool_call>{"name": "price", "arguments": {}}</tool_call>'),
        (None, 'Let me see. {"name": "price", "parameters": {"item": "cod"}}'),
        (None, '[price(item="cod")]'),
        (None, 'Action: price\nAction Input: {"item": "cod"}'),
    ],
)
def test_any_other_reply_is_no_answer(wanted, text):
    with pytest.raises(Complaint):
        read(wanted, text, ["price"])


def test_readings_are_counted_and_a_repair_says_what_is_wanted():
    model = ScriptedModel(['Here: {"coins": 5}', "Five.", {"coins": 6}])
    story = Story(asking("Bid.", Bid), ticks=2)

    result = story.run(model)

    assert [bid["coins"] for bid in result.outcome["ada"]] == [5, 6] and story.replays()
    assert (result.validity.interpreted, result.validity.repaired) == (1, 1)
    assert '"coins"' in model.prompts[2]


def test_a_list_that_came_as_a_string_reaches_its_tool_and_text_stays_text():
    @tool(effect="read")
    def total(numbers: list[int], label: str) -> str:
        return f"{label} {sum(numbers)}"

    call = ToolCall("1", "total", {"numbers": "[1, 2]", "label": "[3]"})
    model = ScriptedModel([call, "Done"])

    assert Story(asking(), tools=[total]).run(model).validity.interpreted == 1
    assert model.requests[1].entries[-1].tool_results[0].content == "[3] 3"


def test_a_model_that_thinks_at_length_gets_more_room_and_keeps_it():
    model = ScriptedModel(lambda it: "Yes" if it.max_tokens > 5000 else Reply(stop="max_tokens"))

    events = []
    result = Story(asking(), ticks=2).run(model, on_event=events.append)

    assert result.outcome == {"ada": ["Yes", "Yes"]}
    assert sum("raise --max-tokens" in str(event) for event in events) == 1
    assert [it.max_tokens for it in model.requests] == [1024, 4096, 16384, 16384]
    assert [len(it.entries) for it in model.requests] == [1, 1, 1, 3]


def test_a_speech_past_the_asks_own_limit_is_told_to_be_shorter_and_the_limit_stays():
    model = ScriptedModel([Reply("It all began", stop="max_tokens"), "Short.", "Short."])

    Story(asking("Speak.", max_tokens=50), ticks=2).run(model)

    assert [it.max_tokens for it in model.requests] == [50, 200, 50]
    assert "shorter" in model.prompts[1]


def test_a_refusal_shows_its_category_and_is_not_sent_back():
    model = ScriptedModel(lambda request: Reply("I will not.", stop="refusal", category="bio"))

    result = Story(asking()).run(model)

    assert "category is bio" in result.outcome["ada"][0] and result.validity.unanswered == 1
    assert [len(it.entries) for it in model.requests] == [1, 1, 1]
