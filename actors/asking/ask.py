"""One ask: the choice of model, and the answers that need none."""

import hashlib
import json
import zlib
from collections.abc import Callable
from inspect import isawaitable
from random import Random
from typing import Any, Final

from hubbub.actors.asking.context import ContextEntry, ContextView, tokens_in
from hubbub.actors.asking.conversation import Conversation, GoneDry
from hubbub.actors.asking.ladder import Wanted, models_for
from hubbub.actors.asking.question import Question
from hubbub.actors.asking.schemas import AnswerSchema, Complaint, form_of
from hubbub.actors.asking.tool_calls import Keys
from hubbub.actors.failure import clean
from hubbub.actors.hosting.state import AgentSlot, HostState, seed_of
from hubbub.actors.protocol import Key
from hubbub.actors.tool import Delegation, tools_of
from hubbub.errors import InvalidAnswer
from hubbub.journal.ticks import OPENING_STEP, FreeAsk
from hubbub.models.builtin.random_model import sample
from hubbub.models.images import Image
from hubbub.models.spec import window_of

NO_ANSWER: Final = object()

_DRAWS = 50
# No model reads the context of an offline ask, so it is measured only this often.
_MEASURE_EVERY = 32
_UNSET = (
    "check",
    "context",
    "memories",
    "model",
    "max_tokens",
    "timeout_s",
    "temperature",
    "effort",
)


class Ask:
    """It takes its view of the agent and the context when it is made."""

    _memory: ContextEntry | None = None
    _recall: ContextView | None = None
    _talk: Conversation | None = None

    def __init__(
        self,
        state: HostState,
        slot: AgentSlot,
        tick: int,
        *,
        prompt: str,
        form: AnswerSchema,
        check: Callable[[Any], Any] | None,
        offline: Any,
        context: str | None,
        memories: list[ContextEntry] | None,
        model: Wanted | None,
        max_tokens: int | None,
        timeout_s: float | None,
        temperature: float | None,
        effort: str | None,
        images: tuple[Image, ...] = (),
        good_enough: Callable[[Any], Any] | None = None,
    ) -> None:
        agent, rules = slot.agent, state.segment.asking
        self._state, self._slot, self._tick = state, slot, tick
        self._offline, self._memories = offline, memories
        self._question = Question(
            prompt,
            form,
            check,
            context,
            agent.context_tokens or rules.context_tokens,
            rules.max_tokens if max_tokens is None else max_tokens,
            timeout_s,
            rules.temperature if temperature is None else temperature,
            effort or rules.effort,
            images,
            limits_length=max_tokens is not None,
            good_enough=good_enough,
        )
        models = models_for(slot.name, model or agent.model, state.segment)
        for name in models:
            if name and (window := window_of(name)):
                self._question.fit(window)
        model = self._wanted = models[-1]  # An estimate is for the last model of a ladder.
        if state.setup.estimating:
            model = "random" if offline is NO_ANSWER else "offline"
        self._model = model or "offline"
        self.is_free = model == "random" or (self._model == "offline" and offline is not NO_ANSWER)
        """Whether the answer is derived, and so needs neither the driver nor the record."""
        if not self.is_free:
            self._recall = ContextView(memories)
            ladder = [*filter(None, models[:-1]), self._model]
            self._talk = Conversation(
                state, agent, self._question, ladder, self._recall, self._ask_helper
            )
        elif state.setup.estimating or (memories and not len(memories) % _MEASURE_EVERY):
            self._recall = ContextView(memories)

    def remember(self) -> None:
        if self._recall is not None:
            self._recall.commit()
        memory = self._memory if self._talk is None else self._talk.memory
        if memory is not None and self._memories is not None:
            self._memories.append(memory)

    async def run(self, number: int, span: str) -> Any:
        key = Key(self._state.setup.episode, self._tick, self._slot.name, number, 0)
        return await self._converse(Keys(key, span))

    async def answer_freely(self, ordinal: int) -> Any:
        state, question, name = self._state, self._question, self._slot.name
        try:
            if self._model == "random":
                seed = seed_of(state.segment.seed, self._tick, name, ordinal)
                value = await self._draw(Random(seed))
            else:
                value = self._offline
                if callable(value) and isawaitable(value := value()):
                    value = await value
                value = question.form.admit(value)
                if question.check is not None:
                    await question.apply_check(value)
        except Complaint as complaint:
            state.counts["unanswered"] += 1
            raise InvalidAnswer(f"The {self._model} answer is not valid: {complaint}") from None
        prompt, text = question.prompt, clean(question.form.write(value))
        size = tokens_in(prompt) + tokens_in(text) + sum(it.tokens for it in question.images)
        self._memory = ContextEntry(prompt, text, size, images=question.images)
        noted = FreeAsk(name, self._model, prompt, text)
        if state.setup.estimating:
            self._estimate(noted)
        elif self._recall is not None:
            self._recall.make_room(question.context_tokens, 0)
        state.counts["offline"] += 1
        state.notes.asks.append(noted)
        return value

    def _estimate(self, noted: FreeAsk) -> None:
        """Note what a model would have been sent."""
        agent, question, recall = self._slot.agent, self._question, self._recall
        assert recall is not None
        system, tools = clean(str(agent.system or "")), tools_of(agent.tools)
        fixed = question.fixed_tokens(system, tools)
        recall.make_room(question.context_tokens, fixed)
        schemas = [question.form.schema, *(tool.spec.parameters for tool in tools.values())]
        sent = fixed + recall.tokens + tokens_in(json.dumps(schemas))
        sizes = sent, tokens_in(noted.answer), question.max_tokens
        noted.estimate, noted.context = (self._wanted, *sizes), question.context
        rest = [system, question.form.schema, [t.spec for t in tools.values()], recall.entries()]
        noted.background = hashlib.sha256(repr(rest).encode()).hexdigest()[:16]
        # The options of a `choices` ask go after its text, and any other schema before it.
        ahead = repr([question.form.name != "choice" and question.form.schema, *tools])
        first = recall.kept[0].prompt if recall.kept else question.prompt
        noted.opening = _checksums(f"{system}{first}".encode(), zlib.crc32(ahead.encode()))

    async def _converse(self, keys: Keys) -> Any:
        assert self._talk is not None
        if self._model == "offline":
            await self._state.driver.refuse_without_model(keys.next())
        self._talk.has_offline_answer = self._offline is not NO_ANSWER
        try:
            return await self._talk.hold(keys)
        except GoneDry as dry:
            self._model, self._talk, number = dry.model, None, dry.key.number
        return await self.answer_freely(-1 - number)

    async def _ask_helper(self, helper: Delegation, task: Any, keys: Keys) -> str:
        """A tool that stands for a helper agent is an ask within this one, under its keys."""
        slot = AgentSlot(self._slot.index, self._slot.name, helper.agent)
        options: dict[str, Any] = dict.fromkeys(_UNSET) | {"offline": NO_ANSWER} | helper.ask(task)
        form = form_of(options.pop("schema", None), None)
        inner = Ask(self._state, slot, self._tick, form=form, **options)
        if inner.is_free:
            value = await inner.answer_freely(-1 - keys.next().step)
        else:
            value = await inner._converse(keys)
        return clean(inner._question.form.write(value))

    async def _draw(self, rng: Random) -> Any:
        form, last = self._question.form, Complaint()
        for _ in range(_DRAWS):
            noise = sample(form.schema or {"type": "string", "minLength": 1}, rng)
            try:
                value = form.read(json.dumps(noise) if form.schema else noise)
                await self._question.apply_check(value)
                return value
            except Complaint as complaint:
                last = complaint
        raise last


def _checksums(text: bytes, start: int) -> list[int]:
    ends = range(OPENING_STEP, len(text) + 1, OPENING_STEP)
    return [start := zlib.crc32(text[end - OPENING_STEP : end], start) for end in ends]
