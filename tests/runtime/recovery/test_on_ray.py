"""Deaths on a private Ray. The chaos test adds those at random moments."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.chaos import Driver
from support.processes import is_running, until

import hubbub


def test_a_world_outlives_a_host_and_its_arbiter_and_a_killer_is_named(
    world, traps, calm_offline, eager_checkpoints, log, capsys
):
    world.write_text(
        world.read_text().replace("tick.show(", "print('day', tick.number), tick.show(")
    )
    (traps / "arbiter-2").write_text("die once")
    (traps / "porter-3").write_text("die")
    (traps / "guest-5-7").write_text("die")

    first = hubbub.run(world, {"traps": str(traps)}, hosts=1, out="run", on_event=log)
    assert (first.error.code, first.ticks) == ("crash_loop", 3)
    assert first.error.message.startswith("porter kills its host")
    assert log.about("Lost the arbiter") and log.about("from the checkpoint at tick 2")
    days = re.findall(r"(?m)^day (\d)$", capsys.readouterr().out)  # Ray tells of the deaths too.
    assert days[:4] == list("0123")

    (traps / "porter-3").unlink()
    second = hubbub.resume("run")
    assert (second.error.message.split()[0], second.ticks) == ("guest-5", 7)

    (traps / "guest-5-7").unlink()
    assert hubbub.resume("run", engine="inline").digest == calm_offline.digest


def test_an_agent_that_blocks_its_host_is_named_and_ended(world, traps, calm_offline):
    """The porter also holds a lock from the start, so its host has to build the world itself."""
    (traps / "porter-3").write_text("block once")
    params = {"traps": str(traps), "locked": True}

    result = hubbub.run(world, params, hosts=1, tick_deadline_s=3, out="run")

    assert (result.error.code, result.error.message.split()[0]) == ("tick_deadline", "porter")
    until(lambda: not Path("/proc", (traps / "sprung").read_text()).exists())
    assert hubbub.resume("run", engine="inline").digest == calm_offline.digest


@pytest.fixture
def apart(tmp_path):
    """An environment with a home and a temp folder that must both stay empty."""
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        (home := tmp_path / "home").mkdir()
        plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        yield plain | {"HOME": str(home), "TMPDIR": temp}
        until(lambda: not os.listdir(temp))
        assert os.listdir(home) == []


def test_a_run_outlives_ray_and_a_killed_driver_leaves_nothing(world, traps, calm_offline, apart):
    (traps / "porter-3").write_text("block once")
    (traps / "porter-6").write_text("block once")
    command = "run", world, "-p", f"traps={traps}", "--hosts", 1, "--out", "run"
    with Driver(*command, env=apart) as driver:
        driver.wait_for(lambda: not (traps / "porter-3").exists())
        everyone = driver.family()
        driver.family("gcs_server")[0].kill()
        driver.wait_for(lambda: not (traps / "porter-6").exists())
        everyone += driver.family()

    until(lambda: not any(map(is_running, everyone)))
    assert hubbub.resume("run", engine="inline").digest == calm_offline.digest


def test_ctrl_c_while_ray_starts_pauses_and_leaves_nothing(world, traps, calm_offline, apart):
    (traps / "arbiter-0").write_text("hold")  # The run cannot end before the signal comes.
    with Driver("run", world, "-p", f"traps={traps}", "--out", "run", env=apart) as driver:
        driver.wait_for(lambda: driver.family("gcs_server"))
        everyone = driver.family()
        os.killpg(driver.pid, signal.SIGINT)
        code, result = driver.result()

    assert (code, result["status"], "Traceback" in driver.stderr) == (130, "paused", False)
    assert not any(map(is_running, everyone))
    (traps / "arbiter-0").unlink()
    assert hubbub.resume("run", engine="inline").digest == calm_offline.digest


def test_a_private_ray_talks_to_loopback_only(world, apart):
    walled = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o"]
    if not shutil.which("unshare") or subprocess.run([*walled, *traced, "log", "true"]).returncode:
        pytest.skip("This needs strace, and the right to make a network namespace.")
    script = "import ray, hubbub; print(hubbub.run('bazaar.py', ticks=2, hosts=1).status)"

    command = [*walled, *traced, "log", sys.executable, "-c", script]
    done = subprocess.run(command, env=apart, capture_output=True, text=True, timeout=240)

    assert (done.stdout, done.stderr) == ("finished\n", "")
    lines = [line for line in Path("log").read_text().splitlines() if "AF_INET" in line]
    elsewhere = [line for line in lines if not re.search(r'"((::ffff:)?127\.0\.0\.1|::1)"', line)]
    assert lines and elsewhere == []


STRAY = """
        if trap(self.traps, "stray", turn.tick):
            while not Path(self.traps, "go").exists():
                await asyncio.sleep(0.02)
            Path(self.traps, "strayed").touch()
            await turn.call(weigh, coins=1000)
"""


def test_a_straggler_from_before_a_failure_is_not_heard(world, traps, calm_offline, monkeypatch):
    """A host is not killed when it is given up on, as if its node were cut off for a while."""
    spared, line = [], "        await asyncio.sleep(0)\n"
    world.write_text(world.read_text().replace(line, line + STRAY))
    monkeypatch.setattr("ray.kill", spared.append)
    (traps / "pids").mkdir()
    (traps / "stray-2").write_text("stray once")
    (traps / "arbiter-4").write_text("hold")

    def meddle():
        until((traps / "sprung").exists)
        (traps / "sprung").unlink()
        os.kill(int(next(traps.glob("pids/arbiter.*")).suffix[1:]), 9)
        until((traps / "sprung").exists)
        (traps / "go").touch()
        until((traps / "strayed").exists)
        time.sleep(0.3)
        (traps / "arbiter-4").unlink()

    with ThreadPoolExecutor() as thread:
        meddling = thread.submit(meddle)
        result = hubbub.run(world, {"traps": str(traps)}, hosts=1)
    monkeypatch.undo()
    for actor in spared:
        sys.modules["ray"].kill(actor)

    meddling.result()
    assert result.digest == calm_offline.digest
    assert hubbub.replay(traps.parent / result.path, engine="inline").status == "finished"
