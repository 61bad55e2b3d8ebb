import asyncio
import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.chaos import MODEL, Driver, contents
from support.model_server import NO_CREDIT, ModelServer

import hubbub
from hubbub import BadInput


def paused_run(world, server, after=14, **options):
    """The model's credit runs out in the middle of a tick."""
    server.answer = lambda seen: NO_CREDIT if len(server.requests) > after else None
    options = {"model": MODEL, "base_url": server.url, "engine": "inline", "out": "run"} | options
    result = hubbub.run(world, concurrency=1, **options)
    assert result.status == "paused"
    server.answer = None
    server.requests.clear()
    return result


def start(world, server, *more, **options):
    model = "--model", MODEL, "--base-url", server.url
    return Driver("run", world, *model, "--engine", "inline", "--out", "run", *more, **options)


def test_ctrl_c_then_sigterm_pause_and_no_call_is_paid_for_twice(world, calm):
    async def hold_back(seen):
        """From the fifth on, calls stay in flight until their command has heard its signal."""
        events = Path("run/events.jsonl")
        while len(server.requests) >= 5 and events.read_text().count("Stopping once") < stops:
            await asyncio.sleep(0.01)

    stops = 1
    with ModelServer(hold_back) as server:
        with start(world, server) as driver:
            driver.wait_for(lambda: len(server.requests) >= 5)
            os.killpg(driver.pid, signal.SIGINT)
            code, first = driver.result()
        assert (code, first["status"], first["error"]["code"]) == (130, "paused", "interrupted")
        assert first["usage"]["calls"] == len(server.requests)

        stops = 2
        with Driver("resume", "run") as driver:
            driver.wait_for(lambda: len(server.requests) > first["usage"]["calls"])
            with pytest.raises(BadInput, match="Another process is writing"):
                hubbub.resume("run")
            driver.process.terminate()
            code, second = driver.result()
        assert (code, second["status"]) == (130, "paused")

        result = hubbub.resume("run", hosts=3)

    assert (result.digest, len(server.requests)) == (calm.digest, calm.usage.calls)
    assert result.usage | {"replayed": 0} == calm.usage


def test_a_full_disk_pauses_the_run_and_it_goes_on_when_there_is_room(world, server, calm):
    little_room = "sh", "-c", 'ulimit -f 780 && exec "$@"', "sh"  # In blocks of 512 bytes.

    with start(world, server, "--concurrency", 2, before=little_room) as driver:
        code, stopped = driver.result()

    assert (code, stopped["error"]["code"]) == (3, "disk_full")
    assert 0 < len(server.requests) < calm.usage.calls
    assert hubbub.resume("run").digest == calm.digest
    assert len(server.requests) <= calm.usage.calls + 2


def test_a_finished_run_is_not_changed_by_one_byte(world, paid, server):
    first = hubbub.run(world, out="run", **paid)
    before, asked = contents("run"), len(server.requests)

    again = hubbub.resume("run", hosts=2, budget_usd=9)

    assert (again.to_dict(), len(server.requests)) == (first.to_dict(), asked)
    assert contents("run") == before
    assert sorted(before) == ["events.jsonl", "journal.db", "manifest.json", "source/bazaar.py"]


def test_another_model_answers_only_what_is_not_on_record(world, server, calm):
    paused = paused_run(world, server)

    result = hubbub.resume("run", model="anthropic:claude-sonnet-5-5")

    assert {seen.model for seen in server.requests} == {"claude-sonnet-5-5"}
    assert len(server.requests) == calm.usage.calls - 14
    assert result.metrics[: paused.ticks] == calm.metrics[: paused.ticks]
    assert hubbub.replay("run").digest == result.digest != calm.digest


def test_a_run_without_credit_can_be_finished_offline_for_nothing(world, server):
    paused_run(world, server, after=7)
    with hubbub.open_run("run") as run:
        paid = [call for call in run.rows("calls") if call["kind"] == "model"]

    result = hubbub.resume("run", model="offline")

    with hubbub.open_run("run") as run:
        assert len(paid) == 7 and all(call in list(run.rows("calls")) for call in paid)
    assert hubbub.replay("run").usage.replayed == 7
    assert (result.status, result.usage.calls, server.requests) == ("finished", 7, [])
    assert hubbub.replay("run").digest == result.digest


def test_a_refused_resume_leaves_the_folder_as_it_was(world, server):
    paused_run(world, server)
    before = contents("run")

    for wrong in ({"ticks": 1}, {"hosts": 0}, {"play": "nobody"}, {"scenario": "nothing.py"}):
        with pytest.raises(BadInput):
            hubbub.resume("run", **wrong)

    assert contents("run") == before


def test_code_or_settings_that_cannot_go_on_are_not_kept(world, server, calm):
    paused_run(world, server)
    manifest = Path("run/manifest.json").read_text()
    world.write_text(world.read_text().replace("price = 50", "price = 51"))

    assert hubbub.resume("run").error.code == "divergence"
    world.unlink()
    with pytest.raises(BadInput, match="No Ray cluster answers"):
        hubbub.resume("run", address="127.0.0.1:9")

    assert (Path("run/manifest.json").read_text(), server.requests) == (manifest, [])
    assert hubbub.resume("run").digest == calm.digest


def test_a_failed_run_goes_on_once_its_code_is_mended(world, paid, server, calm):
    good = world.read_text()
    world.write_text(good.replace("tick.record(", "1 / (tick.number - 6), tick.record("))
    assert hubbub.run(world, out="run", **paid).error.code == "arbiter_error"

    world.write_text(good)
    result = hubbub.resume("run")
    world.unlink()

    assert (result.digest, len(server.requests)) == (calm.digest, calm.usage.calls)
    assert hubbub.replay("run").digest == calm.digest


def edit(sql, *values):
    with closing(sqlite3.connect("run/journal.db")) as db, db:
        assert db.execute(sql, values).rowcount


def flip(table, column):
    with closing(sqlite3.connect("run/journal.db")) as db:
        (blob,) = db.execute(f"SELECT {column} FROM {table} WHERE tick = 1").fetchone()
    data = bytearray(Path("run/journal.db").read_bytes())
    data[data.rindex(blob) + len(blob) // 2] ^= 1
    Path("run/journal.db").write_bytes(data)


def newer():
    path = Path("run/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))


HARMS = {
    "a newer format": newer,
    "no manifest": lambda: os.remove("run/manifest.json"),
    "half a manifest": lambda: os.truncate("run/manifest.json", 200),
    "no journal": lambda: os.remove("run/journal.db"),
    "an empty journal": lambda: os.truncate("run/journal.db", 0),
    "half a journal": lambda: os.truncate("run/journal.db", 40_960),
    "another file": lambda: Path("run/journal.db").write_text("no database\n" * 999),
    "a bit of a tick": lambda: flip("ticks", "covered"),
    "a bit of a request": lambda: flip("calls", "request"),
    "a bit of a reply": lambda: flip("calls", "result"),
    "a lost tick": lambda: edit("DELETE FROM ticks WHERE tick = 1"),
    "a broken plan": lambda: edit("UPDATE episodes SET plan = '{'"),
    "a broken roster": lambda: edit("UPDATE episodes SET roster = ?", b"\xc1"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_newer_or_damaged_folder_is_refused_and_left_as_it_is(world, server, harm):
    paused_run(world, server, after=8)
    HARMS[harm]()
    before = contents("run")

    for command in (hubbub.resume, hubbub.replay, lambda run: hubbub.fork(run, 2, out="fork")):
        with pytest.raises(BadInput) as refusal:
            command("run")
        assert refusal.value.code == ("newer_format" if HARMS[harm] is newer else "damaged_run")

    assert (contents("run"), server.requests, Path("fork").exists()) == (before, [], False)
