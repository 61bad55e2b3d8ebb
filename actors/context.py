"""What an agent's model remembers."""

import json
from dataclasses import dataclass

from hubbub.models.protocol import Entry


def tokens_in(text: str) -> int:
    """An estimate on the safe side that needs no tokenizer, and so is the same for any model."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 3 + 4


def entry_tokens(entry: Entry) -> int:
    size = tokens_in(entry.text)
    for call in entry.tool_calls:
        size += tokens_in(call.name + json.dumps(call.arguments)) + 16
    for result in entry.tool_results:
        size += tokens_in(result.content) + 16
    return size


@dataclass(frozen=True, slots=True, eq=False)
class Memory:
    """A note, or a whole ask with its tool exchanges. It is kept or dropped as one."""

    entries: tuple[Entry, ...]
    tokens: int

    @classmethod
    def of(cls, *entries: Entry) -> "Memory":
        return cls(entries, sum(map(entry_tokens, entries)))


class Recall:
    """One ask's own view of a context, as it was when the ask was issued."""

    def __init__(self, context: list[Memory] | None) -> None:
        self.kept = list(context or ())
        self.tokens = sum(memory.tokens for memory in self.kept)
        self._context = context
        self._dropped: list[Memory] = []
        self._summary: Memory | None = None

    def shrink(self, to_tokens: int) -> list[Memory]:
        """Drop the oldest memories until the rest fit, and return them."""
        cut = 0
        while cut < len(self.kept) and self.tokens > to_tokens:
            self.tokens -= self.kept[cut].tokens
            cut += 1
        dropped, self.kept = self.kept[:cut], self.kept[cut:]
        self._dropped += dropped
        return dropped

    def summarise(self, summary: str) -> None:
        self._summary = Memory.of(Entry("user", f"A summary of earlier events:\n{summary}"))
        self.kept.insert(0, self._summary)
        self.tokens += self._summary.tokens

    def entries(self) -> list[Entry]:
        return [entry for memory in self.kept for entry in memory.entries]

    def commit(self, entries: list[Entry]) -> None:
        """Make the trimming last, and remember the ask if it was answered."""
        context = self._context
        if context is None:
            return
        if self._dropped:
            dropped = set(self._dropped)
            rest = [memory for memory in context if memory not in dropped]
            # A concurrent ask may have trimmed, and summarised, the same memories already.
            if self._summary and self._summary not in dropped and len(rest) < len(context):
                rest.insert(0, self._summary)
            context[:] = rest
        if entries:
            context.append(Memory.of(*entries))
