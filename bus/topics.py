"""Topics, patterns, and who may hear what."""

from collections.abc import Iterable, Mapping

from hubbub.errors import BadInput

MAX_TOPIC = 200


def check_topic(topic: object, *, pattern: bool) -> str:
    if not (isinstance(topic, str) and topic.isprintable() and 0 < len(topic) <= MAX_TOPIC):
        raise BadInput(
            f"{topic!r:.80} cannot be a topic.",
            f"Use a string of 1 to {MAX_TOPIC} printable characters.",
        )
    if "*" in topic and not pattern:
        raise BadInput(f"{topic!r} is a pattern.", "Publish on one topic, without a '*'.")
    return str.__str__(topic)


def patterns(topics: str | Iterable[str]) -> tuple[str, ...]:
    """A `topics` attribute in one form. A lone string is one topic, not its letters."""
    listed = [topics] if isinstance(topics, str) else topics
    return tuple(sorted({check_topic(topic, pattern=True) for topic in listed}))


def matches(pattern: str, topic: str) -> bool:
    """A `*` stands for any characters, dots included. Nothing else is special."""
    if "*" not in pattern:
        return pattern == topic
    head, *middle, tail = pattern.split("*")
    at, end = len(head), len(topic) - len(tail)
    if at > end or not topic.startswith(head) or not topic.endswith(tail):
        return False
    for part in middle:
        at = topic.find(part, at, end)
        if at < 0:
            return False
        at += len(part)
    return True


class Privacy:
    def __init__(self, private: Mapping[str, Iterable[str]]) -> None:
        self._exact = {t: frozenset(names) for t, names in private.items() if "*" not in t}
        self._wild = {t: frozenset(names) for t, names in private.items() if "*" in t}

    def members(self, topic: str) -> frozenset[str] | None:
        """The only names that may hear or use a topic, or None if it is public."""
        allowed = self._exact.get(topic)
        for pattern, names in self._wild.items():
            if matches(pattern, topic):
                allowed = names if allowed is None else allowed & names
        return allowed


class Subscriptions:
    """The routing table of one host."""

    def __init__(self) -> None:
        self._exact: dict[str, set[int]] = {}
        self._wild: dict[str, set[int]] = {}

    def change(self, index: int, pattern: str, on: bool) -> None:
        table = self._wild if "*" in pattern else self._exact
        if on:
            table.setdefault(pattern, set()).add(index)
        elif pattern in table:
            table[pattern].discard(index)
            if not table[pattern]:
                del table[pattern]

    def audience(self, topic: str) -> set[int]:
        """Do not change the set that this returns."""
        found = self._exact.get(topic, set())
        for pattern, indices in self._wild.items():
            if matches(pattern, topic):
                found = found | indices if found else indices
        return found
