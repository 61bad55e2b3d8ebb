"""Real command lines, real kills, and a seeded storm of them."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.cli import COMMAND
from support.model_server import ModelServer
from support.processes import children, is_running, until

import hubbub

BAZAAR = Path(__file__).with_name("bazaar.py")
MODEL = "anthropic:claude-haiku-5-5"
CONCURRENCY = 3


def contents(folder):
    """Every file's bytes, by its path in the folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Driver:
    """A command with `--json`, leading a process group as it would at a terminal."""

    def __init__(self, *arguments, before=(), **options):
        self.process = subprocess.Popen(
            [*before, *COMMAND, *map(str, arguments), "--json"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        self.pid, self.stderr = self.process.pid, ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.process.stderr.close()

    def wait_for(self, condition):
        def check():
            assert self.process.poll() is None, self.process.communicate()
            return condition()

        return until(check)

    def family(self, title=""):
        """Its descendants whose command starts or ends with `title`."""

        def fits(process):
            command = "".join(process.cmdline()[:1]).strip()
            return command.startswith(title) or command.endswith(title)

        return children(fits, self.pid, recursive=True)

    def result(self):
        """The exit code, and the one JSON document on stdout."""
        stdout, self.stderr = self.process.communicate(timeout=240)
        assert stdout, self.stderr
        return self.process.returncode, json.loads(stdout)


@dataclass
class Storm:
    kills: Counter
    digest: str
    calm_digest: str
    requests: int
    calm_requests: int
    calls: int

    @property
    def allowed(self):
        return self.calm_requests + CONCURRENCY * self.kills.total()


def storm(folder, seed, victims):
    """Play the bazaar calmly, and again while each of `victims` is killed at a random moment.

    A victim is host, arbiter, driver, gcs_server or raylet. After a driver's death the run is
    resumed on one or two hosts, or inline if the next victim is the driver again.
    """
    folder, rng = Path(folder), random.Random(seed)
    pids, out = folder / "traps" / "pids", folder / "stormy"
    pids.mkdir(parents=True)
    world, days = shutil.copy(BAZAAR, folder), 4 * len(victims) + 3
    with ModelServer() as server:
        options = {"model": MODEL, "base_url": server.url, "engine": "inline"}
        calm = hubbub.run(world, {"days": days}, seed=seed, out=folder / "calm", **options)
        calm_requests = len(server.requests)

    async def hold_back(seen):
        """On a slow machine the run must not outrun the killer."""
        while len(server.requests) > gate:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.02)

    def processes(victim):
        if victim in ("gcs_server", "raylet"):
            return driver.family(victim)
        names = {int(path.suffix[1:]): path.stem for path in pids.iterdir()}
        return [
            actor
            for actor in driver.family("ray::Hubbub")
            if actor.pid in names and (names[actor.pid] == "arbiter") == (victim == "arbiter")
        ]

    gate, kills = 0, Counter()
    with ModelServer(hold_back) as server:
        driver = Driver(
            *("run", world, "-p", f"days={days}", "-p", f"traps={pids.parent}", "--seed", seed),
            *("--model", MODEL, "--base-url", server.url, "--concurrency", CONCURRENCY),
            *("--hosts", 2, "--out", out),
        )
        try:
            for place, victim in enumerate(victims):
                moment = len(server.requests) + rng.randint(1, 8)
                gate = moment + CONCURRENCY
                if victim == "driver" and place and rng.random() < 0.25:
                    time.sleep(rng.uniform(0, 2))  # While it starts, or recovers.
                else:
                    driver.wait_for(lambda moment=moment: len(server.requests) >= moment)
                    time.sleep(rng.uniform(0, 0.04))
                pick, hosts = rng.random(), rng.randint(1, 2)
                if victim == "driver":
                    driver.kill()
                    inline = victims[place + 1 : place + 2] in ([], ["driver"])
                    engine = ["--engine", "inline" if inline else "ray", "--hosts", hosts]
                    driver = Driver("resume", out, *engine)
                else:
                    found = driver.wait_for(lambda victim=victim: processes(victim))
                    doomed = driver.family("ray::Hubbub")
                    os.kill(found[int(pick * len(found))].pid, 9)
                    # The next kill is of the next world, not of what is left of this one.
                    gate = float("inf")
                    driver.wait_for(lambda doomed=doomed: not any(map(is_running, doomed)))
                kills[victim] += 1
            gate = float("inf")
            code, result = driver.result()
        finally:
            gate = float("inf")
            driver.kill()
    assert code == 0, (result, driver.stderr)
    figures = len(server.requests), calm_requests, result["usage"]["calls"]
    return Storm(kills, result["digest"], calm.digest, *figures)
