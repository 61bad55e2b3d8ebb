"""A kept tick as JSON data, and where two of them part."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

from msgspec import Raw, msgpack

from hubbub.bus.batches import MAIL, Use
from hubbub.bus.codec import show, show_tree
from hubbub.bus.message import ARBITER, KINDS, Letter
from hubbub.bus.packets import decode_letters
from hubbub.bus.roster import Roster
from hubbub.journal.pictures import pictures_in
from hubbub.journal.rows import ByName, Rows
from hubbub.journal.ticks import Covered, Notes, expand

Fields = Mapping[bytes, list[str] | None]

# Where array crowds differ, this many batches of each side are gone through row by row.
_BATCHES_COMPARED = 8
_END: Any = ((9,), "", "", None, None)


class TickRecord:
    """Decodes no more than is asked for. `roster` has every name that the episode ever had."""

    def __init__(
        self, tick: int, covered: bytes, notes: bytes, roster: Roster, fields: Fields
    ) -> None:
        self.tick, self.roster, self.fields = tick, roster, fields
        self.covered = msgpack.decode(expand(covered), type=Covered)
        self.notes = msgpack.decode(expand(notes), type=Notes)
        self.rows = Rows(self.covered.more.batches, self.notes.groups, roster)

    def letters(self) -> Iterator[Letter]:
        """In the order of sending: open, the roster, array crowds, meetings' lines, resolve."""
        yield from self.letters_of(Use.OPENING_MAIL)
        yield from self.letters_of(Use.MAIL)
        for meeting in self.covered.more.meetings:
            yield from meeting.lines
        yield from self.letters_of(Use.CLOSING_MAIL)

    def letters_of(self, part: Use, *, to: str | None = None) -> Iterator[Letter]:
        """The mail of `open`, the steps or `resolve`. With `to`, other rows' may be left out."""
        covered = self.covered
        ordinary = decode_letters(
            (covered.opening, covered, covered.closing)[MAIL.index(part)].letters
        )
        rows = self.rows.letters(part) if to is None else self.rows.letters_to(part, to)
        if part is Use.MAIL or not self.rows:
            return chain(ordinary, rows)
        return merge(ordinary, rows, key=attrgetter("number"))

    def letters_from(self, name: str) -> list[Letter]:
        covered, lines = self.covered, [it.lines for it in self.covered.more.meetings]
        opening, steps, closing = (
            decode_letters(it.letters) for it in (covered.opening, covered, covered.closing)
        )
        sent = [it for it in chain(opening, steps, *lines, closing) if it.sender == name]
        batched = self.rows.letters_from(name)
        return sorted(sent + batched, key=attrgetter("number")) if batched else sent

    def pictures(self) -> list[dict[str, Any]]:
        return pictures_in(self.covered, self.roster)

    def meetings(self) -> list[dict[str, Any]]:
        return [
            {"members": it.members, "ended": it.ended, "lines": list(map(self.message, it.lines))}
            for it in self.covered.more.meetings
        ]

    @cached_property
    def recorded(self) -> Mapping[str, dict[str, Any]]:
        """Each agent's own row, by name and in roster order."""
        data = self.covered.more.records
        ordinary = dict(msgpack.decode(data)) if data else {}

        def added_up(bodies: list[bytes]) -> dict[str, Any]:
            return {key: it for body in bodies for key, it in show(body, self.fields).items()}

        return ByName(ordinary, self.rows, Use.RECORD, added_up) if self.rows else ordinary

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
    def decided(self) -> Mapping[str, Any]:
        """The decisions, rejected ones too, as MessagePack trees."""
        trees: dict[str, Any] = msgpack.decode(self.covered.decisions)
        if not self.rows:
            return trees
        return ByName(trees, self.rows, Use.DECISION, lambda bodies: msgpack.decode(bodies[0]))

    @cached_property
    def shown(self) -> Mapping[str, bytes]:
        """The encoded views of those who had their own."""
        views = {self.roster.name(i): self.covered.views[at] for i, at in self.covered.shown}
        return ByName(views, self.rows, Use.VIEW, lambda bodies: bodies[-1])

    @cached_property
    def woken(self) -> Mapping[str, Any]:
        """Those who were woken by name or index."""
        return ByName(
            dict.fromkeys(map(self.roster.name, self.notes.woken or ())), self.rows, Use.WAKE, len
        )

    def decision(self, name: str) -> Any:
        return show_tree(self.decided.get(name), self.fields)

    def view(self, index: int) -> Any:
        covered = self.covered
        body = next((covered.views[at] for i, at in covered.shown if i == index), covered.view)
        if self.rows and index >= 0:
            body = self.rows.body(Use.VIEW, self.roster.name(index)) or body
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
    for a, b in zip_longest(_facts(left, right), _facts(right, left), fillvalue=_END):
        if a[0] != b[0]:
            _, agent, what, _, shown = min(a, b, key=lambda fact: fact[0])
            sides = (shown(), None) if a[0] < b[0] else (None, shown())
            return Difference(left.tick, agent, what, *sides)
        if a[3] != b[3]:
            what = a[2] if a[4]() != b[4]() else f"type or field order of the {a[2]}"
            return Difference(left.tick, a[1], what, a[4](), b[4]())
    return None


def _facts(
    record: TickRecord, other: TickRecord
) -> Iterator[tuple[tuple[int, ...], str, str, Any, Any]]:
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
    for number, meeting in enumerate(covered.more.meetings):
        key = (2, 2**62, number)
        add((*key, 0), ARBITER, "meeting", meeting.members)
        for it in meeting.lines:
            add((*key, 1, it.number), it.sender, "line", it, lambda it=it: record.message(it))
        add((*key, 2), ARBITER, "end of a meeting", meeting.ended)
    same = set(map(bytes, other.rows.encoded))
    differing = (it for it in record.rows.encoded if bytes(it) not in same)
    rows = Rows(list(islice(differing, _BATCHES_COMPARED)), [], roster)
    for stage, use in enumerate(MAIL, 1):
        for it in rows.letters(use):
            key = (2, place(it.sender), 1, it.number) if stage == 2 else (stage, 2, it.number)
            add(key, it.sender, "message", it, lambda it=it: record.message(it))
    for name in rows.names(Use.WAKE):
        add((0, 3, place(name)), ARBITER, "list of woken agents", name)
    for use, step in ((Use.VIEW, 0), (Use.DECISION, 2), (Use.RECORD, 3)):
        for name in rows.names(use):
            bodies = rows.bodies(use, name)
            key = (2, place(name), step) if step else (0, 2, place(name))
            who, what = (name, use.name.lower()) if step else (ARBITER, f"view for {name}")
            add(key, who, what, bodies, lambda it=bodies: show(it[-1], record.fields))
    if covered.more.pictures:
        add((4, 2), ARBITER, "picture", covered.more.pictures, record.pictures)
    add((4, 0), ARBITER, "metrics", msgpack.encode(covered.metrics), lambda: covered.metrics)
    add((4, 1), ARBITER, "stop", covered.stop)
    return iter(sorted(facts, key=lambda fact: fact[0]))
