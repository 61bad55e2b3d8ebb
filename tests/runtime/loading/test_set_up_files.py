"""Episodes whose set-ups write a file never read each other's values from it."""

from pathlib import Path

import pytest

import hubbub
from hubbub.models import Reply

WORLD = """
import os, tempfile
from pathlib import Path
from hubbub import Agent, Arbiter, World, scenario, tool

@tool(effect="read")
def look() -> str:
    return Path("tax.txt").read_text()

class Payer(Agent):
    def __init__(self, kept):
        self.kept = kept

    async def step(self, turn):
        await turn.ask("Ready?")
        self.paid = READ

    def outcome(self):
        return int(self.paid)

@scenario
def taxes(tax: int = 1):
    kept = Path("tax.txt")
    WRITE
    return World(Arbiter(), {"ada": Payer(kept)}, ticks=2)
"""
WRITE, READ = "kept.write_text(str(tax))", "self.kept.read_text()"


class Ready:
    async def complete(self, request):
        return Reply("Yes.")


def swept(write, read):
    Path("taxes.py").write_text(WORLD.replace("WRITE", write).replace("READ", read))
    options = {"model": Ready(), "engine": "inline", "out": "out", "plots": False}
    result = hubbub.sweep("taxes.py", vary={"tax": [1, 2, 3]}, **options)
    rows = [row for row in result.rows if row.status == "finished"]
    return result, {row.params["tax"]: row.outcome["ada"] for row in rows}


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (WRITE, READ),
        (WRITE, "await turn.call(look)"),
        (WRITE, "self.kept.open('a').close() or self.kept.read_text()"),
        ("Path('draft').write_text(str(tax)); os.replace('draft', kept)", READ),
    ],
)
def test_a_sweep_stops_and_names_the_file_that_its_episodes_share(write, read):
    result, paid = swept(write, read)

    assert (result.status, result.error.code) == ("paused", "shared_state")
    assert "tax.txt" in result.error.message
    assert all(tax == it for tax, it in paid.items())


def test_nothing_that_was_read_from_another_episodes_file_is_used_again():
    once = "self.paid if turn.tick else await turn.call(look)"
    for _ in range(3):
        result, paid = swept(WRITE, once)

        assert all(tax == it for tax, it in paid.items())
        assert len(paid) == 3 or result.error.code == "shared_state"


def test_the_same_folder_goes_on_once_each_episode_has_a_file_of_its_own():
    swept(WRITE, READ)

    assert swept(f"kept = Path(f'{{tax}}.txt'); {WRITE}", READ)[1] == {1: 1, 2: 2, 3: 3}


@pytest.mark.parametrize(
    ("write", "read", "paid"),
    [
        (f"kept = Path(tempfile.mkdtemp(dir='.'), 'tax.txt'); {WRITE}", READ, [1, 2, 3]),
        (f"{WRITE}; kept = kept.read_text()", "self.kept", [1, 2, 3]),
        ("kept.write_text('7')", READ, [7, 7, 7]),
        (WRITE, f"self.kept.write_text('7') and {READ} and self.kept.unlink() or 7", [7, 7, 7]),
        (
            "kept = open(f'{tax}.txt', 'w')",
            "print(1, end='', file=self.kept, flush=True) or Path(self.kept.name).read_text()",
            [11, 11, 11],
        ),
    ],
)
def test_a_file_that_gives_each_episode_its_own_values_is_allowed(write, read, paid):
    result, found = swept(write, read)

    assert (result.status, list(found.values())) == ("finished", paid)
