"""Gossip in AMBER's vectorised lane: agents are columns of a table, and nothing is recorded."""

from time import perf_counter

import ambr
import numpy as np
from gossip import MOD, parse_args, report


class GossipModel(ambr.Model):
    def setup(self) -> None:
        self.index, self.counts = np.arange(self.p.n), np.zeros(3, np.int64)
        self.add_agents(self.p.n, value=self.index.copy(), heard=0)
        self.ready = perf_counter()

    def step_vectorized(self) -> None:
        value = (self.agents.array("value") + self.agents.array("heard")) % MOD
        self.agents.value = value
        self.agents.heard = np.zeros_like(value)
        receivers = (7 * self.index + 13 * self.t + 1 + value) % self.p.n
        self.agents.at[receivers].scatter_add(heard=value)
        self.counts += np.bincount(value % 3, minlength=3)

    def end(self) -> None:
        self.done = perf_counter()


def main(n: int, ticks: int) -> None:
    start = perf_counter()
    model = GossipModel({"n": n, "steps": ticks, "show_progress": False})
    model.cpu(mode="vectorized").run()
    values, times = (
        model.agents.array("value").tolist(),
        (model.ready - start, model.done - model.ready),
    )
    report("amber", n, ticks, values, model.counts.tolist(), *times)


if __name__ == "__main__":
    main(*parse_args())
