"""The nodes that can take work."""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hubbub.errors import BadInput, Pause
from hubbub.runtime.ray import cluster

_PATIENCE_S = 60

# An entry of `ray.nodes()`.
Node = dict[str, Any]


async def usable_nodes() -> list[Node]:
    """Those that answer now. Ray takes 15 s to mark a node dead, so each is asked."""
    nodes = [node for node in await _listed() if node["Alive"]]
    if cluster.is_private():
        return nodes
    nodes = [node for node in nodes if node["Resources"].get("CPU")] or nodes

    def installed() -> str:  # Local, so that it travels by value to a node without Hubbub.
        import importlib.metadata

        try:
            return "Hubbub " + importlib.metadata.version("hubbub")
        except (ImportError, LookupError, TypeError):  # None at all, or half of one.
            return "no Hubbub"

    found = await asyncio.gather(*(_on_node(node, installed) for node in nodes))
    ours = f"Hubbub {version('hubbub')}"
    for node, theirs in zip(nodes, found, strict=True):
        if theirs not in (ours, None):
            raise BadInput(
                f"The node {node['NodeManagerAddress']} has {theirs}, and this machine has {ours}.",
                "Install the same version on every node.",
                "node_version",
            )
    if not any(found):
        raise Pause("No node of the cluster answers.", "Bring one up, then resume.", "cluster")
    return [node for node, theirs in zip(nodes, found, strict=True) if theirs]


async def _listed() -> list[Node]:
    while True:
        await cluster.revive()
        asking = asyncio.ensure_future(cluster.aside(_ask_head))
        try:
            while not (asking.done() or cluster.is_gone()):
                await asyncio.wait([asking], timeout=0.2)
            if asking.done() and asking.exception() is None:
                nodes: list[Node] = asking.result()
                if any(node["Alive"] for node in nodes) or not cluster.is_private():
                    return nodes
        finally:
            asking.cancel()
        await asyncio.sleep(0.2)


def _ask_head() -> Any:
    # A call to a dead head waits for a minute, and then Ray ends the whole process.
    cluster.answers(ray.get_runtime_context().gcs_address)
    return ray.nodes()


def cpus(nodes: list[Node]) -> int:
    return max(1, int(sum(node["Resources"].get("CPU", 0) for node in nodes)))


def scratch_of(node: Node) -> Path:
    """A folder on the node that goes when its Ray's files do. A private one is closed to others."""
    return Path(node["RayletSocketName"]).parents[1]


async def read_trail(node: Node, name: str) -> str | None:
    """Whose code a dead host was running, if it was leaving a trail and its node lives."""
    path = scratch_of(node) / name

    def read() -> str:
        return path.read_bytes().partition(b"\0")[0].decode() if path.exists() else ""

    if cluster.is_gone():
        return None
    return (read() if cluster.is_private() else await _on_node(node, read)) or None


async def _on_node(node: Node, function: Any) -> Any:
    """None if the node does not answer."""
    raylet = f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}"
    placed = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=placed)(function)
    with anyio.move_on_after(_PATIENCE_S), suppress(RayError, OSError):
        await cluster.aside(lambda: cluster.answers(raylet))
        return await (await cluster.aside(task.remote))
    return None
