"""How a tick is kept. The order of every struct's fields is part of the format."""

import hashlib
import threading
from functools import lru_cache
from typing import Any

import zstandard
from msgspec import Raw, Struct, field, structs

from hubbub.bus.message import Letter
from hubbub.bus.packets import encode
from hubbub.bus.roster import Group
from hubbub.masking import mask

# An agent's place and name, and the exception's type, message and traceback.
FailureRow = tuple[int, str, str, str, str]

# The metric that holds `tick.time`.
WORLD_TIME = "world_time"
# A meeting's line is a letter on this topic, which no mailbox gets.
MEETING_TOPIC = "meeting"
# The calls and mail of a meeting's line L are numbered from L + 1 times this.
NUMBERS_PER_LINE = 1_000_000

_ZSTD = b"\x28\xb5\x2f\xfd"
_WORTH_COMPRESSING = 1024
OPENING_STEP = 256


class Hook(Struct, array_like=True, gc=False):
    spawned: list[str]
    removed: list[int]
    letters: Raw


class KeptMeeting(Struct, array_like=True):
    """One meeting. `ended` is turns, silence or failure."""

    members: list[str]
    lines: list[Letter]
    ended: str


class More(Struct, omit_defaults=True):
    """What only some ticks have. Its fields go by name, so a new one changes no earlier digest."""

    records: bytes = b""
    """What `turn.record` was given: a MessagePack map of names to rows, in roster order."""
    meetings: list[KeptMeeting] = []
    batches: list[Raw] = []
    """What rows of array crowds were shown and sent, and what they did: each is a `Batch`."""
    pictures: list[Raw] = []
    """Each is a `Picture`."""


class Covered(Struct, array_like=True, gc=False):
    """All that the digest covers. `shown` pairs an agent's place with an index into `views`."""

    phase: str | None
    view: bytes | None
    views: list[bytes]
    shown: list[tuple[int, int]]
    opening: Hook
    letters: Raw
    decisions: Raw
    failures: list[tuple[str, str]]
    closing: Hook
    metrics: dict[str, Any]
    stop: str | None
    more: More = field(default_factory=More)

    def encoded(self) -> bytes:
        """A tick with nothing `more` has the bytes, and so the digest, that it had in format 1."""
        return encode(structs.astuple(self)[:-1] if self.more == _NO_MORE else self)


_NO_MORE = More()


class Profile(Struct, array_like=True):
    """What `count` agents in a row were like when they joined."""

    first: int
    count: int
    role: str
    reactive: bool
    topics: tuple[str, ...]
    keep_last: int | None
    is_rows: bool = False


class FreeAsk(Struct, array_like=True, omit_defaults=True):
    """An ask that no model saw. An estimate adds the model, and tokens in, out and at most."""

    agent: str
    source: str
    prompt: str
    answer: str
    estimate: tuple[str | None, int, int, int] | None = None
    context: str | None = None
    background: str | None = None
    """In an estimate, a hash of the rest of the request: system, memories, schema and tools."""
    opening: list[int] = []
    """In an estimate, checksums of the request's start, each `OPENING_STEP` bytes longer."""


class Recalled(Struct, array_like=True):
    """What a memory gave for a query: each item's text, tick, kind and score."""

    agent: str
    query: str
    items: list[tuple[str, int, str, float]]


class Notes(Struct, omit_defaults=True):
    """What the digest does not cover, and a reader needs to show an agent's tick."""

    woken: list[int] | None = None
    failures: list[FailureRow] = []
    rejections: list[tuple[str, str]] = []
    subscriptions: list[tuple[int, str, bool]] = []
    profiles: list[Profile] = []
    asks: list[FreeAsk] = []
    recalls: list[Recalled] = []
    groups: list[bytes] = []
    """Batches that name the group whose answer each row took."""

    def add(self, other: "Notes") -> None:
        self.failures += other.failures
        self.rejections += other.rejections
        self.subscriptions += other.subscriptions
        self.profiles += other.profiles
        self.asks += other.asks
        self.recalls += other.recalls
        self.groups += other.groups


class Cast(Struct):
    """An episode's first roster."""

    groups: list[Any]
    private: dict[str, list[str]]
    profiles: list[Profile]


class TickRow(Struct, gc=False):
    """`changed` marks a tick in which the roster or a subscription changed."""

    tick: int
    digest: bytes
    phase: str | None
    steps: int
    messages: int
    decisions: int
    failures: int
    changed: bool
    metrics: str | None
    started: float
    seconds: float
    covered: bytes
    notes: bytes


def first_digest(groups: list[Group]) -> bytes:
    return chain(b"hubbub 1", encode(groups))


def chain(previous: bytes, data: bytes) -> bytes:
    digest = hashlib.sha256(previous)
    digest.update(data)
    return digest.digest()


def squeeze(data: bytes, *, hashed: bool = False) -> bytes:
    """A blob as it is kept. Secrets are masked here, unless that was done before it was `hashed`.

    No MessagePack array or map, and no JSON, starts as a zstd frame does.
    """
    data = data if hashed else mask(data)
    if len(data) < _WORTH_COMPRESSING:
        return data
    return _compressor(threading.get_ident()).compress(data)


@lru_cache(maxsize=4)
def _compressor(thread: int) -> zstandard.ZstdCompressor:
    """Making one costs more than compressing a prompt does, and threads cannot share one."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def expand(data: bytes) -> bytes:
    return zstandard.decompress(data) if data[:4] == _ZSTD else data
