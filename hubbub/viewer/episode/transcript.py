"""All that happened in an episode, in order, read from any tick on."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from heapq import merge
from itertools import islice

from hubbub.bus.batches import Use
from hubbub.bus.codec import show
from hubbub.bus.message import ARBITER, KIND_CODES, Letter
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.journal.ticks import Hook
from hubbub.viewer.paging import Row, mentions, shorten

RULINGS = ("rejection", "failure", "spawn", "removal", "stop")
TYPES = ("view", "message", "decision", *RULINGS)

# A search stops after about this many entries and says where to go on, so that none takes long.
_SCAN = 50_000
_TICK_COST = 25

# The type, the agent, and the rest when it is wanted: a tick may have a million entries.
_Entry = tuple[str, str, Callable[[], Row]]


def transcript(
    folder: RunFolder,
    episode: int,
    end: int,
    read: Callable[[int], TickRecord],
    *,
    tick: int,
    offset: int,
    limit: int,
    types: Collection[str],
    q: str,
) -> Row:
    """`next` is where to go on, or None after the last tick before `end`."""
    only_rulings = set(types) <= set(RULINGS)
    most = _SCAN // _TICK_COST + 1
    rows: list[Row] = []
    scanned, q = 0, q.lower()
    for number in folder.tick_rows.between(episode, tick, end - 1, most, only_rulings=only_rulings):
        if scanned >= _SCAN or len(rows) == limit:
            return {"rows": rows, "next": {"tick": number, "offset": 0}}
        record, skipped = read(number), offset if number == tick else 0
        scanned += _TICK_COST + (len(record.covered.letters) // 100 if only_rulings else 0)
        entries = _entries(record, only_rulings)
        for at, (kind, agent, rest) in enumerate(islice(entries, skipped, None), skipped):
            if len(rows) == limit or (scanned >= _SCAN and at > skipped):
                return {"rows": rows, "next": {"tick": number, "offset": at}}
            scanned += 1
            if kind in types:
                row = {"agent": agent} | rest()
                if not q or mentions(row, q):
                    place = {"tick": number, "phase": record.covered.phase, "type": kind}
                    rows.append(place | shorten(row))
    return {"rows": rows, "next": None}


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
    yield from _of_arbiter(record, covered.closing, Use.CLOSING_MAIL, rejections)
    if covered.stop is not None:
        yield "stop", ARBITER, partial(dict, value=covered.stop)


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


def _message(record: TickRecord, letter: Letter) -> Row:
    message = record.message(letter)
    kept = ("id", "kind", "receiver", "topic", "task_id", "reply_to")
    return {key: message[key] for key in kept} | {"value": message["payload"]}


def _decision(record: TickRecord, name: str, rejected: bool) -> Row:
    return {"value": record.decision(name), "rejected": rejected}
