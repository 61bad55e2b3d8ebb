"""A small world in which everything happens that a reader of a run may want to see."""

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, ToolError, World, scenario, tool
from hubbub.models.protocol import BackendError, Reply, Tokens, ToolCall
from hubbub.testing import ScriptedModel

HOSTILE = "=1+1 [red]\x1b]0;owned\x07\x1b[2J\nDecision\u2028 é"
PRICES = {"model": [1.0, 5.0]}


class Bid(BaseModel):
    coins: int = Field(ge=0, le=100)


@tool(effect="read")
def price(good: str) -> int:
    """What a good costs."""
    if good != "salt":
        raise LookupError(f"no {good} here")
    return 7


@tool(effect="destructive")
def burn(what: str) -> str:
    """Burn something."""
    return "ash"


class Trader(Agent):
    system = "You trade."
    topics = ["news.*"]
    tools = [price]

    async def step(self, turn):
        with turn.span("haggle", round=turn.tick, goods=["salt"]):
            bid = await turn.ask(f"Salt is {turn.view}. Bid.", Bid, offline=Bid(coins=1))
        turn.send("clerk", bid, kind="result", task_id="t1", metadata={"why": "greed"})
        return bid


class Clerk(Agent):
    def on_result(self, message, turn):
        if message.sender == "ada":
            turn.publish("news.gossip", HOSTILE)


class Drunk(Agent):
    def __init__(self, arson):
        self.arson = arson

    async def step(self, turn):
        if turn.tick == 1 and self.arson:
            await turn.call(burn, what="stall")
        try:
            await turn.call(price, good="gin")
        except ToolError:
            if turn.tick == 1:
                raise ValueError(HOSTILE) from None


class Floor(Arbiter):
    def __init__(self, rise):
        self.rise, self.taken = rise, 0

    def open(self, tick):
        tick.phase = "night" if tick.number % 2 else "day"
        tick.show(10 + (self.rise if tick.number > 1 else 0))

    def resolve(self, tick):
        if tick.number == 0:
            tick.reject("bob", "too low")
        self.taken += sum(bid.coins for bid in tick.decisions.values())
        tick.record(taken=self.taken, rise=self.rise * (tick.number > 1))

    def outcome(self, agents):
        return {"taken": self.taken}


@scenario
def market(rise: int = 0, arson: bool = False):
    agents = {"ada": Trader(), "bob": Trader(), "clerk": Clerk(), "drunk": Drunk(arson)}
    return World(Floor(rise), agents, ticks=3)


def traders():
    """At first Ada looks up a price, and Bob is refused once and then bids too much."""

    def reply(text="", used=100, **more):
        return Reply(text, tokens=Tokens(used, 10), **more)

    asking = reply(used=1000, tool_calls=(ToolCall("c1", "price", {"good": "salt"}),))
    ada = [asking, reply('{"coins": 9}', thinking="Seven, so nine."), *[reply('{"coins": 8}')] * 2]
    busy = BackendError("overloaded", "Busy.", tokens=Tokens())
    bob = [busy, reply('{"coins": 500}'), *[reply('{"coins": 2}')] * 3]
    return ScriptedModel({"ada": ada, "bob": bob})
