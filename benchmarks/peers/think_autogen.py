"""Think on AutoGen core, with agents sharing one AsyncAnthropic client."""

import asyncio
from dataclasses import dataclass

from autogen_core import MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler
from think import Decision, Llm, Simulation, run


@dataclass
class Tick:
    tick: int


class Thinker(RoutedAgent):
    def __init__(self, llm: Llm) -> None:
        super().__init__("thinker")
        self.llm = llm

    @message_handler
    async def on_tick(self, message: Tick, ctx: MessageContext) -> Decision:
        return await self.llm.decide(int(self.id.key), message.tick)


async def setup(llm: Llm, n: int, ticks: int) -> Simulation:
    runtime = SingleThreadedAgentRuntime()
    await Thinker.register(runtime, "thinker", lambda: Thinker(llm))
    ids = [await runtime.get("thinker", key=str(i), lazy=False) for i in range(n)]

    async def simulate() -> list[int]:
        counts = [0, 0, 0]
        runtime.start()
        for tick in range(ticks):
            replies = (runtime.send_message(Tick(tick), i) for i in ids)
            for decision in await asyncio.gather(*replies):
                counts[decision.choice] += 1
        await runtime.stop_when_idle()
        return counts

    return simulate


if __name__ == "__main__":
    run("autogen", setup)
