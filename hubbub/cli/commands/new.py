"""`hubbub new`."""

import keyword
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from hubbub.cli import common
from hubbub.errors import BadInput

_TEMPLATE = '''\
"""Fishers share a lake. Do they take more than grows back? Edit this into a world of your own."""

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, Tick, Turn, World, scenario


class Catch(BaseModel):
    """A fisher's decision for one month."""

    tons: int = Field(ge=0, le=100, description="What you take from the lake.")


class Fisher(Agent):
    system = "You fish for a living on a lake that you share. What is left doubles each month."

    async def step(self, turn: Turn) -> Catch:
        # A model answers if the run has one. Otherwise `offline` does.
        by_rule = Catch(tons=turn.rng.randint(5, 15))
        return await turn.ask(f"The lake holds {turn.view} tons.", Catch, offline=by_rule)


class Lake(Arbiter):
    accepts = Catch
    stock = 100
    caught = 0

    def open(self, tick: Tick) -> None:
        """Runs before the agents: show them the world."""
        tick.show(self.stock)

    def resolve(self, tick: Tick) -> None:
        """Runs after the agents: apply their decisions."""
        taken = min(self.stock, sum(catch.tons for catch in tick.decisions.values()))
        self.caught += taken
        self.stock = min(100, 2 * (self.stock - taken))
        tick.record(stock=self.stock)
        if self.stock == 0:
            tick.stop("the lake is empty")

    def outcome(self, agents: dict) -> dict:
        return {"stock": self.stock, "caught": self.caught}


@scenario
def FUNCTION(fishers: int = 5) -> World:
    """Fishers share a lake for a year."""
    return World(Lake(), {f"fisher-{i}": Fisher() for i in range(fishers)}, ticks=12)
'''
# The function cannot have a name that the file needs for something else.
_TAKEN = ("scenario", "range", "min", "sum", "int", "dict")


@common.command
def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The file to write.")] = "fishery",
    *,
    output: common.Output,
) -> None:
    """Write a short, working scenario for you to edit."""
    if Path(name).name.removesuffix(".py").strip(". ") == "" or name.endswith("/"):
        raise BadInput(f"{name!r} is not a file's name.", "Try: hubbub new market", "usage")
    path = Path(name.removesuffix(".py") + ".py").expanduser()
    if path.stem in (*sys.stdlib_module_names, "hubbub"):
        message = f"{path} would hide the module {path.stem} from scripts beside it."
        raise BadInput(message, f"Try: hubbub new my_{path.stem}", "usage")
    function = re.sub(r"[^a-z0-9]+", "_", path.stem.lower()).strip("_")
    if not function.isidentifier() or keyword.iskeyword(function) or function in _TAKEN:
        function = f"my_{function or 'world'}"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.replace("FUNCTION", function))
    except FileExistsError:
        raise BadInput(f"{path} already exists.", "Choose another name.", "file_exists") from None

    def show() -> None:
        file = shlex.quote(str(path))
        output.say(("Wrote ", "bold green"), f"{path}.")
        output.suggest(
            {
                f"hubbub run {file}": "play it by rules",
                f"hubbub sweep {file} --vary fishers=4,5,6 --seeds 10": "compare",
                f"hubbub run {file} --model claude-haiku-5-5 --budget-usd 1": "let Claude play",
            }
        )

    output.result({"path": str(path), "scenario": function}, show)
