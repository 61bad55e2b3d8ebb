import shutil
from pathlib import Path

import pytest
from support.chaos import BAZAAR, MODEL
from support.model_server import ModelServer

import hubbub


@pytest.fixture
def world(tmp_path):
    """The bazaar, as a user's file in the test's folder."""
    return Path(shutil.copy(BAZAAR, tmp_path))


@pytest.fixture
def traps(tmp_path):
    (tmp_path / "traps").mkdir()
    return tmp_path / "traps"


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def paid(server):
    """The options of an inline run against the loopback model."""
    return {"model": MODEL, "base_url": server.url, "engine": "inline"}


@pytest.fixture(scope="session")
def calm(tmp_path_factory):
    """The bazaar, undisturbed, with the loopback model."""
    with ModelServer() as server:
        out = tmp_path_factory.mktemp("calm") / "run"
        return hubbub.run(BAZAAR, model=MODEL, base_url=server.url, engine="inline", out=out)


@pytest.fixture(scope="session")
def calm_offline(tmp_path_factory):
    return hubbub.run(BAZAAR, engine="inline", out=tmp_path_factory.mktemp("calm") / "run")


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """A checkpoint after every tick, where a run would wait two seconds."""
    monkeypatch.setattr("hubbub.runtime.commands.world_runner.CHECKPOINT_S", 0)
    monkeypatch.setattr("hubbub.runtime.commands.world_runner._CHECKPOINT_SHARE", 0)
    monkeypatch.setattr("hubbub.runtime.loop.tick_loop._FLUSH_S", -1)


class Log(list):
    """Pass it as `on_event`, and it keeps the log's messages."""

    def __call__(self, event):
        if event["type"] == "log":
            self.append(event["message"])

    def about(self, text):
        return [message for message in self if text in message]


@pytest.fixture
def log():
    return Log()
