"""Fixed neighbours as topics."""

from collections.abc import Iterable, Mapping
from typing import Any

from hubbub.actors.crowd import plain_int
from hubbub.bus.roster import check_name
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput

_MAX_CELLS = 10_000_000


def own_topic(name: str) -> str:
    """The topic on which an agent publishes to its neighbours."""
    # In a subscription a star would be a pattern, and hear strangers.
    return check_topic("from." + name.replace("%", "%25").replace("*", "%2A"), pattern=False)


def neighbour_topics(graph: Any, *, prefix: str = "agent") -> dict[str, list[str]]:
    """For each node's agent, by name and in the graph's order, the `topics` that it should hear.

    `graph` is a networkx graph, a `grid`, or a mapping of each node to its neighbours. An edge from
    a to b lets b hear a. A node that is text is its agent's name. The node 3 is `agent-3`, as in a
    `Crowd`, and the node (1, 2) is `agent-1-2`.
    """
    edges = getattr(graph, "adj", graph)
    if not isinstance(edges, Mapping) or not all(map(_is_listing, edges.values())):
        raise BadInput(
            f"This {type(graph).__name__} is not a graph.",
            "Pass a networkx graph, or a mapping of each node to a list of its neighbours.",
        )
    edges = {node: list(hearers) for node, hearers in edges.items()}
    nodes = dict.fromkeys([*edges, *(node for hearers in edges.values() for node in hearers)])
    names = {node: _name_of(node, prefix) for node in nodes}
    heard: dict[str, set[str]] = {}
    for name in names.values():
        if name in heard:
            raise BadInput(f"Two nodes would both be the agent {name!r}.", "Rename one.")
        heard[name] = set()
    for node, hearers in edges.items():
        topic = own_topic(names[node])
        for hearer in hearers:
            heard[names[hearer]].add(topic)
    return {name: sorted(topics) for name, topics in heard.items()}


def grid(
    width: int, height: int, *, diagonal: bool = False, wrap: bool = False
) -> dict[int, list[int]]:
    """A graph of cells, numbered row by row: the cell at (x, y) is `y * width + x`.

    Each has four neighbours, or eight with `diagonal`. With `wrap`, opposite edges meet.
    """
    width, height = plain_int(width), plain_int(height)
    whole = isinstance(width, int) and isinstance(height, int)
    if not whole or min(width, height) < 1 or width * height > _MAX_CELLS:
        message = f"A grid cannot be {width!r} by {height!r}."
        raise BadInput(message, f"Give whole numbers that make 1 to {_MAX_CELLS:,} cells.")
    steps = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if diagonal or not (dx and dy)]
    return {
        y * width + x: sorted(
            {
                (y + dy) % height * width + (x + dx) % width
                for dx, dy in steps
                if wrap or (0 <= x + dx < width and 0 <= y + dy < height)
            }
            - {y * width + x}
        )
        for y in range(height)
        for x in range(width)
    }


def _is_listing(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _name_of(node: object, prefix: str) -> str:
    parts = node if isinstance(node, tuple) else (node,)
    name = node if isinstance(node, str) else "-".join(map(str, (prefix, *parts)))
    check_name(name)
    return name
