"""A small scenario in a file of its own, for sweeps to run and tests to edit."""

from pathlib import Path

SOURCE = """
from hubbub import Agent, Arbiter, World, scenario


class Bettor(Agent):
    async def step(self, turn):
        return await turn.ask(f"The pot is {turn.view}. Bet?", choices=[1, 2, 3], offline=1)


class Table(Arbiter):
    def __init__(self, bonus, breaks):
        self.pot, self.bonus, self.breaks = 0, bonus, breaks

    def open(self, tick):
        tick.show(self.pot)

    def resolve(self, tick):
        luck = tick.rng.randrange(10)
        if luck < self.breaks and tick.number == 1:
            raise ValueError("the table broke")
        self.pot += luck + self.bonus + sum(tick.decisions.values())
        tick.record(pot=self.pot)

    def outcome(self, agents):
        extras = {"even": self.pot % 2 == 0, "half": self.pot / 2 if self.pot % 2 else None}
        return {"pot": self.pot, "extras": extras, "word": "done"}


@scenario
def coins(bonus: int = 0, breaks: int = 0, tags: list[str] = [], title: str = "") -> World:
    return World(Table(bonus, breaks), {"ada": Bettor(), "bo": Bettor()}, ticks=3)


def windfall(arbiter, tick):
    arbiter.pot += 100
"""


def write_coins(old="", new=""):
    assert old in SOURCE
    Path("coins.py").write_text(SOURCE.replace(old, new) if old else SOURCE)
    return "coins.py"
