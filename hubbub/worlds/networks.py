"""A space of links that can change."""

from itertools import chain
from numbers import Integral
from random import Random
from typing import Any

import networkx
import numpy as np
from scipy import sparse

from hubbub.actors.arrays.columns import Array, ascending, packed_whole, ranks
from hubbub.actors.crowd import Crowd
from hubbub.bus.batches import Picture
from hubbub.errors import BadInput
from hubbub.worlds.spaces import Agents, Space, check_pairs, draws, keys_of, pairs_in


class Network(Space):
    """A member's neighbours are those that it links to. A radius counts links.

    A `directed` link from a to b makes b a neighbour of a, and not the reverse. No member has more
    than `max_links` links, counting both directions.
    """

    def __init__(self, *, directed: bool = False, max_links: int | None = None) -> None:
        super().__init__()
        if max_links is not None and (not isinstance(max_links, Integral) or max_links < 1):
            raise BadInput(f"max_links cannot be {max_links!r:.60}.", "Give 1 or more, or None.")
        self.directed, self.max_links = bool(directed), max_links
        self._links: Array = np.zeros(0, np.int64)
        """Their keys, ascending. An undirected link is here both ways round."""

    @property
    def degrees(self) -> Array:
        """How many links each number has, in both directions."""
        starts, ends = pairs_in(self._links)
        counted = np.concatenate([starts, ends]) if self.directed else starts
        return np.bincount(counted, minlength=self.size)

    def add(self, agents: Agents, graph: Any = None) -> Array:
        """Add agents, and the links of a networkx `graph` of them. Returns their numbers.

        The graph's nodes are the agents' names, or else stand for the agents in the same order.
        """
        listed, count = self._listed(agents)
        if graph is None:
            return self._enrol(listed, count)
        if not (isinstance(graph, networkx.Graph) and len(graph) == count):
            fix = f"Pass a networkx graph with a node for each of the {count:,} agents."
            raise BadInput(f"This {type(graph).__name__} is not a graph of these agents.", fix)
        if graph.is_directed() and not self.directed:
            fix = "Make the network with directed=True, or pass graph.to_undirected()."
            raise BadInput("The graph is directed, and the network is not.", fix)
        position = _positions(list(graph), listed)
        flat = map(position.__getitem__, chain.from_iterable(graph.edges()))
        starts, ends = np.fromiter(flat, np.int64).reshape(-1, 2).T + self.size
        links = _keys(starts, ends, both_ways=not graph.is_directed())
        counted = np.concatenate(pairs_in(links)[: 1 + self.directed])
        if self.max_links is not None and np.bincount(counted, minlength=1).max() > self.max_links:
            message = f"The graph gives an agent more than {self.max_links} links."
            raise BadInput(message, "Raise max_links.")
        self._links = np.concatenate([self._links, links])
        return self._enrol(listed, count)

    def link(self, start: Any, end: Any, *, rng: Random | None = None) -> Array:
        """Link each member in `start` to the one beside it in `end`, or to the only one.

        Returns, for each pair, whether it is linked now. None is linked to itself. With
        `max_links`, the pairs are taken in an order that `rng` picks.
        """
        starts, ends = self._ends(start, end)
        wanted = keys_of(starts, ends)
        chosen = np.flatnonzero(~self._has(wanted) & (starts != ends))
        if self.max_links is not None:
            chosen = chosen[np.argsort(draws(rng, wanted[chosen]), kind="stable")]
            chosen = chosen[self._fitting(starts[chosen], ends[chosen], self.max_links)]
        new = _keys(starts[chosen], ends[chosen], both_ways=not self.directed)
        self._links = np.insert(self._links, np.searchsorted(self._links, new), new)
        return self._has(wanted)

    def unlink(self, start: Any, end: Any) -> None:
        """Cut those of these links that exist."""
        starts, ends = self._ends(start, end)
        cut = _keys(starts, ends, both_ways=not self.directed)
        self._links = np.delete(self._links, np.searchsorted(self._links, cut[self._has(cut)]))

    def to_networkx(self) -> Any:
        """A copy whose nodes are the members' names."""
        graph = networkx.DiGraph() if self.directed else networkx.Graph()
        graph.add_nodes_from(self.names())
        graph.add_edges_from(zip(*map(self.names, pairs_in(self._links)), strict=True))
        return graph

    def _ends(self, start: Any, end: Any) -> list[Array]:
        starts, ends = self.members(start), self.members(end)
        if len(starts) != len(ends) and 1 not in (len(starts), len(ends)):
            message = f"There are {len(starts):,} starts of links, and {len(ends):,} ends."
            raise BadInput(message, "Give as many of each, or just one of either.")
        return list(np.broadcast_arrays(starts, ends))

    def _has(self, keys: Array) -> Array:
        if not len(self._links):
            return np.zeros(len(keys), bool)
        return np.asarray(self._links.take(np.searchsorted(self._links, keys), mode="clip") == keys)

    def _fitting(self, starts: Array, ends: Array, most: int) -> Array:
        """Which of some new links find room at both ends, when they are made one after another."""
        degrees, made, fits = self.degrees.tolist(), set(), np.zeros(len(starts), bool)
        for at, (a, b) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            link = (a, b) if self.directed or a < b else (b, a)
            if link not in made and degrees[a] < most and degrees[b] < most:
                made.add(link)
                degrees[a] += 1
                degrees[b] += 1
                fits[at] = True
        return fits

    def _pairs(self, numbers: Array, radius: float) -> tuple[Array, Array]:
        if not isinstance(radius, Integral) or radius < 1:
            fix = "Give a whole number of links, from 1 up."
            raise BadInput(f"A radius in a network cannot be {radius!r:.60}.", fix)
        if radius == 1 and len(numbers) == len(self):
            return pairs_in(self._links)
        if radius == 1:
            first, last = (np.searchsorted(self._links, keys_of(numbers + n, 0)) for n in (0, 1))
            return pairs_in(self._links[np.repeat(first, last - first) + ranks(last - first)])
        entries = np.ones(len(self._links), bool), pairs_in(self._links)
        links = sparse.csr_array(entries, shape=(self.size, self.size))
        reached = links[numbers]
        for _ in range(int(radius) - 1):
            check_pairs(np.diff(links.indptr)[reached.indices].sum(dtype=np.int64))
            before, reached = reached.nnz, reached + reached @ links
            if reached.nnz == before:
                break
        own, other = np.repeat(numbers, np.diff(reached.indptr)), reached.indices.astype(np.int64)
        return own[own != other], other[own != other]

    def _leave(self, numbers: Array) -> None:
        starts, ends = pairs_in(self._links)
        self._links = self._links[~(np.isin(starts, numbers) | np.isin(ends, numbers))]

    def _outline(self, name: str, numbers: Array, cells: Any) -> Picture:
        if cells is not None:
            raise BadInput("A network has no cells.", "Keep them as a picture of their own.")
        own, other = pairs_in(self._links)
        kept, position = (own < other) | self.directed, np.cumsum(self._present) - 1
        links = packed_whole(position[np.column_stack([own[kept], other[kept]]).reshape(-1)])
        links.width = 2
        return Picture(name, "network", directed=self.directed, links=links)


def _keys(starts: Array, ends: Array, *, both_ways: bool) -> Array:
    """Ascending, each once, and without the links of a member to itself."""
    starts, ends = starts[starts != ends], ends[starts != ends]
    keys = keys_of(starts, ends)
    return ascending(np.concatenate([keys, keys_of(ends, starts)]) if both_ways else keys)


def _positions(nodes: list[Any], listed: Crowd | list[str]) -> dict[Any, int]:
    """Which of the agents each node stands for."""
    order: Any = range(len(nodes))  # Nodes 0, 1, 2... go by number, however the graph lists them.
    if all(isinstance(node, str) for node in nodes):
        order = [f"{listed.prefix}-{i}" for i in order] if isinstance(listed, Crowd) else listed
        strangers = sorted(set(nodes) - set(order))
        if strangers and not (isinstance(listed, Crowd) and len(strangers) == len(nodes)):
            message = f"The graph's node {strangers[0]!r:.80} is not one of these agents."
            raise BadInput(message, "Name the nodes as the agents are named, or number them.")
    return {node: at for at, node in enumerate(order if set(nodes) == set(order) else nodes)}
