"""Opt-in: a real OpenAI-compatible server, named by HUBBUB_TEST_LOCAL_URL and _MODEL."""

import asyncio
import os
from contextlib import aclosing
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from support.model_server import access_to

import hubbub
from hubbub.models import BackendError, Entry, Request
from hubbub.models.registry import open_backend, worst_case

URL = os.environ.get("HUBBUB_TEST_LOCAL_URL")
SPEC = f"openai:{os.environ.get('HUBBUB_TEST_LOCAL_MODEL', 'smol')}"

pytestmark = pytest.mark.skipif(not URL, reason="HUBBUB_TEST_LOCAL_URL is not set")


class Catch(BaseModel):
    tons: int = Field(ge=0, le=100)
    mood: Literal["calm", "greedy"]


def complete(request):
    async def main():
        async with aclosing(open_backend(SPEC, access_to(URL))) as backend:
            return await backend.complete(request)

    return asyncio.run(main())


def test_a_local_model_keeps_to_the_schema_and_the_bound():
    entries = (Entry("user", "Hello"), Entry("assistant", "Hi"), Entry("user", "Your catch?"))
    request = Request(entries, "You fish.", Catch.model_json_schema(), max_tokens=200)

    reply = complete(request)

    Catch.model_validate_json(reply.text)
    assert 0 < reply.tokens.input <= worst_case(SPEC, request).input


def test_a_local_model_that_is_cut_off_says_so():
    request = Request((Entry("user", "Catch?"),), schema=Catch.model_json_schema(), max_tokens=2)

    assert complete(request).stop == "max_tokens"


def test_a_prompt_past_the_window_is_an_overflow():
    with pytest.raises(BackendError) as caught:
        complete(Request((Entry("user", "one two " * 150_000),)))

    assert caught.value.fault == "overflow"


@pytest.mark.timeout(1800)
def test_the_town_lives_an_hour_on_a_local_model_and_replays_without_it():
    result = hubbub.run("town", ticks=1, model=SPEC, base_url=URL, engine="inline", concurrency=1)

    assert (result.status, result.failures, result.validity.offline) == ("finished", 0, 0)
    assert result.usage.calls >= result.agents
    assert hubbub.replay(result.path).digest == result.digest
