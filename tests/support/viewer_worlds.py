"""Folders for the viewer's tests: every kind of entry, with text that looks like an attack."""

import asyncio
import json
import re
from pathlib import Path
from random import Random

import networkx
import numpy as np
from pydantic import BaseModel

from hubbub import Agent, Arbiter, ArrayCrowd, Population, World, run, scenario, tool
from hubbub.documents import process_documents
from hubbub.models.images import plain_image
from hubbub.models.protocol import Reply, Tokens
from hubbub.testing import ScriptedModel
from hubbub.worlds import Grid, Network, Plane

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
def toss(bonus: int = 0, note: str = "", times: int = 1, *, rng: Random) -> World:
    return World(Toss(bonus * times + 4 * rng.random()), {"only": Plodder()}, ticks=2)


def read_invoices(folder, count=3, **options):
    """The second invoice gets a total whose quote is not in it, and one file is empty.

    A fourth invoice gets no values.
    """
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
        if n == 3:
            return {"supplier": None, "total": None}
        return {
            "supplier": {"value": f"Supplier {n}", "quote": f"from Supplier {n}", "page": 1},
            "total": {"value": 100 + n, "quote": quote, "page": 1},
        }

    class Invoice(BaseModel):
        supplier: str
        total: int

    out, options = Path(folder) / "out", {"model": ScriptedModel(answer)} | options
    process_documents(inputs, schema=Invoice, out=out, engine="inline", **options)
    return out


class Ants(Population):
    def step(self, turn):
        turn.record(load=turn.index % 3)
        return turn.index + 100 * turn.tick


class Queen(Agent):
    async def step(self, turn):
        return await turn.ask("Where next?", offline="east")


class Colony(Arbiter):
    """Each tick, ant i stands at (i % 10, i // 10) moved one cell to the right."""

    def __init__(self, ants):
        self.grid, self.plane, self.net = Grid(12, 8, wrap=True), Plane(4, 2), Network()
        index = np.arange(ants.count)
        self.home = np.column_stack([index % 10, index // 10])
        self.grid.add(ants, at=self.home)
        self.grid.add(["queen"], at=[(0, 7)])
        self.plane.add(["queen", "ant-3"], at=[(1.0, 0.5), (3.0, 1.5)])
        self.net.add([f"ant-{i}" for i in range(6)], networkx.path_graph(6))

    def resolve(self, tick):
        castes = ["worker"] * len(self.home) + [HOSTILE]
        tick.picture(self.grid, colour=castes, cells=np.arange(96).reshape(8, 12))
        if tick.number != 1:
            tick.picture(self.plane, name="field", colour=[0.25, 0.5 + tick.number])
        tick.picture(self.net, name="trails")
        tick.record(soil=[[tick.number, 7] * 5] * 10, price=1000.45, purity=0.99995, third=1 / 3)
        self.net.link("ant-0", f"ant-{2 + tick.number}")
        for name in reversed(self.grid.names()[:-1]):
            x, y = self.grid.position(name)
            self.grid.move(name, (x + 1, y), rng=tick.rng)


@scenario
def colony() -> World:
    ants = ArrayCrowd("ant", 60, lambda index: Ants())
    return World(Colony(ants), [ants, {"queen": Queen()}], ticks=3)


class Looker(Agent):
    model = ["cheap", "dear"]

    async def step(self, turn):
        return await turn.ask("How many coins?", Bid, images=[plain_image("teal")])


@scenario
def looking() -> World:
    return World(Arbiter(), {"looker": Looker()}, ticks=1)


def run_looking(out):
    """The cheap model never gives a valid answer, so the ask goes up its ladder."""
    cheap, dear = ScriptedModel(lambda _: "no idea"), ScriptedModel(lambda _: Bid(coins=3))
    return run(
        looking, model=cheap, models={"cheap": cheap, "dear": dear}, engine="inline", out=out
    )


class Chatter(Agent):
    def step(self, turn):
        turn.publish("hall", f"{turn.name} says {turn.tick}")
        return turn.tick


OFFICES = ["north_1_of_the_firm", "north_2_of_the_firm", "south_1_of_the_firm"]


@scenario
def office(ticks: int = 40) -> World:
    """Names that differ only in their middles, and six entries in each tick."""
    names = [f"customer_service_representative_{it}" for it in OFFICES]
    return World(Arbiter(), {name: Chatter() for name in names}, ticks=ticks)


class Asker(Agent):
    async def step(self, turn):
        for number in range(70):
            turn.publish("hall", number)
        return await turn.ask(f"Tick {turn.tick}?", context=None)


@scenario
def errands() -> World:
    return World(Arbiter(), {"asker": Asker()}, ticks=12)
