"""Where the CPU time of a large array crowd goes. The cluster projection is calculated from this.

python benchmarks/array_costs.py
"""

import os
import time

import psutil
from measuring import say

from hubbub import ArrayCrowd, World, run, scenario
from hubbub.scenarios.gossip import ArrayTally, Gossipers

BLOCK_ROWS, BLOCKS, TICKS = 16_384, 64, 12
ROWS = BLOCK_ROWS * BLOCKS


class Tally(ArrayTally):
    def outcome(self, agents):
        return {"pid": os.getpid()}


@scenario
def crowd() -> World:
    return World(Tally(), ArrayCrowd("agent", ROWS, lambda index: Gossipers(index, ROWS)))


def cpu_s(ticks, **options):
    """Each process's CPU time for one tick, without the first tick, and the arbiter's process."""
    marks = []

    def hear(event):
        if event.get("kind") == "tick" and event["tick"] in (0, ticks - 1):
            actors = [
                it for it in psutil.Process().children(recursive=True) if "Hubbub" in it.name()
            ]
            times = {it.pid: sum(it.cpu_times()[:2]) for it in actors}
            marks.append(times | {os.getpid(): time.process_time()})

    arbiter = run(crowd, ticks=ticks, on_event=hear, **options).outcome["pid"]
    first, last = marks
    return {pid: (last[pid] - first[pid]) / (ticks - 1) for pid in first}, arbiter


if __name__ == "__main__":
    used, arbiter = cpu_s(TICKS, engine="ray", hosts=2)
    say("the driver", f"{used.pop(os.getpid()) / ROWS * 1e9:.0f} ns a step")
    say("the arbiter", f"{used.pop(arbiter) / ROWS * 1e9:.0f} ns a step")
    say("the hosts", f"{sum(used.values()) / ROWS * 1e9:.0f} ns a step")
    few, many = (cpu_s(4, engine="inline", hosts=n)[0][os.getpid()] for n in (2, BLOCKS))
    say("a block's mail for one more host", f"{(many - few) / BLOCKS / (BLOCKS - 2) * 1e6:.0f} µs")
