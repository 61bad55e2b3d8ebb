"""A host: plain Python that holds agents and takes them through a tick."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from hubbub.actors.agent import Agent
from hubbub.actors.failure import hook_failed, is_failure
from hubbub.actors.hosting.copying import freeze, private, thaw
from hubbub.actors.hosting.state import Scene, Seat, generator
from hubbub.actors.hosting.stepping import Block, Stepper
from hubbub.actors.protocol import Announced, Delivery, Order, Report
from hubbub.actors.world import Crowd, World, check_instance, parts_of
from hubbub.bus.packets import Packet, pack
from hubbub.errors import BadInput

# Agents step, and their mail is encoded, a block at a time, while it is still in the CPU's cache.
BLOCK = 512
_FROZEN_TOGETHER = 16_384

# From a first place in the roster: named agents, or a crowd and the indices within it.
Cast = list[tuple[int, dict[str, Agent] | tuple[Crowd, range]]]
# The lowest and highest place in a pickled block of seats.
Frozen = tuple[int, int, bytes]


def cast_for(world: World, places: range) -> Cast:
    cast: Cast = []
    start = 0
    for part in parts_of(world):
        size = part.count if isinstance(part, Crowd) else len(part)
        within = range(max(places.start - start, 0), min(places.stop - start, size))
        if within and isinstance(part, Crowd):
            cast.append((start + within.start, (part, within)))
        elif within and not isinstance(part, Crowd):
            cast.append(
                (start + within.start, dict(islice(part.items(), within.start, within.stop)))
            )
        start += size
    return cast


class Host:
    def __init__(self, scene: Scene, number: int) -> None:
        self.scene, self.number = scene, number
        self.stepper = Stepper(scene)
        self._seats: dict[int, Seat] = {}
        self._restless: dict[int, Seat] = {}
        """The agents that run even without mail."""
        self._changes: list[tuple[int, str, bool]] = []

    async def start(self, cast: Cast) -> Report:
        for first, part in cast:
            if isinstance(part, dict):
                for index, (name, agent) in enumerate(part.items(), first):
                    self._admit(index, str.__str__(name), private(agent))
            else:
                self._build(first, *part)
        return self.scene.report()

    async def step(self, order: Order) -> Report:
        scene = self.scene
        if order.classes:
            scene.learn(order.classes)
        if order.late or self._changes:
            self._end_tick(order.late)
        if order.early is not None:
            self._deliver(order.early)
        if order.accepts:
            self.stepper.accepts = scene.unwrap(order.accepts[0])
        scene.begin(order.tick)
        scene.view, scene.views = order.view, order.views
        letters: list[Packet] = []
        decisions: list[Packet] = []
        buckets: list[list[Packet]] = [[] for _ in range(scene.setup.hosts + 1)]

        def seal(block: Block) -> None:
            if block.letters:
                letters.append(pack(block.first, block.letters))
                scene.mail.sort(letters[-1], block.letters, self.number, buckets)
            if block.decisions:
                decisions.append(pack(block.first, block.decisions))

        steps = await self.stepper.run(self._blocks(self._awake(order.woken)), order, seal)
        report = self._report()
        self._changes = report.notes.subscriptions
        report.letters, report.decisions, report.buckets = letters, decisions, buckets
        report.steps = steps
        return report

    async def settle(self, late: list[Delivery], classes: list[Announced], last: bool) -> Report:
        """Deliver what a tick has left, without starting another. `last` means no more comes."""
        self.scene.learn(classes)
        if last:
            self._end_tick(late)
        else:
            for delivery in late:
                self._deliver(delivery)
        return self._report()

    async def outcomes(self) -> Report:
        """The agents' outcomes travel as decisions do."""
        packets = []
        for seats in self._blocks(self._seats.values()):
            found = {}
            for seat in seats:
                try:
                    outcome = await self.scene.outcome_of(seat.name, seat.agent.outcome)
                    found[seat.name] = self.stepper.packed(outcome)
                except BaseException as error:
                    if not is_failure(error):
                        raise
                    raise hook_failed(f"The outcome of {seat.name}", error, "outcome") from None
            packets.append(pack(seats[0].index, found))
        report = self.scene.report()
        report.decisions = packets
        return report

    async def snapshot(self) -> list[Frozen]:
        boxes, frozen = self.scene.mail.boxes, []
        seats = iter(self._seats.values())
        while block := list(islice(seats, _FROZEN_TOGETHER)):
            state = [(seat, boxes.get(seat.index)) for seat in block]
            frozen.append((block[0].index, block[-1].index, freeze(state)))
        return frozen

    async def restore(self, spawned: list[str], gone: list[int], frozen: list[Frozen]) -> None:
        """Take this host's agents out of blocks that any number of hosts may have written."""
        scene = self.scene
        for name in spawned:
            scene.roster.add(name)
        scene.roster.gone.update(gone)
        host_of, home = scene.placement.host_of, scene.setup.home
        own = [
            it
            for *_, data in frozen
            for it in thaw(data, home)
            if host_of(it[0].index) == self.number
        ]
        for seat, box in sorted(own, key=lambda item: item[0].index):
            self._keep(seat)
            scene.connect(seat)
            if box:
                scene.mail.boxes[seat.index] = box

    async def close(self) -> None:
        await self.scene.close()

    def _build(self, first: int, crowd: Crowd, indices: range) -> None:
        factory, prefix, seed = crowd.factory, crowd.prefix, self.scene.setup.segments[0].seed
        seeded = _declares_rng(factory)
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
            self._admit(index, name, private(agent, fresh=fresh))

    def _admit(self, index: int, name: str, agent: Agent) -> None:
        reactive = getattr(agent.step, "__func__", None) is Agent.step
        self._keep(self.scene.seat(index, name, agent, reactive))

    def _keep(self, seat: Seat) -> None:
        self._seats[seat.index] = seat
        if not seat.reactive:
            self._restless[seat.index] = seat

    def _end_tick(self, late: list[Delivery]) -> None:
        for delivery in late:
            self._deliver(delivery)
        for index, pattern, on in self._changes:
            if seat := self._seats.get(index):
                others = [topic for topic in seat.topics if topic != pattern]
                seat.topics = (*others, pattern) if on else tuple(others)
                self.scene.mail.subscriptions.change(index, pattern, on)
        self._changes = []

    def _deliver(self, delivery: Delivery) -> None:
        scene = self.scene
        for name, parcel in delivery.spawns:
            index = scene.roster.add(name)
            if parcel is not None:
                self._admit(index, name, private(scene.unwrap(parcel)))
        for index in delivery.removals:
            scene.roster.gone.add(index)
            self._restless.pop(index, None)
            if seat := self._seats.pop(index, None):
                scene.mail.close(index)
                for pattern in seat.topics:
                    scene.mail.subscriptions.change(index, pattern, False)
        scene.mail.deliver(delivery.mail)

    def _awake(self, woken: list[int] | None) -> Iterable[Seat]:
        seats, boxes = self._seats, self.scene.mail.boxes
        if woken is not None:
            present = [seats[index] for index in woken if index in seats]
            return [seat for seat in present if not seat.reactive or seat.index in boxes]
        if len(self._restless) == len(seats):
            return seats.values()
        return [seats[index] for index in sorted(self._restless.keys() | boxes.keys())]

    def _blocks(self, seats: Iterable[Seat]) -> Iterator[list[Seat]]:
        """Runs of seats that no other host's agent stands between."""
        placement, remaining = self.scene.placement, iter(seats)
        size = BLOCK * (1 + placement.hosts // 8)  # Its mail is split among the hosts.
        while block := list(islice(remaining, size)):
            if placement.hosts == 1 or block[-1].index < placement.base:
                yield block
                continue
            if founders := [seat for seat in block if seat.index < placement.base]:
                yield founders
            yield from ([seat] for seat in block[len(founders) :])

    def _report(self) -> Report:
        report = self.scene.report()
        report.busy = bool(self._restless or self.scene.mail.boxes)
        return report


def _declares_rng(factory: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(factory).parameters
    except (TypeError, ValueError):
        return False
