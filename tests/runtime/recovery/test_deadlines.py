import asyncio
import os
import signal
import time
from pathlib import Path

import pytest
from support.chaos import Driver

import hubbub
from hubbub import Agent, Arbiter, World, scenario
from hubbub.runtime.loop.watchdog import Sighting, Watchdog
from hubbub.testing import ScriptedModel


@pytest.fixture
def watched_once_sprung(traps, monkeypatch):
    """On a busy machine, an honest step before the trap could pass a short deadline too."""
    look, sprung = Watchdog.look, (traps / "sprung").exists
    monkeypatch.setattr(Watchdog, "look", lambda self: look(self) if sprung() else Sighting([]))


@pytest.mark.usefixtures("watched_once_sprung")
@pytest.mark.parametrize(
    "who, action",
    [("porter", "block"), ("bo", "block"), ("bo", "wait"), ("arbiter", "block")],
)
def test_a_hook_past_the_tick_deadline_is_named(world, traps, calm_offline, who, action):
    (traps / f"{who}-6").write_text(f"{action} once")

    result = hubbub.run(world, {"traps": str(traps)}, engine="inline", tick_deadline_s=1, out="run")

    assert (result.status, result.error.code, result.ticks) == ("paused", "tick_deadline", 6)
    assert result.error.message.startswith(f"{who} has been busy")
    assert hubbub.resume("run", tick_deadline_s=60).digest == calm_offline.digest


@pytest.mark.usefixtures("watched_once_sprung")
def test_what_a_hook_does_after_catching_the_break_is_not_kept(world, traps, calm_offline):
    (traps / "porter-3").write_text("swallow once")

    result = hubbub.run(world, {"traps": str(traps)}, engine="inline", tick_deadline_s=1, out="run")

    assert result.error.code == "tick_deadline"
    assert hubbub.resume("run", tick_deadline_s=60).digest == calm_offline.digest


class Asker(Agent):
    async def step(self, turn):
        return await turn.ask("Well?")


class Lingerer(Agent):
    def outcome(self):
        time.sleep(600)


@scenario
def alone(lingers: bool = False) -> World:
    return World(Arbiter(), {"ada": Lingerer() if lingers else Asker()}, ticks=1)


def test_a_wait_on_a_model_does_not_count():
    model = ScriptedModel(lambda request: asyncio.sleep(3, "Yes."))

    assert hubbub.run(alone, model=model, engine="inline", tick_deadline_s=2).status == "finished"


def test_an_outcome_that_blocks_is_named():
    result = hubbub.run(alone, {"lingers": True}, engine="inline", tick_deadline_s=1)

    assert result.error.message.startswith("ada has been busy")


@pytest.mark.parametrize("action", ["block", "wait"])
def test_a_deadline_pauses_the_run_and_is_not_kept(world, traps, calm_offline, action):
    (traps / "bo-0").write_text(action)

    result = hubbub.run(world, {"traps": str(traps)}, engine="inline", deadline_s=0.3, out="run")
    (traps / "bo-0").unlink()

    assert (result.status, result.error.code) == ("paused", "deadline")
    assert hubbub.resume("run").digest == calm_offline.digest


def test_ctrl_c_ends_a_hook_that_blocks(world, traps):
    (traps / "porter-3").write_text("block")
    with Driver("run", world, "-p", f"traps={traps}", "--engine", "inline") as driver:
        driver.wait_for((traps / "sprung").exists)
        os.killpg(driver.pid, signal.SIGINT)
        code, result = driver.result()

    assert (code, result["ticks"]) == (130, 3)


def test_ctrl_c_pauses_a_run_inside_an_event_loop_and_handlers_are_put_back(world, calm_offline):
    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    async def answer(request):
        os.kill(os.getpid(), signal.SIGINT)
        return await asyncio.sleep(0.5, "Yes.")

    async def notebook():
        both = [hubbub.arun(world, ticks=ticks, engine="inline") for ticks in (1, 10)]
        _, whole = await asyncio.gather(*both)
        with pytest.raises(KeyboardInterrupt):
            hubbub.run(alone, ticks=50, model=ScriptedModel(answer), engine="inline", out="a")
        with pytest.raises(KeyboardInterrupt):
            await hubbub.arun(
                alone, ticks=50, model=ScriptedModel(answer), engine="inline", out="b"
            )
        return whole

    assert asyncio.run(notebook()).digest == calm_offline.digest
    with pytest.raises(KeyboardInterrupt):
        for out in "cd":
            hubbub.run_many(alone, ticks=50, model=ScriptedModel(answer), engine="inline", out=out)

    for out in "ab":
        with hubbub.open_run(out) as run:
            summary = run.summary()
        assert (summary["error"]["code"], summary["usage"]["calls"]) == ("interrupted", 1)
    assert Path("c").exists() and not Path("d").exists()
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before
