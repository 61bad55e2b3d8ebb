"""Writes the folders in tests/fixtures/, each paused half-way, with no path of this machine.

    cd tests && python -m support.kept_folders fixtures/format-2

A format's folders are written once, by the version that is released with it.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support.model_server import NO_CREDIT, ModelServer

import hubbub
from hubbub.documents import process_documents

PLACE = "/project"
MODEL = "anthropic:claude-haiku-5-5"

AUCTION = '''"""Two bidders, a tool and a data file."""

from pathlib import Path

from pydantic import BaseModel

from hubbub import Agent, Arbiter, World, scenario, tool


class Bid(BaseModel):
    coins: int


@tool(effect="read")
def appraise(lot: str) -> int:
    return len(lot)


class Bidder(Agent):
    async def step(self, turn):
        worth = await turn.call(appraise, lot=turn.view)
        return await turn.ask(f"{turn.name}: {turn.view} is worth {worth}. Bid.", Bid)


class Auctioneer(Arbiter):
    def __init__(self, lots, fee):
        self.lots, self.fee, self.takings = lots, fee, 0

    def open(self, tick):
        tick.show(self.lots[tick.number])

    def resolve(self, tick):
        self.takings += self.fee + max(bid.coins for bid in tick.decisions.values())
        tick.record(takings=self.takings)

    def outcome(self, agents):
        return {"takings": self.takings}


@scenario
def auction(fee: int = 0):
    lots = Path("lots.txt").read_text().split()
    return World(Auctioneer(lots, fee), {"ada": Bidder(), "bo": Bidder()}, ticks=2)
'''
ESSAY = '''"""A pipeline with a fan-out in it."""

from hubbub.teams import FanOut, Pipeline, Worker

views = FanOut({"for": Worker("Argue for it."), "against": Worker("Argue against it.")})
essay = Pipeline({"outline": Worker("Outline it."), "views": views, "write": Worker("Write it.")})


def write(**options):
    return essay.run("Cities should plant fruit trees", **options)
'''
INPUTS = {
    "auction.py": AUCTION,
    "essay.py": ESSAY,
    "lots.txt": "lamp carpet",
    "papers/a.txt": "Report on apples\n\nRevenue rose by a tenth.\n",
    "papers/b.md": "# Report on beans\n\nThe main risk is frost.\n",
    "papers/c.txt": "Report on cod\n\nRevenue fell.\n",
}


def answer(seen):
    """A function of the prompt alone. Documents get the server's noise."""
    number = sum(seen.prompt.encode()) % 100
    if seen.prompt.endswith("Bid."):
        return {"coins": number}
    return None if seen.schema else f"Point {number}."


def write_inputs():
    Path("papers").mkdir()
    for name, text in INPUTS.items():
        Path(name).write_text(text)


def digests(folder):
    with closing(sqlite3.connect(f"file:{folder}/journal.db?mode=ro", uri=True)) as db:
        return dict(db.execute("SELECT id, digest FROM episodes WHERE digest NOT NULL"))


def start(kind, **options):
    if kind == "run":
        return hubbub.run("auction.py", **options)
    if kind == "sweep":
        return hubbub.sweep("auction.py", vary={"fee": [0, 5]}, seeds=2, plots=False, **options)
    if kind == "team":
        return __import__("essay").write(**options)
    return process_documents("papers", **options)


def record(kind, calls, into):
    with ModelServer(answer=answer) as server:
        server.answer = lambda seen: NO_CREDIT if len(server.requests) > calls else answer(seen)
        options = {"model": MODEL, "base_url": server.url, "engine": "inline", "concurrency": 1}
        assert start(kind, out=kind, **options).status == "paused"
        shutil.copytree(kind, into, ignore=shutil.ignore_patterns("checkpoints"))
        replace_in(into, os.getcwd(), PLACE)
        replace_in(into, server.url, "http://127.0.0.1:9")
        assert os.getcwd().encode() not in (into / "journal.db").read_bytes()
        server.answer = answer
        finished = hubbub.resume(kind)
    assert finished.status == "finished"
    return {"calls": calls, "final_calls": finished.usage.calls, "final_digests": digests(kind)}


def replace_in(folder, old, new):
    with closing(sqlite3.connect(folder / "journal.db")) as db:
        columns = db.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table'"
        )
        for table, column in columns.fetchall():
            for kind in ("text", "blob"):
                db.execute(
                    f'UPDATE {table} SET "{column}" = CAST(replace("{column}", ?1, ?2) AS {kind})'
                    f' WHERE typeof("{column}") = ?3 AND instr(CAST("{column}" AS text), ?1)',
                    [old, new, kind],
                )
        db.commit()
        db.execute("VACUUM")
    for path in filter(Path.is_file, folder.rglob("*")):
        if path.name != "journal.db":
            path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def main(destination, *kinds):
    destination = Path(destination).absolute()
    expected = json.loads((destination / "resumed.json").read_text()) if kinds else {}
    os.environ["ANTHROPIC_API_KEY"] = "sk-dummy-anthropic-key"
    with tempfile.TemporaryDirectory() as project:
        os.chdir(project)
        sys.path.append(os.getcwd())
        write_inputs()
        for kind, calls in {"run": 3, "sweep": 14, "team": 2, "docs": 4}.items():
            if kind in (kinds or [kind]):
                shutil.rmtree(destination / kind, ignore_errors=True)
                expected[kind] = record(kind, calls, destination / kind)
    (destination / "resumed.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
