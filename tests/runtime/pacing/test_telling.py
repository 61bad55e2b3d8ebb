"""A run says what set its pace, and what the prompt cache saved."""

import asyncio

import pytest
from support.worlds_that_ask import Story, asking

from hubbub import Agent, Arbiter, Crowd, World, estimate, open_run, scenario
from hubbub.cli.rendering.spending import from_cache, paced
from hubbub.models import Reply, Tokens
from hubbub.runtime.pacing.causes import FOR_PROVIDER, Causes
from hubbub.testing import BackendError, ScriptedModel

PRICES = {"model": [1000, 1000, 100, 1250]}


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("slowest_call", {}),
        ("limits", {"concurrency": 1}),
        ("budget", {"budget_usd": 2, "prices": PRICES}),
        ("provider", {}),
    ],
)
def test_the_progress_and_the_result_name_what_the_run_waited_on(cause, options):
    named = asyncio.Event()

    def hear(event):
        if event["type"] == "progress" and event["paced_by"] == cause:
            named.set()

    async def answer(request):
        if cause == "provider" and not named.is_set():
            raise BackendError("rate_limit", "Wait.", retry_after_s=0.3, tokens=Tokens())
        await asyncio.wait_for(named.wait(), 60)
        return "Yes."

    result = Story(asking(), agents=3).run(ScriptedModel(answer), on_event=hear, **options)
    assert result.status == "finished" and result.timing.paced_s[cause] > 0
    with open_run(result.path) as opened:
        assert opened.summary()["timing"] == result.timing


def test_calls_that_wait_on_a_busy_host_are_not_put_down_to_the_server():
    causes = Causes()
    causes.look({"anthropic:m", FOR_PROVIDER}, is_pressed=True, hosts_busy=True)
    assert causes.figures()["paced_by"] == "hubbub"


def test_the_summary_gives_each_cause_that_mattered():
    timing = {"paced_s": {"provider": 8.1, "slowest_call": 1.7, "hubbub": 0.2}}
    assert paced(timing) == ["set by the provider's limit 81%, the slowest call 17%"]


def test_the_saving_is_net_of_the_surcharge_for_writing():
    used = [Tokens(1000, cache_write=1000), Tokens(1000, cache_read=1000)]
    model = ScriptedModel([Reply("Yes.", tokens=tokens) for tokens in used])
    usage = Story(asking(), ticks=2).run(model, prices=PRICES).usage
    assert (usage.cost_usd, usage.cache_saved_usd) == (1.35, 0.65)
    [said] = from_cache(usage)
    assert said == "50% of the input came from the prompt cache, which saved $0.6500"


class Ruled(Agent):
    def __init__(self, index):
        self.system = "Pay the fee. " * 1000 + f"You are trader {index}."

    async def step(self, turn):
        return await turn.ask("Bid.", offline="One.", context=None)


@scenario
def ruled() -> World:
    return World(Arbiter(), Crowd("trader", 100, Ruled), ticks=1)


def test_an_estimate_expects_a_crowd_to_read_its_shared_rules_from_the_cache():
    found = estimate(ruled, model="anthropic:m", prices={"m": [1, 1, 0.1, 1.25]})
    assert 0.1 < found.low_usd / (found.low_usd + found.cache_saved_usd) < 0.15
