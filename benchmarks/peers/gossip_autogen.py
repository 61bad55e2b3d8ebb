"""Gossip on AutoGen core's SingleThreadedAgentRuntime, using direct messages."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from time import perf_counter

from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    message_handler,
)
from gossip import MOD, Gossip, parse_args, recipient, report


@dataclass
class Tick:
    tick: int


@dataclass
class Decision:
    choice: int


class Gossiper(RoutedAgent):
    def __init__(self, n: int) -> None:
        super().__init__("gossiper")
        self.n = n
        self.index = int(self.id.key)
        self.value = self.index
        self.inbox: dict[int, list[Gossip]] = defaultdict(list)

    @message_handler
    async def on_gossip(self, message: Gossip, ctx: MessageContext) -> None:
        self.inbox[message.tick].append(message)

    @message_handler
    async def on_tick(self, message: Tick, ctx: MessageContext) -> Decision:
        inbox = self.inbox.pop(message.tick - 1, [])
        self.value = (self.value + sum(m.value for m in inbox)) % MOD
        target = AgentId(self.id.type, str(recipient(self.index, message.tick, self.value, self.n)))
        # Not publish_message: that skips the sender, and an agent may address itself.
        await self.send_message(Gossip(message.tick, self.value), target)
        return Decision(self.value % 3)


async def main(n: int, ticks: int) -> None:
    start = perf_counter()
    runtime = SingleThreadedAgentRuntime()
    await Gossiper.register(runtime, "gossiper", lambda: Gossiper(n))
    ids = [await runtime.get("gossiper", key=str(i), lazy=False) for i in range(n)]
    runtime.start()
    counts = [0, 0, 0]
    ready = perf_counter()
    for tick in range(ticks):
        for decision in await asyncio.gather(*(runtime.send_message(Tick(tick), i) for i in ids)):
            counts[decision.choice] += 1
    done = perf_counter()
    await runtime.stop_when_idle()
    values = [(await runtime.try_get_underlying_agent_instance(i, Gossiper)).value for i in ids]
    report("autogen", n, ticks, values, counts, ready - start, done - ready)


if __name__ == "__main__":
    asyncio.run(main(*parse_args()))
