"""Every backend, with its real client library, keeps the same promises."""

import asyncio
import json
import socket
import time
import traceback
from dataclasses import replace
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field
from support import model_server as mock
from support.model_server import Call, ModelServer, Status, access_to

from hubbub.models import BackendError, Entry, Request, Tokens, ToolResult, ToolSpec
from hubbub.models.registry import open_backend, worst_case
from hubbub.models.spec import Model

KEY = "dummy-key-0123456789"
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
# The Messages API streams a long reply and not a short one.
KINDS = {
    "agent-sdk": ("claude-haiku-5-5", 200),
    "anthropic": ("anthropic:claude-haiku-5-5", 200),
    "anthropic-streamed": ("anthropic:claude-haiku-5-5", 8000),
    "openai": ("openai:smol", 200),
}
PRICE = ToolSpec("price", "Look a price up.", {"type": "object", "properties": {"item": {}}})


class Catch(BaseModel):
    tons: int = Field(ge=0, le=100, description="What you take from the lake.")


class Buy(BaseModel):
    kind: Literal["buy"]
    item: str


class Rest(BaseModel):
    kind: Literal["rest"]


class Plan(BaseModel):
    action: Annotated[Buy | Rest, Field(discriminator="kind")]


class Stock(BaseModel):
    goods: dict[str, int]


class Loose(BaseModel):
    anything: Any


class Pair(BaseModel):
    place: tuple[int, str]


class Tree(BaseModel):
    children: list["Tree"]


class Forest(BaseModel):
    tree: Tree


class Rig:
    def __init__(self, kind, server, runner):
        self.spec, self.max_tokens = KINDS[kind]
        self.server, self.run = server, runner.run
        self.backend = open_backend(self.spec, access_to(server.url, KEYS))

    def request(self, *entries, **options):
        entries = tuple(Entry("user", e) if isinstance(e, str) else e for e in entries or ["Hello"])
        return Request(entries, **{"system": "You fish.", "max_tokens": self.max_tokens} | options)

    def ask(self, answer, *entries, **options):
        """Make an exchange, which must be one request to the server and within its bound."""
        request, before = self.request(*entries, **options), len(self.server.requests)
        self.server.answer = lambda seen: answer
        try:
            return self.run(self.backend.complete(request))
        finally:
            (self.seen,) = self.server.requests[before:]
            bound = worst_case(self.spec, request)
            assert self.seen.input_tokens <= bound.input
            assert self.seen.max_tokens == bound.output

    def fail_with(self, backend):
        try:
            with pytest.raises(BackendError) as caught:
                self.run(backend.complete(self.request()))
            return caught.value
        finally:
            self.run(backend.aclose())


@pytest.fixture(scope="module", params=KINDS)
def rig(request):
    with ModelServer() as server, asyncio.Runner() as runner:
        rig = Rig(request.param, server, runner)
        yield rig
        runner.run(rig.backend.aclose())


def test_a_text_answer_comes_back_with_what_it_was_billed(rig):
    reply = rig.ask("Good\u2028morning, 世界", "Hello")

    assert (reply.text, reply.stop, reply.tool_calls) == ("Good\u2028morning, 世界", "end", ())
    assert reply.tokens == Tokens(rig.seen.input_tokens, rig.seen.output_tokens)
    assert (rig.seen.system, rig.seen.turns) == ("You fish.", [("user", "Hello")])
    assert (rig.seen.key, rig.seen.model) == (KEY, rig.spec.rpartition(":")[2])


def test_the_model_sees_the_requests_history_and_no_other(rig):
    rig.ask("Noted", "The password is trout.")
    rig.ask("Three", "One", Entry("assistant", "Two"), "And?")

    assert rig.seen.turns == [("user", "One"), ("assistant", "Two"), ("user", "And?")]
    assert "trout" not in json.dumps(rig.seen.body)


def test_calls_made_at_once_get_their_own_answers(rig):
    async def together():
        calls = [rig.backend.complete(rig.request("?" * n, context=str(n))) for n in (1, 20, 300)]
        return await asyncio.gather(*calls)

    rig.server.answer = lambda seen: str(len(seen.prompt))

    assert [reply.text for reply in rig.run(together())] == ["1", "20", "300"]


def test_who_is_asking_is_never_sent(rig):
    rig.ask("Yes", agent="ada-the-agent", seed=987654321)

    assert "ada-the-agent" not in f"{rig.seen.body}{rig.seen.headers}"
    assert "987654321" not in f"{rig.seen.body}{rig.seen.headers}"


def test_empty_turns_repeated_roles_and_broken_text_can_be_sent(rig):
    reply = rig.ask("Yes", "A note", "Well?", Entry("assistant", ""), "Half an emoji: \ud83d")

    assert reply.text == "Yes"
    assert rig.seen.prompt == "Half an emoji: ?"


def test_the_schema_and_its_descriptions_reach_the_model(rig):
    reply = rig.ask({"tons": 7}, schema=Catch.model_json_schema())

    assert (json.loads(reply.text), reply.stop, reply.tool_calls) == ({"tons": 7}, "end", ())
    assert "What you take from the lake." in rig.seen.schema["properties"]["tons"]["description"]


@pytest.mark.parametrize("model", [Catch, Plan, Stock, Loose, Pair, Forest])
def test_an_answer_to_the_schema_as_sent_is_valid(rig, model):
    model.model_validate_json(rig.ask(None, schema=model.model_json_schema()).text)

    if model not in (Catch, Plan):
        assert rig.seen.schema == model.model_json_schema()


@pytest.mark.parametrize("answer", [{"tons": "10 tons"}, {}, "I would rather not.", ""])
def test_an_invalid_answer_is_left_for_the_runtime_to_repair(rig, answer):
    reply = rig.ask(answer, schema=Catch.model_json_schema())

    assert (json.loads(reply.text) if isinstance(answer, dict) else reply.text) == answer


@pytest.mark.parametrize("schema", [None, Catch.model_json_schema()])
def test_tool_calls_come_back_unrun_and_their_results_go_in(rig, schema):
    calls = [Call("price", {"item": "cod"}), Call("price", {"item": "eel"})]
    reply = rig.ask(calls, "Buy", tools=(PRICE,), schema=schema)
    cod, eel = reply.tool_calls
    assert (reply.stop, cod.name, eel.arguments) == ("tool_use", "price", {"item": "eel"})
    assert rig.seen.tools == ["price"]

    called = Entry("assistant", reply.text, reply.tool_calls, native=reply.native)
    results = (ToolResult(cod.id, "3 coins"), ToolResult(eel.id, "Sold out", is_error=True))
    entries = ("Buy", called, Entry("user", tool_results=results))
    final = rig.ask({"tons": 1}, *entries, tools=(PRICE,), schema=schema)

    assert json.loads(final.text) == {"tons": 1}
    assert rig.seen.tool_results[0] == "3 coins"
    assert [text.endswith("Sold out") for text in rig.seen.tool_errors] == [True]


@pytest.mark.parametrize(
    ("answer", "stop"), [(mock.CUT_OFF, "max_tokens"), (mock.REFUSAL, "refusal")]
)
def test_a_cut_off_or_a_refusal_is_marked_and_billed(rig, answer, stop):
    reply = rig.ask(answer, schema=Catch.model_json_schema())

    assert (reply.stop, reply.tokens.output) == (stop, rig.seen.output_tokens)


@pytest.mark.parametrize(
    ("answer", "fault", "retry_after_s"),
    [
        (Status(429, retry_after_s=120), "rate_limit", 120),
        (Status(529), "overloaded", None),
        (Status(500), "server", None),
        (Status(503, retry_after_s=1.5), "server", 1.5),
        (mock.BAD_KEY, "auth", None),
        (Status(402), "credit", None),
        (mock.NO_SUCH_MODEL, "unknown_model", None),
        (mock.TOO_LONG, "overflow", None),
        (Status(400, message="`temperature` is deprecated for this model."), "rejected", None),
        (Status(400), "rejected", None),
    ],
)
def test_a_request_that_is_turned_away_is_sorted_and_costs_nothing(
    rig, answer, fault, retry_after_s
):
    with pytest.raises(BackendError) as caught:
        rig.ask(answer)

    error = caught.value
    assert (error.fault, error.retry_after_s, error.tokens) == (fault, retry_after_s, Tokens())
    assert rig.ask("Better now").text == "Better now"


@pytest.mark.parametrize(("answer", "fault"), [(mock.DROP, "connection"), (mock.GARBAGE, "server")])
def test_a_broken_reply_may_have_been_billed(rig, answer, fault):
    with pytest.raises(BackendError) as caught:
        rig.ask(answer)

    assert (caught.value.fault, caught.value.tokens) == (fault, None)
    assert rig.ask("Better now").text == "Better now"


def test_an_overload_inside_a_stream_is_an_overload(rig):
    with pytest.raises(BackendError) as caught:
        rig.ask(mock.OVERLOAD)

    assert caught.value.fault == ("server" if rig.seen.api == "openai" else "overloaded")
    assert caught.value.tokens == (None if rig.seen.body.get("stream") else Tokens())


def test_a_stalled_reply_ends(rig):
    rig.server.answer = lambda seen: mock.STALL
    name, count = Model(rig.spec), len(rig.server.requests) + 1

    error = rig.fail_with(type(rig.backend)(name, access_to(rig.server.url, KEYS), timeout_s=0.3))
    rig.server.wait_for_requests(count)  # Or it could be taken for the next test's.

    assert (error.fault, error.tokens) == ("timeout", None)


def test_a_server_that_is_not_there_costs_nothing(rig):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        error = rig.fail_with(open_backend(rig.spec, access_to(url, KEYS)))

    assert (error.fault, error.tokens) == ("connection", Tokens())


def test_a_cancelled_call_hangs_up_and_its_answer_reaches_nobody(rig):
    async def cancel():
        rig.server.answer = lambda seen: mock.STALL
        count = len(rig.server.requests) + 1
        call = asyncio.create_task(rig.backend.complete(rig.request()))
        await asyncio.to_thread(rig.server.wait_for_requests, count)
        call.cancel()
        # The Agent SDK's own way of closing takes five seconds.
        await asyncio.wait([call], timeout=4)
        assert call.cancelled()
        deadline = time.monotonic() + 30
        while rig.server.in_flight and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    rig.run(cancel())

    assert rig.server.in_flight == 0
    assert rig.ask("The next").text == "The next"


def test_temperature_is_sent_to_a_model_that_takes_it(rig):
    older = open_backend(rig.spec.replace("5-5", "4-5"), access_to(rig.server.url))
    rig.server.answer = None

    rig.run(older.complete(rig.request(temperature=0.0)))
    rig.run(older.aclose())

    assert rig.server.requests[-1].body["temperature"] == 0.0


def test_effort_is_passed_on(rig):
    rig.ask("Yes", effort="low")

    body = rig.seen.body
    assert (body.get("reasoning_effort") or body["output_config"]["effort"]) == "low"


def test_a_key_that_the_server_quotes_is_in_no_error(rig):
    with pytest.raises(BackendError) as caught:
        rig.ask(Status(401, message=f"Incorrect key: {KEY}"))

    assert "Incorrect key: [key]" in str(caught.value)
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_keys_come_from_the_access_alone(rig, monkeypatch):
    for name in (*KEYS, "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "from-the-environment")
    rig.server.answer = None
    keyless = open_backend(rig.spec, access_to(f"{rig.server.url}/v1/"))

    rig.run(keyless.complete(rig.request()))
    rig.run(keyless.aclose())

    assert rig.server.requests[-1].key
    assert "from-the-environment" not in str(rig.server.requests[-1].headers)


def test_a_key_that_cannot_be_sent_is_refused_without_a_request(rig):
    before = len(rig.server.requests)
    pasted = dict.fromkeys(KEYS, f"“{KEY}”")

    error = rig.fail_with(open_backend(rig.spec, access_to(rig.server.url, pasted)))

    assert (error.fault, error.tokens, len(rig.server.requests)) == ("auth", Tokens(), before)
    assert KEY not in str(error)


def test_the_bound_holds_at_a_token_for_every_byte(rig):
    request = rig.request("世界 " * 300, Entry("assistant", "x" * 500), "?")
    request = replace(request, schema=Plan.model_json_schema(), tools=(PRICE,))
    rig.server.answer = None

    rig.run(rig.backend.complete(request))

    body = rig.server.requests[-1].body
    read = [body.get(part) for part in ("system", "messages", "tools", "output_config")]
    size = len(json.dumps(read, ensure_ascii=False, separators=(",", ":")).encode())
    assert size <= worst_case(rig.spec, request).input <= 2 * size
