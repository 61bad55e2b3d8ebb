"""Writes worlds as a hurried researcher would, from a seed.

Each habit adds a few lines to one template. A habit that cannot give one result names the `cause`
that Hubbub's refusal must mention.
"""

import random
import textwrap
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Habit:
    """A `step` adds to `n`, and a `resolve` to `self.total`."""

    top: str = ""
    set_up: str = ""
    agent: str = ""
    step: str = ""
    arbiter: str = ""
    resolve: str = ""
    cause: str | None = None


HABITS = {
    "a set of cells": Habit(
        arbiter="self.free = {(x, y) for x in range(12) for y in range(9)}",
        resolve="""
            self.free.update((100 + tick.number, y) for y in range(21))
            for _ in range(20):
                cell = tick.rng.choice(list(self.free))
                self.free.remove(cell)
                self.free.add((cell[1] + tick.number, self.total % 50))
            self.total += sum(self.free.pop())""",
    ),
    "a set of names in a prompt": Habit(
        agent="self.alive = {'ada', 'bo', 'cy', 'di', 'ed', 'flo'}",
        step="""
            self.alive ^= {f'guest-{n % 7}'}
            n += len(await turn.ask(' '.join(self.alive))) + len(next(iter(self.alive)))""",
    ),
    "a set written in a step": Habit(
        step="n += ord(turn.rng.choice(list({'ada', 'bo', 'cy', 'di', 'ed', 'flo', 'gus'}))[0])"
    ),
    "a class attribute from a parameter": Habit(
        top="class Config:\n    tax = 0", set_up="Config.tax = tax", step="n += Config.tax"
    ),
    "a global table filled by set-up": Habit(
        top="RATES = []", set_up="RATES.append(tax)", step="n += sum(RATES)"
    ),
    "the arbiter's counter on a class": Habit(
        top="""
            class Order:
                count = 0
                def __init__(self):
                    Order.count += 1
                    self.id = Order.count""",
        resolve="self.total += Order().id",
    ),
    "a constant object": Habit(
        top="class Phase: pass\nOPEN = Phase()",
        arbiter="self.state = None",
        resolve="self.total += self.state is OPEN\nself.state = OPEN",
    ),
    "a view of an array": Habit(
        top="import numpy",
        arbiter="self.grid, self.row = numpy.zeros((3, 4), int), None",
        resolve="""
            self.row = self.grid[:, 1] if self.row is None else self.row
            self.row += 1
            self.total += int(self.grid.sum())""",
    ),
    "a view of a dict": Habit(
        arbiter="self.book, self.pages = {}, None",
        resolve="""
            self.pages = self.book.keys() if self.pages is None else self.pages
            self.book[tick.number] = 1
            self.total += len(self.pages)""",
    ),
    "a notebook with a lock": Habit(
        top="""
            class Notebook:
                def __init__(self):
                    self.lock, self.lines = threading.Lock(), []""",
        set_up="shared['notebook'] = Notebook()",
        agent="self.notebook = shared['notebook']",
        step="self.notebook.lines.append(n)\nn += len(self.notebook.lines)",
    ),
    "a bound method": Habit(
        set_up="shared['draw'] = rng.random",
        agent="self.draw = shared['draw']",
        step="n += int(100 * self.draw())",
    ),
    "threads before asks": Habit(
        step="""
            async def ponder(k):
                await asyncio.to_thread(time.sleep, random.random() / 300)
                return len(await turn.ask(f'Point {k}?'))
            n += sum(await asyncio.gather(*map(ponder, range(3))))"""
    ),
    "as_completed": Habit(
        step="""
            for first in asyncio.as_completed([turn.ask('?' * k) for k in (1, 2, 3)]):
                n = 3 * n + len(await first)"""
    ),
    "a data file": Habit(
        top="WAGE = int(Path(__file__).with_name('wage.txt').read_text())", step="n += WAGE"
    ),
    "a write tool": Habit(
        top="""
            def paid(entry: str) -> bool | None:
                return entry in Path('ledger').read_text().splitlines() or None

            @tool(effect='write', lookup=paid)
            def pay(entry: str) -> bool:
                with open('ledger', 'a') as ledger:
                    ledger.write(entry + '\\n')
                time.sleep(0.002)
                return True""",
        step="n += await turn.call(pay, entry=f'{self.purse} {turn.name} {turn.tick}')",
    ),
    "a global that agents change": Habit(
        top="BOARD = []", step="BOARD.append(n)\nn += len(BOARD)", cause="BOARD"
    ),
    "a class attribute that agents change": Habit(
        top="class Stock:\n    left = 99",
        step="Stock.left -= turn.tick > 1\nn += Stock.left",
        cause="Stock.left",
    ),
    "a shared connection": Habit(
        top="import sqlite3",
        set_up="shared['db'] = sqlite3.connect(':memory:')",
        agent="self.db = shared['db']",
        cause="`db`",
    ),
}

TEMPLATE = """
import asyncio, os, random, threading, time
from pathlib import Path
from hubbub import *

{top}

def spring(who, tick):
    trap = Path(f"trap-{{who}}-{{tick}}")
    if trap.exists():
        trap.unlink()
        os.kill(os.getpid(), 9)

class Worker(Agent):
    def __init__(self, shared, purse):
        self.purse = purse
{agent}

    async def step(self, turn):
        spring(turn.name, turn.tick)
        n = turn.view + len(await turn.ask(f"{{turn.name}} sees {{turn.view}}."))
{step}
        turn.forget() if turn.tick % 3 == 0 else None
        return n % 1000

class Town(Arbiter):
    total = 0

    def __init__(self):
        pass
{arbiter}

    def open(self, tick):
        spring("arbiter", tick.number)
        tick.show(self.total % 1000)

    def resolve(self, tick):
        assert not tick.failures, tick.failures
        self.total += sum(tick.decisions.values())
{resolve}

    def outcome(self, agents):
        return self.total

@scenario
def town(rng, tax: int = 1, days: int = 8):
    shared, purse = {{}}, f"{{tax}}-{{rng.random()}}"
{set_up}
    return World(Town(), {{name: Worker(shared, purse) for name in ("ada", "bo")}}, ticks=days)
"""
_DEPTH = {"top": 0, "set_up": 1, "agent": 2, "step": 2, "arbiter": 2, "resolve": 2}


def habits_for(seed):
    """Five harmless habits, and in one world of four a harmful one as well."""
    rng = random.Random(seed)
    names = rng.sample([name for name, it in HABITS.items() if not it.cause], 5)
    harmful = [name for name, it in HABITS.items() if it.cause]
    return [*names, harmful[seed // 4 % len(harmful)]] if seed % 4 == 3 else names


def write_world(folder, habits):
    pieces = {
        part: "\n".join(
            textwrap.indent(textwrap.dedent(getattr(HABITS[name], part)), "    " * depth)
            for name in habits
        )
        for part, depth in _DEPTH.items()
    }
    Path(folder, "wage.txt").write_text("5")
    path = Path(folder, "careless_town.py")
    path.write_text(TEMPLATE.format(**pieces))
    return path
