import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import hubbub
from hubbub import Agent, Arbiter, BadInput, World, masking, scenario, tool
from hubbub.journal.ticks import expand
from hubbub.testing import ScriptedModel

IN_THE_ENVIRONMENT = {"BANK_TOKEN": "t0ken-of-the-bank", "PGPASSWORD": 'pa"ss\\wörd-of-ours'}
IN_THE_FILE = {"STRIPE": "rk_4eC39HqLyjWDarjtT1zdp7dc", "DB": "postgres://ada:hunter2000@db/x"}
SECRETS = [*IN_THE_ENVIRONMENT.values(), IN_THE_FILE["STRIPE"], "hunter2000"]
TELLING = [b"of-the-bank", b"rd-of-ours", b"4eC39Hq", b"hunter2000"]


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setattr(masking, "_names", {})
    monkeypatch.setattr(masking, "_forms", [])
    for name, value in IN_THE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in IN_THE_FILE.items()))


def everything_in(folder):
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(folder / "journal.db")) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            cells = [cell for row in db.execute(f"SELECT * FROM {table}") for cell in row]
            found += [expand(cell) for cell in cells if isinstance(cell, bytes)]
    return b"".join(found)


@tool(effect="read")
def echo(text: str) -> str:
    return " ".join(SECRETS)


class Careless(Agent):
    async def step(self, turn):
        self.said = said = " ".join(SECRETS)
        if turn.tick:
            raise ValueError(f"The service refused {said}, or {SECRETS}.")
        turn.send(turn.name, said)
        await turn.call(echo, text=said)
        await turn.ask(said)
        return said

    def outcome(self):
        return self.said


@scenario
def careless(note: str = ""):
    return World(Arbiter(), {"ada": Careless()}, ticks=2)


def test_no_secret_of_the_environment_or_of_dot_env_reaches_a_folder_or_a_listener():
    heard, model = [], ScriptedModel([" ".join(SECRETS)])

    result = hubbub.run(careless, model=model, engine="inline", on_event=heard.append)

    written = everything_in(result.path) + repr([heard, result.to_dict()]).encode()
    assert (result.status, result.failures) == ("finished", 1)
    assert b"The service refused [key]" in written
    assert [it for it in TELLING if it in written.replace(own_source(result), b"")] == []
    assert hubbub.replay(result.path).digest == result.digest


def own_source(result):
    return next((result.path / "source").rglob("test_masking.py")).read_bytes()


def test_a_secret_is_refused_as_a_parameter():
    with pytest.raises(BadInput, match="secret in BANK_TOKEN"):
        hubbub.run(careless, {"note": f"Use {SECRETS[0]}."}, engine="inline")


def test_ordinary_values_are_not_masked():
    plain = {
        "MODEL": "claude-haiku-4-5-20251001",
        "SORT_KEY": "customer_number",
        "PWD": "/home/a1b2c3",
    }
    plain |= {"OPENAI_API_KEY": "ollama", "KEY_FILE": "certificates/ours.pem", "MAX_TOKENS": "1024"}
    masking.learn(plain, from_file=True)

    assert masking.mask_text(str(plain)) == str(plain)
