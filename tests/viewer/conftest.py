"""One folder of each kind, made once. Tests that change one work on a copy."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import viewer_worlds as worlds

from hubbub import run, score, survey
from hubbub.experiments.sweeps import sweep
from hubbub.testing import ScriptedModel
from hubbub.viewer import view, write_html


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


@pytest.fixture(scope="session")
def colony(tmp_path_factory):
    return run(worlds.colony, engine="inline", out=tmp_path_factory.mktemp("colony") / "run").path


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    return run(worlds.office, engine="inline", out=tmp_path_factory.mktemp("office") / "run").path


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """With a survey and a score."""
    out = tmp_path_factory.mktemp("village") / "run"
    run("village", params={"residents": 4, "rounds": 2}, engine="inline", out=out)
    model = ScriptedModel(lambda request: worlds.HOSTILE)
    survey(out, "What have you heard?", name="heard", model=model)
    score(out, lambda transcript: {"warmth": 0.625}, name="tone")
    return out


@pytest.fixture(scope="session")
def factorial(tmp_path_factory):
    """The score is `bonus * times` and noise that depends only on the seed."""
    out = tmp_path_factory.mktemp("factorial") / "sweep"
    vary = {"bonus": [0, 2], "times": [1, 5]}
    sweep(worlds.toss, vary=vary, seeds=8, engine="inline", out=out, plots=False)
    return out


@pytest.fixture(scope="module")
def browser():
    """For this module only: while Playwright is open, an event loop runs in this thread."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        quiet.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        launched = playwright.chromium.launch(executable_path=program, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a folder. No test may cause an error, an outside request, or markup from text."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    errors, requests, homes = [], [], []

    def heard(said):
        is_refusal = said.text.startswith("Failed to load resource")
        if said.type in ("error", "warning") and not (is_refusal and open_.expects_refusals):
            errors.append(said.text)

    page.on("console", heard)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))

    def open_(folder, place="", *, as_file=False):
        if as_file:
            write_html(folder, "saved.html")
        home = Path("saved.html").absolute().as_uri() if as_file else None
        open_.viewer = None if as_file else servers.enter_context(view(folder))
        homes.append(home or open_.viewer.url)
        page.goto(f"{homes[-1]}#{place}")
        return page

    open_.page, open_.expects_refusals = page, False
    with ExitStack() as servers:
        yield open_
        marked_up = page.evaluate(
            "window.pwned ?? document.querySelector('img:not([alt]), [onerror]')"
        )
        page.close()
    assert (errors, marked_up) == ([], None)
    assert [url for url in requests if not url.startswith((*homes, "data:"))] == []
