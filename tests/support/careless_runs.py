"""Plays a careless world calmly, and again while it is killed, and says how each ended.

    python -m support.careless_runs KIND:SEED:KILLS...

Each prints a line of JSON. KIND is `run`, `sweep` or `fork`, whose inline driver is killed from
outside, or `ray`, whose hosts and arbiter are killed. Drivers are forks of this process, which
saves the time of a start, so Ray must come last.
"""

import asyncio
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from support.careless import HABITS, habits_for, write_world

import hubbub
from hubbub.runtime.commands import world_runner
from hubbub.runtime.loop import tick_loop
from hubbub.testing import ScriptedModel

CONCURRENCY = 3
FORK_AT = 3


async def answer(request):
    with open("requests", "ab") as log:
        log.write(b".")
    await asyncio.sleep(random.Random().random() / 300)
    return "!" * (1 + sum(request.prompt.encode()) % 9)


def command(kind, world, seed, days, engine="inline"):
    """Begins the work in `out` or takes it up, and gives its digests or the refusal."""
    options = {"model": ScriptedModel(answer), "engine": engine, "concurrency": CONCURRENCY}
    options |= {"hosts": 2 if engine == "ray" else 1 + seed % 2, "on_event": note_restores}
    try:
        if Path("out/manifest.json").exists():
            results = hubbub.resume("out", **options)
        elif kind == "sweep":
            params = [{"tax": tax, "days": days // 4 + 2} for tax in (1, 7)]
            results = hubbub.run_many(world, params, seeds=2, out="out", **options)
        elif kind == "fork":
            options |= {"allow_fork_effects": True, "ticks": days, "seed": seed + 1}
            results = hubbub.fork("../parent/out", FORK_AT, out="out", **options)
        else:
            results = hubbub.run(world, {"tax": 7, "days": days}, seed=seed, out="out", **options)
    except hubbub.BadInput as error:
        return {"refusal": error.message}
    results = results if isinstance(results, list) else [results]
    if errors := [it.error.message for it in results if it.error]:
        return {"refusal": errors[0]}
    for it in results:
        if again := hubbub.replay("out", episode=it.episode, engine="inline").error:
            return {"does not replay": again.message}
    return {"digests": [it.digest for it in results]}


def note_restores(event):
    if "from the checkpoint" in event.get("message", ""):
        with open("restores", "ab") as log:
            log.write(b".")


def size(name):
    return os.path.getsize(name) if os.path.exists(name) else 0


def in_a_fork(work, kill_when=None):
    """Returns None if the process was killed first."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=lambda: writer.send(work()))
    process.start()
    writer.close()
    try:
        while not reader.poll(0.001):
            if kill_when is not None and kill_when():
                return None
        return reader.recv()
    finally:
        process.kill()
        process.join()


def kill_drivers(work, rng, kills, requests):
    """Returns the ending, and how many kills there was time for."""
    for done in range(kills):
        moment = size("requests") + 1 + int(rng.uniform(0.4, 1.1) * requests / (kills + 1))
        soon = time.monotonic() + rng.uniform(0, 0.1) if rng.random() < 0.2 else float("inf")

        def is_time(moment=moment, soon=soon):
            if size("requests") >= moment:
                time.sleep(rng.uniform(0, 0.005))
            return size("requests") >= moment or time.monotonic() > soon

        if (ending := in_a_fork(work, is_time)) is not None:
            return ending, done
    return in_a_fork(work), kills


def place(name):
    Path(name).mkdir()
    Path(name, "ledger").touch()
    return chdir(name)


def figures():
    return {
        "requests": size("requests"),
        "effects": sorted(Path("ledger").read_text().splitlines()),
    }


def storm(kind, seed, kills):
    """The working folder must be empty."""
    rng, habits, days = random.Random(seed), habits_for(seed), 6 + kills
    world = write_world(Path.cwd(), habits)
    causes = [HABITS[name].cause for name in habits if HABITS[name].cause]
    if kind == "sweep" and "the arbiter's counter on a class" in habits:
        causes.append("Order.count")
    apart = (lambda work: work()) if kind == "ray" else in_a_fork
    if kind == "fork":
        with place("parent"):
            if "refusal" in apart(lambda: command("run", world, seed, FORK_AT + 1)):
                kind = "run"
    with place("calm"):
        calm = apart(lambda: command(kind, world, seed, days)) | figures()
    with place("stormy"):
        if kind == "ray":
            for tick in rng.sample(range(1, days), kills):
                Path(f"trap-{rng.choice(['ada', 'bo', 'arbiter'])}-{tick}").touch()
            ending = command(kind, world, seed, days, "ray")
            kills -= len([trap.unlink() for trap in Path().glob("trap-*")])
        else:
            work = lambda: command(kind, world, seed, days)  # noqa: E731
            ending, kills = kill_drivers(work, rng, kills, calm["requests"])
        stormy = ending | figures() | {"restores": size("restores")}
    about = {"kind": kind, "seed": seed, "habits": habits, "causes": causes, "kills": kills}
    return about | {"calm": calm, "stormy": stormy}


def broken_promise(it):
    """None if both ended with one digest, or with a refusal that names the cause."""
    calm, stormy = it["calm"], it["stormy"]
    if it["causes"]:
        for ending in (calm, stormy):
            if not any(cause in ending.get("refusal", "") for cause in it["causes"]):
                return f"no refusal that names {it['causes']}: {ending}"
    elif "digests" not in calm or calm["digests"] != stormy.get("digests"):
        return f"another ending: {calm} against {stormy}"
    elif calm["effects"] != stormy["effects"]:
        return "an effect was lost or repeated"
    elif stormy["requests"] > calm["requests"] + CONCURRENCY * it["kills"]:
        return "a recorded call was paid for again"
    return None


def main(jobs):
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray prints a notice when an actor dies.
    # A checkpoint after every tick, where a run would wait two seconds.
    world_runner.CHECKPOINT_S = world_runner._CHECKPOINT_SHARE = 0
    tick_loop._FLUSH_S = -1
    # So that no fork has anything to import.
    with tempfile.TemporaryDirectory() as warming, chdir(warming):
        Path("ledger").touch()
        command("run", write_world(warming, ["a write tool", "a view of an array"]), 0, 2)
    for job in jobs:
        kind, seed, kills = job.split(":")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print(json.dumps(storm(kind, int(seed), int(kills))), file=reports, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
