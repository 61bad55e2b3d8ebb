"""A world that has every kind of state a recovery must bring back, and traps to spring in it.

A file `traps/WHO-TICK` names what that hook does before its work. A trap whose text ends in
" once" is removed as it springs. With a folder `traps/pids`, each hook leaves its process id there.
"""

import asyncio
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, World, scenario, tool


class Bid(BaseModel):
    coins: int = Field(ge=0, le=99)


@dataclass
class Rumour:
    about: str
    prices: tuple[int, ...]


@tool(effect="read")
def weigh(coins: int) -> int:
    """Grams of silver."""
    return 3 * coins


def trap(traps, who, tick):
    """Springs a trap that blocks, or returns one that is for an async hook."""
    if not traps:
        return None
    if Path(traps, "pids").is_dir():
        Path(traps, "pids", f"{who}.{os.getpid()}").touch()
    path = Path(traps, f"{who}-{tick}")
    if not path.exists():
        return None
    action, _, once = path.read_text().partition(" ")
    if once:
        path.unlink()
    Path(traps, "sprung").write_text(str(os.getpid()))
    if action == "die":
        os.kill(os.getpid(), 9)
    elif action == "block":
        time.sleep(600)
    elif action == "swallow":
        try:
            time.sleep(600)
        except BaseException:
            return "swallowed"
    elif action == "hold":
        while path.exists():
            time.sleep(0.02)
    return action


class Trader(Agent):
    system = "You trade in a bazaar."
    topics = ["rumours"]

    def __init__(self, traps, neighbour):
        self.traps, self.neighbour, self.heard = traps, neighbour, []

    async def step(self, turn):
        await asyncio.sleep(0)
        if trap(self.traps, turn.name, turn.tick) == "wait":
            await asyncio.sleep(600)
        self.heard = [*self.heard[-3:], *(m.payload.prices[0] for m in turn.inbox)]
        prompt = f"{turn.name}, day {turn.tick}: the price is {turn.view}, after {self.heard}."
        bid = await turn.ask(prompt, Bid, offline=Bid(coins=sum(self.heard) % 100))
        if turn.tick % 4 == 0:
            turn.forget()
        if turn.tick % 3 == 1:
            (turn.subscribe if turn.tick % 2 == 0 else turn.unsubscribe)("rumours")
        grams = await turn.call(weigh, coins=bid.coins) if turn.tick % 5 == 0 else 0
        turn.send(self.neighbour, Rumour(turn.name, (bid.coins + grams, turn.tick)))
        turn.publish("rumours", Rumour("all", (turn.rng.randrange(100),)))
        return bid

    def outcome(self):
        return self.heard


class Porter(Agent):
    """Its step is not async. It sleeps on two days in three, so its mail waits."""

    topics = ["rumours"]
    keep_last = 5

    def __init__(self, traps, locked):
        self.traps, self.load = traps, 0
        self.lock = threading.Lock() if locked else None

    def step(self, turn):
        sprung = trap(self.traps, turn.name, turn.tick)
        self.load += sum(message.payload.prices[0] for message in turn.inbox)
        return Bid(coins=0 if sprung == "swallowed" else 1 + self.load % 99)


class Market(Arbiter):
    accepts = Bid
    price = 50

    def __init__(self, traps):
        self.traps = traps

    def open(self, tick):
        trap(self.traps, "arbiter", tick.number)
        tick.show(self.price)
        tick.wake(name for name in tick.agents if name != "porter" or tick.number % 3 == 0)

    def resolve(self, tick):
        self.price = (self.price + sum(bid.coins for bid in tick.decisions.values())) % 101
        tick.record(price=self.price)
        if tick.number % 4 == 1:
            tick.spawn(f"guest-{tick.number}", Trader(self.traps, "ada"))
        if tick.number % 4 == 0 and tick.number:
            tick.remove(f"guest-{tick.number - 3}")

    def outcome(self, agents):
        return {"price": self.price, "heard": agents["ada"]}


@scenario
def bazaar(days: int = 10, traps: str = "", locked: bool = False) -> World:
    names = ["ada", "bo", "cy"]
    agents = {name: Trader(traps, names[place - 1]) for place, name in enumerate(names)}
    return World(Market(traps), agents | {"porter": Porter(traps, locked)}, ticks=days)
