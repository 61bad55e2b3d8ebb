"""What an agent's model remembers.

A replay has to trim where the run did. So the way of counting, and the few labels that end up in a
context, are part of the run folder's format.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from hubbub.journal.requests import note_name
from hubbub.models.bounds import entry_bound
from hubbub.models.images import Image
from hubbub.models.protocol import Entry

BYTES_PER_TOKEN = 3
# What the runtime's own words around a gist count as, whatever their length.
WORDING_TOKENS = 64


def tokens_in(text: str) -> int:
    """An estimate on the safe side that needs no tokenizer, and so is the same for any model."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // BYTES_PER_TOKEN + 4


def entry_tokens(entry: Entry) -> int:
    size = _counted(entry.text, entry._gist) + sum(image.tokens for image in entry.images)
    for call in entry.tool_calls:
        size += tokens_in(call.name + json.dumps(call.arguments)) + 16
    for result in entry.tool_results:
        size += _counted(result.content, result._gist) + 16
    return size


def _counted(text: str, gist: str | None) -> int:
    return tokens_in(text) if gist is None else tokens_in(gist) + WORDING_TOKENS


class ContextEntry(Struct, eq=False, gc=False):
    """A note, or a whole ask with its tool exchanges. It is kept or dropped as one."""

    prompt: str
    answer: str | None
    tokens: int
    tool_exchanges: tuple[Entry, ...] = ()
    images: tuple[Image, ...] = ()
    room: int = 0
    """The `max_tokens` that the model turned out to need for its thinking, if more than asked."""
    _built: tuple[Entry, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return ContextEntry, astuple(self)[:-1]

    @classmethod
    def of(cls, *entries: Entry) -> "ContextEntry":
        answer = entries[-1].text if len(entries) > 1 else None
        first, tokens = entries[0], sum(map(entry_tokens, entries))
        return cls(first.text, answer, tokens, entries[1:-1], first.images)

    def entries(self) -> Iterator[Entry]:
        yield Entry("user", self.prompt, images=self.images)
        yield from self.tool_exchanges
        if self.answer is not None:
            yield Entry("assistant", self.answer)

    def build(self) -> tuple[Entry, ...]:
        """Make and measure its entries once, for all the requests that will repeat them."""
        self._built = tuple(self.entries())
        for entry in self._built:
            note_name(entry)
            entry_bound(entry)
        return self._built


def in_words(memories: Iterable[ContextEntry]) -> str:
    """Memories as plain text, which may be cut anywhere."""
    lines = []
    for entry in (entry for memory in memories for entry in memory.entries()):
        if entry.text:
            lines.append(f"{'You were told' if entry.role == 'user' else 'You said'}: {entry.text}")
        for call in entry.tool_calls:
            lines.append(f"You called {call.name}: {json.dumps(call.arguments)}")
        lines += [f"The tool gave: {it._gist or it.content}" for it in entry.tool_results]
    return "\n".join(lines)


class ContextView:
    """One ask's own view of a context, as it was when the ask was issued."""

    def __init__(self, context: list[ContextEntry] | None) -> None:
        self.kept = list(context or ())
        self.tokens = sum([memory.tokens for memory in self.kept])
        self._context = context
        self._dropped: list[ContextEntry] = []
        self._summary: ContextEntry | None = None

    def shrink(self, to_tokens: int) -> list[ContextEntry]:
        """Drop the oldest memories until the rest fit, and return them."""
        cut = 0
        while cut < len(self.kept) and self.tokens > to_tokens:
            self.tokens -= self.kept[cut].tokens
            cut += 1
        dropped, self.kept = self.kept[:cut], self.kept[cut:]
        self._dropped += dropped
        return dropped

    def make_room(self, limit: int, fixed: int) -> None:
        """Trim well below the limit, so that the prompt's start stays cached for many asks."""
        if self.tokens + fixed > limit:
            self.shrink(limit * 3 // 4 - fixed)

    def summarise(self, summary: str) -> None:
        self._summary = ContextEntry.of(Entry("user", f"A summary of earlier events:\n{summary}"))
        self.kept.insert(0, self._summary)
        self.tokens += self._summary.tokens

    def entries(self) -> list[Entry]:
        return [entry for memory in self.kept for entry in memory._built or memory.build()]

    def spare(self) -> None:
        """Leave the context untrimmed after all."""
        self._dropped = []

    def commit(self) -> None:
        """Make the trimming last."""
        context = self._context
        if context is None or not self._dropped:
            return
        dropped = set(self._dropped)
        rest = [memory for memory in context if memory not in dropped]
        # A concurrent ask may have trimmed, and summarised, the same memories already.
        if self._summary and self._summary not in dropped and len(rest) < len(context):
            rest.insert(0, self._summary)
        context[:] = rest
