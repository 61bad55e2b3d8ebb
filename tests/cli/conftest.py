from pathlib import Path

import pytest

WORLD = """
import os, subprocess, time
from hubbub import Agent, Arbiter, World, scenario, tool

@tool(effect="destructive")
def shred(name: str) -> str:
    open("shredded", "a").write(name)
    return "done"

class Actor(Agent):
    def __init__(self, does):
        self.does = does

    async def step(self, turn):
        if self.does == "raise":
            raise ValueError("no [red]luck\\x1b[2J")
        if self.does == "print":
            print("from Python")
            os.write(1, b"from C\\n")
            subprocess.run(["echo", "from a child"])
        if self.does == "hang" and turn.tick == 1 and not os.path.exists("hung"):
            open("hung", "w").close()
            time.sleep(200)
        if self.does == "shred" and turn.tick == 0:
            await turn.call(shred, name=turn.name)
        if self.does == "ask":
            return await turn.ask("How many?", int)
        if self.does == "talk":
            turn.send("ann", "[bold]hi[/]\\x1b]0;title\\x07\\nTick 9")
        return turn.rng.randint(0, 99)

class Adder(Arbiter):
    total = 0

    def resolve(self, tick):
        self.total += sum(tick.decisions.values())
        tick.record(total=self.total)

    def outcome(self, agents):
        return {"total": self.total}

def windfall(arbiter, tick):
    arbiter.total += 1000

@scenario
def world(bob: str = "count", ann: str = "count", length: int = 3) -> World:
    return World(Adder(), {"ann": Actor(ann), "bob": Actor(bob)}, ticks=length)
"""


@pytest.fixture(autouse=True)
def world(in_an_empty_folder, monkeypatch):
    """world.py is in the folder, and runs are inline unless a test says otherwise."""
    monkeypatch.setenv("HUBBUB_ENGINE", "inline")
    Path("world.py").write_text(WORLD)
    return Path("world.py")
