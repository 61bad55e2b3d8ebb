"""`anthropic:` speaks to the API without the SDK, so it is held to what the SDK does."""

import asyncio
import datetime
import enum
import shutil
import ssl
import subprocess
import sys
import uuid
from typing import Annotated, Literal

import anthropic
import pytest
from pydantic import AnyUrl, BaseModel, Field
from support.model_server import ModelServer, access_to

from hubbub.models import BackendError, Entry, Request, Tokens
from hubbub.models.claude.messages_api import MessagesApi, to_body
from hubbub.models.claude.strict_schema import strict_schema
from hubbub.models.spec import Model

KEY = "dummy-key-0123456789"
HELLO = Request((Entry("user", "Hello"),), system="You fish.", max_tokens=200)


class Mood(enum.Enum):
    CALM = "calm"
    CROSS = "cross"


class Buy(BaseModel):
    """Take something home."""

    kind: Literal["buy"]
    title: str = Field(pattern="^[a-z]+$", max_length=9)
    type: Mood = Field(description="How you ask.")


class Rest(BaseModel):
    kind: Literal["rest"]
    hours: float | None = Field(None, gt=0, multiple_of=0.5)


class Day(BaseModel):
    first: Annotated[Buy | Rest, Field(discriminator="kind")]
    then: list[Buy | Rest] = Field(min_length=1, max_length=3)
    pair: list[int] = Field(min_length=2)
    tons: int = Field(ge=0, le=100, description="What you take.")
    size: Literal[1, "large", None]
    when: datetime.date
    id: uuid.UUID
    page: AnyUrl
    tags: set[str] = set()
    sure: bool = True


async def say(url):
    backend = MessagesApi(
        Model("anthropic:claude-haiku-5-5"), access_to(url, {"ANTHROPIC_API_KEY": KEY})
    )
    try:
        return (await backend.complete(HELLO)).text
    finally:
        await backend.aclose()


def enforced(schema):
    if isinstance(schema, dict):
        return {key: enforced(value) for key, value in schema.items() if key != "description"}
    return list(map(enforced, schema)) if isinstance(schema, list) else schema


@pytest.mark.parametrize("login", ["", "user:secret@"])
def test_a_request_is_the_one_that_the_sdk_sends(login):
    with ModelServer(["Hi", "Hi"]) as server:
        url = server.url.replace("//", f"//{login}")
        with anthropic.Anthropic(api_key=KEY, base_url=url) as client:
            client.messages.create(**to_body("claude-haiku-5-5", HELLO))
        asyncio.run(say(url))

    def meant(seen):
        headers = {name.lower(): value for name, value in seen.headers.items()}
        chatter = ("x-stainless-", "user-agent", "accept-encoding", "connection", "content-length")
        return {name: value for name, value in headers.items() if not name.startswith(chatter)}

    theirs, ours = server.requests
    assert (ours.body, meant(ours)) == (theirs.body, meant(theirs))


def test_a_schema_is_enforced_as_the_sdk_would_have_it_and_the_rest_is_described():
    ours = strict_schema(Day.model_json_schema())

    assert enforced(ours) == enforced(anthropic.transform_schema(Day))
    described = {name: field.get("description") for name, field in ours["properties"].items()}
    assert described["tons"] == 'What you take. {"maximum":100,"minimum":0}'
    assert described["pair"] == '{"minItems":2}'
    assert described["first"] is None


def test_a_host_does_not_import_the_sdk():
    script = "import sys, hubbub.models.claude.messages_api; sys.exit('anthropic' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="This needs openssl.")
def test_the_key_goes_only_to_a_server_whose_certificate_is_trusted(monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")

    async def copy(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def relay(reader, writer):
        back, forth = await asyncio.open_connection(*server.url.removeprefix("http://").split(":"))
        await asyncio.gather(copy(reader, forth), copy(back, writer), return_exceptions=True)

    async def say_over_tls():
        async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as door:
            return await say(f"https://127.0.0.1:{door.sockets[0].getsockname()[1]}")

    with ModelServer(["Hi"]) as server:
        with pytest.raises(BackendError, match="certificate") as caught:
            asyncio.run(say_over_tls())
        assert (server.requests, caught.value.tokens) == ([], Tokens())
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        assert asyncio.run(say_over_tls()) == "Hi"
