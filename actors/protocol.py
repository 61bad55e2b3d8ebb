"""What hosts and the driver say to each other: the data first, then the three interfaces.

The inline engine calls the real objects. On Ray, a stand-in with the same methods carries each call
to another process, so a new method needs only its line here and its body.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from hubbub.bus.batches import Use
from hubbub.bus.message import Letter
from hubbub.bus.packets import Packet
from hubbub.bus.roster import Group, Placement
from hubbub.bus.shapes import Described
from hubbub.journal.manifest import Segment
from hubbub.journal.sql.data_files import DataFile
from hubbub.journal.sql.orders import Happening, TurnKey
from hubbub.journal.ticks import Cast, FailureRow, KeptMeeting, Notes, TickRow
from hubbub.models.protocol import BackendError, Reply, Request

# The lowest and highest place in a pickled block of slots, and the pickle.
PickledBlock = tuple[int, int, bytes]
# Version 1 read a reply strictly, and sent refused and cut-off replies back to the model.
RULES = 2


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
    has_offline_answer: bool = False
    ladder: tuple[int, str] | None = None
    """In an ask with a ladder: how many models are above this one, and the last of them."""


class Answer(Struct):
    """A recorded reply, or the `fault` that the agent is to see.

    The faults `offline` and `random` tell an ask to answer so, since the run has become a dry one.
    Beside a reply, `message` is what was found wrong with it when it was new. `rules` is the
    version of the rules by which it is read, so that a replay gives the verdict that the run did.
    """

    reply: Reply | None = None
    fault: str | None = None
    message: str = ""
    degraded: bool = False
    rules: int = 1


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
    """`fault` is error, timeout or denied. A host may also say unknown, and a look-up absent."""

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
    strict: bool = True
    """False for an episode of format 1, which must go on under the rules that it began with."""
    arrays: dict[str, int] = {}  # The rows in a block, for each array crowd.
    enough_steps: int | None = None
    """How many steps of one host keep the most calls in flight. None if all must wait together."""

    def placement(self) -> Placement:
        first, rows = 0, []
        for group in self.groups:
            size = group[1] if isinstance(group, tuple) else len(group)
            if isinstance(group, tuple) and group[0] in self.arrays:
                rows.append(range(first, first + size))
            first += size
        return Placement(first, self.hosts, tuple(rows))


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


class Batched(NamedTuple):
    """An encoded batch of `size` entries for the journal. `order` is its place among the tick's."""

    use: Use
    order: int
    size: int
    data: bytes


class GroupAnswer(Struct):
    """A group's answer as JSON data, or its failure. A slip is the scenario's, not the model's."""

    value: Any
    failure: str | None = None
    is_slip: bool = False
    fingerprint: str = ""  # Of what was asked, beyond what the group's name covers.


class TickOrders(Struct):
    """In what order a tick's turns issued their calls. It is `whole` if the tick had ended."""

    tick: int
    turns: dict[TurnKey, list[Happening]]
    whole: bool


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
    records: list[tuple[int, str, dict[str, Any]]] = []  # An agent's place, name and values.
    batches: list[Batched] = []


class MeetingRequest(Struct):
    """A meeting that the arbiter has called. Its members speak in this order."""

    places: list[int]
    members: list[str]
    turns: int


class LineRequest(Struct):
    """Asks a member for a meeting's next line or, with `ended`, tells it the last ones.

    `order` is the place of any mail that it sends, among all of the tick's.
    """

    tick: int
    phase: str | None
    meeting: int
    members: list[str]
    speaker: int
    line: int
    order: int
    heard: list[Letter]
    ended: str | None
    classes: list[Announced]


class LineResult(Struct):
    """A member's line, if it had one, and its other mail."""

    line: Letter | None = None
    failed: bool = False
    letters: list[Packet] = []
    buckets: list[list[Packet]] = []
    classes: list[Announced] = []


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
    meetings: list[MeetingRequest] = []
    pictures: dict[str, bytes] = {}  # Encoded, by name.


class EpisodeStatus(Struct):
    """An episode so far, or at its end."""

    episode: int
    ticks: int = 0
    agents: int = 0
    digest: str | None = None
    failures: int = 0
    validity: dict[str, int] = {}
    status: str = "paused"
    reason: str | None = None
    error: dict[str, str] | None = None
    outcome: Any = None
    setup_s: float = 0.0
    run_s: float = 0.0


class ModelAttempt(NamedTuple):
    """One try at an exchange, as the driver allows it."""

    model: str
    timeout_s: float
    max_input: int | None
    shared: tuple[tuple[int, int], ...]
    """What `Request.shared` is to hold. Only the driver sees every agent's requests."""
    probe: Request | None = None
    """Sent in place of the exchange's request, to see whether the model is serving at all."""


class ToolAttempt(NamedTuple):
    """One try at a tool or, with `lookup`, at finding out whether an earlier try took effect."""

    idempotency_key: str
    lookup: bool


# The driver decides whether and when a call is made, and the host makes it.
PerformModel = Callable[[ModelAttempt], Awaitable[Reply | BackendError]]
PerformTool = Callable[[ToolAttempt], Awaitable[ToolOutcome]]
PerformGroupAsk = Callable[[None], Awaitable[GroupAnswer]]


class Driver(Protocol):
    """A host's only line to the journal and the limits.

    When the run pauses, a waiting async method never returns, so no hook can catch the pause.
    The other methods do not wait, and what they say may be lost in a crash.
    """

    async def exchange(self, exchange: Exchange, *, perform: PerformModel) -> Answer:
        """Answer from the record, or have `perform` run until there is an answer to record."""

    async def use_tool(self, use: ToolUse, *, perform: PerformTool) -> ToolOutcome:
        """Answer from the record, or have `perform` run as the tool's effect allows."""

    async def ask_once(self, key: Key, *, perform: PerformGroupAsk) -> GroupAnswer:
        """Have the first host that comes with a key ask, and give every host its answer."""

    async def refuse_without_model(self, key: Key) -> None:
        """Pause the run: an ask has neither a model nor an offline answer."""

    async def read_variables(self, names: list[str]) -> dict[str, str]:
        """Those set in the command's environment or its `.env`. A host may have neither."""

    async def read_input(self, episode: int) -> bytes | OSError:
        """The bytes of the file that an episode was given."""

    async def begin(self, episode: int, cast: Cast | None) -> int:
        """Returns the last tick that has any record. After a restore there is no `cast`."""

    async def commit(
        self, rows: list[TickRow], *, classes: list[Described], status: EpisodeStatus
    ) -> None:
        """Keep new ticks, and hold those that are kept already to the record."""

    def commit_soon(
        self, rows: list[TickRow], *, classes: list[Described], status: EpisodeStatus
    ) -> None:
        """As `commit`, for ticks past the record, which cannot differ from it."""

    async def sync(self) -> None:
        """Returns when all that has been said is on disk."""

    async def end(self, status: EpisodeStatus) -> None:
        """Keep how an episode ended."""

    async def orders_of(self, episode: int, tick: int) -> TickOrders:
        """What `note_order` has kept of a tick."""

    def note_order(
        self, episode: int, tick: int, turn: TurnKey, position: int, happenings: list[Happening]
    ) -> None:
        """Keep the order of a turn's calls from a position on, unless the tick is on record."""

    def mark_invalid(self, key: Key, why: str) -> None:
        """Note what was wrong with a recorded reply."""

    def note_read(self, episode: int, file: DataFile) -> None:
        """Keep the hash and a copy of a data file that an episode is reading."""

    def forget_read(self, episode: int, path: str) -> None:
        """A file that the episode has gone on to write is its own, and not data."""

    def note_overwritten(self, episode: int, path: str) -> None:
        """Stop, because an episode reads a file from its set-up that is no longer its own."""

    def note_data_files(self, episode: int, files: dict[str, str]) -> None:
        """Note the hashes of all that a sweep's episode has read or named."""

    def note_span(self, span: dict[str, Any]) -> None:
        """Add a span to the trace."""

    def warn(self, message: str) -> None:
        """Show a warning once, however many hosts and episodes give it."""


class HostCalls(Protocol):
    """What the tick loop asks of a host of agents."""

    async def follow(self, orders: TickOrders) -> None:
        """Hold the turns of the coming tick to their recorded order."""

    async def step(self, request: StepRequest) -> StepResult:
        """Deliver the mail, and run the steps of the agents that are awake."""

    async def speak(self, request: LineRequest) -> LineResult:
        """Run one member's part in a meeting. Other meetings' cues come at the same time."""

    async def end_meetings(self) -> StepResult:
        """Report what the members noted, once all of the tick's meetings have ended."""

    async def settle(
        self, late: list[Delivery], classes: list[Announced], last: bool
    ) -> StepResult:
        """Deliver what a tick has left, without starting another. `last` means no more comes."""

    async def outcomes(self) -> StepResult:
        """The agents' outcomes, which travel as decisions do."""

    async def snapshot(self) -> list[PickledBlock]:
        """The agents and their mail, for a checkpoint."""

    async def restore(
        self, spawned: list[str], gone: list[int], blocks: list[PickledBlock]
    ) -> None:
        """Take this host's agents out of blocks that any number of hosts may have written."""


class ArbiterCalls(Protocol):
    """What the tick loop asks of the arbiter's host."""

    async def follow(self, orders: TickOrders) -> None: ...

    async def open(self, number: int) -> ArbiterResult:
        """Run the tick's interventions, and then the arbiter's `open`."""

    async def resolve(
        self,
        mail: list[Packet],
        decisions: list[Packet],
        failures: list[FailureRow],
        classes: list[Announced],
        meetings: list[KeptMeeting],
    ) -> ArbiterResult:
        """Run the arbiter's `resolve` on what the agents did."""

    async def has_mail(self) -> bool: ...

    async def unanswered(self) -> int: ...

    async def outcome(self, outcomes: list[Packet], classes: list[Announced]) -> Any:
        """The world's outcome, as JSON data."""

    async def snapshot(self) -> bytes:
        """The arbiter and its mail, for a checkpoint."""

    async def restore(self, spawned: list[str], gone: list[int], pickled: bytes) -> StepResult: ...
