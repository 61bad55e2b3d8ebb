"""A space of links that can change."""

from numbers import Integral
from random import Random
from typing import Any

import networkx
import numpy as np
from scipy import sparse

from hubbub.actors.arrays.columns import Array, packed_whole
from hubbub.bus.batches import Picture
from hubbub.errors import BadInput
from hubbub.worlds.spaces import Agents, Space, check_pairs, draws


class Network(Space):
    """A member's neighbours are those that it links to. A radius counts links.

    A `directed` link from a to b makes b a neighbour of a, and not the reverse. No member has more
    than `max_links` links, counting both directions.
    """

    def __init__(self, *, directed: bool = False, max_links: int | None = None) -> None:
        super().__init__()
        if max_links is not None and (not isinstance(max_links, Integral) or max_links < 1):
            raise BadInput(f"max_links cannot be {max_links!r:.60}.", "Give 1 or more, or None.")
        self.directed, self.max_links = directed, max_links
        self._links: dict[int, dict[int, None]] = {}
        self._degrees: Array = np.zeros(0, np.int64)
        self._matrix: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_matrix": None}

    @property
    def degrees(self) -> Array:
        """How many links each number has, in both directions."""
        return self._degrees.copy()

    def add(self, agents: Agents, graph: Any = None) -> Array:
        """Add agents, and the links of a networkx `graph` of them. Returns their numbers.

        The graph's nodes are the agents' names, or else stand for the agents in the same order.
        """
        listed, count = self._listed(agents)
        if graph is not None and not (isinstance(graph, networkx.Graph) and len(graph) == count):
            fix = f"Pass a networkx graph with a node for each of the {count:,} agents."
            raise BadInput(f"This {type(graph).__name__} is not a graph of these agents.", fix)
        if graph is not None and graph.is_directed() and not self.directed:
            fix = "Make the network with directed=True, or pass graph.to_undirected()."
            raise BadInput("The graph is directed, and the network is not.", fix)
        numbers = self._enrol(listed, count)
        self._links.update({number: {} for number in numbers.tolist()})
        self._degrees = np.concatenate([self._degrees, np.zeros(count, np.int64)])
        self._matrix = None
        if graph is not None:
            nodes = list(graph)
            if all(isinstance(node, str) for node in nodes):
                own = self.members(nodes)
            else:  # Nodes 0, 1, 2... are the agents in that order, however the graph lists them.
                own = numbers[nodes] if set(nodes) == set(range(count)) else numbers
            number_of = dict(zip(nodes, own.tolist(), strict=True))
            for a, b in (graph.to_directed(as_view=True) if self.directed else graph).edges():
                if a != b and not self._link(number_of[a], number_of[b]):
                    message = f"The graph gives {a!r} or {b!r} more than {self.max_links} links."
                    raise BadInput(message, "Raise max_links.")
        return numbers

    def link(self, start: Any, end: Any, *, rng: Random | None = None) -> Array:
        """Link each member in `start` to the one beside it in `end`, or to the only one.

        Returns, for each pair, whether it is linked now. None is linked to itself. With
        `max_links`, the pairs are taken in an order that `rng` picks.
        """
        starts, ends = self._ends(start, end)
        order = np.arange(len(starts))
        if self.max_links is not None:
            order = np.argsort(draws(rng, starts * self.size + ends), kind="stable")
        linked = np.zeros(len(starts), bool)
        linked[order] = list(map(self._link, starts[order].tolist(), ends[order].tolist()))
        return linked

    def unlink(self, start: Any, end: Any) -> None:
        """Cut those of these links that exist."""
        for a, b in zip(*(column.tolist() for column in self._ends(start, end)), strict=True):
            self._cut(a, b)

    def to_networkx(self) -> Any:
        """A copy whose nodes are the members' names."""
        graph = networkx.DiGraph() if self.directed else networkx.Graph()
        names = {number: self._name_of(number) for number in self._links}
        graph.add_nodes_from(names.values())
        graph.add_edges_from((names[a], names[b]) for a in names for b in sorted(self._links[a]))
        return graph

    def _ends(self, start: Any, end: Any) -> list[Array]:
        starts, ends = self.members(start), self.members(end)
        if len(starts) != len(ends) and 1 not in (len(starts), len(ends)):
            message = f"There are {len(starts):,} starts of links, and {len(ends):,} ends."
            raise BadInput(message, "Give as many of each, or just one of either.")
        return list(np.broadcast_arrays(starts, ends))

    def _link(self, a: int, b: int) -> bool:
        if b in self._links[a] or a == b:
            return a != b
        if self.max_links is not None and max(self._degrees[a], self._degrees[b]) >= self.max_links:
            return False
        self._links[a][b] = None
        if not self.directed:
            self._links[b][a] = None
        self._count(a, b, 1)
        return True

    def _cut(self, a: int, b: int) -> None:
        if b in self._links[a]:
            del self._links[a][b]
            if not self.directed:
                del self._links[b][a]
            self._count(a, b, -1)

    def _count(self, a: int, b: int, change: int) -> None:
        self._degrees[a] += change
        self._degrees[b] += change
        self._matrix = None

    def _adjacency(self) -> Any:
        if self._matrix is None:
            links = self._links
            own = np.repeat(np.array(list(links), np.int64), list(map(len, links.values())))
            other = np.fromiter((b for ends in links.values() for b in ends), np.int64, len(own))
            shape = self.size, self.size
            self._matrix = sparse.csr_array((np.ones(len(own), bool), (own, other)), shape=shape)
        return self._matrix

    def _pairs(self, numbers: Array, radius: float) -> tuple[Array, Array]:
        if not isinstance(radius, Integral) or radius < 1:
            fix = "Give a whole number of links, from 1 up."
            raise BadInput(f"A radius in a network cannot be {radius!r:.60}.", fix)
        if radius == 1 and len(numbers) == 1:  # It needs no matrix, which a change makes stale.
            other = np.array(list(self._links[int(numbers[0])]), np.int64)
            return np.repeat(numbers, len(other)), other
        links = self._adjacency()
        reached = links[numbers]
        for _ in range(int(radius) - 1):
            check_pairs(np.diff(links.indptr)[reached.indices].sum(dtype=np.int64))
            before, reached = reached.nnz, reached + reached @ links
            if reached.nnz == before:
                break
        own, other = np.repeat(numbers, np.diff(reached.indptr)), reached.indices.astype(np.int64)
        return own[own != other], other[own != other]

    def _leave(self, numbers: Array) -> None:
        starts, ends = self._adjacency().nonzero()
        cut = np.isin(starts, numbers) | np.isin(ends, numbers)
        for a, b in zip(starts[cut].tolist(), ends[cut].tolist(), strict=True):
            self._cut(a, b)
        for number in numbers.tolist():
            del self._links[number]

    def _outline(self, name: str, numbers: Array, cells: Any) -> Picture:
        if cells is not None:
            raise BadInput("A network has no cells.", "Keep them as a picture of their own.")
        own, other = self.pairs()
        pairs = np.column_stack([own, other])[(own < other) | self.directed]
        links = packed_whole(np.searchsorted(numbers, pairs).reshape(-1))
        links.width = 2
        return Picture(name, "network", directed=bool(self.directed), links=links)
