"""One world written twice: with an object for each agent, and as an array crowd.

Its agents send, publish, reply, subscribe, sleep, are shown views, are born and are removed, among
ordinary agents. Whatever one of them reads goes into its `value`, in the order of reading.
"""

from dataclasses import dataclass

import numpy as np

from hubbub import Agent, Arbiter, ArrayCrowd, Crowd, Population, World, scenario

MOD = 10_007


@dataclass
class Coin:
    worth: int
    face: str


def face(value):
    return np.where(value % 2, "heads", "tails")


class Ant(Agent):
    topics = ["news"]

    def __init__(self, index, value):
        self.index, self.value = index, value

    def step(self, turn):
        coins = [it for it in turn.inbox if isinstance(it.payload, Coin)]
        gain = sum(it.payload.worth * (1 + (it.payload.face == "heads")) for it in coins)
        self.value = (self.value + gain + len(turn.inbox) + turn.view.get("gift", 0)) % MOD
        value, size = self.value, turn.view["size"]
        turn.send(f"ant-{value % size}", Coin(value, str(face(value))))
        if value % 3 == 0:
            turn.send("queen", Coin(value, "heads"))
        if value % 7 == 0:
            turn.publish("gossip", Coin(1, "tails"))
        for message in turn.inbox:
            if message.kind == "task" and message.payload == "ping":
                turn.reply(message, value)
        (turn.subscribe if value % 4 == 0 else turn.unsubscribe)("gos*")
        turn.record(value=value)
        return None if value % 5 == 0 else value

    def outcome(self):
        return self.value


class Ants(Population):
    topics = ["news"]

    def __init__(self, value):
        self.value = value

    def step(self, turn):
        coins = turn.inbox.of(Coin)
        gain = coins.sum("worth") + coins.where(coins["face"] == "heads").sum("worth")
        gift = turn.views.last("gift", default=0)
        self.value = value = (self.value + gain + turn.inbox.count() + gift) % MOD
        turn.send(value % turn.view["size"], Coin(value, face(value)))
        turn.send("queen", Coin(value, "heads"), where=value % 3 == 0)
        turn.publish("gossip", Coin(1, "tails"), where=value % 7 == 0)
        pings = turn.inbox.of(str, kind="task")
        turn.reply(pings, value[pings.row])
        turn.subscribe("gos*", where=value % 4 == 0)
        turn.unsubscribe("gos*", where=value % 4 != 0)
        turn.record(value=value)
        turn.decide(value, where=value % 5 != 0)

    def outcome(self):
        return self.value


class Queen(Agent):
    topics = ["gossip"]
    heard = 0

    def step(self, turn):
        for it in turn.inbox:
            worth = it.payload.worth if isinstance(it.payload, Coin) else it.payload
            self.heard = (self.heard * 31 + worth + len(it.id + str(it.reply_to))) % MOD
        size = turn.view["size"]
        turn.send(f"ant-{self.heard % size}", Coin(self.heard, "heads"))
        turn.send(f"ant-{(self.heard + 1) % size}", "ping", task_id="roll-call")

    def outcome(self):
        return self.heard


class Nest(Arbiter):
    accepts = int

    def __init__(self, size, arrays):
        self.size, self.arrays, self.alive, self.total = size, arrays, list(range(size)), 0

    def open(self, tick):
        view, lucky = {"size": self.size}, self.alive[tick.number % 3 :: 4]
        awake = [i for i in self.alive if (i + self.total) % 3]
        tick.show(view)
        tick.show(view | {"gift": 5}, to=f"ant-{self.alive[1]}")
        lucky = [i for i in lucky if i != self.alive[1]]
        if self.arrays:
            ants = tick.crowd("ant")
            ants.show(view | {"gift": np.array(lucky)}, to=lucky)
            ants.send(lucky, Coin(np.array(lucky), "tails"))
        for i in () if self.arrays else lucky:
            tick.show(view | {"gift": i}, to=f"ant-{i}")
            tick.send(f"ant-{i}", Coin(i, "tails"))
        tick.publish("news", Coin(tick.number, "heads"))
        if tick.number % 3:
            tick.wake(["queen", f"ant-{awake[0]}"])
            ants.wake(awake[1:]) if self.arrays else tick.wake(f"ant-{i}" for i in awake[1:])

    def resolve(self, tick):
        decided = dict((tick.crowd("ant").decisions if self.arrays else tick.decisions).items())
        self.total += sum(decided.values())
        tick.reject(next(iter(decided)), "Not you.")
        born, dead = range(self.size, self.size + 3), self.alive.pop(self.total % len(self.alive))
        if self.arrays:
            tick.crowd("ant").spawn(len(born), lambda index: Ants(index * 2))
            tick.crowd("ant").remove([dead])
        else:
            for i in born:
                tick.spawn(f"ant-{i}", Ant(i, i * 2))
            tick.remove(f"ant-{dead}")
        self.alive += born
        self.size += len(born)
        tick.record(total=self.total)

    def outcome(self, agents):
        ants = dict(agents.pop("ant").items()) if self.arrays else {}
        return agents | ants


@scenario
def nest(arrays: bool = True, size: int = 20, block_rows: int = 8, ticks: int = 8) -> World:
    ants = Crowd("ant", size, lambda index: Ant(index, index))
    if arrays:
        ants = ArrayCrowd("ant", size, Ants, block_rows=block_rows)
    return World(Nest(size, arrays), [{"queen": Queen()}, ants], ticks=ticks)
