"""Where a network's nodes are drawn. A node keeps its place while the links change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

# From this many nodes on, networkx's spring layout takes many seconds.
_SPRINGS = 500
_PIVOTS = 40
_PUSHES = 20
_MARGIN = 0.04


def scattered(places: Array, salt: int = 0) -> Array:
    """A fixed number from 0 to 1 for each place in the roster, evenly spread."""
    step = (0.6180339887498949, 0.7548776662466927, 0.5698402909980532)[salt]
    return np.modf((places.astype(np.float64) + 1) * step)[0]


class Layout:
    """Made from several ticks' graphs: places in the roster, and links as positions in those."""

    def __init__(self, graphs: Sequence[tuple[Array, Array]]) -> None:
        self._places = np.unique(np.concatenate([places for places, _ in graphs]))
        pairs = np.concatenate([places[links] for places, links in graphs])
        linked, links = np.unique(pairs.reshape(-1), return_inverse=True)
        alone = ~np.isin(self._places, linked)
        angles = np.linspace(0, 2 * np.pi, alone.sum(), endpoint=False)
        at = np.zeros((len(self._places), 2))
        at[alone] = np.column_stack([np.cos(angles), np.sin(angles)])
        if len(linked):
            at[~alone] = _spread(linked, links.reshape(-1, 2)) * (0.68 if alone.any() else 1)
        self._at = 0.5 + at * (0.5 - _MARGIN)

    def of(self, places: Array, links: Array) -> tuple[Array, Array]:
        """In the unit square. A node that is new stands near those that it is linked to."""
        known = np.isin(places, self._places)
        at = np.column_stack([scattered(places, 1), scattered(places, 2)])
        at[known] = self._at[self._places.searchsorted(places[known])]
        for new, old in (links.T, links.T[::-1]):
            beside = ~known[new] & known[old]
            at[new[beside]] = at[old[beside]] + (at[new[beside]] - 0.5) * 2 * _MARGIN
        x, y = at.clip(0, 1).round(4).T
        return x, y


def _spread(nodes: Array, links: Array) -> Array:
    """Points from -1 to 1, by scaling the distances from a few nodes (pivot MDS)."""
    from scipy.sparse import coo_array, csgraph

    count = len(nodes)
    ends = links.T.astype(np.int32)
    matrix = coo_array((np.ones(len(links)), (ends[0], ends[1])), shape=(count, count)).tocsr()
    pivots = np.argsort(scattered(nodes))[:_PIVOTS]
    hops = csgraph.shortest_path(matrix, directed=False, unweighted=True, indices=pivots).T
    squared = np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 1) ** 2
    centred = squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()
    axes, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    at = _fitted(np.pad(axes[:, :2] * sizes[:2], [(0, 0), (0, 2 - len(sizes[:2]))]))
    # Nodes with the same neighbours would hide each other.
    at += (np.column_stack([scattered(nodes, 1), scattered(nodes, 2)]) - 0.5) * 4 / np.sqrt(count)
    if count < _SPRINGS:
        import networkx

        graph = networkx.Graph(links.tolist())
        springs = networkx.spring_layout(graph, pos=dict(enumerate(at)), seed=0)
        at = np.array([springs[node] for node in range(count)])
    return _fitted(_parted(_fitted(at)))


def _parted(at: Array) -> Array:
    """Push apart the nodes that are drawn over each other."""
    from scipy.spatial import KDTree

    room = min(0.07, 0.7 / np.sqrt(len(at)))
    for _ in range(_PUSHES):
        one, other = KDTree(at).query_pairs(room, output_type="ndarray").T
        apart = at[one] - at[other]
        distance = np.hypot(*apart.T)[:, None] + 1e-9
        push = apart / distance * (room - distance) / 3
        np.add.at(at, one, push)
        np.subtract.at(at, other, push)
    return at


def _fitted(at: Array) -> Array:
    low, high = at.min(axis=0), at.max(axis=0)
    return (at - (low + high) / 2) / ((high - low).max() / 2 or 1)  # type: ignore[no-any-return]
