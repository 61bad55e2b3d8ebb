"""One result on any number of hosts, and the result that the rules say."""

import asyncio
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub import Agent, Arbiter, Crowd, World, run, scenario

TOPICS = ["a.x", "a.y", "b", "den"]
PATTERNS = ["a.*", "a.x", "b", "*", "den"]
TICKS = 6


def topics_of(script, name):
    rng = Random(f"{script} {name}")
    return rng.sample(PATTERNS, rng.randrange(3))


def plan(script, name, tick, names):
    """What an agent does: sends, subscriptions, delay, and whether it raises."""
    rng = Random(f"{script} {name} {tick}")
    sends = [rng.choice([*names, "arbiter", *TOPICS[:3]]) for _ in range(rng.randrange(4))]
    changes = [(rng.choice(PATTERNS), rng.random() < 0.6) for _ in range(rng.randrange(3) // 2)]
    return sends, changes, rng.choice([None, None, 0, 1, 5]), rng.random() < 0.15


def arbiter_plan(script, hook, tick, everyone, alive):
    """What the arbiter does: spawns, removals, sends and wakes."""
    rng = Random(f"{script} {hook} {tick}")
    spawns = [f"{hook}{tick}.{i}" for i in range(rng.choice([0, 0, 1, 3]))]
    removals = rng.sample(alive, min(len(alive), rng.choice([0, 0, 1])))
    sends = [rng.choice([*everyone, *spawns, *TOPICS]) for _ in range(rng.randrange(3))]
    woken = rng.sample(alive + spawns, rng.randint(0, len(alive))) if rng.random() < 0.5 else None
    return spawns, removals, sends, woken


def post(door, sends):
    for number, to in enumerate(sends):
        (door.publish if to in TOPICS else door.send)(to, number)


class Chatter(Agent):
    def __init__(self, script, name):
        self.script, self.topics, self.read = script, topics_of(script, name), []

    def step(self, turn):
        self.read.append([turn.tick, [[m.tick, m.sender, m.payload] for m in turn.inbox]])
        sends, changes, delay, raises = plan(self.script, turn.name, turn.tick, turn.view)
        for pattern, on in changes:
            (turn.subscribe if on else turn.unsubscribe)(pattern)
        if delay is None:
            return self.finish(turn, sends, raises)
        return self.later(turn, sends, raises, delay)

    async def later(self, turn, sends, raises, delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        return self.finish(turn, sends, raises)

    def finish(self, turn, sends, raises):
        post(turn, sends)
        if raises:
            raise ValueError
        return len(sends) or None

    def outcome(self):
        return self.read


class Host(Arbiter):
    topics = ["b"]

    def __init__(self, script, names):
        self.script, self.everyone, self.log = script, names, []

    def act(self, hook, tick):
        spawns, removals, sends, woken = arbiter_plan(
            self.script, hook, tick.number, self.everyone, list(tick.agents)
        )
        self.everyone = self.everyone + spawns
        for name in spawns:
            tick.spawn(name, Chatter(self.script, name))
        for name in removals:
            tick.remove(name)
        post(tick, sends)
        return woken

    def open(self, tick):
        if (woken := self.act("open", tick)) is not None:
            tick.wake(woken)
        tick.show(self.everyone)

    def resolve(self, tick):
        mail = [[m.tick, m.sender, m.payload] for m in tick.inbox]
        self.log.append([mail, list(tick.decisions.items()), list(tick.failures)])
        self.act("resolve", tick)

    def outcome(self, agents):
        return {"log": self.log, "agents": list(agents.items())}


def founders(named, crowd):
    return [f"n{i}" for i in range(named)] + [f"c-{i}" for i in range(crowd)]


@scenario
def chatter(script: int, named: int, crowd: int):
    names = founders(named, crowd)
    agents = [
        {name: Chatter(script, name) for name in names[:named]},
        Crowd("c", crowd, lambda i: Chatter(script, f"c-{i}")),
    ]
    return World(Host(script, names), agents, ticks=TICKS, private={"den": names[::2]})


def by_the_rules(script, named, crowd):
    """The same world as one plain loop, which shares no code with the runtime."""
    everyone = founders(named, crowd)
    den, alive, log, dropped = everyone[::2], list(everyone), [], 0
    topics = {name: set(topics_of(script, name)) for name in everyone} | {"arbiter": {"b"}}
    boxes, read = {name: [] for name in topics}, {name: [] for name in everyone}

    def deliver(tick, sender, sends):
        nonlocal dropped
        for number, to in enumerate(sends):
            receivers = [to]
            if to in TOPICS:
                heard = {to, "*", to[:2] + "*"}
                receivers = [n for n in [*alive, "arbiter"] if n != sender and topics[n] & heard]
                receivers = [n for n in receivers if to != "den" or n in den]
            for name in receivers:
                if name in boxes:
                    boxes[name].append([tick, sender, number])
                else:
                    dropped += 1

    def hook(name, tick):
        nonlocal dropped
        spawns, removals, sends, woken = arbiter_plan(script, name, tick, everyone, alive)
        for new in spawns:
            everyone.append(new), alive.append(new)
            topics[new], boxes[new], read[new] = set(topics_of(script, new)), [], []
        for old in removals:
            alive.remove(old)
            dropped += len(boxes.pop(old))
        deliver(tick, "arbiter", sends)
        return woken

    for tick in range(TICKS):
        woken = hook("open", tick)
        acting = [name for name in alive if woken is None or name in woken]
        plans = {name: plan(script, name, tick, everyone) for name in acting}
        for name in acting:
            read[name].append([tick, boxes[name]])
            boxes[name] = []
        for name, (sends, _, _, raises) in plans.items():
            deliver(tick, name, [] if raises else sends)
        decisions = [[name, len(p[0])] for name, p in plans.items() if p[0] and not p[3]]
        log.append([boxes["arbiter"], decisions, [name for name, p in plans.items() if p[3]]])
        boxes["arbiter"] = []
        hook("resolve", tick)
        for name, (_, changes, _, _) in plans.items():
            for pattern, on in changes:
                (topics[name].add if on else topics[name].discard)(pattern)
    return {"log": log, "agents": [[name, read[name]] for name in alive]}, dropped


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 10**6), st.integers(0, 5), st.integers(0, 7), st.integers(2, 6))
def test_random_worlds_lose_double_and_reorder_nothing(script, named, crowd, hosts):
    params = {"script": script, "named": named, "crowd": crowd}
    one, many = (run(chatter, params, engine="inline", hosts=n) for n in (1, hosts))

    assert one.error is None
    assert (one.outcome, one.validity.dropped) == by_the_rules(script, named, crowd)
    assert (many.digest, many.validity) == (one.digest, one.validity)


def test_a_random_world_is_the_same_on_ray():
    params = {"script": 5, "named": 4, "crowd": 7}
    result = run(chatter, params, hosts=3)

    assert (result.outcome, result.validity.dropped) == by_the_rules(**params)
    assert result.digest == run(chatter, params, engine="inline").digest


@pytest.mark.parametrize(
    ("agents", "checksum"), [(20, "97280:63:64:73"), (1000, "743235:3348:3301:3351")]
)
def test_gossip_gives_the_reference_checksums(agents, checksum):
    assert run("gossip", {"agents": agents}, engine="inline").outcome == {"checksum": checksum}


def test_gossip_has_one_digest_inline_and_on_one_two_and_three_hosts():
    # Enough agents for several blocks, and for mail to go through the object store.
    placements = [{"engine": "inline"}, {"hosts": 1}, {"hosts": 2}, {"hosts": 3}]
    results = [run("gossip", {"agents": 20_000}, ticks=3, **where) for where in placements]

    assert [result.status for result in results] == ["finished"] * 4
    assert len({result.digest for result in results}) == 1


def test_the_digest_of_a_world_never_changes():
    assert run("gossip", {"agents": 20}, engine="inline").digest.startswith("4013c30c")


class Caller(Agent):
    """Several blocks of agents send direct mail, and one of them publishes too."""

    topics = ("all",)

    def __init__(self, index):
        self.index = index

    def step(self, turn):
        senders = [int(message.sender[2:]) for message in turn.inbox]
        turn.send(f"c-{self.index * 7 % 100 * 90}", 0)
        if self.index == 4500:
            turn.publish("all", 0)
        self.heard = len(senders) if senders == sorted(senders) else "out of order"

    def outcome(self):
        return self.heard


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_large_worlds_mail_keeps_its_order(hosts):
    @scenario
    def large():
        return World(Arbiter(), Crowd("c", 9000, Caller), ticks=2)

    heard = run(large, engine="inline", hosts=hosts).outcome

    assert heard == {f"c-{i}": 90 * (i % 90 == 0) + (i != 4500) for i in range(9000)}


SCRIPT = """
from dataclasses import dataclass
from hubbub import Agent, Arbiter, World, run, scenario

@dataclass
class Job:
    pass

class Picky(Agent):
    def on_task(self, message, turn):
        raise ValueError(f"{self} will not do a {type(message.payload)}")

class Boss(Arbiter):
    def open(self, tick):
        tick.send("picky", Job())

@scenario
def shop():
    return World(Boss(), {"picky": Picky()})

if __name__ == "__main__":
    print(run(shop, engine="inline").digest)
"""


def test_the_name_that_a_scenario_is_imported_under_stays_out_of_the_digest():
    for name in ("one_shop.py", "other_shop.py"):
        Path(name).write_text(SCRIPT)
    as_script = subprocess.check_output([sys.executable, "one_shop.py"], text=True).strip()

    assert run("other_shop.py", engine="inline").digest == as_script
