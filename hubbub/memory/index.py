"""Scores every item of a memory at once. It is derived from the items, and never kept.

The arithmetic is exact, or rounded, so that every machine ranks the items alike.
"""

import math
from array import array
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from hubbub.memory.words import terms_of

Scores = NDArray[numpy.float64]

# BM25's usual constants: how fast repeats stop counting, and how much length counts against.
_K1, _B = 1.2, 0.75


class Index:
    def __init__(self) -> None:
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._lengths, self._ticks, self._importance = array("d"), array("d"), array("d")
        self._total_length = 0
        self._vectors: NDArray[numpy.float32] = numpy.empty((0, 0), numpy.float32)
        self._embedded = 0

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, text: str, tick: int, importance: float) -> None:
        place, terms = len(self), terms_of(text)
        for term, count in Counter(terms).items():
            if (posting := self._postings.get(term)) is None:
                posting = self._postings[term] = array("q"), array("d")
            posting[0].append(place)
            posting[1].append(count)
        self._total_length += len(terms)
        self._lengths.append(len(terms))
        self._ticks.append(tick)
        self._importance.append(importance)

    def by_words(self, query: str) -> Scores:
        """BM25, as a share of the best item's."""
        size, scores, lengths = len(self), numpy.zeros(len(self)), numpy.array(self._lengths)
        for term in dict.fromkeys(terms_of(query)):
            if (posting := self._postings.get(term)) is not None:
                places, counts = numpy.array(posting[0]), numpy.array(posting[1])
                rarity = round(math.log(1 + (size - len(places) + 0.5) / (len(places) + 0.5)), 6)
                damping = _K1 * (1 - _B + _B * lengths[places] * size / self._total_length)
                scores[places] += rarity * counts / (counts + damping)
        return scores / best if (best := scores.max()) else scores

    def by_meaning(self, query: bytes, vector_at: Callable[[int], bytes]) -> Scores:
        """Cosines, from 0 for the furthest item to 1 for the nearest."""
        size = len(self)
        if size > len(self._vectors):
            self._vectors = numpy.empty((size * 5 // 4, len(query) // 2), numpy.float32)
            self._embedded = 0
        if fresh := range(self._embedded, size):
            rows = _numbers(b"".join(map(vector_at, fresh))).reshape(len(fresh), -1)
            self._vectors[self._embedded : size], self._embedded = rows, size
        # These are whole numbers whose sums fit in a float32, so their order cannot matter.
        # Unlike `@`, einsum starts no threads to compete with the other hosts.
        asked = _numbers(query).astype(numpy.float32)
        products = numpy.einsum("ij,j->i", self._vectors[:size], asked)
        scores: Scores = products.astype(numpy.float64) - products.min()
        return scores / best if (best := scores.max()) else scores

    def recency(self, half_life: float) -> Scores:
        """1 for the newest item, and a half for one that is `half_life` ticks older."""
        ticks = numpy.array(self._ticks)
        scores: Scores = half_life / (half_life + ticks.max() - ticks)
        return scores

    def importance(self) -> Scores:
        return numpy.array(self._importance, numpy.float64) / 10


def best_of(scores: Scores, count: int) -> list[int]:
    """The places of the highest scores, the highest first. Of two equals, the later is first."""
    cut = len(scores) - count
    places = numpy.flatnonzero(scores >= numpy.partition(scores, max(0, cut))[max(0, cut)])[::-1]
    return list(places[numpy.argsort(-scores[places], kind="stable")][:count].tolist())


def _numbers(vector: bytes) -> NDArray[Any]:
    return numpy.frombuffer(vector, "<i2")
