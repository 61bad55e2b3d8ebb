"""A server may ignore `stream` and leave usage out. Its reply is still taken, once, and charged."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from support.model_server import access_to

from hubbub.models import BackendError, Entry, Request, Tokens
from hubbub.models.registry import open_backend, worst_case

SDK, API = "claude-haiku-5-5", "anthropic:claude-haiku-5-5"
HELLO = {"content": [{"type": "text", "text": "Hello"}]}
COUNTED = HELLO | {"usage": {"input_tokens": 7, "output_tokens": 3}}
EVENTS = "".join(
    f"data: {json.dumps(event)}\n\n"
    for event in (
        {"type": "message_start", "message": {}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": "Hello"}},
        {"type": "message_delta", "delta": {}, "usage": None},
        {"type": "message_stop"},
    )
)


def exchange(spec, body, **options):
    """The reply to one request, which must reach the server once, and the request's worst case."""
    request, seen = Request((Entry("user", "Hi"),), **{"max_tokens": 200} | options), []

    async def answer(http):
        seen.append(await http.read())
        return web.Response(text=body) if isinstance(body, str) else web.json_response(body)

    async def ask():
        app = web.Application()
        app.router.add_post("/{path:.*}", answer)
        async with TestServer(app) as server:
            backend = open_backend(spec, access_to(str(server.make_url(""))))
            try:
                return await backend.complete(request)
            finally:
                await backend.aclose()

    reply = asyncio.run(ask())
    assert len(seen) == 1
    return reply, worst_case(spec, request)


@pytest.mark.parametrize("spec", [SDK, API])
def test_plain_json_answers_a_request_for_a_stream(spec):
    reply, _ = exchange(spec, COUNTED, max_tokens=8000)

    assert (reply.text, reply.tokens) == ("Hello", Tokens(7, 3))


def test_the_sdk_takes_a_structured_answer_in_plain_json_without_usage():
    use = {"type": "tool_use", "id": "1", "name": "StructuredOutput", "input": {"tons": 3}}

    reply, worst = exchange(SDK, {"content": [use]}, schema={"type": "object"})

    assert json.loads(reply.text) == {"tons": 3}
    assert 0 < reply.tokens.input <= worst.input and reply.tokens.output == worst.output


@pytest.mark.parametrize(
    ("spec", "body"),
    [
        (API, HELLO),
        (API, HELLO | {"usage": {}}),
        (API, EVENTS),
        (
            "openai:x",
            {"choices": [{"message": {"content": "Hello"}}], "usage": {"total_tokens": 9}},
        ),
    ],
)
def test_what_a_server_does_not_count_is_charged_at_its_worst(spec, body):
    reply, worst = exchange(spec, body)

    assert (reply.text, reply.tokens) == ("Hello", worst)


def test_an_error_with_status_200_is_sorted_like_any_other():
    with pytest.raises(BackendError) as caught:
        exchange(API, {"type": "error", "error": {"type": "billing_error"}})

    assert caught.value.fault == "credit"
