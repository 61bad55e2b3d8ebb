"""Runs one world inline with an instant model, and prints a JSON line of what it took.

python benchmarks/growth.py churn|asks|view SIZE

A run of one tick goes first, so that imports are left out of the CPU time.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path
from time import process_time

from hubbub import Agent, Arbiter, Crowd, World, open_run, run, scenario
from hubbub.models import Reply, Tokens


class Instant:
    async def complete(self, request):
        text = "I will take ten tons from the lake this month, as we agreed."
        return Reply(text, tokens=Tokens(input=100, output=20))


class Idle(Agent):
    topics = ("news",)

    def step(self, turn):
        return 1


class Churn(Arbiter):
    def resolve(self, tick):
        for name in tick.agents[:20]:
            tick.remove(name)
        for i in range(20):
            tick.spawn(f"new-{tick.number}-{i}", Idle())


class Fisher(Agent):
    async def step(self, turn):
        tons = turn.rng.randrange(100)
        return len(
            await turn.ask(f"Month {turn.tick}: the lake holds {tons} tons. What do you take?")
        )


class Board(Arbiter):
    def open(self, tick):
        tick.show({f"k{i}": [i, tick.number] for i in range(2000)})


class Buyer(Agent):
    async def step(self, turn):
        return len(await turn.ask(f"The price is {turn.view['k1']}.", context=None))


@scenario
def growing(case: str, size: int) -> World:
    if case == "churn":
        return World(Churn(), Crowd("idle", 100, lambda i: Idle()), ticks=size)
    if case == "asks":
        return World(Arbiter(), Crowd("fisher", 2, lambda i: Fisher()), ticks=size)
    return World(Board(), Crowd("buyer", size, lambda i: Buyer()), ticks=1)


def play(case, size):
    with tempfile.TemporaryDirectory() as folder:
        began, params = process_time(), {"case": case, "size": size}
        result = run(growing, params, model=Instant(), engine="inline", out=Path(folder, "run"))
        row = {"cpu_s": process_time() - began, "calls": result.usage.calls}
        if result.status != "finished" or result.failures:
            sys.exit(f"{case}: {result.failures} failures, {result.error}")
        if case == "asks":
            began = process_time()
            with open_run(result.path) as opened:
                files = opened.export(Path(folder, "export"))["files"]
            row["export_cpu_s"] = process_time() - began
            row["bytes"] = sum(Path(file["path"]).stat().st_size for file in files)
    return row


if __name__ == "__main__":
    play(sys.argv[1], 1)
    row = play(sys.argv[1], int(sys.argv[2]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps(row | {"peak_rss_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}))
