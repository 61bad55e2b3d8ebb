"""A kept tick as JSON data, and where two of them part."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from msgspec import Raw, msgpack

from hubbub.bus.codec import show, show_tree
from hubbub.bus.message import ARBITER, KINDS, Letter
from hubbub.bus.packets import decode_letters
from hubbub.bus.roster import Roster
from hubbub.journal.ticks import Covered, Notes, expand

Fields = Mapping[bytes, list[str] | None]

_END: Any = ((9,), "", "", None, None)


class TickRecord:
    """Decodes no more than is asked for. `roster` has every name that the episode ever had."""

    def __init__(
        self, tick: int, covered: bytes, notes: bytes, roster: Roster, fields: Fields
    ) -> None:
        self.tick, self.roster, self.fields = tick, roster, fields
        self.covered = msgpack.decode(expand(covered), type=Covered)
        self.notes = msgpack.decode(expand(notes), type=Notes)

    def letters(self) -> Iterator[Letter]:
        """In the order of sending: open, the roster, meetings' lines, resolve."""
        covered = self.covered
        yield from decode_letters(covered.opening.letters)
        yield from decode_letters(covered.letters)
        for minutes in covered.more.meetings:
            yield from minutes.lines
        yield from decode_letters(covered.closing.letters)

    def meetings(self) -> list[dict[str, Any]]:
        return [
            {"members": it.members, "ended": it.ended, "lines": list(map(self.message, it.lines))}
            for it in self.covered.more.meetings
        ]

    @cached_property
    def recorded(self) -> dict[str, dict[str, Any]]:
        """Each agent's own row, by name and in roster order."""
        data = self.covered.more.records
        return dict(msgpack.decode(data)) if data else {}

    def message(self, letter: Letter) -> dict[str, Any]:
        return {
            "id": f"{letter.tick}:{letter.sender}:{letter.number}",
            "kind": KINDS[letter.kind].value,
            "sender": letter.sender,
            "receiver": None if letter.topic else self.roster.name(letter.to),
            "topic": letter.topic,
            "payload": show(letter.body, self.fields),
            "task_id": letter.task_id,
            "reply_to": letter.reply_to,
            "tick": letter.tick,
            "metadata": show(letter.metadata, self.fields) if letter.metadata else {},
        }

    def messages(self) -> Iterator[dict[str, Any]]:
        return map(self.message, self.letters())

    @cached_property
    def decided(self) -> dict[str, Any]:
        """The decisions, rejected ones too, as MessagePack trees."""
        trees: dict[str, Any] = msgpack.decode(self.covered.decisions)
        return trees

    def decision(self, name: str) -> Any:
        return show_tree(self.decided.get(name), self.fields)

    def view(self, index: int) -> Any:
        covered = self.covered
        body = next((covered.views[at] for i, at in covered.shown if i == index), covered.view)
        return None if body is None else show(body, self.fields)


@dataclass(frozen=True)
class Difference:
    tick: int
    agent: str
    what: str
    left: Any
    right: Any

    def excerpts(self) -> list[str]:
        """Both sides as JSON, from a little before they differ."""
        sides = [
            json.dumps(side, ensure_ascii=False, default=str) for side in (self.left, self.right)
        ]
        common = next((i for i, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), None)
        start = max(0, (min(map(len, sides)) if common is None else common) - 200)
        return [f"{'...' * bool(start)}{side[start : start + 600]}" for side in sides]

    def describe(self, left: str = "recorded", right: str = "now") -> str:
        shown, verb = self.excerpts(), "differ" if self.what == "metrics" else "differs"
        return (
            f"At tick {self.tick}, the {self.what} of {self.agent} {verb}.\n"
            f"  {left}: {shown[0]}\n  {right}: {shown[1]}"
        )


def first_difference(left: TickRecord, right: TickRecord) -> Difference | None:
    """The first thing that differs, in the order in which a tick happens."""
    for a, b in zip_longest(_facts(left), _facts(right), fillvalue=_END):
        if a[0] != b[0]:
            _, agent, what, _, shown = min(a, b, key=lambda fact: fact[0])
            sides = (shown(), None) if a[0] < b[0] else (None, shown())
            return Difference(left.tick, agent, what, *sides)
        if a[3] != b[3]:
            what = a[2] if a[4]() != b[4]() else f"type or field order of the {a[2]}"
            return Difference(left.tick, a[1], what, a[4](), b[4]())
    return None


def _facts(record: TickRecord) -> Iterator[tuple[tuple[int, ...], str, str, Any, Any]]:
    """Sort key, who, what, exact value, and a function that shows it."""
    covered, roster, facts = record.covered, record.roster, []

    def add(key: tuple[int, ...], agent: str, what: str, exact: Any, shown: Any = None) -> None:
        facts.append((key, agent, what, exact, shown or (lambda: exact)))

    def place(name: str) -> int:
        return roster.get(name) or 0

    add((0, 0), ARBITER, "phase", covered.phase)
    add((0, 1), ARBITER, "view", covered.view, lambda: record.view(-1))
    for index, at in covered.shown:
        what = f"view for {roster.name(index)}"
        add((0, 2, index), ARBITER, what, covered.views[at], lambda i=index: record.view(i))
    for stage, hook in ((1, covered.opening), (3, covered.closing)):
        add((stage, 0), ARBITER, "list of new agents", hook.spawned)
        add((stage, 1), ARBITER, "list of removed agents", list(map(roster.name, hook.removed)))
    for stage, part in ((1, covered.opening), (2, covered), (3, covered.closing)):
        for it in decode_letters(part.letters):
            key = (2, place(it.sender), 1, it.number) if stage == 2 else (stage, 2, it.number)
            add(key, it.sender, "message", it, lambda it=it: record.message(it))
    for name, kind in covered.failures:
        add((2, place(name), 0), name, "failure", kind)
    for name, raw in msgpack.decode(covered.decisions, type=dict[str, Raw]).items():
        add((2, place(name), 2), name, "decision", raw, lambda name=name: record.decision(name))
    for name, row in record.recorded.items():
        add((2, place(name), 3), name, "record", msgpack.encode(row), lambda row=row: row)
    for number, minutes in enumerate(covered.more.meetings):
        key = (2, 2**62, number)
        add((*key, 0), ARBITER, "meeting", minutes.members)
        for it in minutes.lines:
            add((*key, 1, it.number), it.sender, "line", it, lambda it=it: record.message(it))
        add((*key, 2), ARBITER, "end of a meeting", minutes.ended)
    add((4, 0), ARBITER, "metrics", msgpack.encode(covered.metrics), lambda: covered.metrics)
    add((4, 1), ARBITER, "stop", covered.stop)
    return iter(sorted(facts, key=lambda fact: fact[0]))
