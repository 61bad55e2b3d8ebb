"""Specs, access and prices."""

import subprocess
import sys

import pytest
from genai_prices import Usage, calc_price

from hubbub.errors import BadInput
from hubbub.models import BackendError, Tokens
from hubbub.models.prices import Prices
from hubbub.models.registry import Access
from hubbub.models.spec import Model, model_of

MILLION = 1_000_000


def test_checking_bounding_and_scripting_import_no_heavy_library():
    program = """
import sys
from hubbub.models.builtin import human
from hubbub.models.builtin import random_model
from hubbub.models.builtin import scripted
from hubbub.models import Entry, Request, prices, registry
for spec in ("claude-haiku-5-5", "anthropic:x", "openai:llama3:8b", "human", "offline", "random"):
    registry.worst_case(spec, Request((Entry("user", "Hi"),)))
print(*{"anthropic", "claude_agent_sdk", "openai", "pydantic", "aiohttp"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize(
    ("spec", "fix"),
    [
        ("haiku", "'claude-haiku-5-5'"),
        ("gpt-5", "'openai:gpt-5'"),
        ("olama:llama3:8b", "'ollama:llama3:8b'"),
        ("anthropic/claude-haiku-5-5", "'anthropic:claude-haiku-5-5'"),
        ("Claude-Haiku-5-5 ", "'claude-haiku-5-5'"),
        ("ofline", "'offline'"),
        ("openai:", "openai:NAME"),
        ("", "claude-..."),
        (None, "claude-..."),
    ],
)
def test_a_wrong_spec_is_told_the_fix(spec, fix):
    with pytest.raises(BadInput) as caught:
        model_of(spec)

    assert fix in caught.value.fix


@pytest.mark.parametrize("vendor", ["ANTHROPIC", "OPENAI"])
def test_the_vendors_own_api_needs_a_key(vendor, monkeypatch):
    monkeypatch.setenv(f"{vendor}_API_KEY", "from-the-environment")

    with pytest.raises(BackendError, match=f"{vendor}_API_KEY is not set") as caught:
        Access().endpoint(Model(f"{vendor.lower()}:x")).check()

    assert (caught.value.fault, caught.value.tokens) == ("auth", Tokens())


@pytest.mark.parametrize("url", ["127.0.0.1:80", "http://127.0.0.1:80/", "http://127.0.0.1:80/v1"])
def test_a_base_url_is_read_as_people_write_it(url):
    assert Access(url).endpoint(Model("openai:x")).url == "http://127.0.0.1:80/v1"
    access = Access(None, {"ANTHROPIC_BASE_URL": url})
    assert access.endpoint(Model("anthropic:x")).url == "http://127.0.0.1:80"


@pytest.mark.parametrize("url", ["http://", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_an_unreadable_base_url_is_refused(url):
    with pytest.raises(BackendError, match="base URL"):
        Access(url).endpoint(Model("openai:x")).check()


def test_an_access_does_not_show_its_keys():
    assert "dummy" not in repr(Access(None, {"OPENAI_API_KEY": "dummy"}))


@pytest.mark.parametrize(
    "spec", ["anthropic:claude-haiku-5-5", "anthropic:claude-opus-4-6", "openai:gpt-5"]
)
@pytest.mark.parametrize("size", [1000, 100_000, 100_001, 300_000])
def test_costs_agree_with_genai_prices_and_stay_under_the_ceiling(spec, size):
    vendor, name = spec.split(":")
    written = 300 if vendor == "anthropic" else 0
    usage = Usage(
        input_tokens=size, output_tokens=50, cache_read_tokens=200, cache_write_tokens=written
    )
    prices = Prices()

    cost = prices.cost(spec, Tokens(size, 50, 200, written))

    assert cost == pytest.approx(float(calc_price(usage, name, provider_id=vendor).total_price))
    assert prices.cost(spec, Tokens(size, 50, 200, written), batch=True) == cost / 2
    dearest = prices.cost(spec, Tokens(size, 50, 0, size))
    assert cost <= dearest == pytest.approx(prices.ceiling(spec, Tokens(size, 50)))


def test_ids_that_the_table_lacks_have_a_price_and_unknown_ones_have_none():
    prices = Prices()

    assert prices.cost("claude-mythos-5", Tokens(MILLION, MILLION)) == 60
    assert prices.known("random") and prices.cost("random", Tokens(9, 9)) == 0
    assert not prices.known("openai:smol") and prices.cost("openai:smol", Tokens(9, 9)) == 0


def test_the_users_prices_come_first_by_name_or_spec():
    prices = Prices({"smol": (0, 0), "claude-haiku-5-5": [1, 2], "openai:big": (1, 2, 0.5, 3)})

    assert prices.known("openai:smol")
    assert prices.cost("anthropic:claude-haiku-5-5", Tokens(MILLION, MILLION)) == 3
    assert prices.ceiling("claude-haiku-5-5", Tokens(MILLION, 0)) == 1.25
    assert prices.cost("openai:big", Tokens(2 * MILLION, 0, MILLION, MILLION)) == 3.5


@pytest.mark.parametrize("price", [(1,), (1, -2), (1, float("nan")), "1,2", 3])
def test_a_price_that_is_no_price_is_refused(price):
    with pytest.raises(BadInput, match="smol"):
        Prices({"smol": price})
