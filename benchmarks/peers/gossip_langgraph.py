"""Gossip in LangGraph: one Send per agent per tick, joined by an arbiter node."""

from time import perf_counter
from typing import Annotated, TypedDict

from gossip import MOD, parse_args, recipient, report
from langgraph.channels import Topic
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


# TypedDicts rather than dataclasses, so that checkpoints need no custom types.
class Gossip(TypedDict):
    to: int
    value: int


class Step(TypedDict):
    agent: int
    value: int
    message: Gossip
    decision: int


class Turn(TypedDict):
    agent: int
    agents: int
    tick: int
    value: int
    inbox: list[Gossip]


class World(TypedDict):
    tick: int
    ticks: int
    values: list[int]
    inboxes: list[list[Gossip]]
    counts: list[int]
    # A Topic empties itself each superstep and avoids operator.add's quadratic copying.
    steps: Annotated[list[Step], Topic(Step)]


def fan_out(world: World) -> list[Send] | str:
    if world["tick"] == world["ticks"]:
        return END
    n, tick = len(world["values"]), world["tick"]
    return [
        Send("agent", Turn(agent=i, agents=n, tick=tick, value=value, inbox=world["inboxes"][i]))
        for i, value in enumerate(world["values"])
    ]


def agent(turn: Turn) -> dict:
    value = (turn["value"] + sum(m["value"] for m in turn["inbox"])) % MOD
    message = Gossip(to=recipient(turn["agent"], turn["tick"], value, turn["agents"]), value=value)
    return {"steps": [Step(agent=turn["agent"], value=value, message=message, decision=value % 3)]}


def arbiter(world: World) -> dict:
    values, counts = list(world["values"]), list(world["counts"])
    inboxes: list[list[Gossip]] = [[] for _ in values]
    for step in world["steps"]:
        values[step["agent"]] = step["value"]
        inboxes[step["message"]["to"]].append(step["message"])
        counts[step["decision"]] += 1
    return {"tick": world["tick"] + 1, "values": values, "inboxes": inboxes, "counts": counts}


def main(
    n: int, ticks: int, peer: str = "langgraph", checkpointer: BaseCheckpointSaver | None = None
) -> None:
    start = perf_counter()
    builder = StateGraph(World)
    builder.add_node(agent)
    builder.add_node(arbiter)
    builder.add_conditional_edges(START, fan_out, ["agent", END])
    builder.add_edge("agent", "arbiter")
    builder.add_conditional_edges("arbiter", fan_out, ["agent", END])
    graph = builder.compile(checkpointer=checkpointer)
    world = {
        "tick": 0,
        "ticks": ticks,
        "values": list(range(n)),
        "inboxes": [[] for _ in range(n)],
        "counts": [0, 0, 0],
    }
    config = {"recursion_limit": 2 * ticks + 2, "configurable": {"thread_id": "gossip"}}
    ready = perf_counter()
    world = graph.invoke(world, config)
    done = perf_counter()
    report(peer, n, ticks, world["values"], world["counts"], ready - start, done - ready)


if __name__ == "__main__":
    main(*parse_args())
