"""What the turns of one host share: the roster, the codec, the driver and the current tick."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Generator
from dataclasses import replace
from functools import partial
from random import Random
from types import coroutine
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from msgspec import Struct

from hubbub.actors.asking import task_order
from hubbub.actors.asking.context import ContextEntry
from hubbub.actors.asking.issue_order import IssueOrder
from hubbub.actors.asking.ordering import Calls
from hubbub.actors.failure import Failure, describe
from hubbub.actors.hosting.copying import Copier
from hubbub.actors.hosting.pickling import from_pickle, pickle_for_host
from hubbub.actors.protocol import Announced, Driver, Setup, StepResult, TickOrders
from hubbub.actors.typo_warnings import slips
from hubbub.actors.variables.guard import Guard, Watched
from hubbub.bus.codec import Codec
from hubbub.bus.mailboxes import Mailboxes
from hubbub.bus.roster import Roster
from hubbub.bus.topics import Privacy, patterns
from hubbub.errors import BadInput, Unsendable
from hubbub.journal.manifest import segment_at
from hubbub.journal.ticks import Notes, Profile

if TYPE_CHECKING:
    from hubbub.actors.hosting.backends import Backends

# A crowd that fails as one does not need a million tracebacks.
_TRACEBACKS = 20


def seed_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def generator(seed: int, name: str, tick: int) -> Random:
    return Random(seed_of(seed, name, tick))


class AgentSlot(Struct, eq=False):
    """An agent or the arbiter, with what the runtime keeps for it."""

    index: int
    name: str
    agent: Any
    reactive: bool = False
    topics: tuple[str, ...] = ()
    keep_last: int | None = None
    contexts: dict[str, list[ContextEntry]] | None = None


class HostState:
    def __init__(self, setup: Setup, driver: Driver, backends: "Backends", codec: Codec) -> None:
        self.setup, self.driver, self.backends, self.codec = setup, driver, backends, codec
        self.guard, self.copier = Guard(Watched()), Copier(strict=setup.strict)
        self.roster = Roster(setup.groups)
        self.place_of = self.roster.quick_look_up()
        self.placement = setup.placement()
        self.privacy = Privacy(setup.private)
        self.mail = Mailboxes(self.roster, self.privacy, setup.max_mailbox)
        self.encode, self.decode = codec.encode, codec.decode
        self.segment = setup.segments[0]
        self.view: bytes | None = None
        self.views: dict[int, bytes] = {}
        self.notes = Notes()
        self.records: list[tuple[int, str, dict[str, Any]]] = []
        self.counts: Counter[str] = Counter()
        self.running: set[asyncio.Task[Any]] = set()
        self.hook_tasks: WeakSet[Any] = WeakSet()
        """The tasks in which hooks run. A call from any other may have raced with its fellows."""
        self.orders = TickOrders(-1, {}, False)
        task_order.install()
        self.reporting: str | None = None
        """Whose `outcome` is running at this instant. The watchdog reads it from its thread."""
        self._failed: set[int] = set()
        self._classes: set[type] = set()
        self._module_name = re.compile(
            rf"(<|<class '|<enum '|\[)(__main__|{re.escape(setup.home)})\."
        )

    def begin(self, tick: int) -> None:
        if len(self.setup.segments) > 1:
            self.segment = segment_at(self.setup.segments, tick)

    def slot(self, index: int, name: str, agent: Any, reactive: bool) -> AgentSlot:
        """Give a newcomer its place, and note for the journal what it is."""
        topics, keep_last = agent.topics, getattr(agent, "keep_last", None)
        if keep_last is not None and (not isinstance(keep_last, int) or keep_last < 1):
            raise BadInput(f"{name} has keep_last = {keep_last!r}.", "Give 1 or more, or None.")
        slot = AgentSlot(
            index, name, agent, reactive, patterns(topics) if topics else (), keep_last
        )
        if topics or keep_last:
            self.connect(slot)
        profiles = self.notes.profiles
        kind = type(agent).__name__, reactive, slot.topics, keep_last
        last = profiles[-1] if profiles else None
        if (
            last is not None
            and last.first + last.count == index
            and not last.is_rows
            and (last.role, last.reactive, last.topics, last.keep_last) == kind
        ):
            last.count += 1
        else:
            profiles.append(Profile(index, 1, *kind))
            if type(agent) not in self._classes:
                self._classes.add(type(agent))
                for warning in slips(agent):
                    self.driver.warn(warning)
        return slot

    def calls_of(self, name: str, tick: int, first: int = 0) -> Calls:
        """For one turn, whose calls are numbered from `first`."""
        turn, orders = (name, first), self.orders
        keep = partial(self.driver.note_order, self.setup.episode, tick, turn)
        recorded = orders.turns.get(turn) if orders.tick == tick else None
        calls = Calls(self.running, IssueOrder(keep, recorded, whole=orders.whole))
        calls.issued = calls.free = first
        return calls

    def connect(self, slot: AgentSlot) -> None:
        for pattern in slot.topics:
            self.mail.subscriptions.change(slot.index, pattern, True)
        if slot.keep_last is not None:
            self.mail.keep_last(slot.index, slot.keep_last)

    def fail(self, slot: AgentSlot, error: BaseException) -> Failure:
        """An agent has one failure a tick: its first."""
        failure = describe(error, trace=len(self._failed) < _TRACEBACKS)
        # Its text may be sent in reply, and the module's name must stay out of the digest.
        failure = replace(failure, message=self._module_name.sub(r"\1", failure.message))
        if slot.index not in self._failed:
            self._failed.add(slot.index)
            row = (slot.index, slot.name, failure.type, failure.message, failure.traceback)
            self.notes.failures.append(row)
        return failure

    async def outcome_of(self, name: str, hook: Callable[..., Any], *arguments: Any) -> Any:
        self.reporting = name
        try:
            outcome = hook(*arguments)
        finally:
            self.reporting = None
        return await self.awaited(name, outcome)

    async def awaited(self, name: str, result: Any) -> Any:
        """What a hook gave, or if the hook is async, what it comes to."""

        def mark(running: str) -> None:
            self.reporting = running or None

        return await marked(result, name, mark) if isinstance(result, Awaitable) else result

    def for_host(self, thing: object) -> Any:
        """A user's object on its way to another host. The driver never opens it."""
        if not self.setup.remote:
            return thing
        try:
            return pickle_for_host(thing)
        except Exception as error:
            raise Unsendable(
                f"{getattr(thing, '__name__', type(thing).__name__)} cannot be pickled: {error}.",
                "Open files and connections in the first step, not before.",
            ) from None

    def from_host(self, pickled: Any) -> Any:
        return from_pickle(pickled) if self.setup.remote else pickled

    def learn(self, classes: list[Announced]) -> None:
        for announced in classes:
            if announced.described.tag not in self.codec.shapes:
                self.codec.learn(self.from_host(announced.pickled))

    def report(self) -> StepResult:
        """Hand over all that has been noted since the last report."""
        self.guard.check()
        classes = []
        if self.codec.fresh:
            classes = [Announced(s.described, self.for_host(s.cls)) for s in self.codec.fresh]
            self.codec.fresh.clear()
        if self.mail.dropped:
            self.counts["dropped"] += self.mail.dropped
            self.mail.dropped = 0
        report = StepResult(self.notes, classes, dict(self.counts) if self.counts else {})
        if self.records:
            report.records, self.records = self.records, []
        self.notes = Notes()
        self.counts.clear()
        self._failed.clear()
        return report

    async def close(self) -> None:
        for task in self.running:
            task.cancel()
        if self.running:
            await asyncio.wait(self.running, timeout=2)


@coroutine
def marked(
    work: Awaitable[Any], name: str, mark: Callable[[str], None]
) -> Generator[Any, Any, Any]:
    """Await `work`, marking the name whenever its code starts to run, and "" when it stops."""
    steps = work.__await__()
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        mark(name)
        try:
            waiting_for = resume(value)
        except StopIteration as done:
            return done.value
        finally:
            mark("")
        try:
            resume, value = steps.send, (yield waiting_for)
        except BaseException as error:
            resume, value = steps.throw, error
