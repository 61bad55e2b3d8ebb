import asyncio
import datetime
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from support.model_server import Call, ModelServer
from support.worlds_that_ask import BACKENDS, Story, asking

from hubbub import BadInput, ToolError, tool
from hubbub.testing import ScriptedModel, ToolCall

ran = []


@dataclass
class Offer:
    cents: int


class Quote(BaseModel):
    item: str
    offers: list[Offer]


@tool(effect="read")
def quote(item: str, count: Annotated[int, Field(gt=0)] = 1) -> Quote:
    """Look a price up."""
    ran.append(item)
    if item == "air":
        raise LookupError("Not for sale")
    return Quote(item=item, offers=[Offer(5 * count)])


@tool(effect="read", max_result_bytes=20)
async def ramble() -> str:
    return "é" * 100


@tool(effect="read", timeout_s=0.05)
def hang() -> None:
    threading.Event().wait(5)


@tool(effect="read", timeout_s=0.05)
async def wait() -> None:
    await asyncio.Event().wait()


@tool(effect="read")
def leave() -> None:
    raise SystemExit(3)


@tool(effect="read")
async def give_up() -> None:
    raise asyncio.CancelledError


@tool(effect="read")
def odd() -> set:
    return {1}


@tool(effect="read")
def weekday(day: datetime.date, offer: Offer) -> list[int]:
    return [day.weekday(), offer.cents]


@pytest.fixture(autouse=True)
def nothing_has_run():
    ran.clear()


def test_a_result_keeps_its_type_and_replays_without_the_tool():
    async def step(turn):
        return repr(await turn.call(quote, item="cod", count="2"))

    story = Story(step)

    assert story.run().outcome == {"ada": [repr(Quote(item="cod", offers=[Offer(10)]))]}
    assert story.replays() and ran == ["cod"]


def test_a_models_json_arrives_as_the_types_in_the_signature():
    call = ToolCall("1", "weekday", {"day": "2024-01-02", "offer": {"cents": 3}})
    model = ScriptedModel([call, "Done"])

    Story(asking(), tools=[weekday]).run(model)

    assert model.requests[1].entries[-1].tool_results[0].content == "[1, 3]"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (quote, {"item": "cod", "count": 0}, "count: Input should be greater than 0"),
        (quote, {"item": "cod", "colour": "red"}, "colour: Extra inputs"),
        (quote, {"item": "air"}, "quote raised LookupError: Not for sale"),
        (ramble, {}, "past its limit of 20"),
        (hang, {}, "hang gave no result in 0.05 s"),
        (wait, {}, "wait gave no result in 0.05 s"),
        (leave, {}, "leave raised SystemExit: 3"),
        (give_up, {}, "give_up raised CancelledError"),
        (odd, {}, "odd ran to its end, but its result cannot be kept"),
    ],
)
def test_whatever_goes_wrong_is_a_tool_error_that_replays(function, arguments, message):
    async def step(turn):
        try:
            await turn.call(function, **arguments)
        except ToolError as error:
            return str(error)

    story = Story(step)

    assert message in story.run().outcome["ada"][0]
    assert story.replays()


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_gets_results_errors_and_denials(backend):
    @tool(effect="write")
    def buy(item: str) -> str:
        ran.append("bought")

    calls = [Call("quote", {"item": "cod"}), Call("quote", {"item": "air"}), Call("quote")]
    more = [Call("ramble"), Call("wait"), Call("steal"), Call("buy", {"item": "cod"})]
    story = Story(asking("What does cod cost?", Offer), tools=[quote, ramble, wait, buy])
    with ModelServer([calls, more, {"cents": 5}]) as server:
        result = story.run(backend, server, read_only_tools=True)

    last = server.requests[-1]
    assert result.outcome == {"ada": [{"cents": 5}]} and "Look a price up." in str(last.body)
    assert last.tool_results[0] == '{"item": "cod", "offers": [{"cents": 5}]}'
    assert last.tool_results[3] == "é" * 10 + "\n[cut: 20 of 200 bytes shown]"
    errors = ["Not for sale", "item: Field required", "no result", "no tool 'steal'", "read-only"]
    assert all(part in error for part, error in zip(errors, last.tool_errors, strict=True))
    assert (result.validity.trimmed, result.validity.degraded) == (1, 1)
    assert story.replays() and ran == ["cod", "air"]


def test_the_tool_loop_has_a_limit_and_what_it_did_is_remembered():
    def answer(request):
        done = request.prompt == "ada at 1"
        return "Done" if done else ToolCall(str(request.seed), "quote", {"item": "cod"})

    model = ScriptedModel(answer)
    result = Story(asking(), ticks=2, tools=[quote]).run(model, max_tool_rounds=3)

    assert "still calling tools after 3 rounds" in result.outcome["ada"][0] and len(ran) == 3
    assert sum(len(entry.tool_results) for entry in model.requests[-1].entries) == 3


def test_tools_that_cannot_be_offered_are_refused_by_name():
    def plain():
        pass

    def twin():
        pass

    twin.__name__ = "quote"
    for tools, message in [
        ([plain], "'plain' is not a tool"),
        (quote, "is not a list"),
        ([quote, tool(twin)], "two tools named quote"),
    ]:
        assert message in Story(asking(), tools=tools).run(ScriptedModel([])).outcome["ada"][0]
    with pytest.raises(BadInput, match='effect="write"'):
        tool("write")
