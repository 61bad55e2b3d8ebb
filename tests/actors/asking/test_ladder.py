import pytest
from support.cli import here
from support.model_server import Call, ModelServer

from hubbub import Agent, Arbiter, World, replay, run, scenario, tool
from hubbub.teams import Pipeline, Worker

PRICES = {"small": [1, 1], "large": [20, 20]}
LADDER = ["openai:small", "openai:large"]
shipped = []


@tool(effect="write")
def ship(order: int) -> str:
    """Ship an order."""
    shipped.append(order)
    return "Shipped."


class Doubler(Agent):
    def __init__(self, number, model, tools):
        self.number, self.model, self.tools = number, model, [ship] * tools

    async def step(self, turn):
        check = lambda text: None if text.strip("?") == str(2 * self.number) else "Wrong."  # noqa: E731
        return await turn.ask(str(self.number), check=check, good_enough=lambda it: "?" not in it)


class Collector(Arbiter):
    def resolve(self, tick):
        self.answers = list(tick.decisions.values())

    def outcome(self, agents):
        return self.answers


@scenario
def sums(count: int = 4, ladder: list[str] = LADDER, tools: bool = False):
    return World(Collector(), {f"a{n}": Doubler(n, ladder, tools) for n in range(count)}, ticks=1)


def play(server, params=None, **options):
    options = {"model": "openai:large", "prices": PRICES, "engine": "inline"} | options
    return run(sums, params, base_url=server.url, **options)


def asked(server, model):
    return sorted(seen.prompt for seen in server.requests if seen.body["model"] == model)


def test_only_what_fails_goes_up_and_the_result_says_what_that_saved():
    def answer(seen):
        if seen.body["model"] == "small":
            return {"0": "0", "1": "2", "2": "5", "3": "6?"}[seen.prompt]
        return {"2": "4", "3": "6?"}[seen.prompt]

    with ModelServer(answer) as server:
        result = play(server)
        assert (asked(server, "small"), asked(server, "large")) == (list("0123"), ["2", "3"])
        assert all(len(seen.body["messages"]) == 1 for seen in server.requests)
        server.answer = lambda seen: ["0", "2", "4", "6?"][int(seen.prompt)]
        dear = play(server, {"ladder": ["openai:large"]})
    assert result.outcome == dear.outcome == ["0", "2", "4", "6?"]
    saved = pytest.approx(dear.usage.cost_usd - result.usage.cost_usd)
    assert result.usage.ladder == {"asks": 4, "went_up": 2, "saved_usd": saved}
    assert result.usage.ladder.saved_usd > 0 == result.validity.repaired
    assert "ladder" not in dear.usage
    again = replay(result.path)
    assert (again.digest, again.usage.ladder) == (result.digest, result.usage.ladder)


def test_the_next_model_sees_what_tools_did_and_alone_is_asked_for_repairs():
    shipped.clear()
    with ModelServer([Call("ship", {"order": 7}), "no", "still no", "0"]) as server:
        result = play(server, {"count": 1, "tools": True}, prices={})
    assert [seen.body["model"] for seen in server.requests] == ["small"] * 2 + ["large"] * 2
    assert server.requests[2].body["messages"] == server.requests[1].body["messages"]
    assert (result.outcome, shipped, result.validity.repaired) == (["0"], [7], 1)
    assert result.usage.ladder == {"asks": 1, "went_up": 1, "saved_usd": None}


def test_tiers_that_are_one_model_are_no_ladder_and_a_missing_step_is_refused():
    with ModelServer(["wrong", "0"]) as server:
        result = play(server, {"count": 1, "ladder": ["fast", "deep"]})
        assert (result.validity.repaired, "ladder" in result.usage) == (1, False)
        broken = play(server, {"count": 1, "ladder": ["openai:small", "deep"]}, model=None)
    assert len(server.requests) == 2
    assert "step that is no model" in (broken.path / "events.jsonl").read_text()


def test_a_worker_climbs_when_its_schema_fails():
    def answer(seen):
        return "many" if seen.body["model"] == "small" and "hard" in seen.prompt else None

    worker = Worker("Count the words.", int, model=["fast", "deep"])
    tiers = dict(zip(["fast", "deep"], LADDER, strict=True))
    with ModelServer(answer) as server:
        options = {"models": tiers, "prices": PRICES, "base_url": server.url, "engine": "inline"}
        result = Pipeline({"counter": worker}).run(tasks=["easy", "hard", "simple"], **options)
    assert asked(server, "large")[0].startswith("hard") and len(server.requests) == 4
    assert "1 of 3 asks went up the ladder, which saved" in here("show", result.path).stdout
