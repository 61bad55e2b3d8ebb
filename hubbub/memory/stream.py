"""`Memory` and its items."""

import json
import math
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from hubbub.actors.asking.embedding import embed
from hubbub.actors.failure import clean
from hubbub.actors.turn_base import TurnBase
from hubbub.errors import BadInput
from hubbub.journal.ticks import Recalled
from hubbub.memory.index import Index, Scores, best_of

MAX_TEXT = 100_000
# A reflection looks at no more than this many of the newest items.
_EVIDENCE = 50
# The record shows no more than this of what one recall gave.
_NOTED_ITEMS, _NOTED_TEXT = 50, 2000

# These two enter requests, so a recorded run replays only with the same words.
_REFLECT = (
    "These are your latest memories:\n{memories}\n\n"
    "What do you conclude from them? Give at most {count} insights that will matter later, each "
    "one sentence that can stand alone."
)
_RATE = (
    "How much does this matter to you, from 1 (routine, like brushing your teeth) to 10 (it "
    "changes your life)?\n{memory}"
)


@dataclass(frozen=True, slots=True)
class Item:
    """`level` is 0 for an observation. A reflection is one level above the highest of its
    `sources`, which are the `id` of each item that it was drawn from.
    """

    id: int
    text: str
    tick: int
    importance: float
    level: int = 0
    sources: tuple[int, ...] = ()

    @property
    def kind(self) -> Literal["observation", "reflection"]:
        return "reflection" if self.level else "observation"

    def __str__(self) -> str:
        return self.text


def as_lines(items: Iterable[Item]) -> str:
    """Items for a prompt, oldest first. Each is quoted, so that none can pass for another."""
    ordered = sorted(items, key=lambda item: item.id)
    return "\n".join(f"- {json.dumps(item.text, ensure_ascii=False)}" for item in ordered)


class Memory:
    """As a class attribute, it is copied for each agent. It iterates from its oldest item.

    An item's score is `relevance`, `recency` and `importance` times its own three, each of which
    runs from 0 to 1. Relevance is by words, or by meaning if `embeddings` names a model. Past
    `max_items`, the tenth with the least recency and importance is forgotten.
    """

    def __init__(
        self,
        texts: Iterable[str] = (),
        *,
        max_items: int = 10_000,
        relevance: float = 3.0,
        recency: float = 0.5,
        importance: float = 1.0,
        half_life: float = 10.0,
        embeddings: object = None,
    ) -> None:
        self.max_items = _whole("max_items", max_items)
        self.relevance, self.recency = _number("relevance", relevance), _number("recency", recency)
        self.importance = _number("importance", importance)
        self.half_life = _number("half_life", half_life, least=1e-9)
        self.embeddings = None if embeddings is None else str(embeddings)
        self.forgotten = 0
        """How many items the bound has pushed out."""
        self._items: list[Item] = []
        self._vectors: dict[int, bytes] = {}
        self._reflected = 0
        """The id from which no reflection has seen the items."""
        self._index: Index | None = None
        for text in [texts] if isinstance(texts, str) else texts:
            self._keep(text, 0, 5)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items[:])

    def __repr__(self) -> str:
        return f"<Memory of {len(self):,} items>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None}

    def add(self, turn: TurnBase, text: str, *, importance: float = 5) -> Coroutine[Any, Any, Item]:
        """Keep some text under this tick. `importance` runs from 0 to 10.

        It calls no model, and keeps the item at once, even if it is not awaited.
        """
        return _Ready(self._keep(text, _checked(turn)._tick, importance))

    async def recall(self, turn: TurnBase, query: str, *, k: int = 5) -> list[Item]:
        """The `k` items that score highest for a query, the best first. It changes no item."""
        k, query = _whole("k", k), _text("query", query)
        _checked(turn)
        if not self._items:
            return []
        relevance = await self._relevance(turn, query)
        scores = self.relevance * relevance + self._standing()
        found = [(self._items[place], float(scores[place])) for place in best_of(scores, k)]
        recalled = Recalled(turn._slot.name, query[:_NOTED_TEXT], [])
        for it, score in found[:_NOTED_ITEMS]:
            recalled.items.append((it.text[:_NOTED_TEXT], it.tick, it.kind, round(score, 4)))
        turn._state.notes.recalls.append(recalled)
        return [item for item, _ in found]

    async def reflect(
        self,
        turn: TurnBase,
        *,
        after: float = 0,
        insights: int = 3,
        importance: float = 8,
        offline: Callable[[list[Item]], Sequence[str]] | None = None,
    ) -> list[Item]:
        """Ask the agent's model what it concludes from its newest items, and keep the answers.

        It does nothing until the importance of what it has observed since its last reflection adds
        up to `after`. With no model, `offline` is given those items and returns the insights.
        """
        count, after = _whole("insights", insights), _number("after", after)
        importance, fresh = _number("importance", importance, most=10), list[Item]()
        for item in reversed(self._items):
            if item.id < self._reflected:
                break
            fresh.append(item)
        observed = [item.importance for item in fresh if not item.level]
        if not observed or math.fsum(observed) < after:
            return []
        evidence = fresh[:_EVIDENCE][::-1]
        rule: dict[str, Any] = {"offline": lambda: list(offline(evidence))} if offline else {}
        prompt = _REFLECT.format(memories=as_lines(evidence), count=count)
        answers = await _checked(turn).ask(prompt, list[str], context=None, **rule)
        self._reflected = max(self._reflected, evidence[-1].id + 1)
        level, sources = 1 + max(it.level for it in evidence), tuple(it.id for it in evidence)
        texts = [text.strip() for text in answers if text.strip()][:count]
        return [self._keep(text, turn._tick, importance, level, sources) for text in texts]

    async def rate(self, turn: TurnBase, text: str, *, offline: int = 5) -> int:
        """Ask the agent's model how important something is, from 1 to 10."""
        prompt = _RATE.format(memory=json.dumps(_text("text", text), ensure_ascii=False))
        return await _checked(turn).ask(prompt, choices=range(1, 11), offline=offline, context=None)

    def _keep(
        self, text: str, tick: int, importance: float, level: int = 0, sources: tuple[int, ...] = ()
    ) -> Item:
        importance = _number("importance", importance, most=10)
        number = len(self._items) + self.forgotten
        item = Item(number, _text("text", text), tick, importance, level, sources)
        self._items.append(item)
        self._indexed()
        if len(self._items) > self.max_items:
            kept = sorted(best_of(self._standing(), self.max_items - self.max_items // 10))
            self.forgotten += len(self._items) - len(kept)
            self._items, self._index = [self._items[place] for place in kept], None
            vectors = self._vectors
            self._vectors = {it.id: vectors[it.id] for it in self._items if it.id in vectors}
            self._indexed()
        return item

    def _indexed(self) -> Index:
        if self._index is None:
            self._index = Index()
        for item in self._items[len(self._index) :]:
            self._index.add(item.text, item.tick, item.importance)
        return self._index

    def _standing(self) -> Scores:
        index = self._indexed()
        return self.recency * index.recency(self.half_life) + self.importance * index.importance()

    async def _relevance(self, turn: TurnBase, query: str) -> Scores:
        """New items are embedded with the query, in one call. Others may be added meanwhile."""
        vector: bytes | None = None
        while self.embeddings is not None:
            lacking = len(self._vectors) < len(self._items)
            items = [it for it in self._items if it.id not in self._vectors] if lacking else []
            if vector is not None and not items:
                index = self._indexed()
                return index.by_meaning(vector, lambda at: self._vectors[self._items[at].id])
            found = await embed(turn, [query, *(item.text for item in items)], self.embeddings)
            if found is None:
                break
            vector, present = found[0], {item.id for item in self._items} if items else set()
            pairs = zip(items, found[1:], strict=True)
            self._vectors |= {item.id: own for item, own in pairs if item.id in present}
        return self._indexed().by_words(query)


class _Ready(Coroutine[Any, Any, Item]):
    """A coroutine whose work is already done, so that nothing is lost if it is never awaited."""

    def __init__(self, item: Item) -> None:
        self._item = item

    def __await__(self) -> Generator[Any, Any, Item]:
        yield from ()
        return self._item

    def send(self, value: Any) -> Any:
        raise StopIteration(self._item)

    def throw(self, error: Any, *_: Any) -> Any:
        raise error

    def close(self) -> None:
        """There is nothing left to stop."""


def _checked(turn: object) -> TurnBase:
    if not isinstance(turn, TurnBase):
        fix = 'Pass the turn first, as in await self.memory.add(turn, "...").'
        raise BadInput(f"A memory was given {turn!r:.60} in place of the turn.", fix)
    turn._open()
    return turn


def _text(name: str, text: object) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_TEXT:
        fix = f"Give text of 1 to {MAX_TEXT:,} characters."
        raise BadInput(f"A memory's {name} cannot be {text!r:.60}.", fix)
    return clean(str.__str__(text))


def _number(name: str, value: Any, least: float = 0, most: float = 1e9) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        wanted = "above 0" if least else f"from 0 to {most:,.0f}"
        raise BadInput(f"A memory's {name} cannot be {value!r:.60}.", f"Give a number {wanted}.")
    return float(value)


def _whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise BadInput(
            f"A memory's {name} cannot be {value!r:.60}.", "Give a whole number above 0."
        )
    return int(value)
