"""Gossip in Mesa: staged activation over the model's AgentSet."""

from time import perf_counter

import mesa
from gossip import MOD, Gossip, parse_args, recipient, report


class Gossiper(mesa.Agent):
    def __init__(self, model: "GossipModel", index: int) -> None:
        super().__init__(model)
        self.index = index
        self.value = index
        self.inbox: list[Gossip] = []
        self.pending: list[Gossip] = []

    def deliver(self) -> None:
        self.inbox, self.pending = self.pending, []

    def step(self, tick: int) -> int:
        peers = self.model.by_index
        self.value = (self.value + sum(m.value for m in self.inbox)) % MOD
        target = peers[recipient(self.index, tick, self.value, len(peers))]
        target.pending.append(Gossip(tick, self.value))
        return self.value % 3


class GossipModel(mesa.Model):
    def __init__(self, n: int) -> None:
        super().__init__()
        # Mesa has no messaging, so agents reach each other through a plain list.
        self.by_index = [Gossiper(self, i) for i in range(n)]
        self.counts = [0, 0, 0]

    def step(self) -> None:
        self.agents.do("deliver")
        for decision in self.agents.map("step", self.steps - 1):
            self.counts[decision] += 1


def main(n: int, ticks: int) -> None:
    start = perf_counter()
    model = GossipModel(n)
    ready = perf_counter()
    for _ in range(ticks):
        model.step()
    done = perf_counter()
    report("mesa", n, ticks, model.agents.get("value"), model.counts, ready - start, done - ready)


if __name__ == "__main__":
    main(*parse_args())
