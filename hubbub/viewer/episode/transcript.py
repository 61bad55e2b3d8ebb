"""All that happened in an episode, in order, read from any tick on."""

import sqlite3
from collections.abc import Callable, Collection, Iterator
from functools import partial
from heapq import merge
from itertools import chain, islice

from hubbub.bus.batches import Use
from hubbub.bus.codec import show
from hubbub.bus.message import ARBITER, KIND_CODES, Letter
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.journal.ticks import WORLD_TIME, Hook
from hubbub.viewer.episode import prompts
from hubbub.viewer.episode.search import Search
from hubbub.viewer.paging import Row, shorten

RULINGS = ("rejection", "failure", "spawn", "removal", "stop")
EVENTS = ("view", "message", "decision", "record", "meeting", *RULINGS)
TYPES = (*EVENTS, "prompt")

# A search stops after about this many entries and says where to go on, so that none takes long.
_SCAN = 50_000
_TICK_COST = _PROMPT_COST = 25

# The type, the agent, and the rest when it is wanted: a tick may have a million entries.
_Entry = tuple[str, str, Callable[[], Row]]


class Transcript:
    def __init__(self, folder: RunFolder, episode: int, read: Callable[[int], TickRecord]) -> None:
        self._folder, self._episode, self._read = folder, episode, read

    def page(self, search: Search, *, tick: int, end: int, offset: int, limit: int) -> Row:
        """`next` is where to go on, or None after the last tick before `end`."""
        only_rulings = set(search.types) <= set(RULINGS)
        most = _SCAN // _TICK_COST + 1
        ticks = self._folder.tick_rows.between(
            self._episode, tick, end - 1, most, only_rulings=only_rulings
        )
        rows: list[Row] = []
        scanned = 0
        for number in ticks:
            if scanned >= _SCAN or len(rows) == limit:
                return {"rows": rows, "next": {"tick": number, "offset": 0}}
            record, skipped = self._read(number), offset if number == tick else 0
            scanned += _TICK_COST + (len(record.covered.letters) // 100 if only_rulings else 0)
            if not search.has_phase(record.covered.phase):
                continue
            entries = _entries(record, only_rulings)
            if "prompt" in search.types:
                entries = chain(entries, self._prompts(record))
            for at, (kind, agent, rest) in enumerate(islice(entries, skipped, None), skipped):
                if len(rows) == limit or (scanned >= _SCAN and at > skipped):
                    return {"rows": rows, "next": {"tick": number, "offset": at}}
                scanned += _PROMPT_COST if kind == "prompt" else 1
                is_wanted = kind in search.types and search.has_agent(agent)
                if is_wanted and (row := search.found(_row(record, kind, agent, rest()))):
                    rows.append(row if kind == "prompt" else shorten(row))
        return {"rows": rows, "next": None}

    def whole_prompts(self, tick: int, agents: Collection[str]) -> list[Row]:
        """Some agents' entries of the type `prompt`, with nothing cut from them."""
        record = self._read(tick)
        entries = self._prompts(record)
        return [_row(record, kind, who, rest()) for kind, who, rest in entries if who in agents]

    def _prompts(self, record: TickRecord) -> Iterator[_Entry]:
        for agent, parts in prompts.free_asks(record):
            yield "prompt", agent, partial(dict, value=parts)
        for call in self._folder.call_rows.of_tick(self._episode, record.tick):
            yield "prompt", call["agent"], partial(self._call, call)

    def _call(self, call: sqlite3.Row) -> Row:
        return {"value": prompts.parts_of(self._folder, call)}


def _row(record: TickRecord, kind: str, agent: str, rest: Row) -> Row:
    covered = record.covered
    when = {"tick": record.tick, "phase": covered.phase, "time": covered.metrics.get(WORLD_TIME)}
    return when | {"type": kind, "agent": agent} | rest


def _entries(record: TickRecord, only_rulings: bool) -> Iterator[_Entry]:
    covered, place = record.covered, record.roster.get
    if (view := covered.view) is not None:
        yield "view", ARBITER, lambda: {"value": show(view, record.fields)}
    rejections = list(reversed(record.notes.rejections))
    yield from _of_arbiter(record, covered.opening, Use.OPENING_MAIL, rejections)
    failures: Iterator[_Entry] = (
        ("failure", name, partial(dict, value=f"{kind}: {message}"))
        for _, name, kind, message, _ in sorted(record.notes.failures)
    )
    if only_rulings:
        yield from failures
    else:
        rejected = {name for name, _ in record.notes.rejections}
        messages: Iterator[_Entry] = (
            ("message", letter.sender, partial(_message, record, letter))
            for letter in record.letters_of(Use.MAIL)
        )
        decisions: Iterator[_Entry] = (
            ("decision", name, partial(_decision, record, name, name in rejected))
            for name in record.decided
        )
        yield from merge(messages, decisions, failures, key=lambda entry: place(entry[1]) or 0)
        yield from _meetings(record)
        yield from (("record", name, partial(_own_row, record, name)) for name in record.recorded)
    yield from _of_arbiter(record, covered.closing, Use.CLOSING_MAIL, rejections)
    if covered.stop is not None:
        yield "stop", ARBITER, partial(dict, value=covered.stop)


def _meetings(record: TickRecord) -> Iterator[_Entry]:
    for minutes in record.covered.more.meetings:
        first, *others = minutes.members
        yield "meeting", first, partial(dict, value=others, ended=minutes.ended)
        for letter in minutes.lines:
            yield "message", letter.sender, partial(_message, record, letter, is_line=True)


def _of_arbiter(
    record: TickRecord, hook: Hook, mail: Use, rejections: list[tuple[str, str]]
) -> Iterator[_Entry]:
    """A rejection travels as a message, and is listed once. `rejections` has the next one last."""
    for letter in record.letters_of(mail):
        if rejections and letter.kind == KIND_CODES["revise"] and letter.topic is None:
            name, reason = record.roster.name(letter.to), show(letter.body, record.fields)
            if (name, reason) == rejections[-1]:
                rejections.pop()
                yield "rejection", name, partial(dict, value=reason)
                continue
        yield "message", ARBITER, partial(_message, record, letter)
    for name in hook.spawned:
        yield "spawn", name, dict
    for index in hook.removed:
        yield "removal", record.roster.name(index), dict


def _message(record: TickRecord, letter: Letter, *, is_line: bool = False) -> Row:
    message = record.message(letter)
    kept = ("id", "kind", "receiver", "topic", "task_id", "reply_to")
    row = {key: message[key] for key in kept} | {"value": message["payload"]}
    return row | {"spoken": True} if is_line else row


def _own_row(record: TickRecord, name: str) -> Row:
    return {"value": record.recorded[name]}


def _decision(record: TickRecord, name: str, rejected: bool) -> Row:
    return {"value": record.decision(name), "rejected": rejected}
