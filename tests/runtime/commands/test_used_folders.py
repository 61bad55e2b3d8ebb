"""What a folder remembers when a command is given for it again."""

import sqlite3
import subprocess
import sys
from collections import deque
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest

import hubbub
from hubbub import Agent, Arbiter, BadInput, World, scenario
from hubbub.journal import schema
from hubbub.models import Reply, Tokens
from hubbub.models.identity import identity_of
from hubbub.testing import ScriptedModel

INLINE = {"engine": "inline", "plots": False, "out": "s"}


class Named:
    def __init__(self, name):
        self.name, self.calls, self.seen, self.by_agent = name, 0, [], {}

    async def complete(self, request):
        self.calls += 1
        self.seen.append(request.prompt)
        self.by_agent[request.agent] = body = {}
        body["model"] = self.name
        return Reply(body["model"], tokens=Tokens(input=1, output=100))


class Qwen:
    async def complete(self, request):
        return Reply("qwen")


class Asker(Agent):
    async def step(self, turn):
        self.answer = await turn.ask("Who are you?", max_tokens=100)

    def outcome(self):
        return self.answer


@scenario
def asked():
    return World(Arbiter(), {"a": Asker()}, ticks=1)


def answers(sweep):
    return sweep.ran, [row.outcome["a"] for row in sweep.rows]


def redefined(name):
    """As a notebook's cell that is edited and run again."""
    cell = {"__name__": "__main__", "Reply": Reply, "MODEL": name}
    exec("class Local:\n    async def complete(self, request): return Reply(MODEL)", cell)
    return cell["Local"]()


def saying(text):
    return ScriptedModel(lambda request: text)


def wrapping(client):
    return ScriptedModel(lambda request: client.name)


def made_for(name):
    class Local:
        async def complete(self, request):
            return Reply(name)

    return Local()


class Popping:
    def __init__(self, replies):
        self.replies = replies

    async def complete(self, request):
        return Reply(self.replies.pop())


class Taking:
    def __init__(self, replies):
        self.replies = iter(replies)

    async def complete(self, request):
        return Reply(next(self.replies))


class Counting:
    def __init__(self, place):
        self.place = place

    async def complete(self, request):
        self.place += 1
        return Reply(NAMES[self.place - 1])


NAMES = ["llama", "qwen"]


def popping(replies):
    return ScriptedModel(lambda request: replies["a"].pop())


def written(source):
    cell = {"__name__": "__main__", "NAMES": NAMES}
    exec(f"def pick(): return {source}\ndef answer(request): return pick()", cell)
    return ScriptedModel(cell["answer"])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: Named("llama"), Qwen),
        (lambda: Named("llama"), lambda: Named("qwen")),
        (lambda: redefined("llama"), lambda: redefined("qwen")),
        (lambda: saying("llama"), lambda: saying("qwen")),
        (lambda: wrapping(Named("llama")), lambda: wrapping(Named("qwen"))),
        (lambda: made_for("llama"), lambda: made_for("qwen")),
        (lambda: ScriptedModel(["llama"]), lambda: ScriptedModel(["qwen"])),
        (lambda: Popping(["llama"]), lambda: Popping(["qwen"])),
        (lambda: Popping(deque(["llama"])), lambda: Popping(deque(["qwen"]))),
        (lambda: popping({"a": ["llama"]}), lambda: popping({"a": ["qwen"]})),
        (lambda: Taking(["llama"]), lambda: Taking(["qwen"])),
        (lambda: Taking(cycle(["llama"])), lambda: Taking(cycle(["qwen"]))),
        (lambda: Counting(0), lambda: Counting(1)),
        (lambda: written("NAMES[0]"), lambda: written("NAMES[1]")),
        (lambda: written("min(NAMES)"), lambda: written("max(NAMES)")),
    ],
)
def test_a_backend_is_known_by_what_it_is_and_not_by_its_slot(first, second):
    used = first()
    assert answers(hubbub.sweep(asked, model=used, **INLINE)) == (1, ["llama"])
    assert answers(hubbub.sweep(asked, model=second(), **INLINE)) == (1, ["qwen"])
    assert answers(hubbub.resume("s")) == (0, ["qwen"])
    assert answers(hubbub.sweep(asked, model=used, **INLINE)) == (0, ["llama"])

    swapped = hubbub.sweep(asked, vary={"model": [second(), first()]}, **INLINE)
    assert answers(swapped) == (0, ["qwen", "llama"])


def test_a_backend_that_its_owner_refills_or_changes_is_another():
    refilled, config = Popping(["llama"]), {"name": "gemma"}
    changed = ScriptedModel(lambda request: config["name"])
    for model in (refilled, changed):
        hubbub.sweep(asked, model=model, **INLINE)

    refilled.replies.append("qwen")
    config["name"] = "phi"

    assert answers(hubbub.sweep(asked, model=refilled, **INLINE)) == (1, ["qwen"])
    assert answers(hubbub.sweep(asked, model=changed, **INLINE)) == (1, ["phi"])


def test_a_new_process_knows_the_same_backends():
    script = f"""
import runpy
globals().update(runpy.run_path({__file__!r}))
used = Named("llama")
used.calls, used.seen = 7, ["Who are you?"]
models = [used, Popping(["a"]), Taking(["b"]), written("'c' if 'x' in {{'x', 'y', 'z'}} else 0")]
print(*map(identity_of, models))
"""
    models = [Named("llama"), Popping(["a"]), Taking(["b"])]
    models.append(written("'c' if 'x' in {'x', 'y', 'z'} else 0"))
    assert hubbub.sweep(asked, vary={"model": models}, **INLINE).ran == 4

    there = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert there.split() == list(map(identity_of, models))


def test_another_backend_reuses_nothing():
    hubbub.run(asked, model=Named("llama"), engine="inline", out="run")

    other = hubbub.run(asked, model=Qwen(), engine="inline", reuse="run")
    same = hubbub.run(asked, model=Named("llama"), engine="inline", reuse="run")

    assert (other.outcome, other.reuse.hits, same.reuse.hits) == ({"a": "qwen"}, 0, 1)


def test_extending_a_sweep_keeps_its_cap_until_another_is_given():
    options = {"model": Named("llama"), **INLINE}
    hubbub.sweep(asked, seeds=2, budget_usd=0.0035, prices={"model": [0, 10]}, **options)

    for _ in range(2):
        extended = hubbub.sweep(asked, seeds=6, **options)
        assert (extended.error.code, extended.usage.calls) == ("budget", 3)
    assert hubbub.sweep(asked, seeds=6, budget_usd=1, **options).usage.calls == 6


@pytest.mark.parametrize("script", ["", schema.script()])
def test_the_same_command_goes_on_after_a_kill_before_the_manifest(script):
    Path("run").mkdir()
    with closing(sqlite3.connect("run/journal.db")) as db:
        db.executescript(script)

    with pytest.raises(BadInput, match="Give the first command again"):
        hubbub.resume("run")
    assert hubbub.run(asked, model=Qwen(), engine="inline", out="run").status == "finished"


def test_a_journal_that_has_lost_its_manifest_is_left_alone():
    Path("run").mkdir()
    first = hubbub.run(asked, model=Qwen(), engine="inline")
    (first.path / "journal.db").rename("run/journal.db")

    with pytest.raises(BadInput, match=r"already holds journal\.db"):
        hubbub.run(asked, model=Qwen(), engine="inline", out="run")
