"""One ask: the choice of model, the context, the tool loop and the repairs."""

import json
from collections.abc import Callable
from dataclasses import replace
from inspect import isawaitable
from random import Random
from typing import Any, Final

from hubbub.actors.context import Memory, Recall, entry_tokens, tokens_in
from hubbub.actors.failure import clean
from hubbub.actors.forms import Complaint, Form
from hubbub.actors.scene import Scene, Seat, seed_of
from hubbub.actors.tool import tool_of
from hubbub.actors.using import serve_tool
from hubbub.actors.wire import Answer, Exchange, Key
from hubbub.errors import BadInput, InvalidAnswer, ModelError, ModelTimeout
from hubbub.journal.ticks import FreeAsk
from hubbub.models.noise import sample
from hubbub.models.protocol import Entry, Reply, Request

NO_ANSWER: Final = object()

_DRAWS = 50
_SUMMARISE = (
    "Summarise everything above for your own later use: facts, promises, plans and what you have "
    "learnt of others. Reply with the summary alone, in at most {words} words."
)
_STOPS = {
    "refusal": "The reply was a refusal.",
    "max_tokens": "The reply was cut off at the token limit. Give a shorter one.",
}


class Ask:
    """It takes its view of the agent and the context when it is made."""

    def __init__(
        self,
        scene: Scene,
        seat: Seat,
        tick: int,
        *,
        prompt: str,
        form: Form,
        check: Callable[[Any], Any] | None,
        offline: Any,
        context: str | None,
        memories: list[Memory] | None,
        model: str | None,
        max_tokens: int | None,
        timeout_s: float | None,
        temperature: float | None,
        effort: str | None,
    ) -> None:
        agent, rules = seat.agent, scene.segment.asking
        self._scene, self._seat, self._rules = scene, seat, rules
        self._key = Key(scene.setup.episode, tick, seat.name, 0, 0)
        self._form, self._check, self._offline = form, check, offline
        self._context, self._recall = context, Recall(memories)
        self._system = clean(str(agent.system or ""))
        self._tools = {tool.name: tool for tool in map(tool_of, agent.tools)}
        self._limit = agent.context_tokens or rules.context_tokens
        self._max_tokens = rules.max_tokens if max_tokens is None else max_tokens
        self._timeout_s = timeout_s
        self._temperature = rules.temperature if temperature is None else temperature
        self._effort = effort or rules.effort
        self._entries = [Entry("user", prompt)]
        self._answered: list[Entry] = []
        self._span = ""
        self._trimmed = self._degraded = False
        wanted = model or agent.model
        if wanted is not None and not isinstance(wanted, str):
            raise BadInput(
                f"{seat.name} names its model with a {type(wanted).__name__}.",
                "Pass the backend as run(models={'mine': backend}), and name it 'mine'.",
            )
        if self._max_tokens < 1 or (timeout_s is not None and timeout_s <= 0):
            raise BadInput("An ask's max_tokens and timeout_s must be above 0.", "Raise them.")
        self._model = scene.segment.model_for(seat.name, wanted)
        self._estimated = None
        if scene.setup.estimating:
            self._estimated = self._model
            self._model = "random" if offline is NO_ANSWER else "offline"
        has_offline = self._model in (None, "offline") and offline is not NO_ANSWER
        self.is_free = has_offline or self._model == "random"
        """Whether the answer is derived, and so needs neither the driver nor the record."""

    def remember(self) -> None:
        self._recall.commit(self._answered)

    async def answer_freely(self, ordinal: int) -> Any:
        scene, form = self._scene, self._form
        try:
            if self._model == "random":
                value = await self._draw(
                    Random(seed_of(scene.segment.seed, *self._key[1:3], ordinal))
                )
            else:
                value = self._offline() if callable(self._offline) else self._offline
                value = form.admit(await value if isawaitable(value) else value)
                await self._apply_check(value)
        except Complaint as complaint:
            source = "random" if self._model == "random" else "offline"
            raise InvalidAnswer(f"The {source} answer is not valid: {complaint}") from None
        text = clean(form.write(value))
        self._answered = [*self._entries, Entry("assistant", text)]
        fixed = self._fixed_tokens() if scene.setup.estimating else 0
        if self._recall.tokens + fixed > self._limit:
            self._recall.shrink(self._limit * 3 // 4 - fixed)
        scene.counts["offline"] += 1
        noted = FreeAsk(self._seat.name, self._model or "offline", self._entries[0].text, text)
        if scene.setup.estimating:
            sizes = fixed + self._recall.tokens, tokens_in(text), self._max_tokens
            noted.estimate = (self._estimated, *sizes)
        scene.notes.asks.append(noted)
        return value

    async def run(self, number: int, span: str) -> Any:
        scene = self._scene
        self._key, self._span = self._key._replace(number=number), span
        if self._model in (None, "offline"):
            await scene.desk.call("no_model", self._key)
        try:
            return await self._converse()
        finally:
            scene.counts["trimmed"] += self._trimmed
            scene.counts["degraded"] += self._degraded

    async def _converse(self) -> Any:
        entries, kept = self._entries, list(self._entries)
        repairs = rounds = 0
        purpose = "ask"
        while True:
            reply, key = await self._reply(purpose)
            if reply.tool_calls and reply.stop not in _STOPS:
                rounds += 1
                if rounds > self._rules.max_tool_rounds:
                    raise ModelError(
                        f"The model was still calling tools after {rounds - 1} rounds.",
                        "Narrow the task, or raise --max-tool-rounds.",
                        "tool_loop",
                    )
                results = [
                    await serve_tool(
                        self._scene, self._next(), self._tools, c, self._span, key.step
                    )
                    for c in reply.tool_calls
                ]
                asked = Entry("assistant", reply.text, reply.tool_calls, native=reply.native)
                answered = Entry("user", tool_results=tuple(results))
                entries += [asked, answered]
                kept += [replace(asked, native=None), answered]
                purpose = "tool"
                continue
            try:
                if reply.stop in _STOPS:
                    raise Complaint(_STOPS[reply.stop])
                value = self._form.read(reply.text)
                await self._apply_check(value)
            except Complaint as complaint:
                why = clean(str(complaint))
                self._scene.desk.tell("invalid", (key, why))
                if repairs == self._rules.max_repairs and self._model != "human":
                    raise InvalidAnswer(f"No valid answer in {repairs + 1} tries: {why}") from None
                repairs += 1
                entries.append(Entry("assistant", reply.text.strip() or "(no reply)"))
                entries.append(Entry("user", f"That answer is not valid. {why}\nAnswer again."))
                purpose = "repair"
                continue
            self._scene.counts["repaired"] += repairs > 0
            self._answered = [*kept, Entry("assistant", reply.text)]
            return value

    async def _reply(self, purpose: str) -> tuple[Reply, Key]:
        recall, fixed = self._recall, self._fixed_tokens()
        if recall.kept and recall.tokens + fixed > self._limit:
            await self._trim(fixed)
        while True:
            key = self._next()
            answer = await self._exchange(key, self._request(key), purpose)
            if answer.fault != "overflow" or not recall.kept:
                return _reply_of(answer), key
            recall.shrink(recall.tokens // 2)
            self._trimmed = True

    async def _trim(self, fixed: int) -> None:
        """Trim well below the limit, so that the prompt's start stays cached for many asks."""
        self._trimmed, limit = True, self._limit
        if not self._seat.agent.summarize or self._model == "human":
            self._recall.shrink(limit * 3 // 4 - fixed)
            return
        dropped = self._recall.shrink(limit // 2 - fixed)
        room = min(limit // 4, limit - fixed - self._recall.tokens) - 16
        if room < 24:
            return
        key, prompt = self._next(), Entry("user", _SUMMARISE.format(words=room // 3))
        request = replace(
            self._request(key),
            entries=(*(entry for memory in dropped for entry in memory.entries), prompt),
            schema=None,
            max_tokens=room,
            sdk_options=None,
        )
        reply = (await self._exchange(key, request, "summary")).reply
        if reply is not None and reply.text.strip() and reply.stop != "refusal":
            self._recall.summarise(reply.text.encode()[: room * 3].decode(errors="ignore"))

    def _request(self, key: Key) -> Request:
        return Request(
            entries=(*self._recall.entries(), *self._entries),
            system=self._system,
            schema=self._form.schema,
            tools=tuple(tool.spec for tool in self._tools.values()),
            max_tokens=self._max_tokens,
            temperature=self._temperature,
            effort=self._effort,
            sdk_options=self._seat.agent.sdk_options,
            agent=key.agent,
            context=json.dumps([key.episode, key.agent, self._context]),
            seed=seed_of(self._scene.segment.seed, *key[1:]),
        )

    async def _exchange(self, key: Key, request: Request, purpose: str) -> Answer:
        scene, shown = self._scene, request
        if request.sdk_options is not None:  # Hooks and servers stay on this host.
            shown = replace(request, sdk_options=_outline(request.sdk_options))

        async def perform(order: tuple[str, float]) -> object:
            return await scene.backends.attempt(order[0], request, order[1])

        model, form, seed = str(self._model), self._form.name, scene.segment.seed
        exchange = Exchange(key, model, shown, purpose, form, seed, self._timeout_s, self._span)
        answer: Answer = await scene.desk.call("exchange", exchange, perform)
        self._degraded |= answer.degraded
        return answer

    def _next(self) -> Key:
        key = self._key
        self._key = key._replace(step=key.step + 1)
        return key

    def _fixed_tokens(self) -> int:
        """The part of a request that is never trimmed."""
        specs = [[tool.spec.description, tool.spec.parameters] for tool in self._tools.values()]
        shapes = json.dumps([self._form.schema, specs])
        return tokens_in(self._system) + tokens_in(shapes) + sum(map(entry_tokens, self._entries))

    async def _draw(self, rng: Random) -> Any:
        schema, last = self._form.schema, Complaint()
        for _ in range(_DRAWS):
            noise = sample(schema or {"type": "string", "minLength": 1}, rng)
            try:
                value = self._form.read(json.dumps(noise) if schema else noise)
                await self._apply_check(value)
                return value
            except Complaint as complaint:
                last = complaint
        raise last

    async def _apply_check(self, value: object) -> None:
        if self._check is None:
            return
        try:
            verdict = self._check(value)
            verdict = await verdict if isawaitable(verdict) else verdict
        except (ValueError, AssertionError) as error:
            verdict = str(error) or False
        if isinstance(verdict, str):
            if verdict:
                raise Complaint(verdict)
        elif verdict is not None and not verdict:
            raise Complaint("It did not pass the check.")


def _reply_of(answer: Answer) -> Reply:
    if answer.reply is not None:
        return answer.reply
    raise (ModelTimeout if answer.fault == "timeout" else ModelError)(answer.message)


def _outline(options: Any) -> dict[str, Any]:
    """Enough of an agent's SDK options to tell requests apart, and none of their secrets."""
    outline = {}
    for name, value in sorted(options.items()):
        if isinstance(value, dict):
            outline[name] = sorted(map(str, value))
        elif isinstance(value, list | tuple):
            outline[name] = [item for item in value if isinstance(item, str)]
        else:
            outline[name] = value if isinstance(value, str | int | float) else None  # type: ignore[assignment]
    return outline
