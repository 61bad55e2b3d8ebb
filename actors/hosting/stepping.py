"""Runs a tick's steps all at once, and collects what they did in roster order."""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from inspect import isawaitable
from time import time
from types import CoroutineType
from typing import Any

from msgspec import Raw, Struct

from hubbub.actors.failure import is_failure
from hubbub.actors.hosting.decision_types import DecisionType
from hubbub.actors.hosting.state import AgentSlot, HostState, marked
from hubbub.actors.protocol import StepRequest
from hubbub.actors.turn import Turn
from hubbub.bus.message import Letter

_INT64 = range(-(2**63), 2**63)
# A view this small weighs less than the rest of a waiting step.
_SMALL_VIEW_BYTES = 1000
_VIEWS_BYTES = 64 << 20
_DECODED_OVER_ENCODED = 16


class Step(Struct, eq=False):
    """An async step. `mark` is where its letters belong among its block's."""

    turn: Turn[Any, Any]
    work: Awaitable[Any]
    block: "SlotBlock"
    mark: int
    letters: list[Letter]
    began: float = 0.0


class SlotBlock(Struct, eq=False):
    first: int
    letters: list[Letter] = []
    decisions: dict[str, Any] = {}
    steps: list[Step] = []
    unfinished: int = 0


class Stepper:
    def __init__(self, state: HostState) -> None:
        self.state = state
        self.accepts: Any = None
        self._decision_type = DecisionType(object)
        self.trail: Callable[[str], None] | None = None
        """After a crash, told whose code is about to run, or "" for nobody's."""
        self.underway: set[Step] = set()
        self._queue: deque[Step] = deque()

    async def run(
        self,
        blocks: Iterable[list[AgentSlot]],
        order: StepRequest,
        seal: Callable[[SlotBlock], None],
    ) -> int:
        """`seal` gets each block when all its steps have ended, in any order."""
        workers: set[asyncio.Task[None]] = set()
        steps, most = 0, self._most_at_once(order)
        try:
            for slots in blocks:
                steps += len(slots)
                block = self._begin(slots, order.tick, order.phase)
                if not block.unfinished:
                    seal(block)
                # A worker goes from step to step until one really waits. So every step runs in a
                # true task, and only those that wait pay for one of their own.
                wanted = 1
                while self._queue and (room := _room(workers, most)):
                    for _ in range(min(wanted, len(self._queue), room)):
                        workers.add(asyncio.create_task(self._work(seal)))
                    wanted *= 4
                    await asyncio.sleep(0)
            # Not by awaiting each: a step's bare `except` would swallow this task's cancellation.
            if waiting := [worker for worker in workers if not worker.done() or worker.exception()]:
                ended, _ = await asyncio.wait(waiting, return_when=asyncio.FIRST_EXCEPTION)
                for worker in ended:
                    worker.result()
        finally:
            for worker in workers:
                worker.cancel()
            while self._queue:
                if isinstance(work := self._queue.pop().work, CoroutineType):
                    work.close()
        return steps

    def accept(self, accepts: Any) -> None:
        """Hold the decisions from now on to this type, or with None to none."""
        self.accepts = accepts
        if accepts is not None:
            self._decision_type = DecisionType(accepts, strict=self.state.setup.strict)

    def packed(self, value: object) -> object:
        """A snapshot of a value, for the bulk encoder."""
        if value is None or (type(value) is int and value in _INT64):
            return value
        return Raw(self.state.encode(value))

    def _most_at_once(self, order: StepRequest) -> int | None:
        """A waiting step holds its own copy of the view, so a large one limits their number."""
        if (enough := self.state.setup.enough_steps) is None or not (order.view or order.views):
            return None
        size = max(len(order.view or b""), max(map(len, order.views.values()), default=0))
        if size < _SMALL_VIEW_BYTES:
            return None
        return max(enough, _VIEWS_BYTES // (size * _DECODED_OVER_ENCODED))

    def _begin(self, slots: list[AgentSlot], tick: int, phase: str | None) -> SlotBlock:
        state, block, trail = self.state, SlotBlock(slots[0].index), self.trail
        letters, decisions, take_mail = block.letters, block.decisions, state.mail.boxes.pop
        read = state.codec.read
        any_int = self.accepts is None or self.accepts is int
        for slot in slots:
            mail = take_mail(slot.index, None)
            inbox = [] if mail is None else read(mail, slot.name)
            turn: Turn[Any, Any] = Turn(state, slot, tick, phase, inbox, letters)
            mark = len(letters)
            if trail is not None:
                trail(slot.name)
            try:
                decision = slot.agent.step(turn)
                if type(decision) is int and any_int and -0x3FFFFFFF < decision < 0x3FFFFFFF:
                    decisions[slot.name] = decision
                elif decision is None:
                    pass
                elif type(decision) is CoroutineType or isawaitable(decision):
                    turn._out = letters[mark:]
                    del letters[mark:]
                    block.steps.append(Step(turn, decision, block, mark, turn._out))
                    self._queue.append(block.steps[-1])
                    decisions[slot.name] = None  # Keeps its place in the order.
                    continue
                else:
                    decisions[slot.name] = self.decided(decision)
            except BaseException as error:
                if not is_failure(error):
                    raise
                del letters[mark:]
                state.fail(slot, error)
            turn._out = None
            if turn._calls is not None:
                turn._end_span(failed=False)
        if trail is not None:
            trail("")
        block.unfinished = len(block.steps)
        return block

    async def _work(self, seal: Callable[[SlotBlock], None]) -> None:
        queue, underway = self._queue, self.underway
        self.state.hook_tasks.add(asyncio.current_task())
        while queue:
            step = queue.popleft()
            turn, block, slot = step.turn, step.block, step.turn._slot
            step.began = time()
            underway.add(step)
            packed, failed = None, False
            try:
                work = step.work
                decision = await (
                    work if self.trail is None else marked(work, slot.name, self.trail)
                )
                if decision is not None:
                    packed = self.decided(decision)
            except BaseException as error:
                if not is_failure(error):
                    raise
                step.letters, failed = [], True
                self.state.fail(slot, error)
            turn._out = None
            if turn._calls is not None:
                await turn._calls.finish()
                turn._end_span(failed)
            underway.discard(step)
            turn._view = ...  # Its block may hold the turn for a long while yet.
            if packed is None:
                del block.decisions[slot.name]
            else:
                block.decisions[slot.name] = packed
            block.unfinished -= 1
            if not block.unfinished:
                _splice(block)
                seal(block)

    def decided(self, decision: object) -> object:
        packed, accepts = self.packed(decision), self.accepts
        if accepts is not None and type(decision) is not accepts:
            arrives = self.state.decode(self.state.encode(decision))
            self._decision_type.check(arrives, type(decision))
        return packed


def _room(workers: set[asyncio.Task[None]], most: int | None) -> int:
    return sys.maxsize if most is None else most - sum(not worker.done() for worker in workers)


def _splice(block: SlotBlock) -> None:
    merged: list[Letter] = []
    taken = 0
    for step in block.steps:
        if step.mark > taken:
            merged += block.letters[taken : step.mark]
            taken = step.mark
        merged += step.letters
    block.letters = merged + block.letters[taken:]
    block.steps.clear()
