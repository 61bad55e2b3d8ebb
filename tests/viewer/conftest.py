"""One folder of each kind, made once. Tests that change one work on a copy."""

import pytest
from support import viewer_worlds as worlds

from hubbub import run
from hubbub.experiments.sweeps import sweep


@pytest.fixture(scope="session")
def auction(tmp_path_factory):
    return worlds.run_auction(tmp_path_factory.mktemp("auction") / "run").path


@pytest.fixture(scope="session")
def long_day(tmp_path_factory):
    return run(worlds.long_day, engine="inline", out=tmp_path_factory.mktemp("long") / "run").path


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    out = tmp_path_factory.mktemp("crowd") / "run"
    return run("gossip", params={"agents": 1200}, ticks=2, engine="inline", out=out).path


@pytest.fixture(scope="session")
def tosses(tmp_path_factory):
    out = tmp_path_factory.mktemp("tosses") / "sweep"
    vary = {"bonus": [0, 2], "note": [worlds.HOSTILE]}
    sweep(worlds.toss, vary=vary, seeds=4, engine="inline", out=out, plots=False)
    return out


@pytest.fixture(scope="session")
def invoices(tmp_path_factory):
    return worlds.read_invoices(tmp_path_factory.mktemp("invoices"))
