"""How long a resume takes after a long run, and what checkpoints cost.

python benchmarks/resume.py [--engine inline|ray]
"""

import argparse
import signal
import tempfile
import time
from pathlib import Path

import hubbub
from hubbub.runtime.commands.world_runner import WorldRunner


def measure(agents, ticks, engine):
    """Pause `gossip` after `ticks` ticks, and time a resume that plays one more."""
    saving, save = [], WorldRunner._save

    async def timed(runner, tick_loop):
        began = time.perf_counter()
        await save(runner, tick_loop)
        saving.append(time.perf_counter() - began)

    def interrupt(event):
        if event["type"] == "progress" and event["ticks"] >= ticks and not stops:
            stops.append(time.perf_counter())
            signal.raise_signal(signal.SIGINT)

    WorldRunner._save, stops = timed, []
    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder, "run"), time.perf_counter()
        options = {"ticks": 10**9, "engine": engine, "hosts": 2, "on_event": interrupt}
        paused = hubbub.run("gossip", {"agents": agents}, out=out, **options)
        WorldRunner._save, share = save, sum(saving) / (stops[0] - began)
        began = time.perf_counter()
        assert hubbub.resume(out, ticks=paused.ticks + 1).status == "finished"
    print(
        f"{engine}, {agents:,} agents, {paused.ticks:,} ticks: "
        f"resume {time.perf_counter() - began:.1f} s; "
        f"{len(saving)} checkpoints took {share:.1%} of the run",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", default="inline", choices=["inline", "ray"])
    engine = parser.parse_args().engine
    measure(100, 10_000, engine)
    measure(100_000, 40, engine)
