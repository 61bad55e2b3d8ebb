"""The part of a host that holds blocks of rows and takes them through a tick."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from hubbub.actors.arrays.block import Block
from hubbub.actors.arrays.columns import Array
from hubbub.actors.arrays.directory import Directory, grouped
from hubbub.actors.arrays.groups import GroupAsks
from hubbub.actors.arrays.mailboxes import MixedMailboxes, RowLetter
from hubbub.actors.arrays.outbox import BATCH, Outbox
from hubbub.actors.arrays.parts import Head, Part, merged, part_of, part_of_letters
from hubbub.actors.arrays.population import Population
from hubbub.actors.arrays.random_numbers import RowRandom
from hubbub.actors.arrays.turn import ArrayTurn
from hubbub.actors.arrays.values import Values, values_of
from hubbub.actors.crowd import ArrayCrowd, check_instance
from hubbub.actors.failure import hook_failed, is_failure
from hubbub.actors.hosting.state import HostState
from hubbub.actors.hosting.stepping import Stepper
from hubbub.actors.protocol import Batched, PickledBlock, StepRequest
from hubbub.actors.typo_warnings import slips
from hubbub.bus.batches import ROWS_FIRST, Batch, Use
from hubbub.bus.message import ARBITER
from hubbub.bus.packets import Packet, encode, pack
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput, HubbubError
from hubbub.journal.ticks import Profile

# Passes of the event loop in which ordinary agents' calls can leave before the rows take the CPU.
_HEAD_START = 60

# The blocks whose indices lie in one stretch of `block_rows`. Spawns can make that more than one.
Stretch = tuple[str, int]


class RowHost:
    def __init__(self, state: HostState, number: int, stepper: Stepper) -> None:
        self._state, self._number, self._stepper = state, number, stepper
        self._directory = Directory(state.roster, state.setup)
        state.mail = self._mail = MixedMailboxes(state, self._directory, self)
        self.groups = GroupAsks(state)
        self._blocks: dict[Stretch, list[Block]] = {}
        self._deliveries = 0
        self._arrived: dict[str, list[Part]] = {}
        """Rows' mail by crowd, until it is needed in the blocks."""
        self._views: dict[Block, list[Part]] = {}
        self._woken: dict[Block, list[Part]] = {}
        self._changes: list[tuple[Block, str, Array, bool]] = []
        self._accepted: tuple[Any, set[Any]] = None, set()

    def __bool__(self) -> bool:
        return bool(self._blocks)

    @property
    def blocks(self) -> list[Block]:
        return [block for stretch in self._blocks.values() for block in stretch]

    def build(self, crowd: ArrayCrowd) -> None:
        state, extent = self._state, self._directory.extent(crowd.prefix)
        for start in range(0, crowd.count, crowd.block_rows):
            if self._directory.host_of(extent, start) != self._number:
                continue
            index = np.arange(start, min(start + crowd.block_rows, crowd.count))
            try:
                block = build_block(crowd.prefix, index, crowd.factory, state)
            except Exception as error:
                failed = hook_failed(f"The factory of {crowd.prefix!r}", error, "scenario_error")
                raise BadInput(failed.message, "Mend the factory.", failed.code) from None
            self._blocks[self._stretch(block)] = [block]
            state.notes.profiles.append(profile_of(block, extent.first + start))
            for warning in () if start else slips(block.population):
                state.driver.warn(warning)

    async def step(
        self,
        request: StepRequest,
        ordinary: Awaitable[int],
        letters: list[Packet],
        buckets: list[list[Packet]],
    ) -> tuple[int, list[Batched]]:
        """Step the rows while the `ordinary` agents wait for their models.

        Their mail joins `letters` and `buckets`. Returns the steps of both, and what to keep.
        """
        outbox = Outbox(self._state, self._directory, request.tick)
        outbox.buckets = buckets
        self.groups.begin(request.tick)
        tasks = [asyncio.ensure_future(ordinary)]
        try:
            for _ in range(_HEAD_START):
                await asyncio.sleep(0)
                if tasks[0].done():
                    break
            self.settle()
            for block in self.blocks:
                self._check_mailboxes(block)
                awake = None if request.woken is None else self._awake(block)
                if awake is None or awake.any():
                    awake = None if awake is None or awake.all() else awake
                    views = self._views.get(block, [])
                    turn = ArrayTurn(self, block, awake, views, outbox, request.phase)
                    tasks.append(asyncio.ensure_future(self._run(block, awake, turn, letters)))
                    del turn
                    await asyncio.sleep(0)
                    if tasks[-1].done():
                        tasks[-1].result()
            self._views, self._woken = {}, {}
            steps = sum(await asyncio.gather(*tasks))
            self._mail.hold(buckets[self._number])
            return steps, outbox.kept
        finally:
            for task in tasks:
                task.cancel()

    async def outcomes(self) -> list[Packet]:
        packets, codec = [], self._state.codec
        for block in self.blocks:
            with _Blame(f"The outcome of {block.title}", "outcome"):
                outcome = await self._state.outcome_of(block.title, block.population.outcome)
                if outcome is not None:
                    with codec.with_any_float():
                        values = values_of(outcome, len(block.index), codec)
                        data = encode(values.batch(Use.OUTCOME, block.crowd, block.index, codec))
                    order = self._directory.extent(block.crowd).order(int(block.index[0]))
                    packets.append((order, BATCH, data))
        return packets

    def snapshot(self, pickled: Callable[[object], bytes]) -> list[PickledBlock]:
        """In the place of its bounds, each has its turn in the deal, which suits any hosts."""
        return [
            (stretch + self._directory.extent(crowd).number, ROWS_FIRST, pickled(blocks))
            for (crowd, stretch), blocks in self._blocks.items()
        ]

    def restore(self, kept: list[PickledBlock], load: Callable[[bytes], Any]) -> list[PickledBlock]:
        """Take this host's blocks, and return those of ordinary agents."""
        hosts, number = self._directory.hosts, self._number
        own = [data for turn, high, data in kept if high == ROWS_FIRST and turn % hosts == number]
        for block in (block for data in own for block in load(data)):
            self._blocks.setdefault(self._stretch(block), []).append(block)
            heads = [head for part in block.mail for head in part.heads]
            heads += [head for head, _ in block.published]
            self._deliveries = max([self._deliveries, *(head.rank[0] for head in heads)])
        return [it for it in kept if it[1] != ROWS_FIRST]

    def receive(
        self, newcomers: list[object], letters: list[RowLetter], batches: list[Batch]
    ) -> None:
        state = self._state
        self._deliveries += 1
        for pickled in newcomers:
            self._admit(state.from_host(pickled))
        if letters:
            self._receive_letters(letters)
        for batch in batches:
            if batch.address is not None:
                crowd = batch.crowd
                stage = 0 if crowd == ARBITER else 1 + self._directory.extent(crowd).number
                part = part_of(batch, (self._deliveries, stage, 0), state.codec)
                self._arrived.setdefault(batch.address.crowd, []).append(part)
                continue
            into = self._views if batch.use == Use.VIEW else self._woken
            for block, own in self._shares(batch.crowd, part_of(batch, (0, 0, 0), state.codec)):
                into.setdefault(block, []).append(own)

    def remove(self, places: list[int]) -> None:
        self.settle()
        for extent, _, index in self._directory.split(np.array(places)):
            if extent is None:
                continue
            for stretch, chosen in grouped(extent.stretches(index)):
                for block in self._blocks.get((extent.prefix, stretch), ()):
                    self._state.mail.dropped += block.keep(~np.isin(block.index, index[chosen]))
                self._tidy((extent.prefix, stretch))

    def settle(self) -> None:
        """Put the mail that has arrived into the blocks."""
        while self._arrived:
            crowd, arrived = self._arrived.popitem()
            parts = merged(arrived)
            arrived.clear()
            for part in parts:
                self._file(crowd, part)

    def end_tick(self) -> None:
        self.settle()
        for block, pattern, index, on in self._changes:
            before = block.topics.get(pattern, index[:0])
            after = np.union1d(before, index) if on else np.setdiff1d(before, index)
            block.topics[pattern] = np.intersect1d(after, block.index)
        self._changes = []

    def change_topic(self, block: Block, topic: str, index: Array, on: bool) -> None:
        pattern = check_topic(topic, pattern=True)
        if not any(it[:2] == (block, pattern) for it in self._changes):
            # Only true changes are noted, so that saying it again in every tick costs little.
            index = index[np.isin(index, block.topics.get(pattern, index[:0]), invert=on)]
        if len(index):
            self._changes.append((block, pattern, index, on))
            places = self._directory.extent(block.crowd).places(index).tolist()
            self._state.notes.subscriptions += [(place, pattern, on) for place in places]

    def check_decisions(self, values: Values) -> None:
        """A class is checked once for each layout, and any other type once for each value."""
        state, accepts = self._state, self._stepper.accepts
        if accepts is None:
            return
        if accepts is not self._accepted[0]:
            self._accepted = accepts, set()
        kinds = [getattr(getattr(column, "dtype", None), "kind", "O") for column in values.columns]
        if _is_class(accepts) and "O" not in kinds:
            layout = *values.pieces, *kinds, *(np.asarray(it).shape[1:] for it in values.columns)
            if layout in self._accepted[1]:
                return
            self._accepted[1].add(layout)
            values = values.take(np.arange(1))
        elif len(kinds) == 1 and kinds[0] != "O":
            values = values.take(np.unique(np.asarray(values.columns[0]), True, axis=0)[1])
        for body in dict.fromkeys(values.bodies(state.codec, state.roster)):
            self._stepper.decided(state.decode(body))

    async def _run(
        self, block: Block, awake: Array | None, turn: ArrayTurn, letters: list[Packet]
    ) -> int:
        with _Blame(f"The step of {block.title}", "population_error"), block.narrowed(awake):
            decision = await self._state.outcome_of(block.title, block.population.step, turn)
            if decision is not None:
                turn.decide(decision)
        if written := turn._end():
            letters.append(pack(turn._order, written))
            self._state.mail.sort(letters[-1], written, self._number, turn._outbox.buckets)
        return len(turn)

    def _awake(self, block: Block) -> Array:
        awake = np.zeros(len(block.index), bool)
        for part in self._woken.get(block, ()):
            awake[np.searchsorted(block.index, part.index)] = True
        return awake

    def _check_mailboxes(self, block: Block) -> None:
        limit = self._state.setup.max_mailbox
        if (index := block.fullest(limit)) is not None:
            raise HubbubError(
                f"The mailbox of '{block.crowd}-{index}' passed its limit of {limit:,} messages.",
                "Send it less, or raise --max-mailbox.",
                "mailbox_full",
            )

    def _admit(self, block: Block) -> None:
        gone = self._state.roster.gone
        places = self._directory.extent(block.crowd).places(block.index).tolist()
        stretch = self._stretch(block)
        if not gone.isdisjoint(places):
            block.keep(np.array([place not in gone for place in places]))
        if len(block.index):
            blocks = self._blocks.setdefault(stretch, [])
            if not (blocks and blocks[-1].absorb(block)):
                blocks.append(block)

    def _receive_letters(self, letters: list[RowLetter]) -> None:
        direct: dict[str, tuple[list[Head], list[int]]] = {}
        audiences: dict[str, list[tuple[Block, Array]]] = {}
        for at, (letter, row) in enumerate(letters):
            # The arbiter's letters stand among its batches, in the order of their numbers.
            rank = self._deliveries, 0, 0 if letter.sender == ARBITER else at
            head = Head(rank, (letter.body,), "", letter.tick, letter.kind, letter)
            if row is not None:
                heads, index = direct.setdefault(row[0].prefix, ([], []))
                heads.append(head)
                index.append(row[1])
                continue
            topic = letter.topic or ""
            if topic not in audiences:
                audiences[topic] = list(self._audiences(topic))
            if audiences[topic]:
                self._publish(head, letter.sender, audiences[topic])
        for crowd, (heads, index) in direct.items():
            whole = part_of_letters(heads, np.arange(len(heads)), np.array(index))
            self._file(crowd, whole)

    def _audiences(self, topic: str) -> Iterator[tuple[Block, Array]]:
        members = self._state.privacy.members(topic)
        allowed = [p for name in members or () if (p := self._state.roster.get(name)) is not None]
        for block in self.blocks:
            rows = block.audience(topic)
            if members is not None:
                rows = rows[np.isin(self._directory.extent(block.crowd).places(rows), allowed)]
            if len(rows):
                yield block, rows

    def _publish(self, head: Head, sender: str, audiences: list[tuple[Block, Array]]) -> None:
        own = self._directory.row_at(self._state.roster.find(sender))
        for block, rows in audiences:
            if own is not None and own[0].prefix == block.crowd and rows[0] <= own[1] <= rows[-1]:
                rows = rows[rows != own[1]]
            if len(rows):
                block.published.append((head, rows))

    def _file(self, crowd: str, part: Part) -> None:
        unclaimed = len(part)
        for block, own in self._shares(crowd, part):
            if len(own.heads) > 1:  # Letters: each block keeps only its own.
                own = part_of_letters(
                    [own.heads[at] for at in own.which], np.arange(len(own)), own.index
                )
            block.mail.append(own)
            unclaimed -= len(own)
        self._state.mail.dropped += unclaimed

    def _shares(self, crowd: str, part: Part) -> Iterator[tuple[Block, Part]]:
        """Each block's entries. Those of rows that have been removed are left out."""
        extent = self._directory.extent(crowd)
        for stretch, chosen in grouped(extent.stretches(part.index)):
            whole = min(extent.block_rows, extent.size - stretch * extent.block_rows)
            own = part if len(chosen) == len(part) else part.take(chosen)
            for block in self._blocks.get((crowd, stretch), ()):
                held = own if len(block.index) == whole else own.where(block.holds(own.index))
                if len(held):
                    yield block, held

    def _stretch(self, block: Block) -> Stretch:
        return block.crowd, int(block.index[0]) // self._directory.extent(block.crowd).block_rows

    def _tidy(self, stretch: Stretch) -> None:
        if left := [block for block in self._blocks.get(stretch, ()) if len(block.index)]:
            self._blocks[stretch] = left
        else:
            self._blocks.pop(stretch, None)


class _Blame:
    """Turns an exception in a population's hook into the error that ends the run."""

    def __init__(self, who: str, code: str) -> None:
        self._who, self._code = who, code

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None and is_failure(error):
            raise hook_failed(self._who, error, self._code) from None


def build_block(crowd: str, index: Array, factory: Callable[..., Any], state: HostState) -> Block:
    try:
        seeded = "rng" in inspect.signature(factory).parameters
    except (TypeError, ValueError):
        seeded = False
    own, seed = index.copy(), state.segment.seed
    made = factory(own, rng=RowRandom((seed, crowd, -1), index)) if seeded else factory(own)
    check_instance(made, Population, f"What the factory gave for the crowd {crowd!r}")
    return Block(crowd, index, made, state)


def profile_of(block: Block, first: int) -> Profile:
    role = type(block.population).__name__
    return Profile(first, len(block.index), role, False, tuple(block.topics), None, is_rows=True)


def _is_class(accepts: Any) -> bool:
    if get_origin(accepts) in (Union, UnionType):
        return all(map(_is_class, get_args(accepts)))
    return all(map(_is_class, accepts)) if isinstance(accepts, tuple) else isinstance(accepts, type)
