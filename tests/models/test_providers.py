"""Each provider's real client, through a whole run, against a server that follows its documents."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel, Field
from support import model_server as mock
from support.model_server import Call, ModelServer, Status
from support.worlds_that_ask import Story, asking

import hubbub
from hubbub import BadInput, Model, ModelError, tool
from hubbub.models.images import plain_image
from hubbub.models.providers.known import PROVIDERS
from hubbub.models.registry import Access, open_backend

KEY = "dummy-key-of-this-model"
# Each with the API that it must be spoken to in.
SPECS = {
    "anthropic:claude-haiku-4-5": "anthropic",
    "azure:gpt-4.1": "openai",
    "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0": "converse",
    "deepseek:deepseek-flash": "openai",
    "google:gemini-3-flash": "gemini",
    "mistral:mistral-large-latest": "openai",
    "ollama:qwen3": "openai",
    "openai:deepseek-flash": "openai",
    "openai-responses:gpt-5.6": "responses",
    "openrouter:openai/gpt-4.1": "openai",
    "vertex:gemini-3-flash": "gemini",
}
every_provider = pytest.mark.parametrize("spec", SPECS)


class Bid(BaseModel):
    coins: int = Field(ge=0, description="What you offer.")


@tool(effect="read")
def price(item: str) -> int:
    """Look a price up."""
    return 4


@pytest.fixture(autouse=True)
def dummy_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    dummies = {"OWN_KEY": KEY, "AWS_REGION": "us-east-1", "OPENAI_API_VERSION": "2024-10-21"}
    dummies |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
    dummies |= {"AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in dummies.items():
        monkeypatch.setenv(name, value)


def at(server, spec, **options):
    return Model(spec, base_url=server.url, api_key_env="OWN_KEY", price=(1, 5), **options)


def shopper(seen):
    """Looks the price up once for each prompt, and then bids it."""
    if seen.tools and not seen.tool_results:
        return Call("price", {"item": "cod"})
    return {"coins": int(seen.tool_results[0]) if seen.tools else 7} if seen.schema else "Done."


@every_provider
def test_a_tool_loop_returns_what_the_provider_signed_and_replays(spec):
    async def step(turn):
        return [(await turn.ask("Bid.", Bid)).coins, await turn.ask("Look again, and speak.")]

    story = Story(step, tools=[price], system="You shop.")
    with ModelServer(shopper) as server:
        result = story.run(at(server, spec, headers={"X-Study": "fish"}))

    assert result.outcome == {"ada": [[4, "Done."]]}
    sent = {(it.api, it.key, it.headers["x-study"]) for it in server.requests}
    assert (sent, len(server.requests)) == ({(SPECS[spec], KEY, "fish")}, 4)
    used = result.usage.input_tokens, result.usage.output_tokens
    assert used == (server.input_tokens, server.output_tokens) and story.replays()


@every_provider
def test_a_schema_choices_and_an_image_reach_the_model(spec):
    async def step(turn):
        bid = await turn.ask("What is this worth?", Bid, images=[plain_image("red")])
        return [bid.coins, await turn.ask("And then?", choices=["stay", "go"])]

    def answer(seen):
        return {"coins": 7} if seen.prompt == "What is this worth?" else None

    with ModelServer(answer) as server:
        result = Story(step).run(at(server, spec))

    assert result.outcome["ada"] in ([[7, "stay"]], [[7, "go"]]) and not result.validity.repaired
    assert any("What you offer." in str(seen.body) for seen in server.requests)
    assert {tuple(seen.images) for seen in server.requests} == {(plain_image("red").data,)}


@every_provider
def test_a_429_is_retried_by_the_runtime_alone_and_a_cut_off_gets_more_room(spec):
    story = Story(asking())
    with ModelServer([Status(429, retry_after_s=0.01), mock.CUT_OFF, "Fine"]) as server:
        result = story.run(at(server, spec))

    assert (result.outcome, result.usage.unconfirmed_usd) == ({"ada": ["Fine"]}, 0)
    assert [seen.max_tokens for seen in server.requests] == [1024, 1024, 4096]
    assert [call["attempts"] for call in story.calls()] == [2, 1]


@every_provider
def test_a_refusal_is_no_answer_and_a_bad_key_pauses(spec):
    async def step(turn):
        try:
            return await turn.ask("Well?")
        except ModelError as error:
            return error.message

    with ModelServer([mock.REFUSAL, Status(401, message=f"No such key: {KEY}")]) as server:
        story = Story(step, ticks=2)
        result = story.run(at(server, spec), max_repairs=0)
        assert (result.status, result.error.code, result.ticks) == ("paused", "auth", 1)
        assert "No such key" in result.error.message and KEY not in result.error.message
        result = story.resume()

    assert "refusal" in result.outcome["ada"][0] and result.validity.unanswered == 1


WORLD = """
from hubbub import Agent, Arbiter, Model, World, run, scenario, tool

@tool(effect="read")
def price(item: str) -> int:
    "Look a price up."
    return 4

class Shopper(Agent):
    tools = [price]

    def __init__(self, model):
        self.model = model

    async def step(self, turn):
        self.said = await turn.ask("Shop.")

    def outcome(self):
        return self.said

@scenario
def shop(models: list[str]):
    return World(Arbiter(), {f"a{n}": Shopper(it) for n, it in enumerate(models)}, ticks=1)

if __name__ == "__main__":
    import sys
    run(shop, {"models": sys.argv[1:]}, engine="inline", out="run")
"""


def test_after_a_kill_inside_a_tool_loop_each_provider_gets_its_signature_from_the_record():
    async def stall(seen):
        return await asyncio.Event().wait() if seen.tool_results else shopper(seen)

    Path("shop.py").write_text(WORLD)
    with ModelServer(stall) as server:
        lines = [str(at(server, spec)) for spec in SPECS]
        with subprocess.Popen([sys.executable, "shop.py", *lines]) as process:
            try:
                server.wait_for_requests(2 * len(SPECS), timeout_s=200)
            finally:
                process.send_signal(signal.SIGKILL)
        server.answer, server.requests = shopper, []
        result = hubbub.resume("run")

    assert list(result.outcome.values()) == ["Done."] * len(SPECS)
    assert [seen.tool_results for seen in server.requests] == [["4"]] * len(SPECS)


@pytest.mark.parametrize("name", sorted(PROVIDERS))
def test_every_provider_that_a_spec_may_name_can_be_opened(name):
    model = Model(f"{name}:maker/model", base_url="http://127.0.0.1:9", api_key_env="OWN_KEY")

    backend = open_backend(model, Access(env=os.environ))

    assert backend._endpoint.url.startswith("http://127.0.0.1:9")
    asyncio.run(backend.aclose())


def test_openais_own_api_is_spoken_to_through_responses():
    backend = open_backend("openai:gpt-5.6", Access(env={"OPENAI_API_KEY": "dummy"}))

    assert type(backend._served).__name__ == "OpenAIResponsesModel"


def test_behind_a_gateway_a_model_that_refuses_tools_in_chat_gets_them_through_responses():
    def answer(seen):
        return Status(400) if seen.api == "openai" and seen.tools else shopper(seen)

    with ModelServer(answer) as server:
        result = Story(asking(), tools=[price]).run("openai:gpt-5.6", server)

    assert result.outcome == {"ada": ["Done."]}
    assert [seen.api for seen in server.requests] == ["openai", "responses", "responses"]


@pytest.mark.filterwarnings("ignore:Sampling parameters")
@pytest.mark.parametrize(
    ("spec", "option", "is_taken"),
    [
        ("openai-responses:gpt-5.6", {"temperature": 0.5}, False),
        ("openai:gpt-5.6", {"temperature": 0.5}, False),
        ("openai:gpt-5.2", {"temperature": 0.5}, True),
        ("openrouter:openai/gpt-5.6", {"temperature": 0.5}, False),
        ("openai-responses:gpt-4.1", {"temperature": 0.5}, True),
        ("google:gemini-3-flash", {"temperature": 0.5}, True),
        ("bedrock:us.anthropic.claude-opus-4-7", {"temperature": 0.5}, False),
        ("openai-responses:gpt-4.1", {"effort": "low"}, False),
        ("openai-responses:gpt-5.6", {"effort": "low"}, True),
    ],
)
def test_an_option_is_sent_or_refused_and_never_dropped(spec, option, is_taken):
    with ModelServer() as server:
        if is_taken:
            Story(asking()).run(at(server, spec), **option)
            [(name, value)] = option.items()
            assert f"'{name}': {value!r}" in str(server.requests[0].body)
        else:
            with pytest.raises(BadInput, match=next(iter(option))):
                Story(asking()).run(at(server, spec), **option)
            assert server.requests == []


def test_a_tier_that_takes_no_temperature_is_refused_before_any_model_is_paid():
    with ModelServer() as server, pytest.raises(BadInput, match="gpt-5.6 takes no temperature"):
        tiers = {"deep": at(server, "openai-responses:gpt-5.6")}
        Story(asking()).run(at(server, "openai:local"), models=tiers, temperature=0.5)

    assert server.requests == []


def test_a_missing_sdk_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.providers.google", None)

    with ModelServer() as server, pytest.raises(BadInput, match=r"pip install .*\[google\]"):
        Story(asking()).run(at(server, "google:gemini-3-flash"))
