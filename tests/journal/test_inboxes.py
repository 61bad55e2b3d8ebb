"""Inboxes are rebuilt, not stored, so they are held to what agents in random worlds really got."""

import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub import Agent, Arbiter, Crowd, World, run, scenario
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.turns import Turns

TOPICS = ["news", "market.fish", "market.salt", "plot"]
PATTERNS = [*TOPICS, "market.*", "*"]
TICKS = 8


def seen(door):
    return [[m.id, m.kind.value, m.receiver, m.topic, m.payload] for m in door.inbox]


def chatter(door, names, sender):
    for _ in range(door.rng.randrange(3)):
        topic = door.rng.choice(TOPICS)
        if door.rng.random() < 0.5:
            door.send(door.rng.choice(names), door.rng.randrange(1000), "result")
        elif topic != "plot" or sender in ("arbiter", "a-0", "a-2", "new-0"):
            door.publish(topic, {"n": door.rng.randrange(1000)})


class Listener(Agent):
    """Runs only when it has mail."""

    def __init__(self, rng):
        self.topics = rng.sample(PATTERNS, rng.randrange(3))
        self.keep_last = rng.choice([None, None, 1, 3])
        self.log = {}

    def on_result(self, message, turn):
        if str(turn.tick) in self.log:
            return
        self.log[str(turn.tick)] = {"inbox": seen(turn), "view": turn.view}
        chatter(turn, turn.view["names"], turn.name)
        if turn.rng.random() < 0.5:
            turn.rng.choice([turn.subscribe, turn.unsubscribe])(turn.rng.choice(PATTERNS))
        TRUTH[turn.name, turn.tick] = self.log[str(turn.tick)]
        if turn.rng.random() < 0.1:
            raise RuntimeError("slipped")

    on_revise = on_result


class Talker(Listener):
    def step(self, turn):
        return self.on_result(None, turn)


def someone(index, rng):
    return rng.choice([Listener, Talker, Talker])(rng)


class Fate(Arbiter):
    def __init__(self, rng, agents):
        self.topics = rng.sample(PATTERNS, rng.randrange(3))
        self.names = ["arbiter", *(f"a-{i}" for i in range(agents))]
        self.born = 0

    def meddle(self, tick):
        if tick.rng.random() < 0.3:
            self.names.append(f"new-{self.born}")
            self.born += 1
            tick.spawn(self.names[-1], someone(0, tick.rng))
        if tick.rng.random() < 0.15:
            tick.remove(tick.rng.choice(self.names[1:]))
        chatter(tick, self.names, "arbiter")

    def open(self, tick):
        self.meddle(tick)
        tick.show({"names": self.names})
        tick.show({"names": self.names, "secret": 1}, to=tick.rng.choice(self.names[1:]))
        if tick.rng.random() < 0.6:
            tick.wake([name for name in self.names[1:] if tick.rng.random() < 0.4])

    def resolve(self, tick):
        TRUTH["arbiter", tick.number] = {"inbox": seen(tick), "view": None}
        self.meddle(tick)
        if tick.rng.random() < 0.2:
            tick.reject(tick.rng.choice(self.names[1:]), "no")


# The inline engine shares this with the agents, so the truth bypasses the journal altogether.
TRUTH = {}


@scenario
def chaos(rng, agents: int = 3, arbiter_plots: bool = False):
    plotters = ["a-0", *["a-2"] * (agents > 2), *["arbiter"] * arbiter_plots, "new-0"]
    return World(
        Fate(rng, agents), Crowd("a", agents, someone), ticks=TICKS, private={"plot": plotters}
    )


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.integers(1, 6), st.booleans())
def test_every_rebuilt_inbox_is_the_one_that_the_agent_got(seed, agents, arbiter_plots):
    TRUTH.clear()
    params = {"agents": agents, "arbiter_plots": arbiter_plots}
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        result = run(chaos, params=params, seed=seed, engine="inline", out=Path(scratch, "run"))
        assert (result.status, result.ticks) == ("finished", TICKS), result.error
        with RunFolder(result.path) as folder:
            turns, rebuilt = Turns(folder, folder.episode().number), {}
            for name in ["arbiter", *turns.history.roster.everyone()]:
                for tick in range(TICKS):
                    turn = turns.turn(name, tick)
                    fields = ("id", "kind", "receiver", "topic", "payload")
                    inbox = [[message[field] for field in fields] for message in turn["inbox"]]
                    if turn["awake"]:
                        rebuilt[name, tick] = {"inbox": inbox, "view": turn["view"]}

    assert rebuilt == TRUTH
