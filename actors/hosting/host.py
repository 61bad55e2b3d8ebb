"""A host: plain Python that holds agents and takes them through a tick."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from hubbub.actors.agent import Agent
from hubbub.actors.annotations import signature_of
from hubbub.actors.crowd import ArrayCrowd, Crowd, check_instance
from hubbub.actors.failure import hook_failed, is_failure
from hubbub.actors.hosting.checkpointing import Checkpointer
from hubbub.actors.hosting.speaking import Speaking
from hubbub.actors.hosting.state import AgentSlot, HostState, generator
from hubbub.actors.hosting.stepping import SlotBlock, Stepper
from hubbub.actors.protocol import (
    Announced,
    Batched,
    Delivery,
    LineRequest,
    LineResult,
    PickledBlock,
    StepRequest,
    StepResult,
    TickOrders,
)
from hubbub.actors.world import World, parts_of
from hubbub.bus.packets import Packet, pack
from hubbub.errors import BadInput

if TYPE_CHECKING:
    from hubbub.actors.arrays.host import RowHost

# Agents step, and their mail is encoded, a block at a time, while it is still in the CPU's cache.
BLOCK = 512
_PICKLED_TOGETHER = 16_384

# From a first place in the roster: named agents, or a crowd and the indices within it.
Cast = list[tuple[int, dict[str, Agent] | tuple[Crowd, range]]]


def cast_for(world: World, places: range) -> Cast:
    cast: Cast = []
    start = 0
    for part in parts_of(world):
        size = part.count if isinstance(part, Crowd) else len(part)
        within = range(max(places.start - start, 0), min(places.stop - start, size))
        if isinstance(part, ArrayCrowd):  # Every host builds its own blocks of it.
            cast.append((start, (part, range(size))))
        elif within and isinstance(part, Crowd):
            cast.append((start + within.start, (part, within)))
        elif within and not isinstance(part, Crowd):
            cast.append(
                (start + within.start, dict(islice(part.items(), within.start, within.stop)))
            )
        start += size
    return cast


class Host:
    """`HostCalls` says what its methods promise."""

    def __init__(self, state: HostState, number: int) -> None:
        self.state, self.number = state, number
        self.stepper = Stepper(state)
        self._speaking = Speaking(state, self.stepper)
        self._slots: dict[int, AgentSlot] = {}
        self._restless: dict[int, AgentSlot] = {}
        """The agents that run even without mail."""
        self._changes: list[tuple[int, str, bool]] = []
        self._rows: RowHost | None = None
        if state.setup.arrays:  # Other worlds are spared importing NumPy.
            from hubbub.actors.arrays import host

            self._rows = host.RowHost(state, number, self.stepper)

    async def start(self, cast: Cast) -> StepResult:
        for first, part in cast:
            if isinstance(part, dict):
                for index, (name, agent) in enumerate(part.items(), first):
                    self._admit(index, str.__str__(name), self.state.copier.private(agent, name))
            elif self._rows is not None and isinstance(part[0], ArrayCrowd):
                self._rows.build(part[0])
            else:
                self._build(first, *part)
        return self.state.report()

    async def follow(self, orders: TickOrders) -> None:
        self.state.orders = orders

    async def step(self, request: StepRequest) -> StepResult:
        state = self.state
        if request.classes:
            state.learn(request.classes)
        if request.late or self._changes:
            self._end_tick(request.late)
        if request.early is not None:
            self._deliver(request.early)
        if request.accepts:
            self.stepper.accept(state.from_host(request.accepts[0]))
        state.begin(request.tick)
        state.view, state.views = request.view, request.views
        letters: list[Packet] = []
        decisions: list[Packet] = []
        buckets: list[list[Packet]] = [[] for _ in range(state.setup.hosts + 1)]

        def seal(block: SlotBlock) -> None:
            if block.letters:
                letters.append(pack(block.first, block.letters))
                state.mail.sort(letters[-1], block.letters, self.number, buckets)
            if block.decisions:
                decisions.append(pack(block.first, block.decisions))

        work = self.stepper.run(self._blocks(self._awake(request.woken)), request, seal)
        batches: list[Batched] = []
        if self._rows is None:
            steps = await work
        else:
            steps, batches = await self._rows.step(request, work, letters, buckets)
        report = self._report()
        report.batches = batches
        self._changes = report.notes.subscriptions
        report.letters, report.decisions, report.buckets = letters, decisions, buckets
        report.steps = steps
        return report

    async def speak(self, request: LineRequest) -> LineResult:
        return await self._speaking.speak(self._slots.get(request.speaker), request)

    async def end_meetings(self) -> StepResult:
        report = self._report()
        self._changes = [*self._changes, *report.notes.subscriptions]
        return report

    async def settle(
        self, late: list[Delivery], classes: list[Announced], last: bool
    ) -> StepResult:
        self.state.learn(classes)
        if last:
            self._end_tick(late)
        else:
            for delivery in late:
                self._deliver(delivery)
        return self._report()

    async def outcomes(self) -> StepResult:
        packets, state, packed = [], self.state, self.stepper.packed
        for slots in self._blocks(self._slots.values()):
            found = {}
            for slot in slots:
                try:
                    # As `outcome_of`, whose coroutine would cost a crowd half a tick.
                    state.reporting = slot.name
                    outcome = slot.agent.outcome()
                    state.reporting = None
                    if outcome is None or type(outcome) is int:
                        found[slot.name] = packed(outcome)
                        continue
                    outcome = await state.awaited(slot.name, outcome)
                    with state.codec.with_any_float():
                        found[slot.name] = packed(outcome)
                except BaseException as error:
                    state.reporting = None
                    if not is_failure(error):
                        raise
                    raise hook_failed(f"The outcome of {slot.name}", error, "outcome") from None
            packets.append(pack(slots[0].index, found))
        if self._rows is not None:
            packets += await self._rows.outcomes()
        self.state.guard.check(thoroughly=True)
        report = self.state.report()
        report.decisions = packets
        return report

    async def snapshot(self) -> list[PickledBlock]:
        boxes, blocks = self.state.mail.boxes, []
        slots, checkpointer = iter(self._slots.values()), Checkpointer(self.state.guard)
        while block := list(islice(slots, _PICKLED_TOGETHER)):
            kept = [(slot, boxes.get(slot.index)) for slot in block]
            blocks.append((block[0].index, block[-1].index, checkpointer.pickle(kept)))
        if self._rows is not None:
            blocks += self._rows.snapshot(checkpointer.pickle)
        return blocks

    async def restore(
        self, spawned: list[str], gone: list[int], blocks: list[PickledBlock]
    ) -> None:
        state = self.state
        for name in spawned:
            state.roster.add(name)
        state.roster.gone.update(gone)
        host_of, checkpointer = state.placement.host_of, Checkpointer(state.guard)
        if self._rows is not None:
            blocks = self._rows.restore(blocks, checkpointer.load)
        own = [
            it
            for *_, data in blocks
            for it in checkpointer.load(data)
            if host_of(it[0].index) == self.number
        ]
        for slot, box in sorted(own, key=lambda item: item[0].index):
            self._keep(slot)
            state.connect(slot)
            if box:
                state.mail.boxes[slot.index] = box

    def slots(self) -> list[AgentSlot]:
        """Its agents in roster order, for a caller in the same process."""
        return list(self._slots.values())

    async def close(self) -> None:
        await self.state.close()

    def _build(self, first: int, crowd: Crowd, indices: range) -> None:
        factory, prefix, seed = crowd.factory, crowd.prefix, self.state.setup.segments[0].seed
        seeded, private = _declares_rng(factory), self.state.copier.private
        agent: Any = object()
        alone = sys.getrefcount(agent)
        for index, i in enumerate(indices, first):
            name = f"{prefix}-{i}"
            try:
                agent = factory(i, rng=generator(seed, name, -1)) if seeded else factory(i)
            except Exception as error:
                failed = hook_failed(f"The factory of {name}", error, "scenario_error")
                raise BadInput(failed.message, "Mend the factory.", failed.code) from None
            if not isinstance(agent, Agent):
                check_instance(agent, Agent, f"What the factory gave for {name}")
            fresh = sys.getrefcount(agent) == alone
            self._admit(index, name, private(agent, name, fresh=fresh))

    def _admit(self, index: int, name: str, agent: Agent) -> None:
        reactive = getattr(agent.step, "__func__", None) is Agent.step
        self._keep(self.state.slot(index, name, agent, reactive))

    def _keep(self, slot: AgentSlot) -> None:
        self._slots[slot.index] = slot
        if not slot.reactive:
            self._restless[slot.index] = slot

    def _end_tick(self, late: list[Delivery]) -> None:
        for delivery in late:
            self._deliver(delivery)
        for index, pattern, on in self._changes:
            if slot := self._slots.get(index):
                others = [topic for topic in slot.topics if topic != pattern]
                slot.topics = (*others, pattern) if on else tuple(others)
                self.state.mail.subscriptions.change(index, pattern, on)
        self._changes = []
        if self._rows is not None:
            self._rows.end_tick()

    def _deliver(self, delivery: Delivery) -> None:
        state = self.state
        for name, pickled in delivery.spawns:
            index = state.roster.add(name)
            if pickled is not None:
                self._admit(index, name, state.copier.private(state.from_host(pickled), name))
        for index in delivery.removals:
            state.roster.gone.add(index)
            self._restless.pop(index, None)
            if slot := self._slots.pop(index, None):
                state.mail.close(index)
                for pattern in slot.topics:
                    state.mail.subscriptions.change(index, pattern, False)
        if self._rows is not None and delivery.removals:
            self._rows.remove(delivery.removals)
        state.mail.deliver(delivery.mail)

    def _awake(self, woken: list[int] | None) -> Iterable[AgentSlot]:
        slots, boxes = self._slots, self.state.mail.boxes
        if woken is not None:
            present = [slots[index] for index in woken if index in slots]
            return [slot for slot in present if not slot.reactive or slot.index in boxes]
        if len(self._restless) == len(slots):
            return slots.values()
        return [slots[index] for index in sorted(self._restless.keys() | boxes.keys())]

    def _blocks(self, slots: Iterable[AgentSlot]) -> Iterator[list[AgentSlot]]:
        """Runs of slots that no other host's agent stands between."""
        placement, remaining = self.state.placement, iter(slots)
        size = BLOCK * (1 + placement.hosts // 8)  # Its mail is split among the hosts.
        while block := list(islice(remaining, size)):
            if placement.hosts == 1 or block[-1].index < placement.base:
                yield block
                continue
            if founders := [slot for slot in block if slot.index < placement.base]:
                yield founders
            yield from ([slot] for slot in block[len(founders) :])

    def _report(self) -> StepResult:
        report = self.state.report()
        report.busy = bool(self._restless or self.state.mail.boxes or self._rows)
        return report


def _declares_rng(factory: Callable[..., Any]) -> bool:
    try:
        return "rng" in signature_of(factory).parameters
    except (TypeError, ValueError):
        return False
