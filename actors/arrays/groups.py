"""One ask for each group of like rows, however many blocks and hosts the group is spread over."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hubbub.actors.agent import Speaker
from hubbub.actors.arrays.block import Block
from hubbub.actors.arrays.columns import Array, column_of
from hubbub.actors.arrays.values import values_of
from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.actors.asking.schemas import form_of
from hubbub.actors.failure import clean, describe, is_failure
from hubbub.actors.hosting.state import AgentSlot, HostState
from hubbub.actors.protocol import GroupAnswer, Key
from hubbub.actors.turn import Turn
from hubbub.bus.batches import Use
from hubbub.bus.message import TO_ARBITER
from hubbub.bus.packets import encode
from hubbub.errors import BadInput, HubbubError, InvalidAnswer, ModelError, ModelTimeout

MAX_GROUPS = 1000
MAX_SAMPLES = 100
_OPTIONS = ("model", "max_tokens", "timeout_s", "temperature", "effort")


@dataclass
class GroupQuestion:
    prompt: Callable[..., str]
    schema: object
    choices: Iterable[Any] | None
    offline: Any
    fallback: Any
    samples: int
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if not callable(self.prompt):
            fix = 'Pass a function of the columns in `by`, such as lambda age: f"You are {age}."'
            raise BadInput("The prompt of ask_groups is not a function.", fix)
        if type(self.samples) is not int or not 0 < self.samples <= MAX_SAMPLES:
            message = f"A group cannot be asked {self.samples!r:.60} times."
            raise BadInput(message, f"Give `samples` a whole number from 1 to {MAX_SAMPLES}.")
        for name in sorted(self.options.keys() - set(_OPTIONS)):
            raise BadInput(f"ask_groups has no option {name!r}.", f"Use {', '.join(_OPTIONS)}.")
        self.choices = None if self.choices is None else list(self.choices)


class GroupAsks:
    """A host's asks in the present tick. Across hosts, the driver lets one of them make each."""

    def __init__(self, state: HostState) -> None:
        self._state, self._tick = state, -1
        self._asked: dict[str, asyncio.Task[GroupAnswer]] = {}

    def begin(self, tick: int) -> None:
        self._tick, self._asked = tick, {}

    async def ask(
        self,
        question: GroupQuestion,
        block: Block,
        *,
        index: Array,
        by: dict[str, Array],
        drawn: Array,
    ) -> Any:
        state, members = self._state, _groups(by, len(index))
        firsts, which = np.unique(members * question.samples + drawn, True, True)[1:]
        asks = []
        for first in firsts:
            values = {name: column[first : first + 1].tolist()[0] for name, column in by.items()}
            asks.append(self._start(question, block, values, int(drawn[first])))
        answers = []
        for name, fingerprint, task in asks:
            answer = await asyncio.shield(task)
            if answer.fingerprint != fingerprint:
                raise BadInput(
                    f"The group {name} is asked one prompt with two schemas, sets of options or "
                    "offline answers in the same tick.",
                    "Let those depend only on the columns in `by`, or give each its own prompt.",
                )
            if answer.failure is not None and (question.fallback is NO_ANSWER or answer.is_slip):
                more = "" if answer.is_slip else "Give ask_groups a fallback= answer for this case."
                raise HubbubError(f"The ask of {name} failed. {answer.failure}", more)
            failed = answer.failure is not None
            answers.append(state.codec.to_json(question.fallback) if failed else answer.value)
        if len(index):
            state.counts["grouped"] += len(index)
            names = values_of(column_of([ask[0] for ask in asks])[which], len(index), state.codec)
            state.notes.groups.append(
                encode(names.batch(Use.GROUP, block.crowd, index, state.codec))
            )
        return _spread(answers, which, question)

    def _start(
        self, question: GroupQuestion, block: Block, values: dict[str, Any], sample: int
    ) -> tuple[str, str, asyncio.Task[GroupAnswer]]:
        state, speaker = self._state, Speaker()
        speaker.system, speaker.model = block.population.system, block.population.model
        prompt, offline = question.prompt(**values), question.offline
        offline = offline(**values) if callable(offline) else offline
        shown = state.codec.to_json(values)
        label = clean(",".join(f"{key}={value}" for key, value in shown.items()))
        # The name keys the record, so it leaves out what a new pydantic might spell differently.
        name = f"{block.crowd}[{label:.100}]#{_hash(shown, speaker.system, prompt):.8}"
        name += f".{sample}" * (question.samples > 1)
        fingerprint = _hash(
            form_of(question.schema, question.choices).schema,
            None if offline is NO_ANSWER else [state.codec.to_json(offline)],
            repr([speaker.model, sorted(question.options.items())]),
        )

        async def perform(_: None) -> GroupAnswer:
            slot = AgentSlot(TO_ARBITER - 1, name, speaker)
            answer = await self._ask(slot, prompt, offline, question)
            answer.fingerprint = fingerprint
            return answer

        if name not in self._asked:
            key = Key(state.setup.episode, self._tick, name, 0, 0)
            alone = state.setup.hosts == 1
            work = perform(None) if alone else state.driver.ask_once(key, perform=perform)
            task = self._asked[name] = asyncio.ensure_future(work)
            state.running.add(task)
            task.add_done_callback(state.running.discard)
        return name, fingerprint, self._asked[name]

    async def _ask(
        self, slot: AgentSlot, prompt: str, offline: Any, question: GroupQuestion
    ) -> GroupAnswer:
        """It raises nothing, since other hosts may be waiting for it."""
        state = self._state
        turn: Turn[Any, Any] = Turn(state, slot, self._tick, None, [], [])
        options: Any = question.options | {"choices": question.choices, "offline": offline}
        try:
            value = await turn.ask(prompt, question.schema, context=None, **options)
            answer = GroupAnswer(state.codec.to_json(value))
        except BaseException as error:
            if not is_failure(error):
                raise
            failure = describe(error, trace=False)
            state.notes.failures.append((slot.index, slot.name, failure.type, failure.message, ""))
            by_model = isinstance(error, InvalidAnswer | ModelError | ModelTimeout)
            answer = GroupAnswer(None, str(failure), is_slip=not by_model)
        turn._out = None
        if turn._calls is not None:
            await turn._calls.finish()
            turn._end_span(answer.failure is not None)
        return answer


def _groups(by: dict[str, Array], count: int) -> Array:
    """A number for each row, which is the same for rows that are alike in every column."""
    members = np.zeros(count, np.int64)
    for column in by.values():
        if column.dtype.kind == "O":
            column = np.array(list(map(repr, column)))
        kinds, codes = np.unique(column, return_inverse=True)
        groups, members = np.unique(members * len(kinds) + codes, return_inverse=True)
        if len(groups) > MAX_GROUPS:
            raise BadInput(
                f"The columns {', '.join(by)} part the rows into more than {MAX_GROUPS:,} groups.",
                "Each group is paid for. Round the numbers into bands, or group by fewer columns.",
            )
    return members


def _spread(answers: list[Any], which: Array, question: GroupQuestion) -> Any:
    fields = getattr(question.schema, "model_fields", None) or getattr(
        question.schema, "__dataclass_fields__", ()
    )
    if answers and all(isinstance(answer, dict) for answer in answers):
        fields = dict.fromkeys(name for answer in answers for name in answer)
    elif answers and fields:
        raise BadInput("The fallback is not of the schema's type.", "Give an instance of it.")
    elif not fields:
        return column_of(answers)[which]
    return {name: column_of([answer.get(name) for answer in answers])[which] for name in fields}


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()
