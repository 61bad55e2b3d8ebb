"""The arbiter's host."""

from asyncio import current_task
from collections.abc import Callable
from inspect import isawaitable
from itertools import islice
from time import time
from typing import TYPE_CHECKING, Any

from msgspec import ValidationError, msgpack

from hubbub.actors.agent import Agent
from hubbub.actors.arbiter import Arbiter
from hubbub.actors.crowd import check_instance
from hubbub.actors.failure import Failure, clean, hook_failed, is_failure
from hubbub.actors.hosting.checkpointing import Checkpointer
from hubbub.actors.hosting.state import AgentSlot, HostState
from hubbub.actors.measures import as_measures
from hubbub.actors.meeting import Meeting
from hubbub.actors.protocol import Announced, ArbiterResult, StepResult, TickOrders
from hubbub.actors.tick import Decisions, Names, Tick
from hubbub.bus.batches import ROWS_FIRST
from hubbub.bus.message import ARBITER, TO_ARBITER
from hubbub.bus.packets import Packet, join, pack
from hubbub.errors import BadInput
from hubbub.journal.ticks import FailureRow, KeptMeeting

if TYPE_CHECKING:
    from hubbub.actors.arrays.arbiter import RowArbiter

Intervention = Callable[[Any, Tick[Any, Any]], Any]

_decode = msgpack.Decoder().decode
_decode_scalars = msgpack.Decoder(dict[str, int | float | str | bool | None]).decode


class ArbiterHost:
    done: ArbiterResult
    _slot: AgentSlot
    _tick: Tick[Any, Any]

    def __init__(self, state: HostState, interventions: dict[int, list[Intervention]]) -> None:
        self.state = state
        self.underway: tuple[Tick[Any, Any], float] | None = None
        """The tick of the hook that is running, and when that began."""
        self._interventions = interventions
        self._phase: str | None = None
        self._accepts: Any = None
        self._names: Names | None = None
        self.rows: RowArbiter | None = None
        if state.setup.arrays:  # Other worlds are spared importing NumPy.
            from hubbub.actors.arrays import arbiter

            self.rows = arbiter.RowArbiter(state)

    async def start(self, arbiter: Arbiter) -> StepResult:
        arbiter = self.state.copier.private(arbiter, ARBITER)
        self._slot = self.state.slot(TO_ARBITER, ARBITER, arbiter, False)
        return self.state.report()

    async def follow(self, orders: TickOrders) -> None:
        self.state.orders = orders

    async def open(self, number: int) -> ArbiterResult:
        arbiter = self._slot.agent
        self.state.begin(number)
        if self.rows is not None:
            self.rows.begin(number)
        tick = self._tick = Tick(self.state, self._slot, number, self._phase, [], [])
        tick._arbiter_host, tick._rows = self, self.rows
        self.done = ArbiterResult(None, None)  # type: ignore[arg-type]
        for intervention in self._interventions.get(number, ()):
            await self._run("The intervention", intervention, arbiter, tick)
        await self._run("The arbiter's open", arbiter.open, tick)
        done = await self._end_hook()
        if done.woken is not None:
            done.woken = sorted(set(done.woken))
        if arbiter.accepts is not self._accepts:
            self._accepts = arbiter.accepts
            done.accepts = [self.state.for_host(arbiter.accepts)]
        return done

    async def resolve(
        self,
        mail: list[Packet],
        decisions: list[Packet],
        failures: list[FailureRow],
        classes: list[Announced],
        meetings: list[KeptMeeting],
    ) -> ArbiterResult:
        state, tick = self.state, self._tick
        if classes:
            state.learn(classes)
        if mail:
            state.mail.deliver(mail)
        if decisions:
            tick.decisions = Decisions(self._read(decisions))
        if failures:
            tick.failures = {row[1]: Failure(*row[2:]) for row in failures}
        if meetings:
            read = state.codec.read
            tick.meetings = [Meeting(read(m.lines, ARBITER), m.members, m.ended) for m in meetings]
        tick.inbox = state.codec.read(state.mail.boxes.pop(TO_ARBITER, []), ARBITER)
        tick._out, tick._resolving = [], True
        self.done = ArbiterResult(None, None)  # type: ignore[arg-type]
        await self._run("The arbiter's resolve", self._slot.agent.resolve, tick)
        done = await self._end_hook()
        if tick._calls is not None:
            tick._end_span(failed=False)
        return done

    async def has_mail(self) -> bool:
        return bool(self.state.mail.boxes)

    async def unanswered(self) -> int:
        return int(await self._run("The arbiter", self._slot.agent.tasks_unanswered))

    async def outcome(self, outcomes: list[Packet], classes: list[Announced]) -> Any:
        self.state.learn(classes)
        agents = self._read([packet for packet in outcomes if packet[0] < ROWS_FIRST])
        if self.rows is not None:
            by_name = type(self._slot.agent).outcome is Arbiter.outcome
            agents |= self.rows.outcomes(outcomes, by_name=by_name)

        async def as_json() -> Any:
            outcome = await self.state.outcome_of(ARBITER, self._slot.agent.outcome, agents)
            return as_measures(outcome, self.state.codec.home)

        outcome = await self._run("The arbiter's outcome", as_json)
        self.state.guard.check(thoroughly=True)
        return outcome

    async def snapshot(self) -> bytes:
        classes = [shape.cls for shape in self.state.codec.shapes.values()]
        checkpointer, boxes = Checkpointer(self.state.guard), self.state.mail.boxes
        return checkpointer.pickle((self._slot, self._phase, boxes, classes, checkpointer.changed))

    async def restore(self, spawned: list[str], gone: list[int], pickled: bytes) -> StepResult:
        state = self.state
        for name in spawned:
            state.roster.add(name)
        state.roster.gone.update(gone)
        checkpointer = Checkpointer(state.guard)
        self._slot, self._phase, state.mail.boxes, classes, changed = checkpointer.load(pickled)
        checkpointer.restore_changed(changed)
        state.connect(self._slot)
        for cls in classes:
            state.codec.announce(cls)
        return state.report()

    async def close(self) -> None:
        await self.state.close()

    def names(self) -> Names:
        if self._names is None:
            roster = self.state.roster
            self._names = Names(islice(roster, len(roster) - len(self.done.spawns)), roster)
        return self._names

    def spawn(self, name: str, agent: Agent) -> None:
        check_instance(agent, Agent, f"The agent {name!r}")
        if isinstance(name, str) and name.rpartition("-")[0] in self.state.setup.arrays:
            fix = "Give it another name, or add rows with tick.crowd(...).spawn."
            raise BadInput(f"The name {name!r} belongs to an array crowd.", fix)
        pickled = self.state.for_host(self.state.copier.private(agent, name, closures=True))
        self.done.spawns.append((self.state.roster.add(name), str.__str__(name), pickled))

    async def _run(self, who: str, hook: Callable[..., Any], *arguments: Any) -> Any:
        self.state.hook_tasks.add(current_task())
        self.underway = (self._tick, time()) if hasattr(self, "_tick") else None
        try:
            result = hook(*arguments)
            return await result if result is not None and isawaitable(result) else result
        except BaseException as error:
            if not is_failure(error):
                raise
            raise hook_failed(who, error, "arbiter_error") from None
        finally:
            self.underway = None

    async def _end_hook(self) -> ArbiterResult:
        state, tick, done = self.state, self._tick, self.done
        letters, tick._out = tick._out, None
        if tick._calls is not None:
            await tick._calls.finish()
        if tick.phase is not None and not isinstance(tick.phase, str):
            error = BadInput(f"The phase is {tick.phase!r:.60}.", "Set a string, or None.")
            raise hook_failed("The arbiter", error, "arbiter_error")
        self._phase = done.phase = tick.phase and clean(str.__str__(tick.phase))
        if done.spawns or done.removals:
            done.removals = sorted(set(done.removals) - state.roster.gone)
            state.roster.gone.update(done.removals)
            self._names = None
        report = done.report = state.report()
        if letters:
            report.letters = [pack(0, letters)]
            report.buckets = [[] for _ in range(state.setup.hosts + 1)]
            state.mail.sort(report.letters[0], letters, state.setup.hosts, report.buckets)
            state.mail.deliver(report.buckets.pop())
        if self.rows is not None:
            self.rows.end_hook(done)
        return done

    def _read(self, packets: list[Packet]) -> dict[str, Any]:
        data = join(packets, as_map=True)
        try:
            return _decode_scalars(data)
        except ValidationError:
            by_name: dict[str, Any] = self.state.codec.revive(_decode(data))
            return by_name
