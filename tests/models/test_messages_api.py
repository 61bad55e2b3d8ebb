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
from support.model_server import ModelServer

from hubbub.models import BackendError, Entry, Request, Tokens
from hubbub.models.claude.messages_api import MessagesApi, to_body
from hubbub.models.claude.strict_schema import strict_schema
from hubbub.models.registry import Access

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
    backend = MessagesApi("claude-haiku-5-5", Access(url, {"ANTHROPIC_API_KEY": KEY}))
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


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(monkeypatch):
    with ModelServer(["By proxy"]) as proxy, ModelServer(["Direct"]) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        assert asyncio.run(say(server.url)) == "By proxy"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert asyncio.run(say(server.url)) == "Direct"


def test_a_proxy_that_refuses_costs_nothing_and_its_password_is_in_no_error(monkeypatch):
    with ModelServer() as proxy, pytest.raises(BackendError, match="Cannot connect") as caught:
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//user:secret@"))
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        asyncio.run(say("https://127.0.0.1:9"))

    assert caught.value.tokens == Tokens() and "secret" not in str(caught.value)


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
