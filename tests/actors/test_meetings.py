"""Several turns of talk within one tick."""

import asyncio
from dataclasses import dataclass

import pytest

from hubbub import Agent, Arbiter, Crowd, World, fork, open_run, replay, resume, run, scenario
from hubbub.models import BackendError, Tokens
from hubbub.testing import ScriptedModel


def go(agents, arbiter, ticks=1, **options):
    @scenario
    def talk() -> World:
        return World(arbiter, agents, ticks=ticks)

    return run(talk, engine="inline", **options)


class Convenor(Arbiter):
    def __init__(self, *groups, turns=4):
        self.groups, self.turns, self.seen = groups, turns, []

    def open(self, tick):
        for group in self.groups:
            tick.meet(group, turns=self.turns)

    def resolve(self, tick):
        self.seen += [[it.ended, *(f"{m.sender}:{m.payload}" for m in it)] for it in tick.meetings]
        self.seen += [f"{name} failed" for name in tick.failures]

    def outcome(self, agents):
        return {"seen": self.seen} | super().outcome(agents)


class Counter(Agent):
    def __init__(self, quits_at=None, breaks_at=None):
        self.quits_at, self.breaks_at, self.inboxes = quits_at, breaks_at, []

    def on_meeting(self, turn):
        self.inboxes.append([message.payload for message in turn.inbox])
        if len(turn.meeting) == self.breaks_at:
            raise ValueError("lost for words")
        return None if len(turn.meeting) == self.quits_at else len(turn.meeting)

    def after_meeting(self, turn):
        self.inboxes.append([turn.meeting.ended, *(message.payload for message in turn.inbox)])

    def outcome(self):
        return self.inboxes


class Talker(Agent):
    async def on_meeting(self, turn):
        return await turn.ask(turn.transcript() or "Begin.")


def test_members_speak_in_turn_and_each_hears_every_line_once():
    result = go({name: Counter() for name in "abcd"}, Convenor(["c", "a", "b"]))

    assert result.outcome == {
        "seen": [["turns", "c:0", "a:1", "b:2", "c:3"]],
        "a": [[0], ["turns", 2, 3]],
        "b": [[0, 1], ["turns", 3]],
        "c": [[], [1, 2], ["turns"]],
        "d": [],
    }


def test_silence_or_a_failure_ends_only_its_own_meeting():
    agents = {name: Counter() for name in "abcdef"}
    agents |= {"b": Counter(quits_at=1), "c": Counter(breaks_at=2)}

    result = go(agents, Convenor(["a", "b"], ["c", "d"], ["e", "f"], turns=3))

    assert result.outcome["seen"] == [
        ["silence", "a:0"],
        ["failure", "c:0", "d:1"],
        ["turns", "e:0", "f:1", "e:2"],
        "c failed",
    ]
    assert (result.status, result.failures) == ("finished", 1)


def test_no_meeting_waits_for_another():
    others_done = asyncio.Event()

    async def answer(request):
        if request.agent == "a":
            await others_done.wait()
        elif request.agent == "d" and len(request.entries) > 1:
            others_done.set()
        return "hello"

    agents = {name: Talker() for name in "abcd"}
    result = go(agents, Convenor(["a", "b"], ["c", "d"]), model=ScriptedModel(answer), hosts=2)

    assert [len(meeting) - 1 for meeting in result.outcome["seen"]] == [4, 4]


def test_by_default_the_last_lines_reach_the_context_of_one_who_did_not_answer_them():
    model = ScriptedModel(["one", "two", "three", "four"])

    go({"a": Talker(), "b": Talker()}, Convenor(["a", "b"], turns=2), ticks=2, model=model)

    assert [entry.text for entry in model.requests[2].entries] == [
        *["Begin.", "one", 'b: "two"', "Begin."]
    ]


@dataclass
class Offer:
    coins: int


class Haggler(Agent):
    def __init__(self, index):
        self.mail = []

    async def step(self, turn):
        self.mail += [message.id for message in turn.inbox]
        turn.record(mood=await turn.ask("Mood?", int), mail=len(self.mail))

    async def on_meeting(self, turn):
        heard = sum(message.payload.coins for message in turn.inbox)
        turn.send("agent-0", heard)
        turn.record(heard=heard)
        return Offer(await turn.ask(f"Heard {heard}.", int) + turn.rng.randrange(100))

    def outcome(self):
        return self.mail


class Fair(Convenor):
    def open(self, tick):
        names = tick.rng.sample(tick.agents, len(tick.agents))
        for at in range(0, len(names), 3):
            tick.meet(names[at : at + 3], turns=5)


@scenario
def fair() -> World:
    return World(Fair(), Crowd("agent", 6, Haggler), ticks=3)


async def uneven(request):
    for _ in range(request.seed % 50):
        await asyncio.sleep(0)
    return request.seed % 7


@pytest.mark.parametrize(("engine", "hosts"), [("inline", 4), ("ray", 2)])
def test_any_placement_gives_one_digest(engine, hosts):
    alone = run(fair, engine="inline", model=ScriptedModel(uneven))

    spread = run(fair, engine=engine, hosts=hosts, model=ScriptedModel(uneven))

    assert (spread.digest, spread.failures) == (alone.digest, 0)
    assert len(alone.outcome["agent-0"]) == 2 * 10


def test_a_meeting_that_was_cut_short_resumes_replays_and_forks_and_no_line_is_bought_twice():
    whole = run(fair, engine="inline", model=(model := ScriptedModel(uneven)))
    asked, refusals = [], [BackendError("credit", "No credit.", tokens=Tokens())]

    async def runs_dry(request):
        if len(asked) == 27 and refusals:
            return refusals.pop()
        asked.append(request)
        return await uneven(request)

    again = ScriptedModel(runs_dry)
    assert run(fair, engine="inline", model=again, out="cut").status == "paused"

    assert resume("cut", engine="inline", model=again).digest == whole.digest
    assert replay("cut").digest == whole.digest
    assert len(asked) == len(model.requests) == 3 * (6 + 10)
    assert fork("cut", 2, engine="inline", model=again).digest == whole.digest


def test_a_folder_shows_each_meeting_and_its_lines_among_the_messages():
    result = go({"a": Counter(), "b": Counter()}, Convenor(["b", "a"], turns=2))

    with open_run(result.path) as opened:
        [meeting], turn = opened.tick(0)["meetings"], opened.turn("a", 0)
        assert [row["payload"] for row in opened.rows("messages")] == [0, 1]
    assert (meeting["members"], meeting["ended"]) == (["b", "a"], "turns")
    assert turn["meeting"] == meeting and turn["sent"] == meeting["lines"][1:]


@pytest.mark.parametrize(
    ("arbiter", "complaint"),
    [
        (Convenor(["a", "b"], ["b", "c"]), "b is called to meet twice"),
        (Convenor(["a", "a"]), "a is called to meet twice"),
        (Convenor(["a"]), "cannot have 1 members"),
        (Convenor(["a", "z"]), "No agent is named 'z'"),
        (Convenor(["a", "b"], turns=0), "cannot have 0 turns"),
    ],
)
def test_a_meeting_that_cannot_be_held_fails_the_run_with_its_cause(arbiter, complaint):
    result = go({name: Counter() for name in "abc"}, arbiter)

    assert result.status == "failed" and complaint in result.error.message
