import asyncio
import json
from contextlib import aclosing

import pytest
from support.model_server import DROP, TOO_LONG, ModelServer, Status, access_to

from hubbub.models import BackendError, Entry, Request, Tokens
from hubbub.models.claude.batches import Batches

SPEC = "anthropic:claude-haiku-5-5"
TONS = {"type": "object", "properties": {"tons": {"type": "integer"}}, "required": ["tons"]}


def request(prompt, **options):
    return Request((Entry("user", prompt),), **options)


def call(server, method, *arguments):
    """Each call has a client of its own, as after a resume."""

    async def main():
        async with aclosing(Batches(access_to(server.url))) as batches:
            return await getattr(batches, method)(*arguments)

    return asyncio.run(main())


def test_a_batch_is_collected_by_id_with_each_requests_own_outcome():
    answers = {"catch": {"tons": 3}, "long": TOO_LONG, "busy": Status(529), "late": DROP}
    requests = {name: request(name, schema=TONS) for name in answers}

    with ModelServer(lambda seen: answers[seen.prompt], batch_polls=1) as server:
        batch = call(server, "submit", {name: (SPEC, one) for name, one in requests.items()})
        assert call(server, "collect", batch) is None
        results = call(server, "collect", batch)

    caught, *failed = map(results.get, requests)
    assert json.loads(caught.text) == {"tons": 3}
    assert caught.tokens == Tokens(server.input_tokens, server.output_tokens)
    assert [error.fault for error in failed] == ["overflow", "overloaded", "timeout"]
    assert {error.tokens for error in failed} == {Tokens()}
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("items", "fault"),
    [
        ({}, "bad_request"),
        ({"a": ("openai:smol", request("Hi"))}, "unsupported"),
        ({"a": (SPEC, request("Hi", sdk_options={"tools": ["Read"]}))}, "unsupported"),
    ],
)
def test_what_a_batch_cannot_carry_is_refused_before_sending(items, fault):
    with ModelServer() as server, pytest.raises(BackendError) as caught:
        call(server, "submit", items)

    assert (caught.value.fault, caught.value.tokens, server.batches) == (fault, Tokens(), {})


def test_a_batch_that_the_server_does_not_know_is_named():
    with ModelServer() as server, pytest.raises(BackendError, match="msgbatch_9") as caught:
        call(server, "collect", "msgbatch_9")

    assert caught.value.fault == "bad_request"
