"""Villagers with memories meet in pairs, and news of a party spreads among them."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from hubbub import Agent, Arbiter, Tick, Turn, World, scenario
from hubbub.memory import Item, Memory, as_lines

NAMES = ("Ada", "Bo", "Cai", "Dara", "Eli", "Femi", "Greta", "Hugo", "Ines", "Jun", "Kofi", "Lena")
TRADES = ("baker", "smith", "teacher", "farmer", "nurse", "weaver", "miller")
NEWS = "Ada is giving a party at the mill on Saturday."
DAWN = datetime(2030, 6, 3, 8)


class Resident(Agent):
    """Played by the model. Without one, it passes on one of the things that it recalls."""

    def __init__(self, name: str, trade: str, memory: Memory, reflect_after: float) -> None:
        self.system = f"You are {name}, a village's {trade}. Speak in one or two short sentences."
        self.memory, self.reflect_after = memory, reflect_after

    async def step(self, turn: Turn[str]) -> None:
        for message in turn.inbox:
            await self.memory.add(turn, message.payload, importance=9)
        await self.memory.reflect(turn, after=self.reflect_after, offline=self.conclude)
        turn.record(knows=self.outcome(), memories=len(self.memory))

    async def on_meeting(self, turn: Turn[str]) -> str:
        [other] = [name for name in turn.meeting.members if name != turn.name]
        found = await self.memory.recall(turn, f"{other}, news and plans", k=4)
        said = "\n".join(f"{line.sender}: {line.payload!r}" for line in turn.meeting)
        prompt = (
            f"It is {turn.view}, and you meet {other}. You remember:\n{as_lines(found)}\n\n"
            f"{said or 'Nobody has spoken yet.'}\n\nWhat do you say?"
        )
        return await turn.ask(prompt, context=None, offline=turn.rng.choice(found).text)

    async def after_meeting(self, turn: Turn[str]) -> None:
        known = {item.text for item in self.memory}
        for line in turn.meeting:
            if line.sender != turn.name and line.payload not in known:
                known.add(line.payload)
                rule = 9 if _is_news(line.payload) else 3
                importance = await self.memory.rate(turn, line.payload, offline=rule)
                await self.memory.add(turn, line.payload, importance=importance)
        turn.record(knows=self.outcome(), memories=len(self.memory))

    def conclude(self, items: list[Item]) -> list[str]:
        return ["I mean to go to the party."] * any(_is_news(item.text) for item in items)

    def outcome(self) -> bool:
        return any(_is_news(item.text) for item in self.memory)


class Village(Arbiter):
    def __init__(self, turns: int) -> None:
        self.turns, self.mentions = turns, 0

    def open(self, tick: Tick[str]) -> None:
        tick.time = now = DAWN + timedelta(days=tick.number // 4, hours=3 * (tick.number % 4))
        tick.show(f"{now.hour}:00 on day {tick.number // 4 + 1}")
        if tick.number == 0:
            tick.send("Ada", NEWS)
        strolling = tick.rng.sample(tick.agents, len(tick.agents))
        for pair in zip(strolling[::2], strolling[1::2], strict=False):
            tick.meet(pair, turns=self.turns)

    def resolve(self, tick: Tick[str]) -> None:
        mentions = sum(_is_news(line.payload) for meeting in tick.meetings for line in meeting)
        self.mentions += mentions
        tick.record(mentions=mentions)

    def outcome(self, agents: dict[str, Any]) -> dict[str, float]:
        return {"informed": sum(agents.values()) / len(agents), "mentions": self.mentions}


def _is_news(text: str) -> bool:
    return "party" in text.lower()


@scenario
def village(
    residents: Annotated[int, Field(ge=2, le=10_000, description="Ada knows of the party.")] = 12,
    rounds: Annotated[int, Field(ge=1, description="Ticks, four to a day.")] = 6,
    turns: Annotated[int, Field(ge=1, le=100, description="Lines in each meeting.")] = 4,
    reflect_after: Annotated[
        float, Field(ge=0, description="How much importance adds up before a reflection.")
    ] = 25,
    embeddings: Annotated[
        str | None, Field(description="Recall by meaning: local, or a provider's model.")
    ] = None,
) -> World:
    """Villagers with memories meet in pairs, and news of a party spreads."""
    agents = {}
    for index in range(residents):
        name = NAMES[index % len(NAMES)] + str(index // len(NAMES) + 1) * (index >= len(NAMES))
        trade = TRADES[index % len(TRADES)]
        past = [f"{name} works as a {trade}.", f"{name} has had a busy week."]
        memory = Memory(past, relevance=1, embeddings=embeddings)
        agents[name] = Resident(name, trade, memory, reflect_after)
    return World(Village(turns), agents, ticks=rounds)
