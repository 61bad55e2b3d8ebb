"""Folders for the viewer's tests: every kind of entry, with text that looks like an attack."""

import asyncio
import json
import re
from pathlib import Path
from random import Random

from pydantic import BaseModel

from hubbub import Agent, Arbiter, World, run, scenario, tool
from hubbub.documents import process_documents
from hubbub.models.protocol import Reply, Tokens
from hubbub.testing import ScriptedModel

HOSTILE = (
    "</script><script>window.pwned=1</script><!--<img src=x onerror=window.pwned=1>"
    "<a href=javascript:window.pwned=1>&amp; $& \\1"
)
ODD_NAME = "<b>eve</b>:1/#&agent=ada"
HUGE = 2**63 + 1


class Bid(BaseModel):
    coins: int


@tool(effect="read")
def appraise(lot: int) -> int:
    """Says what a lot is worth."""
    return 10 + lot


class Bidder(Agent):
    system = "You bid at an auction."
    topics = ["floor"]

    async def step(self, turn):
        with turn.span("thinking it over"):
            worth = await turn.call(appraise, lot=turn.tick)
        bid = await turn.ask(f"Lot {turn.tick} is worth {worth}. {turn.transcript()}", Bid)
        turn.send("bo", f"psst {turn.tick}")
        return bid


class Listener(Agent):
    def step(self, turn):
        if turn.tick == 2:
            raise ValueError(HOSTILE)
        for message in turn.inbox:
            if message.sender == "ada":
                turn.reply(message, {"heard": message.payload, "serial": HUGE})
        return Bid(coins=999 if turn.tick == 1 else 1)


class Heckler(Agent):
    async def step(self, turn):
        turn.publish("floor", {HOSTILE: HOSTILE, "style": "\0" + "1"}, metadata={"by": HOSTILE})
        return await turn.ask(HOSTILE)


class Auction(Arbiter):
    def open(self, tick):
        tick.phase = HOSTILE if tick.number == 3 else "bidding"
        tick.show({"lot": tick.number})
        tick.show({"lot": tick.number, "tip": "for ada alone"}, to="ada")

    def resolve(self, tick):
        if tick.number == 1:
            tick.reject("bo", "too dear")
            tick.spawn("late", Agent())
        if tick.number == 3:
            tick.remove("late")
        if tick.number == 4:
            tick.stop("sold out")
        number = tick.number
        tick.record(price=10 * number, purse={"ada": number, HOSTILE: 2}, **{HOSTILE: HOSTILE})

    def outcome(self, agents):
        return {"sold": 5, HOSTILE: HOSTILE}


@scenario
def auction(note: str = HOSTILE) -> World:
    return World(Auction(), {"ada": Bidder(), "bo": Listener(), ODD_NAME: Heckler()})


def run_auction(out, gate=None, **options):
    """With a `gate`, ada's model does not answer in tick 2 until that event is set."""

    async def answer(request):
        while gate and "Lot 2 " in request.prompt and not gate.is_set():
            await asyncio.sleep(0.02)
        said = json.dumps({"coins": 7}) if request.schema else HOSTILE
        return Reply(said, tokens=Tokens(input=100, output=10))

    return run(auction, model=ScriptedModel(answer), engine="inline", out=out, **options)


class Ticker(Arbiter):
    def resolve(self, tick):
        tick.record(count=tick.number, spike=1000 if tick.number == 777 else 0)
        if tick.number == 1234:
            tick.reject("only", "a needle")


class Plodder(Agent):
    def step(self, turn):
        return turn.tick


@scenario
def long_day(ticks: int = 3000) -> World:
    return World(Ticker(), {"only": Plodder()}, ticks=ticks)


class Toss(Arbiter):
    def __init__(self, score):
        self.score = score

    def outcome(self, agents):
        return {"score": self.score, "won": self.score > 3, HOSTILE: 1.5}


@scenario
def toss(bonus: int = 0, note: str = "", *, rng: Random) -> World:
    return World(Toss(bonus + 4 * rng.random()), {"only": Plodder()}, ticks=2)


def read_invoices(folder, count=3):
    """The second invoice gets a total whose quote is not in it, and one file is empty."""
    inputs = Path(folder) / "in"
    inputs.mkdir(parents=True)
    for n in range(count):
        (inputs / f"invoice-{n}.txt").write_text(
            f"Invoice from Supplier {n}. Our terms are thirty days.\n"
            f"The total is {100 + n} euros, tax included. {HOSTILE}\n"
        )
    (inputs / "<img src=x onerror=window.pwned=1>.txt").write_text("")

    def answer(request):
        if "point_1" in request.schema["properties"]:
            return {f"point_{i}": HOSTILE if i < 4 else None for i in range(1, 6)}
        n = int(re.search(r"Supplier (\d+)", request.prompt)[1])
        quote = "a sum that it never names" if n == 1 else f"The total is {100 + n} euros"
        return {
            "supplier": {"value": f"Supplier {n}", "quote": f"from Supplier {n}", "page": 1},
            "total": {"value": 100 + n, "quote": quote, "page": 1},
        }

    class Invoice(BaseModel):
        supplier: str
        total: int

    out, model = Path(folder) / "out", ScriptedModel(answer)
    process_documents(inputs, schema=Invoice, out=out, model=model, engine="inline")
    return out
