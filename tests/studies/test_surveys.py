"""Questions put to a run's agents afterwards."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel
from support.cli import here, here_json, hubbub
from support.model_server import ModelServer

from hubbub import (
    Agent,
    Arbiter,
    BadInput,
    Interview,
    Question,
    World,
    analyse,
    counterfactual,
    fork,
    open_run,
    replay,
    resume,
    run,
    run_many,
    scenario,
    survey,
    sweep,
    tool,
)
from hubbub.memory import Memory
from hubbub.models import ToolCall
from hubbub.testing import ScriptedModel

HAIKU = "anthropic:claude-haiku-5-5"


class Listener(Agent):
    memory = Memory()
    heard = 0

    def __init__(self, name):
        self.system = f"You are {name}."

    async def step(self, turn):
        self.heard += turn.view
        await self.memory.add(turn, f"secret of {turn.name} at {turn.tick}")
        await turn.ask(f"news {turn.tick}", offline="noted")

    def briefing(self):
        return f"You have heard {self.heard} stories."


class Crier(Arbiter):
    def __init__(self, stories):
        self.stories = stories

    def open(self, tick):
        tick.show(self.stories)

    def resolve(self, tick):
        if tick.number == 1:
            tick.remove("cy")
            tick.spawn("di", Listener("di"))
        if tick.number == 2:
            tick.stop("deal")


@scenario
def square(stories: int = 1) -> World:
    return World(Crier(stories), {name: Listener(name) for name in ("zed", "ada", "cy")})


@scenario
def other_square(stories: int = 1) -> World:
    return square(stories + 1)


def played(**options):
    return run(square, engine="inline", out="run", **options)


def everything(request):
    return "|".join([request.system, *(entry.text for entry in request.entries)])


def test_an_agent_answers_from_just_what_it_knew_then():
    played()

    table = survey("run", "What did you hear?", at=[1, 3], model=ScriptedModel(everything)).table()

    assert list(zip(table["at"], table.agent, strict=True)) == [
        *[(1, "zed"), (1, "ada"), (1, "cy"), (3, "zed"), (3, "ada"), (3, "di")]
    ]
    assert table.answer[1] == (
        "You are ada.|news 0|noted|You have heard 1 stories.\n\n"
        'You remember:\n- "secret of ada at 0"\n\nWhat did you hear?'
    )
    assert "secret of ada at 2" in table.answer[4] and "zed" not in table.answer[4]


class Diarist(Agent):
    def step(self, turn):
        if turn.name == "ada":
            turn.note("the public story")
            turn.note("what I really think", context="diary")
            self.briefing = "You are rich."


@scenario
def diaries() -> World:
    return World(Arbiter(), {"ada": Diarist(), "bo": Diarist()}, ticks=1)


def test_an_agent_knows_all_its_contexts_and_one_that_knows_nothing_is_pointed_out():
    result, model = run(diaries, engine="inline"), ScriptedModel(everything)

    whole = survey(result, "Well?", model=model)
    one = survey(result, "Well?", agents="ada", context="diary", model=model)

    assert whole.rows[0].answer == "|what I really think|the public story|You are rich.\n\nWell?"
    assert whole.notes[0].endswith("knew nothing of the run: 1.")
    assert (one.rows[0].answer, one.notes) == ("|what I really think|You are rich.\n\nWell?", [])
    with pytest.raises(BadInput, match=r"no agent has a context named 'dairy'.*main, diary"):
        survey(result, "Well?", context="dairy", model=model)


@dataclass(slots=True)
class Mind:
    about: dict[str, Memory]


class Thinker(Agent):
    model = ("small", "large")

    def __init__(self):
        self.mind = Mind({"bo": Memory(["Bo owes me."])})


@scenario
def thinking() -> World:
    return World(Arbiter(), {"ada": Thinker()}, ticks=1)


def test_a_memory_is_found_deep_in_an_agent_which_answers_on_its_own_ladder():
    models = dict.fromkeys(("small", "large"), ScriptedModel(everything))

    [row] = survey(run(thinking, engine="inline", models=models), "Who?", models=models).rows

    assert "Bo owes me." in row.answer and row.model.startswith("custom:small")


def test_a_surveys_calls_and_recalls_join_its_answers():
    result, model = played(), ScriptedModel(lambda _: "Yes.")
    survey(result, "Well?", at=2, model=model)

    found = survey(result, "Well?", at=[1, 3], model=model)

    keys = ["episode", "condition", "seed", "at", "agent"]
    assert len(found.table().merge(found.table("calls"), on=keys)) == len(found.table("calls")) == 6
    assert len(found.table().merge(found.table("recalls"), on=keys)) == 3 + 3 + 3 + 1


def test_the_result_of_one_episode_stands_for_that_episode_alone():
    _, second = run_many(square, seeds=2, engine="inline")

    assert {row.episode for row in survey(second, "Why?", model="random").rows} == {second.episode}


def test_the_record_is_left_alone_and_no_answer_is_paid_for_twice():
    result, model = played(), ScriptedModel(lambda request: len(request.agent))
    before = {path: path.read_bytes() for path in Path("run").glob("*.*")}

    one = survey("run", "How many?", int, agents="ada", model=model)
    everyone = survey("run", "How many?", int, model=model)
    again = survey("run", "How many?", int, model=model)

    assert [row.answer for row in everyone.rows] == [3, 3, 2] and again.rows == everyone.rows
    assert one.rows == everyone.rows[1:2] and len(model.requests) == 3
    assert before == {path: path.read_bytes() for path in before}
    assert replay("run").digest == result.digest
    other = survey("run", "How many?", int, model=ScriptedModel(lambda _: 9))
    assert [row.answer for row in other.rows] == [9, 9, 9]


class View(BaseModel):
    trust: int
    side: Literal["for", "against"]


def test_a_named_survey_of_a_sweep_joins_its_measures_and_its_tables():
    result = sweep(square, vary={"stories": [1, 2]}, seeds=2, engine="inline", plots=False)

    def rule(agent):
        return View(trust=agent.heard, side="for" if agent.heard > 3 else "against")

    found = survey(result.path, "And you?", View, offline=rule, agents=["ada", "zed"], name="view")

    effect = {name: it.mean for name, it in found.effect.items()}
    assert effect == {"view.trust": 3, "view.side.for": 1, "view.side.against": -1}
    assert analyse(result.path).effect == found.effect and found.validity.offline == 8
    joined = found.table().merge(result.to_pandas(), on=["episode", "condition", "seed"])
    assert (joined["answer.trust"] == 3 * joined["params.stories"]).sum() == 8
    assert "view.trust" in (result.path / "differences.csv").read_text()


def test_each_question_has_its_own_type_and_one_that_fails_loses_only_itself():
    played()
    questions = {
        "age": Question("Age?", int),
        "side": Question("Side?", choices=["for", "against"]),
    }

    def answer(request):
        assert "Age?" not in everything(request) or "Side?" not in everything(request)
        refuses = request.agent == "ada" and "Age?" in everything(request)
        return "I would rather not." if refuses else "for" if "Side?" in request.prompt else 30

    found = survey("run", questions, model=ScriptedModel(answer))

    assert [row.answer for row in found.rows] == [30, "for", None, "for", 30, "for"]
    assert found.failures == 1 and "No valid answer" in found.rows[2].error
    assert list(found.measures.values()) == [{"side.for": 1, "side.against": 0}]
    assert len(found.plot().axes) == 2


@tool(effect="write")
def pay(coins: int) -> str:
    with open("paid", "a") as file:
        file.write("paid\n")
    return "receipt 7"


class Payer(Agent):
    tools = [pay]

    async def step(self, turn):
        await turn.ask("Pay.")


@scenario
def paying() -> World:
    return World(Arbiter(), {"ada": Payer()}, ticks=1)


def test_a_survey_has_no_tools_and_repeats_no_effect_yet_knows_what_the_tools_gave():
    model = ScriptedModel([ToolCall("1", "pay", {"coins": 3}), "Done."])
    run(paying, engine="inline", model=model, out="run")

    survey("run", "Did you pay?", model=(asked := ScriptedModel(["Yes."])))

    [request] = asked.requests
    assert not request.tools and not any(entry.tool_calls for entry in request.entries)
    assert "receipt 7" in everything(request) and Path("paid").read_text() == "paid\n"


def test_a_survey_stays_within_what_the_runs_cap_has_left_and_resumes():
    with ModelServer() as server:
        options = {"model": HAIKU, "base_url": server.url, "max_tokens": 20}
        cost = run(square, engine="inline", **options).usage.cost_usd
        played(**options, budget_usd=cost * 3)
        asked = len(server.requests)

        paused = survey("run", ["Why?", "How?", "When?", "Who?"], at=[1, 2, 3])
        code, done = here_json("resume", paused.path, "--budget-usd", "1")

    assert (paused.status, paused.error.code) == ("paused", "budget")
    assert 0 < paused.usage.cost_usd <= cost * 2 and str(paused.path) in paused.error.fix
    assert (code, len(done["rows"]), len(server.requests) - asked) == (0, 36, 36)
    with open_run(paused.path) as opened:
        assert len(opened.table("calls")) == 36
    assert len(resume(paused.path).rows) == 36  # With no server.


def test_an_interview_remembers_itself_and_is_free_the_second_time():
    played()
    model = ScriptedModel(lambda request: f"answer {len(request.entries)}")

    for _ in range(2):
        talk = Interview("run", "cy", at=1, model=model)
        assert [talk.ask("Who are you?"), talk.ask("Why?")] == ["answer 3", "answer 5"]

    assert len(model.requests) == 2 and "Who are you?|answer 3|" in everything(model.requests[1])
    with pytest.raises(BadInput, match="cy is not in the world after 3 ticks"):
        Interview("run", "cy")


def test_the_commands_ask_at_a_terminal_and_as_json():
    run("village", {"residents": 2, "rounds": 1}, engine="inline", out="run")
    dry = ("--model", "random")

    code, document = here_json("survey", "run", "How sure?", "--schema", "1..7", "--at", "1", *dry)
    shown = here("survey", "run", "Going?", "--choice", "yes", "--choice", "no", *dry)
    talk = hubbub("interview", "run", "Bo", *dry, input="Hello?\n\nWhy?\n", stdin=None)

    assert code == 0 and [row["answer"] in range(1, 8) for row in document["rows"]] == [True] * 2
    assert "answer.yes" in shown.stdout and "answers.csv" in shown.stdout
    assert (talk.returncode, talk.stdout.count("Bo: ")) == (0, 2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"at": 4}, "from 0 to 3"),
        ({"at": -1}, "0 or more"),
        ({"agents": ["adda"]}, "Did you mean 'ada'"),
        ({"agents": "arbiter"}, "not one of the agents"),
        ({"agents": "cy"}, "nobody to ask"),
        ({"name": "../up"}, "cannot be named"),
        ({"schema": "likert"}, "1..7"),
        ({"model": None}, "needs a model"),
        ({"offline": lambda agent: agent.nothing}, "offline answer of zed raised AttributeError"),
        ({"scenario": other_square}, "does not replay"),
    ],
)
def test_a_faulty_survey_is_refused_and_leaves_nothing(options, complaint):
    played()

    with pytest.raises(BadInput, match=complaint):
        survey("run", "Why?", **{"model": "random"} | options)

    assert not Path("run/surveys").exists()


def test_a_damaged_record_is_not_taken_for_what_the_agent_knew():
    played()
    with sqlite3.connect("run/journal.db") as db:
        db.execute("DELETE FROM ticks WHERE tick = 1")

    with pytest.raises(BadInput, match="damaged"):
        survey("run", "Why?", model="random")


def test_a_fork_whose_first_tick_can_never_run_is_refused():
    played(), run(square, engine="inline", ticks=2, out="short")
    change = {"intervention": lambda arbiter, tick: tick.send("ada", "Why?")}

    for folder, at, options, complaint in [
        ("run", 3, {"ticks": 4}, r"stopped after 3 ticks \(deal\)"),
        ("short", 2, {}, "ends after 2 ticks"),
        ("run", 1, {"ticks": 1}, "ends after 1 ticks"),
    ]:
        for command in (fork, counterfactual):
            with pytest.raises(BadInput, match=complaint):
                command(folder, at, **change, **options, out="never")

    assert not Path("never").exists() and fork("short", 2, ticks=3, **change).ticks == 3
