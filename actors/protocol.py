"""What hosts and the driver say to each other. All of it is data."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from hubbub.bus.packets import Packet
from hubbub.bus.roster import Group
from hubbub.bus.shapes import Described
from hubbub.journal.manifest import Segment
from hubbub.journal.ticks import Notes
from hubbub.models.protocol import Reply, Request

Perform = Callable[[Any], Awaitable[Any]]


class Driver(Protocol):
    """A host's only line to the driver, which holds the journal and the limits."""

    async def call(self, operation: str, payload: Any, perform: Perform | None = None) -> Any:
        """The driver may have `perform` run here, any number of times, before it answers.

        While the run is being paused, no answer comes.
        """
        ...

    def tell(self, operation: str, payload: Any) -> None:
        """Send word without waiting. It may be lost in a crash."""
        ...


class Key(NamedTuple):
    """Names one record: an agent's `number`th call in a tick, and that call's `step`th exchange."""

    episode: int
    tick: int
    agent: str
    number: int
    step: int


class Exchange(Struct):
    key: Key
    model: str
    request: Request
    purpose: str  # ask, repair, tool or summary
    form: str
    seed: int
    timeout_s: float | None
    span: str


class Answer(Struct):
    """A recorded reply, or the `fault` that the agent is to see.

    Beside a reply, `message` is what was found wrong with it when it was new.
    """

    reply: Reply | None = None
    fault: str | None = None
    message: str = ""
    degraded: bool = False


class ToolUse(Struct):
    key: Key
    tool: str
    effect: str
    arguments: Any
    takes_key: bool
    has_lookup: bool
    cause: int | None  # The step of the exchange that asked for it.
    span: str


class ToolOutcome(Struct):
    """`fault` is error, timeout, denied or, from a look-up, absent."""

    body: bytes | None = None
    fault: str | None = None
    message: str = ""
    classes: list[tuple[str, str]] = []
    described: list[Described] = []
    degraded: bool = False


class Setup(Struct):
    """What the arbiter's host and every other one know of an episode."""

    episode: int
    home: str
    groups: list[Group]
    private: dict[str, list[str]]
    segments: list[Segment]
    hosts: int
    max_mailbox: int
    max_message_bytes: int
    remote: bool
    estimating: bool = False


class Announced(Struct):
    """A class that one host has sent a value of. `pickled` is the class, for the other hosts."""

    described: Described
    pickled: Any


class Delivery(Struct):
    """Roster changes, then mail. A spawn's pickle goes only to the host that is to hold it."""

    mail: Any = field(default_factory=list)
    spawns: list[tuple[str, Any]] = []
    removals: list[int] = []


class StepRequest(Struct):
    """A host's part of a tick. `late` is what the tick before left to deliver."""

    tick: int
    phase: str | None
    late: list[Delivery]
    early: Delivery | None
    view: bytes | None
    views: dict[int, bytes]
    woken: list[int] | None
    accepts: list[Any]  # Empty, or the new decision type.
    classes: list[Announced]


class StepResult(Struct):
    """What a host did. `buckets` holds the mail for each host, and last for the arbiter."""

    notes: Notes
    classes: list[Announced]
    counts: dict[str, int]
    letters: list[Packet] = []
    buckets: list[Any] = []
    decisions: list[Packet] = []
    steps: int = 0
    busy: bool = False  # Whether an agent has mail, or runs without it.


class ArbiterResult(Struct):
    """What the arbiter did in one hook."""

    report: StepResult
    phase: str | None
    spawns: list[tuple[int, str, Any]] = []
    removals: list[int] = []
    view: bytes | None = None
    views: dict[int, bytes] = {}
    woken: list[int] | None = None
    accepts: list[Any] = []
    metrics: dict[str, Any] = {}
    stop: str | None = None
