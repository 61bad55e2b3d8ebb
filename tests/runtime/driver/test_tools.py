import asyncio
import json
import signal
import smtplib
import subprocess
import sys
import threading
import time
from http.client import IncompleteRead
from pathlib import Path

import pytest
from support.model_server import Call, ModelServer
from support.worlds_that_ask import API, Story, asking

import hubbub
from hubbub import BadInput, ToolDenied, ToolError, tool
from hubbub.journal.reader import RunFolder
from hubbub.testing import ScriptedModel, ToolCall

SHOP = """
import os, signal, sys
from pathlib import Path
import hubbub

def log(name, line):
    with open(os.path.join(FOLDER, name), "a") as file:
        print(line, file=file)

def lines(name):
    path = Path(FOLDER, name)
    return path.read_text().split() if path.exists() else []

def pay(order, receipt):
    log("payments", receipt)
    if lines("payments").count(receipt) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"

@hubbub.tool(effect="write")
def keyed(order: str, idempotency_key: str) -> str:
    return "paid" if idempotency_key in lines("payments") else pay(order, idempotency_key)

@hubbub.tool(effect="write", lookup=lambda order: "paid" if order in lines("payments") else None)
def looked_up(order: str) -> str:
    return pay(order, order)

@hubbub.tool(effect="write")
def bare(order: str) -> str:
    return pay(order, order)

class Support(hubbub.Agent):
    tools = [keyed, looked_up, bare]

    async def step(self, turn):
        self.said = await turn.ask("Refund the three orders.")

    def outcome(self):
        return self.said

@hubbub.scenario
def shop():
    return hubbub.World(hubbub.Arbiter(), {"ada": Support()}, ticks=1)

class Refunder:
    async def complete(self, request):
        from hubbub.models import Reply, ToolCall

        results = [result.content for entry in request.entries for result in entry.tool_results]
        log("asked", len(results))
        if len(results) == 3:
            return Reply(" | ".join(results))
        name = ["keyed", "looked_up", "bare"][len(results)]
        return Reply(tool_calls=(ToolCall(name, name, {"order": name}),), stop="tool_use")

if __name__ == "__main__":
    if Path("run").exists():
        hubbub.resume("run", model=Refunder())
    else:
        hubbub.run(shop, model=Refunder(), out="run", engine=sys.argv[1])
"""


def lines(name):
    return Path(name).read_text().split()


@pytest.fixture
def shop(tmp_path):
    Path("shop.py").write_text(f"FOLDER = {str(tmp_path)!r}\n{SHOP}")


def check_that_each_refund_was_paid_once(model):
    [request] = hubbub.approve("run")
    assert (request["tool"], request["why"], request["agent"]) == ("bare", "unknown", "ada")
    hubbub.approve("run", deny=request["id"])
    result = hubbub.resume("run", model=model, engine="inline")

    told = "paid | paid | Whether bare took effect is unknown. It was not called again."
    assert result.outcome == {"ada": told}
    assert len(lines("payments")) == len(set(lines("payments"))) == 3
    assert lines("asked") == ["0", "1", "2", "3"]


def refunder():
    module = {"__name__": "shop_model"}
    exec(Path("shop.py").read_text(), module)
    return module["Refunder"]()


def test_refunds_whose_driver_is_killed_just_after_paying_pay_once(shop):
    ends = [subprocess.run([sys.executable, "shop.py", "inline"]).returncode for _ in range(4)]

    assert ends == [-signal.SIGKILL] * 3 + [0]
    check_that_each_refund_was_paid_once(refunder())


def test_refunds_whose_ray_host_is_killed_just_after_paying_pay_once(shop):
    result = hubbub.run("shop.py", model=refunder(), out="run")

    assert (result.status, result.error.code) == ("paused", "approval")
    check_that_each_refund_was_paid_once(refunder())


def calling(function):
    async def step(turn):
        try:
            return await turn.call(function, order=turn.name)
        except ToolDenied as error:
            return str(error)

    return step


def test_the_intent_is_on_disk_before_a_write_and_the_journal_has_its_cause():
    intents = []

    @tool(effect="write")
    def refund(order: str) -> str:
        with RunFolder("run") as folder:
            intents.extend(folder.calls("kind = 'tool'"))
        return "paid"

    story, began = Story(asking(), tools=[refund]), time.time()
    with ModelServer([Call("refund", {"order": "7"}), "Done"]) as server:
        story.run(API, server, out="run")

    asked, effect, _ = story.calls()
    assert [(it["request"], it["result"]) for it in intents] == [(effect["request"], None)]
    assert effect["request"] == {"tool": "refund", "arguments": {"order": "7"}}
    assert (effect["agent"], effect["tick"], effect["purpose"]) == ("ada", 0, "write")
    assert (effect["cause"], effect["result"]["value"]) == (asked["step"], "paid")
    assert began < effect["started"] < time.time()


def test_a_write_that_times_out_is_made_again_only_when_a_person_grants_it():
    tries = []

    @tool(effect="write", timeout_s=0.05)
    async def refund(order: str) -> str:
        tries.append(order)
        if len(tries) == 1:
            await asyncio.sleep(60)
        return "paid"

    story = Story(calling(refund))
    story.run(out="run")
    assert (story.resume().error.code, tries) == ("approval", ["ada"])
    hubbub.approve("run", grant=[request["id"] for request in hubbub.approve("run")])

    assert (story.resume().outcome, len(tries)) == ({"ada": ["paid"]}, 2)


def test_a_keyed_write_keeps_its_key_is_tried_three_times_and_heeds_a_denial():
    keys = []

    @tool(effect="write", timeout_s=0.02)
    async def refund(order: str, idempotency_key: str) -> None:
        keys.append(idempotency_key)
        await asyncio.sleep(60)

    story = Story(calling(refund))
    story.run(out="run")
    story.resume()
    [request] = hubbub.approve("run")
    hubbub.approve("run", deny=request["id"])

    assert "unknown" in story.resume().outcome["ada"][0]
    assert (len(keys), len(set(keys))) == (6, 1)


def test_keys_differ_between_runs_agents_and_ticks():
    @tool(effect="write")
    def refund(order: str, idempotency_key: str) -> str:
        return idempotency_key

    runs = [Story(calling(refund), agents=2, ticks=2).run().outcome for _ in range(2)]

    assert len({key for run in runs for keys in run.values() for key in keys}) == 8


def test_a_look_up_is_not_believed_while_the_first_call_is_still_running():
    looked, paid = threading.Event(), []

    def find(order):
        found = "found" if paid else None
        looked.set()
        return found

    @tool(effect="write", timeout_s=0.6, lookup=find)
    def refund(order: str) -> str:
        looked.wait()
        paid.append(order)
        return "paid"

    assert (Story(calling(refund)).run().outcome, paid) == ({"ada": ["found"]}, ["ada"])


def test_a_write_is_made_again_when_its_look_up_says_that_it_did_not_happen():
    tries = []

    async def find(order):
        return None

    @tool(effect="write", timeout_s=0.05, lookup=find)
    async def refund(order: str) -> int:
        tries.append(order)
        if len(tries) == 1:
            await asyncio.sleep(60)
        return len(tries)

    assert Story(calling(refund)).run().outcome == {"ada": [2]}


@pytest.fixture
def erase():
    @tool(effect="destructive")
    def erase(order: str) -> str:
        done.append(order)
        return "erased"

    done = erase.done = []
    return erase


def test_each_destructive_call_is_granted_or_denied_by_its_own_id(erase):
    def answer(request):
        results = request.entries[-1].tool_results
        return results[0].content if results else ToolCall("1", "erase", {"order": request.agent})

    story, model = Story(asking(), agents=3, tools=[erase]), ScriptedModel(answer)
    assert story.run(model, out="run").error.code == "approval"
    ids = {request["arguments"]["order"]: request["id"] for request in hubbub.approve("run")}
    with pytest.raises(BadInput, match="not a pending request"):
        hubbub.approve("run", grant=[ids["cy"], "nonsense"])

    left = hubbub.approve("run", grant=[ids["ada"]], deny=[ids["bo"]])
    assert [request["id"] for request in left] == [ids["cy"]] and erase.done == []
    assert (story.resume(model=model).status, erase.done) == ("paused", ["ada"])
    hubbub.approve("run", grant=ids["cy"])
    result = story.resume(model=model)

    assert result.outcome["bo"] == ["A person denied this call of erase."]
    assert (erase.done, len(model.requests)) == (["ada", "cy"], 6) and story.replays()


def test_allowing_destructive_calls_later_leaves_no_request_pending(erase):
    story = Story(calling(erase))
    story.run(out="run")

    assert story.resume(allow_destructive=True).outcome == {"ada": ["erased"]}
    assert hubbub.approve("run") == []


def test_a_new_attempt_at_a_failed_episode_asks_before_it_writes_again():
    paid = []

    @tool(effect="write")
    def refund(order: str) -> None:
        paid.append(order)

    class Fragile(hubbub.Arbiter):
        async def open(self, tick):
            await tick.call(refund, order="7")
            raise RuntimeError("Broken")

    @hubbub.scenario
    def fragile():
        return hubbub.World(Fragile(), {"ada": hubbub.Agent()}, ticks=1)

    [first] = hubbub.run_many(fragile, engine="inline", out="run")
    [second] = hubbub.resume("run", scenario=fragile)

    assert (first.status, second.error.code, paid) == ("failed", "approval", ["7"])


def test_a_fork_asks_before_it_writes():
    paid = []

    @tool(effect="write")
    def refund(order: str) -> None:
        paid.append(order)

    story = Story(calling(refund), ticks=2)
    fork = hubbub.fork(story.run().path, 1, scenario=story.scenario)

    assert [request["why"] for request in hubbub.approve(fork.path)] == ["fork"] and len(paid) == 2
    result = hubbub.resume(fork.path, scenario=story.scenario, allow_fork_effects=True)
    assert (result.status, len(paid)) == ("finished", 3)


def test_a_write_whose_own_client_broke_off_is_not_passed_to_the_model_as_a_failure():
    paid = []

    @tool(effect="write")
    def refund(order: str) -> str:
        try:
            raise {"cut": ConnectionResetError, "half": IncompleteRead(b"")}.get(
                order, TimeoutError
            )
        except Exception as error:
            if order == "locked":
                raise ValueError("Nothing was paid.") from None
            paid.append(order)
            raise RuntimeError("The request failed.") from error

    orders = {"a0": "slow", "a1": "cut", "a2": "locked", "a3": "half"}
    calls = {name: [ToolCall("1", "refund", {"order": it}), "Done"] for name, it in orders.items()}
    model = ScriptedModel(calls)

    result = Story(asking(), agents=4, tools=[refund]).run(model)

    waiting = [(it["agent"], it["why"]) for it in hubbub.approve(result.path)]
    assert waiting == [(name, "unknown") for name in ("a0", "a1", "a3")]
    assert sorted(paid) == ["cut", "half", "slow"]
    assert [it.agent for it in model.requests if it.entries[-1].tool_results] == ["a2"]


def drop():
    raise smtplib.SMTPServerDisconnected("Connection unexpectedly closed")


def drop_in_a_group():
    raise ExceptionGroup("unhandled errors in a TaskGroup", [OSError()])


def time_out_at_a_gateway():
    raise RuntimeError("504")


def pass_on_a_drop():
    try:
        drop()
    except OSError as error:
        raise ToolError("It failed.") from error


def refuse():
    raise ToolError("Nothing was sent.")


def refuse_the_value():
    raise ValueError("Nothing was sent.")


@pytest.mark.parametrize("marks", [{}, {"effect": "write"}])
def test_a_write_has_failed_cleanly_only_if_its_own_code_says_so(marks):
    troubles = [refuse, refuse_the_value, drop, drop_in_a_group, time_out_at_a_gateway]
    troubles += [pass_on_a_drop, lambda: json.loads("<p>"), lambda: int("<p>"), lambda: {}["id"]]

    @tool(**marks)
    def mail(place: int) -> str:
        return troubles[place]()

    names = [f"a{place}" for place in range(len(troubles))]
    calls = {it: [ToolCall("1", "mail", {"place": int(it[1:])}), "Done"] for it in names}
    model = ScriptedModel(calls)

    result = Story(asking(), agents=len(names), tools=[mail]).run(model)

    assert [it["agent"] for it in hubbub.approve(result.path)] == names[2:]
    assert sorted(it.agent for it in model.requests if it.entries[-1].tool_results) == names[:2]
    assert ('effect="read"' in result.error.fix) == (not marks)


def test_an_unmarked_tool_is_neither_rehearsed_nor_repeated_until_it_says_that_it_reads():
    sent = []

    def story_with(**marks):
        @tool(**marks)
        def mail(order: str) -> str:
            sent.append(order)
            return {}["id"] if len(sent) == 1 else "sent"

        return Story(calling(mail))

    story = story_with()
    hubbub.estimate(story.scenario, model=API, engine="inline")
    assert sent == []
    story.run(out="run")
    assert (story.resume().error.code, sent) == ("approval", ["ada"])

    result = hubbub.resume("run", scenario=story_with(effect="read").scenario)
    assert (result.outcome, hubbub.approve("run")) == ({"ada": ["sent"]}, [])
