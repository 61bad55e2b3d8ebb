"""Each model has its own address, and a key goes only where it was meant to."""

import asyncio
import json
import socket
from pathlib import Path

import pytest
from support.model_server import CUT_OFF, ModelServer
from support.worlds_that_ask import API, Story, asking

import hubbub
from hubbub import BadInput, Model
from hubbub.journal.reader import RunFolder
from hubbub.models import BackendError, Entry, Request, Tokens
from hubbub.models.access import NO_KEY
from hubbub.models.registry import Access, open_backend
from hubbub.models.spec import model_of

CLAUDE_KEY, OPENAI_KEY = "sk-dummy-anthropic-key", "sk-dummy-openai-key"


def by_name(turn):
    return turn.ask("Well?", model=turn.name)


def in_folder(path, secret):
    return [it.name for it in Path(path).rglob("*") if it.is_file() and secret in it.read_bytes()]


def test_two_servers_play_each_other_under_one_model_name_with_their_own_keys_and_prices():
    Path(".env").write_text("GPU1_KEY=key-of-the-first-server\n")
    with ModelServer(lambda seen: "One") as one, ModelServer(lambda seen: "Two") as two:
        first = Model(
            "openai:q", base_url=one.url, api_key_env="GPU1_KEY", price=(0, 1e6), name="a"
        )
        story = Story(by_name, agents=2)
        result = story.run(models={"ada": first, "bo": f"openai:q@{two.url};price=0/0"})

    assert result.outcome == {"ada": ["One"], "bo": ["Two"]} and story.replays()
    assert (one.requests[0].key, two.requests[0].key) == ("key-of-the-first-server", NO_KEY)
    with RunFolder(result.path) as folder:
        costs = {row["model"]: row["cost_usd"] for row in folder.usage_by("model")}
    assert costs == {"a": one.output_tokens, f"openai:q@{two.url}": 0}
    assert in_folder(result.path, b"key-of-the-first") == []


def test_an_agents_own_model_finds_its_key_in_the_env_file():
    Path(".env").write_text("GPU1_KEY=key-of-the-first-server\n")
    with ModelServer() as server:
        own = Model("openai:q", base_url=server.url, api_key_env="GPU1_KEY")
        assert Story(asking(), model=own).run().failures == 0

    assert server.requests[0].key == "key-of-the-first-server"


def test_the_runs_base_url_is_not_the_address_of_another_vendors_tier(monkeypatch):
    with ModelServer() as local, ModelServer() as claude:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
        Story(by_name, agents=2).run("openai:q", local, models={"ada": "openai:q", "bo": API})

    assert [seen.key for seen in local.requests] == [OPENAI_KEY]
    assert [seen.key for seen in claude.requests] == [CLAUDE_KEY]


def test_a_base_url_that_came_with_another_vendors_model_is_left_behind(monkeypatch):
    with ModelServer() as local, ModelServer() as claude:
        Path(".env").write_text(f"HUBBUB_MODEL=openai:q\nHUBBUB_BASE_URL={local.url}\n")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
        hubbub.run(Story(asking()).scenario, model=API, engine="inline")

    assert (len(local.requests), len(claude.requests)) == (0, 1)


def test_a_base_url_that_is_nobodys_gets_no_key():
    with ModelServer() as server:
        Story(by_name, agents=2).run(None, server, models={"ada": "openai:q", "bo": API})

    assert [seen.key for seen in server.requests] == [NO_KEY] * 2


@pytest.mark.parametrize("spec", ["deepseek:q", "azure:q", "openai-responses:q"])
def test_what_openais_sdk_finds_in_the_environment_goes_to_no_other_address(spec, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer private\nX-Gate: private")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    with ModelServer() as server:
        Story(asking()).run(Model(spec, base_url=server.url))

    assert server.requests[0].key == NO_KEY and "private" not in str(server.requests[0].headers)


def test_a_secret_header_is_sent_and_not_written_down(monkeypatch):
    monkeypatch.setenv("TEAM", "fishers")
    headers = {"X-Api-Token": "a-very-secret-header", "X-Team": "${TEAM}"}
    with ModelServer() as server:
        result = Story(asking()).run(Model("openai:q", base_url=server.url, headers=headers))

    sent = server.requests[0].headers
    assert (sent["x-api-token"], sent["x-team"]) == ("a-very-secret-header", "fishers")
    assert in_folder(result.path, b"a-very-secret-header") == []


@pytest.mark.parametrize("model", [API, "claude-haiku-4-5"])
def test_claude_takes_a_workspace_and_an_auth_token(model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-dummy-auth-token")
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    with ModelServer() as server:
        Story(asking()).run(model, server)

    sent = server.requests[0].headers
    assert sent["anthropic-workspace-id"] == "wrkspc_1" and "x-api-key" not in sent
    assert sent["authorization"] == "Bearer a-dummy-auth-token"


def test_a_context_window_bounds_the_request_and_the_reply():
    with ModelServer(lambda seen: "Yes" if seen.max_tokens > 200 else CUT_OFF) as server:
        small = Model("openai:q", base_url=server.url, context_window=1000)
        Story(asking("word " * 60), ticks=12).run(small, max_tokens=200)

    assert max(seen.input_tokens + seen.max_tokens for seen in server.requests) <= 1000


def test_a_model_is_the_same_as_a_line_a_mapping_and_json():
    given = {"spec": "openai:a/b:8b", "base_url": "http://h:1/v1", "name": "a;b=c, 5%"}
    given |= {"price": [1, 2.5], "context_window": 4096, "headers": {"X-Title": "x;y=z"}}
    model = Model(**given)

    assert model_of(str(model)) == model_of(given) == model_of(json.dumps(given)) == model
    assert model_of("openai:q@gpu-1:8000").base_url == "http://gpu-1:8000"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("openai:q;base=x", "no setting 'base'"),
        ("openai:q;price=cheap", "price"),
        ("openai:q;context_window=4k", "context_window"),
        ("openai:q@http://me:secret@host", "base URL"),
        ("random;name=x", "takes no settings"),
        ({"spec": "openai:q", "api_key_env": "sk-secret-123"}, "not the name of a variable"),
        ({"spec": "openai:q", "headers": {"X": "a\r\nb: c"}}, "cannot be sent"),
        ({"base_url": "http://host"}, "spec"),
    ],
)
def test_a_wrong_model_is_refused_without_showing_a_secret(given, said):
    with pytest.raises(BadInput, match=said) as caught:
        model_of(given)

    assert "secret" not in str(caught.value)


async def say(url, spec="openai:q"):
    backend = open_backend(Model(spec, base_url=url), Access())
    try:
        return (await backend.complete(Request((Entry("user", "Hello"),)))).text
    finally:
        await backend.aclose()


@pytest.fixture
def proxy_variable(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch.setenv


@pytest.mark.parametrize("spec", ["openai:q", API, "deepseek:q"])
def test_a_proxy_is_used_but_never_for_loopback(spec, proxy_variable):
    with ModelServer(lambda seen: "By proxy") as proxy, ModelServer(["Direct"]) as server:
        proxy_variable("http_proxy", proxy.url)

        assert asyncio.run(say("http://model.invalid", spec)) == "By proxy"
        assert asyncio.run(say(server.url, spec)) == "Direct"


def test_a_socks_proxy_is_used_and_looks_the_name_up_itself(proxy_variable):
    asked = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        asked.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        back, forth = await asyncio.open_connection("127.0.0.1", server.url.rpartition(":")[2])
        await asyncio.gather(copy(reader, forth), copy(back, writer), return_exceptions=True)

    async def say_by_socks():
        async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
            proxy_variable("ALL_PROXY", f"socks://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            return await say("http://model.invalid")

    with ModelServer(["Hi"]) as server:
        assert (asyncio.run(say_by_socks()), asked) == ("Hi", [b"model.invalid"])


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_fails_is_named_without_its_password_and_costs_nothing(scheme, proxy_variable):
    with socket.socket() as unheard, pytest.raises(BackendError) as caught:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        proxy_variable("ALL_PROXY", f"{scheme}://user:secret@{address}")
        asyncio.run(say("https://model.invalid"))

    assert f"the proxy {address}" in str(caught.value) and "secret" not in str(caught.value)
    assert caught.value.tokens == Tokens()
