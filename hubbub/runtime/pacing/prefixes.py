"""Finds the text that requests begin with in common, and has one call cache it for the rest.

A provider caches a prefix only where it is marked, and only a call that starts after the first has
begun to answer can read it. Prefixes form a tree: long rules that everyone shares, say, and under
them each team's briefing. A prefix keeps its length once it is in use, since a mark that moved
would lose all that is cached behind it.
"""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import takewhile
from math import inf

import msgspec

from hubbub.models.protocol import Request, Tokens
from hubbub.models.servers.ways import choices_in_words

# No provider caches less than 1,024 tokens. These sizes are in bytes.
_SHORTEST, _SHORTEST_BRANCH = 3000, 1000
_MOST_CUTS = 2
# How long a request with a new opening waits to be compared with those that follow it.
_GATHER_S = 0.02
# The first call's reply has begun by now, however long it goes on.
_WRITE_S = 5.0
# Providers keep a prefix for five minutes after its last use.
_KEPT_S = 270.0
_MOST_REMEMBERED, _MOST_SIBLINGS = 32 << 20, 8
_END = b"\xff"  # Ends a block, and is in no UTF-8 text.


@dataclass(eq=False, slots=True)
class Prefix:
    """`text` goes on from where the prefix above it ends, and `end` counts from the very start."""

    text: bytes
    end: int
    is_shared: bool
    gathering: asyncio.Event | None = field(default_factory=asyncio.Event)
    writing: asyncio.Event | None = None
    cached_until: float = -inf


class Prefixes:
    """The openings of one model's requests."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._known: dict[Hashable, list[Prefix]] = {}
        """By the prefix above and their own first bytes, the least recently used first."""
        self._size = 0
        self._uncached = 0
        """The longest prefix that the server was seen not to cache, for which nobody waits."""

    async def find(self, request: Request) -> "Opening | None":
        """What this request shares with others, if that is enough to cache."""
        told = takewhile(lambda entry: entry.role == "user", request.entries)
        texts = [request.system, *(entry.text for entry in told)]
        if not request.tools and sum(map(_size, texts)) < _SHORTEST:
            return None
        # Tools and a schema go before the text, and a list of choices after it.
        ahead = request.tools, request.effort, None if choices_in_words(request) else request.schema
        blocks = [msgspec.json.encode(ahead), *(text.encode(errors="replace") for text in texts)]
        whole, found, at = _END.join([*blocks, b""]), list[Prefix](), 0
        while len(found) < _MOST_CUTS:
            shortest = _SHORTEST_BRANCH if found else _SHORTEST
            if len(whole) - at < shortest:
                break
            prefix = self._join(
                (found[-1] if found else None, whole[at : at + shortest]), whole, at
            )
            if prefix.gathering is not None:
                await prefix.gathering.wait()
            if not prefix.is_shared:
                break
            found.append(prefix)
            at = prefix.end
        cuts = {prefix: cut for prefix in found if (cut := _cut(blocks, prefix.end))}
        return Opening(self, list(cuts), tuple(cuts.values())) if cuts else None

    def is_worth_waiting_for(self, prefix: Prefix) -> bool:
        return prefix.cached_until < self._loop.time() and prefix.end > self._uncached * 1.25

    def learn(self, prefix: Prefix, tokens: Tokens) -> None:
        """Hear what a call read of a prefix that should have been in the cache."""
        if not tokens.cache_read and not tokens.cache_write:
            self._uncached = max(self._uncached, prefix.end)
        elif tokens.cache_read:
            self._uncached = min(self._uncached, prefix.end // 2)

    def _join(self, key: Hashable, whole: bytes, at: int) -> Prefix:
        siblings = self._known[key] = self._known.pop(key, [])
        for prefix in siblings:
            if whole.startswith(prefix.text, at):
                prefix.is_shared = True
                return prefix
        text = whole[at:]
        if siblings:
            gathering = next((it for it in siblings if it.gathering is not None), None)
            text = _common(text, (gathering or siblings[0]).text)
            if gathering is not None:
                self._size += len(text) - len(gathering.text)
                gathering.text, gathering.end, gathering.is_shared = text, at + len(text), True
                return gathering
        prefix = Prefix(text, at + len(text), is_shared=bool(siblings))
        self._loop.call_later(_GATHER_S, _gathered, prefix)
        siblings.append(prefix)
        siblings.sort(key=lambda it: -it.end)
        self._size += len(text)
        if len(siblings) > _MOST_SIBLINGS:
            self._size -= len(siblings.pop(0).text)
        while self._size > _MOST_REMEMBERED:
            self._size -= sum(len(it.text) for it in self._known.pop(next(iter(self._known))))
        return prefix


class Opening:
    """The shared prefixes of one attempt. `cuts` is what `Request.shared` is to hold."""

    def __init__(
        self, owner: Prefixes, prefixes: list[Prefix], cuts: tuple[tuple[int, int], ...]
    ) -> None:
        self._owner, self._prefixes, self.cuts = owner, prefixes, cuts
        self._loop = asyncio.get_running_loop()
        self._writes: list[Prefix] = []
        self._reads: Prefix | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def wait_for_cache(self) -> None:
        """Wait for whoever is writing these prefixes, or else become their writer."""
        for prefix in self._prefixes:
            if not self._owner.is_worth_waiting_for(prefix):
                continue
            if prefix.writing is None:
                prefix.writing = asyncio.Event()
                self._writes.append(prefix)
            elif not self._writes:
                await prefix.writing.wait()

    def send(self) -> None:
        now = self._loop.time()
        self._reads = next((it for it in self._prefixes if it.cached_until > now), None)
        if self._writes:
            self._timer = self._loop.call_later(_WRITE_S, self._release, True)

    def end(self, tokens: Tokens | None) -> None:
        """`tokens` are those of a reply. After a failure the others go on, and find out alone."""
        if tokens is not None and self._reads is not None:
            self._owner.learn(self._reads, tokens)
        if self._timer is not None:
            self._timer.cancel()
        self._release(tokens is not None)

    def _release(self, cached: bool) -> None:
        for prefix in self._prefixes if cached else ():
            prefix.cached_until = self._loop.time() + _KEPT_S
        while self._writes:
            prefix = self._writes.pop()
            assert prefix.writing is not None
            prefix.writing.set()
            prefix.writing = None


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _gathered(prefix: Prefix) -> None:
    assert prefix.gathering is not None
    prefix.gathering.set()
    prefix.gathering = None


def _common(one: bytes, other: bytes) -> bytes:
    """What both begin with, up to the end of a block, a line or a word if one is near."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    for boundary in (_END, b"\n", b". ", b" "):
        if (found := one.rfind(boundary, max(0, low - 256), low)) >= 0:
            return one[: found + len(boundary)]
    while low < len(one) and 0x80 <= one[low] < 0xC0:  # Inside a character.
        low -= 1
    return one[:low]


def _cut(blocks: list[bytes], end: int) -> tuple[int, int] | None:
    """A place in the joined blocks, as `Request.shared` gives it. None if it is before the text."""
    for index, block in enumerate(blocks, -1):
        if end <= len(block) + 1:
            return (index, len(block[:end].decode())) if index >= 0 and block else None
        end -= len(block) + 1
    return None
