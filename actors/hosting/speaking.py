"""A host's side of meetings: it runs one member's hook for each line that it is asked for."""

from asyncio import current_task
from inspect import isawaitable
from random import Random
from time import time
from typing import Any

from hubbub.actors.asking.ordering import Calls
from hubbub.actors.failure import is_failure
from hubbub.actors.hosting.state import AgentSlot, HostState, marked, seed_of
from hubbub.actors.hosting.stepping import SlotBlock, Step, Stepper
from hubbub.actors.meeting import Meeting
from hubbub.actors.protocol import Announced, LineRequest, LineResult
from hubbub.actors.turn import Turn
from hubbub.bus.message import KIND_CODES, TO_TOPIC, Kind, Letter, Message
from hubbub.bus.packets import pack
from hubbub.errors import HubbubError
from hubbub.journal.ticks import MEETING_TOPIC, NUMBERS_PER_LINE


class MeetingTurn(Turn[Any, Any], eq=False):
    """An agent has several turns in a tick, so each numbers its calls and mail from its own start.

    That keeps their records apart, whatever the agent did in its step.
    """

    _first: int = 0

    @property
    def rng(self) -> Random:
        if self._rng is None:
            seed = self._state.segment.seed
            self._rng = Random(seed_of(seed, self._slot.name, self._tick, "meeting", self._first))
        return self._rng

    def _heading(self, message: Message) -> str:
        return message.sender

    def _ordered(self) -> Calls:
        if self._calls is None:
            self._calls = self._state.calls_of(self._slot.name, self._tick, self._first)
        return self._calls

    def _turn_span(self) -> str:
        return f"{super()._turn_span()}/m{self._first // NUMBERS_PER_LINE}"


class Speaking:
    def __init__(self, state: HostState, stepper: Stepper) -> None:
        self._state, self._stepper = state, stepper
        self._meetings: dict[int, Meeting] = {}
        """For each member whose meeting is going on, its own copy of the lines so far."""

    async def speak(self, slot: AgentSlot | None, request: LineRequest) -> LineResult:
        state = self._state
        if slot is None:
            raise HubbubError(
                f"{state.roster.name(request.speaker)} is in a meeting at tick {request.tick}, "
                "and cannot speak: it has been removed, or it is a row of an array crowd.",
                "Leave it out of tick.meet, then `hubbub resume` goes on from the record.",
                "arbiter_error",
            )
        state.learn(request.classes)
        meeting = self._meetings.setdefault(slot.index, Meeting([], request.members))
        inbox = state.codec.read(request.heard, slot.name)
        meeting += inbox
        first = (request.line + 1) * NUMBERS_PER_LINE
        letters: list[Letter] = []
        turn = MeetingTurn(state, slot, request.tick, request.phase, inbox, letters, first + 1)
        turn._first, turn._meeting = first, Meeting(meeting, request.members, request.ended)
        result = await self._run(turn, request)
        if request.ended is not None or result.failed:
            del self._meetings[slot.index]
        elif result.line is not None:
            meeting += state.codec.read([result.line], slot.name)
        if letters and not result.failed:
            result.letters = [pack(request.order, letters)]
            result.buckets = [[] for _ in range(state.setup.hosts + 1)]
            state.mail.sort(result.letters[0], letters, -1, result.buckets)
        if state.setup.remote:
            # They stay fresh, since another meeting's line may be the first to need them.
            fresh = state.codec.fresh
            result.classes = [Announced(it.described, state.for_host(it.cls)) for it in fresh]
        return result

    async def _run(self, turn: MeetingTurn, request: LineRequest) -> LineResult:
        state, slot, stepper = self._state, turn._slot, self._stepper
        result = LineResult()
        state.hook_tasks.add(current_task())

        async def hook() -> Any:
            agent = slot.agent
            said = agent.on_meeting(turn) if request.ended is None else agent.after_meeting(turn)
            return await said if isawaitable(said) else said

        step = Step(turn, hook(), SlotBlock(slot.index), 0, [], time())
        stepper.underway.add(step)
        try:
            trail = stepper.trail
            said = await (step.work if trail is None else marked(step.work, slot.name, trail))
            if said is not None and request.ended is None:
                result.line = Letter(
                    to=TO_TOPIC,
                    sender=slot.name,
                    tick=request.tick,
                    number=turn._first,
                    body=state.encode(said),
                    kind=KIND_CODES[Kind.RESULT],
                    task_id=f"meeting-{request.meeting}",
                    topic=MEETING_TOPIC,
                )
        except BaseException as error:
            if not is_failure(error):
                raise
            state.fail(slot, error)
            result.failed = True
        turn._out = None
        if turn._calls is not None:
            await turn._calls.finish()
            turn._end_span(result.failed)
        stepper.underway.discard(step)
        return result
