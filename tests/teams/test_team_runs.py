"""Teams as runs: tasks never mix or strand, and the record holds them like any other."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.cli import hubbub_json
from support.model_server import ModelServer

from hubbub import Agent, Arbiter, World, estimate, fork, replay, resume, run, scenario
from hubbub.teams import FanOut, Member, Pipeline, Review, Router, Supervisor, Worker
from hubbub.testing import ScriptedModel


@dataclass
class Order:
    item: str


class Echo(Agent):
    """Answers at once, and then again in each of the next ticks."""

    def on_task(self, message, turn):
        turn.reply(message, 1)
        turn.reply(message, "again")
        self.first = message
        turn.send(turn.name, 3, "result")

    def on_result(self, message, turn):
        turn.reply(self.first, "late")
        if message.payload:
            turn.send(turn.name, message.payload - 1, "result")

    def on_revise(self, message, turn):
        assert message.task_id == self.first.task_id
        turn.reply(message, message.payload.work + 1)


def everything():
    essay = Review(Worker("Write."), Worker("Judge."), max_rounds=2)
    boss = Supervisor({"essay": essay, "size": len}, max_iterations=2)
    desk = Router({"boss": boss, "clerk": Worker("File it.", int)})
    return Pipeline({"sort": desk, "views": FanOut([Worker("For."), Worker("Against."), repr])})


def test_tasks_that_the_tick_limit_cuts_off_are_failures_and_a_fork_finishes_them():
    slow = Pipeline([str.upper, str.lower, str.title])
    team = Router({"quick": len, "slow": slow}, rule=lambda task: task)

    cut = team.run(tasks=["quick", "slow", "slow"], ticks=4, engine="inline")

    assert (cut.failures, cut.reason) == (2, "the tick limit left 2 of the tasks unanswered")
    assert [answer["result"] for answer in cut.outcome] == [5, None, None]
    again = {"scenario": team.scenario, "engine": "inline"}
    assert replay(cut.path, **again).failures == 2
    whole = fork(cut.path, 4, ticks=20, **again)
    assert (whole.failures, whole.outcome[2]["result"]) == (0, "Slow")
    assert estimate(team.scenario, {"task": "slow"}, ticks=2, engine="inline").ticks == 2


def test_many_tasks_are_worked_on_at_once_and_never_mix():
    tasks, arrived, everyone = [f"t{i}" for i in range(12)], [], asyncio.Event()

    async def shout(request):
        arrived.append(request)
        if len(arrived) == len(tasks):
            everyone.set()
        await everyone.wait()
        await asyncio.sleep(0.002 * (-len(arrived) % 5))
        return request.prompt + "!"

    async def twice(text, turn):
        return await turn.ask(await turn.ask(text))

    team = Pipeline([Worker("Shout."), FanOut([twice, str.upper])])
    result = team.run(tasks=tasks, model=ScriptedModel(shout), engine="inline")

    assert [it["result"]["results"] for it in result.outcome] == [
        {"twice": f"{task}!!!", "upper": f"{task.upper()}!"} for task in tasks
    ]
    assert {len(request.entries) for request in arrived} == {1}
    assert replay(result.path).digest == result.digest


def test_second_and_late_replies_are_not_taken_for_new_ones():
    team = Review(Echo(), lambda draft: draft.work == 3, max_rounds=5)

    result = team.run("go", engine="inline").outcome["result"]

    assert (result["work"], result["rounds"]) == (3, 3)


class Returns(Agent):
    def on_task(self, message, turn):
        return "a decision, and no reply"


class SendsATask(Agent):
    def on_task(self, message, turn):
        turn.send(message.sender, "the default kind is task")


@pytest.mark.parametrize(
    ("member", "error"),
    [
        (Returns(), "No reply came within 50 ticks."),
        (SendsATask(), "It answered with a task."),
        (Agent(), "takes no tasks"),
        (lambda task: sys.exit(3), "SystemExit: 3"),
        (lambda task: {1, 2}, "cannot be sent"),
        (Router([len, str], rule=lambda task: 1 / 0), "ZeroDivisionError"),
        (Router([len, str], rule=lambda task: ["len"]), "no such member"),
        (FanOut([len], split=lambda task: None), "not a list or a mapping"),
        (FanOut([len], split=lambda task: [{1}]), "cannot be sent"),
        (Review(lambda task, draft: 1, lambda draft: 7), "Answer with a Verdict"),
    ],
)
def test_no_task_is_stranded(member, error):
    answers = Pipeline([member]).run(tasks=["a", "b"], engine="inline").outcome

    assert [error in it["error"] for it in answers] == [True, True]


def test_a_team_serves_other_agents_in_any_world():
    class Customer(Agent):
        heard = []

        def on_task(self, message, turn):
            turn.send("shop", Order(turn.name), task_id=1, metadata={"target": message.payload})
            turn.send("bare", "x", task_id=2)

        def on_result(self, message, turn):
            self.heard.append([message.task_id, message.payload])

        on_error = on_result

        def outcome(self):
            return self.heard

    class Street(Arbiter):
        def open(self, tick):
            if tick.number == 0:
                tick.send("ann", "loud")
                tick.send("bo", "size")

    @scenario
    def street():
        shop = Router({"loud": lambda it: it.item.upper(), "size": lambda it: len(it.item)})
        others = {"ann": Customer(), "bo": Customer(), "bare": shop}
        return World(Street(), [others, shop.agents("shop")])

    outcome = run(street, engine="inline").outcome

    assert (outcome["ann"][1], outcome["bo"][1]) == ([1, "ANN"], [1, 2])
    assert "team.agents('bare')" in outcome["ann"][0][1]


def test_members_have_readable_names():
    team = Pipeline({"read": Member(len, fallback=repr), "vote": FanOut([str, str], merge=repr)})

    assert list(team.agents("desk")) == [
        "desk",
        "desk/read",
        "desk/read~fallback",
        "desk/vote",
        "desk/vote/str",
        "desk/vote/str-2",
        "desk/vote/merge",
    ]


@pytest.mark.parametrize("task", ["12", '{"a": 1}', "null", "", 0, [1, 2], Order("tea")])
def test_a_task_arrives_as_it_was_given(task):
    assert Pipeline([repr]).run(task, engine="inline").outcome["result"] == repr(task)


def test_a_team_has_one_digest_on_any_placement_and_across_a_fork():
    team, options = everything(), {"tasks": list("abcdef"), "model": "random", "seed": 3}

    inline = team.run(engine="inline", **options)
    on_ray = team.run(engine="ray", hosts=2, **options)

    assert (inline.reason, inline.failures) == ("done", 0)
    assert on_ray.digest == inline.digest == fork(inline.path, 4).digest


def test_a_paused_team_goes_on_without_paying_twice():
    with ModelServer() as server:
        options = {"tasks": list("abc"), "model": "openai:small", "base_url": server.url}
        options |= {"engine": "inline", "prices": {"openai:small": [0, 1000]}, "max_tokens": 200}
        whole = everything().run(**options)
        needed = len(server.requests)

        team = everything()
        paused = team.run(budget_usd=whole.usage.cost_usd / 2 + 0.15, **options)
        resumed = resume(paused.path, scenario=team.scenario, budget_usd=1000)

    assert paused.status == "paused" and 0 < paused.usage.calls < needed
    assert (resumed.digest, len(server.requests)) == (whole.digest, 2 * needed)


SCRIPT = """
from dataclasses import dataclass
from hubbub.teams import Pipeline

@dataclass
class Order:
    item: str

team = Pipeline([lambda order: order.item, str.upper])

if __name__ == "__main__":
    print(team.run(Order("tea"), engine="inline", out="kept").digest)
"""


def test_the_command_line_finds_a_scripts_team_again():
    Path("shop.py").write_text(SCRIPT)
    ran = subprocess.run([sys.executable, "shop.py"], capture_output=True, text=True, check=True)

    code, replayed = hubbub_json("replay", "kept")

    assert (code, replayed["digest"]) == (0, ran.stdout.strip())
    assert replayed["outcome"] == {"result": "TEA", "error": None}
