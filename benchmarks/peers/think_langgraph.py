"""Think in LangGraph: a Send fan-out whose nodes share one AsyncAnthropic client."""

from typing import Annotated, TypedDict

from langgraph.channels import Topic
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from think import Llm, Simulation, run


class Turn(TypedDict):
    agent: int
    tick: int


class World(TypedDict):
    tick: int
    counts: list[int]
    choices: Annotated[list[int], Topic(int)]


async def setup(llm: Llm, n: int, ticks: int) -> Simulation:
    async def fan_out(world: World) -> list[Send] | str:
        if world["tick"] == ticks:
            return END
        return [Send("agent", Turn(agent=i, tick=world["tick"])) for i in range(n)]

    async def agent(turn: Turn) -> dict:
        decision = await llm.decide(turn["agent"], turn["tick"])
        return {"choices": [decision.choice]}

    async def arbiter(world: World) -> dict:
        counts = [total + world["choices"].count(i) for i, total in enumerate(world["counts"])]
        return {"tick": world["tick"] + 1, "counts": counts}

    builder = StateGraph(World)
    builder.add_node(agent)
    builder.add_node(arbiter)
    builder.add_conditional_edges(START, fan_out, ["agent", END])
    builder.add_edge("agent", "arbiter")
    builder.add_conditional_edges("arbiter", fan_out, ["agent", END])
    graph = builder.compile()

    async def simulate() -> list[int]:
        config = {"recursion_limit": 2 * ticks + 2}
        world = await graph.ainvoke({"tick": 0, "counts": [0, 0, 0]}, config)
        return world["counts"]

    return simulate


if __name__ == "__main__":
    run("langgraph", setup)
