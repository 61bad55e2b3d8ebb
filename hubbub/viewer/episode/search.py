"""Which of a transcript's entries a reader wants. `common/search.js` does the same in a file."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from hubbub.viewer.paging import Row, inline, plain

# As the page words each type of entry.
_VERBS = {
    "view": "shows everyone",
    "decision": "decides",
    "record": "records",
    "meeting": "meets",
    "rejection": "rejected",
    "failure": "failed",
    "spawn": "spawned",
    "removal": "removed",
    "stop": "stop",
}
_EXCERPT = 2000


@dataclass(frozen=True)
class Search:
    """`agent`, `phase` and `topic` are each a list of names with commas, where `*` is any text."""

    types: Collection[str]
    q: str = ""
    agent: str = ""
    phase: str = ""
    topic: str = ""

    @cached_property
    def has_agent(self) -> Callable[[str | None], bool]:
        return _among(self.agent)

    @cached_property
    def has_phase(self) -> Callable[[str | None], bool]:
        return _among(self.phase)

    @cached_property
    def _has_topic(self) -> Callable[[str | None], bool]:
        return _among(self.topic)

    def found(self, row: Row) -> Row | None:
        """The row if it has the topic and the text. A prompt's keeps the parts with the text."""
        topic, wanted = row.get("topic"), plain(self.q)
        if not (self._has_topic(topic) or (topic and self._has_topic(f"#{topic}"))):
            return None
        if row["type"] == "prompt":
            parts = ((name, inline(part)) for name, part in row["value"].items())
            kept = {name: _around(text, wanted) for name, text in parts if wanted in plain(text)}
            return row | {"value": kept} if kept else None
        return row if not wanted or wanted in plain(_as_shown(row)) else None


def _among(given: str) -> Callable[[str | None], bool]:
    if not given.strip():
        return lambda name: True
    names = [it.strip() for it in (given, *given.split(","))]
    # Atomic groups keep a pattern with many stars from taking exponential time.
    patterns = [[*map(re.escape, it.split("*"))] for it in names]
    texts = (
        it[0] + "".join(f"(?>.*?{part})" for part in it[1:-1]) + f".*{it[-1]}" * (len(it) > 1)
        for it in patterns
    )
    pattern = re.compile("|".join(texts), re.IGNORECASE | re.DOTALL)
    return lambda name: name is not None and pattern.fullmatch(name) is not None


def _as_shown(row: Row) -> str:
    words = [
        row["phase"],
        row["time"],
        row["agent"],
        _VERBS.get(row["type"]),
        row.get("rejected") and "rejected",
        row.get("topic") and f"#{row['topic']}",
        row.get("receiver"),
        row.get("kind"),
        row.get("reply_to") and "in reply to",
        "value" in row and inline(row["value"]),
    ]
    return " ".join(inline(word) for word in words if word)


def _around(text: str, wanted: str) -> str:
    if len(text) <= _EXCERPT:
        return text
    text = " ".join(text.split())
    start = max(0, text.lower().find(wanted) - _EXCERPT // 2)
    return text[start : start + _EXCERPT]
