import pytest
from support.model_server import TOO_LONG, ModelServer
from support.worlds_that_ask import BACKENDS, Story, asking

from hubbub import tool
from hubbub.actors.asking.context import entry_tokens, tokens_in
from hubbub.testing import BackendError, ScriptedModel, ToolCall


@tool(effect="read")
def weather(day: int) -> str:
    return f"Rain on day {day}. " * 5


def texts(request):
    return [entry.text for entry in request.entries]


def size(request):
    return tokens_in(request.system) + sum(map(entry_tokens, request.entries))


def test_contexts_are_named_noted_forgotten_or_not_kept():
    async def step(turn):
        turn.note("N")
        await turn.ask("1")
        await turn.ask("2", context="diary")
        await turn.ask("3", context=None)
        await turn.ask("4")
        turn.forget()
        await turn.ask("5")
        await turn.ask("6", context="diary")

    model = ScriptedModel(lambda request: f"r{request.prompt}")
    Story(step).run(model)

    seen = [" ".join(texts(request)) for request in model.requests]
    assert seen == ["N 1", "2", "3", "N 1 r1 4", "5", "2 r2 6"]


@pytest.mark.parametrize("summarize", [False, True])
def test_a_context_stays_within_its_limit_for_500_ticks(summarize):
    def answer(request):
        if "Summarise" in request.prompt:
            return "It has rained. " * 200
        if request.entries[-1].tool_results or int(request.prompt.split()[1]) % 3:
            return "I stay in."
        return ToolCall(f"call-{request.seed}", "weather", {"day": 1})

    model = ScriptedModel(answer)
    attributes = {"system": "You farm.", "tools": [weather], "summarize": summarize}
    story = Story(lambda turn: turn.ask(f"Day {turn.tick} dawns."), ticks=500, **attributes)
    result = story.run(model, context_tokens=900)

    assert result.failures == 0 and 10 < result.validity.trimmed < 250
    for request in model.requests:
        assert size(request) <= 900 and request.system == "You farm."
        assert request.entries[0].role == "user" and not request.entries[0].tool_results
        for entry, following in zip(request.entries, request.entries[1:], strict=False):
            assert [c.id for c in entry.tool_calls] == [r.call_id for r in following.tool_results]
    last = texts(model.requests[-1])
    assert "Day 498 dawns." in last
    assert sum("It has rained" in text for text in last) == summarize
    assert story.replays()


def test_more_notes_than_fit_in_one_request_are_summarised_in_pieces():
    async def step(turn):
        for number in range(100):
            turn.note(f"Fact {number} is that the lake is deep.")
        await turn.ask("Well?")

    model = ScriptedModel(lambda request: f"Summary {len(model.requests)}")
    Story(step, summarize=True, context_tokens=500).run(model)

    *pieces, ask = model.requests
    assert max(map(size, model.requests)) <= 500
    assert "Fact 0 " in pieces[0].prompt and pieces[1].prompt.startswith("Summary 1")
    assert texts(ask)[0].endswith(f"Summary {len(pieces)}")


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_overflow_from_the_server_trims_and_asks_again(backend):
    story = Story(asking(), ticks=6, system="You farm.")
    with ModelServer(lambda seen: TOO_LONG if len(seen.turns) > 7 else "Fine") as server:
        result = story.run(backend, server)

    assert result.outcome == {"ada": ["Fine"] * 6}
    assert (result.validity.trimmed, server.requests[-1].system) == (1, "You farm.")
    assert story.replays()


def test_a_prompt_that_overflows_alone_fails_its_step_and_spares_the_context():
    too_long = BackendError("overflow", "Too long.")
    model = ScriptedModel(lambda request: too_long if request.prompt.endswith("1") else "Fine")

    result = Story(asking(), ticks=3).run(model)

    assert result.outcome["ada"][1].startswith("ModelError: Too long. Shorten the prompt")
    assert texts(model.requests[-1]) == ["ada at 0", "Fine", "ada at 2"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_agents_secret_is_in_anothers_request(backend):
    async def step(turn):
        turn.note(f"secret-of-{turn.name}")
        return await turn.ask(f"Speak, {turn.name}.")

    with ModelServer(lambda seen: f"secret-of-{seen.prompt[:-1].split()[-1]}") as server:
        Story(step, agents=2, ticks=2).run(backend, server)

    knows = [
        [name for name in ("ada", "bo") if f"secret-of-{name}" in str(seen.body)]
        for seen in server.requests
    ]
    assert sorted(knows) == [["ada"], ["ada"], ["bo"], ["bo"]]


def test_a_model_that_takes_over_from_rules_remembers_what_they_answered():
    async def step(turn):
        return await turn.ask(f"Day {turn.tick}", offline="Rest", model=(turn.tick == 300) * "m")

    model = ScriptedModel(["Work"])
    result = Story(step, ticks=301).run(models={"m": model}, context_tokens=200)

    assert texts(model.requests[0])[-3:] == ["Day 299", "Rest", "Day 300"]
    assert size(model.requests[0]) <= 200 and result.validity.offline == 300
