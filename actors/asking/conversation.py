"""An ask that a model answers: its context, its tool loop and its repairs."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from hubbub.actors.asking.context import (
    BYTES_PER_TOKEN,
    WORDING_TOKENS,
    ContextEntry,
    ContextView,
    entry_tokens,
    in_words,
    tokens_in,
)
from hubbub.actors.asking.ordering import still_wanted
from hubbub.actors.asking.question import Question
from hubbub.actors.asking.schemas import Complaint
from hubbub.actors.asking.tool_calls import Keys, serve_tool
from hubbub.actors.failure import clean
from hubbub.actors.hosting.state import HostState, seed_of
from hubbub.actors.protocol import Answer, Exchange, Key, ModelAttempt
from hubbub.actors.signatures import values_of
from hubbub.actors.tool import tools_of
from hubbub.errors import InvalidAnswer, ModelError, ModelTimeout, ToolError
from hubbub.models.bounds import within
from hubbub.models.protocol import BackendError, Entry, Reply, Request, ToolCall, ToolResult

_SUMMARISE = (
    "{record}\n\n"
    "Summarise everything above for your own later use: facts, promises, plans and what you have "
    "learnt of others. Reply with the summary alone, in at most {words} words."
)
_REPAIR = "That answer is not valid. {why}\nAnswer again."
_SHORTEST_SUMMARY_TOKENS = 24
_STOPS = {
    "refusal": "The reply was a refusal.",
    "max_tokens": "The reply was cut off at the token limit. Give a shorter one.",
}
_UNANSWERED = Entry("assistant", "(no answer)")


class Conversation:
    def __init__(
        self,
        state: HostState,
        agent: Any,
        question: Question,
        model: str,
        recall: ContextView,
        ask_helper: Callable[[Any, str, Keys], Awaitable[str]],
    ) -> None:
        self._state, self._question, self._model = state, question, model
        self._recall, self._ask_helper, self._rules = recall, ask_helper, state.segment.asking
        self._system, self._tools = clean(str(agent.system or "")), tools_of(agent.tools)
        self._sdk_options = agent.sdk_options
        self._summarizes = agent.summarize and model != "human"
        self._entries = [Entry("user", question.prompt)]
        self._trimmed = self._degraded = False
        self.memory: ContextEntry | None = None
        """What the context is to keep of this ask: no invalid answer, and every tool exchange."""

    async def hold(self, keys: Keys) -> Any:
        self._keys, counts = keys, self._state.counts
        try:
            return await self._until_valid()
        finally:
            counts["trimmed"] += self._trimmed
            counts["degraded"] += self._degraded

    async def _until_valid(self) -> Any:
        question, entries, kept = self._question, self._entries, list(self._entries)
        repairs = rounds = 0
        purpose = "ask"
        while True:
            reply, key, found_before = await self._reply(purpose)
            if reply.tool_calls and reply.stop not in _STOPS:
                if (rounds := rounds + 1) > self._rules.max_tool_rounds:
                    raise ModelError(
                        f"The model was still calling tools after {rounds - 1} rounds.",
                        "Narrow the task, or raise --max-tool-rounds.",
                        "tool_loop",
                    )
                results = [await self._serve(call, key.step) for call in reply.tool_calls]
                asked = Entry("assistant", reply.text, reply.tool_calls, native=reply.native)
                answered = Entry("user", tool_results=tuple(results))
                entries += [asked, answered]
                kept += [replace(asked, native=None), answered]
                # Should the ask fail, a model that forgot its refund would make it again.
                self.memory, purpose = ContextEntry.of(*kept, _UNANSWERED), "tool"
                continue
            try:
                if reply.stop in _STOPS:
                    raise Complaint(_STOPS[reply.stop])
                value = question.form.read(reply.text)
                if question.check is not None and not await still_wanted():
                    raise ModelError("Nobody is waiting for this answer.")
                await question.apply_check(value)
            except Complaint as complaint:
                why, theirs = clean(str(complaint)), [clean(it) for it in complaint.theirs]
                # The step may pass the error's text on, so a replay words it as the run did.
                if found_before and all(words in found_before for words in theirs):
                    why = found_before
                self._state.driver.mark_invalid(key, why)
                if repairs == self._rules.max_repairs and self._model != "human":
                    raise _gave_up(repairs + 1, reply, why) from None
                entries.append(Entry("assistant", reply.text.strip() or "(no reply)"))
                entries.append(Entry("user", _REPAIR.format(why=why), _gist="\n".join(theirs)))
                repairs, purpose = repairs + 1, "repair"
                continue
            self._state.counts["repaired"] += repairs > 0
            self.memory = ContextEntry.of(*kept, Entry("assistant", reply.text))
            return value

    async def _serve(self, call: ToolCall, cause: int) -> ToolResult:
        """Whatever goes wrong goes back to the model as an error result."""
        try:
            if (tool := self._tools.get(call.name)) is None:
                names = ", ".join(self._tools) or "none"
                raise ToolError(f"There is no tool {call.name!r}. The tools are: {names}.")
            arguments = tool.validate(call.arguments)
        except ToolError as error:
            return ToolResult(call.id, str(error), is_error=True, _gist="invalid call")
        try:
            if (helper := getattr(tool.function, "_hubbub_helper", None)) is None:
                text = await serve_tool(self._state, self._keys, tool, arguments, cause)
            else:
                [task] = values_of(arguments).values()
                text = await self._ask_helper(helper, task, self._keys)
        except ToolError as error:  # Its words are in the tool's own record.
            return ToolResult(call.id, str(error), is_error=True)
        except ModelError as error:
            return ToolResult(call.id, str(error), is_error=True, _gist="no answer")
        return ToolResult(call.id, text)

    async def _reply(self, purpose: str) -> tuple[Reply, Key, str]:
        recall, question = self._recall, self._question
        fixed = question.fixed_tokens(self._system, self._tools)
        fixed += sum(map(entry_tokens, self._entries[1:]))
        if recall.kept and recall.tokens + fixed > question.context_tokens:
            await self._trim(fixed)
        while True:
            key = self._keys.next()
            answer = await self._exchange(key, self._request(key), purpose)
            if answer.reply is not None:
                return answer.reply, key, answer.message
            if answer.fault == "timeout":
                raise ModelTimeout(answer.message)
            if answer.fault != "overflow":
                raise ModelError(answer.message)
            if not recall.kept:
                recall.spare()  # The context was not to blame.
                raise ModelError(answer.message, "Shorten the prompt or the tools' results.")
            recall.shrink(recall.tokens // 2)
            self._trimmed = True

    async def _trim(self, fixed: int) -> None:
        self._trimmed, recall, limit = True, self._recall, self._question.context_tokens
        room = min(limit // 4, limit - max(fixed, limit // 2)) - 16
        if not self._summarizes or room < _SHORTEST_SUMMARY_TOKENS:
            recall.make_room(limit, fixed)
        elif summary := await self._summary(in_words(recall.shrink(limit // 2 - fixed)), room):
            recall.summarise(summary)

    async def _summary(self, record: str, room: int) -> str:
        """A long record is summarised piece by piece, so that no request passes the limit."""
        spare = self._question.context_tokens - tokens_in(self._system) - WORDING_TOKENS - room - 8
        size = max(spare, room) * BYTES_PER_TOKEN
        summary, data = "", record.encode()
        for start in range(0, len(data), size):
            piece = data[start : start + size].decode(errors="ignore")
            gist = f"{summary}\n\n{piece}".lstrip()
            prompt = _SUMMARISE.format(record=gist, words=room // 3)
            key = self._keys.next()
            plain: dict[str, Any] = {"schema": None, "tools": (), "sdk_options": None}
            entries = (Entry("user", prompt, _gist=gist),)
            request = replace(self._request(key), entries=entries, max_tokens=room, **plain)
            reply = (await self._exchange(key, request, "summary")).reply
            if reply is not None and reply.text.strip() and reply.stop != "refusal":
                summary = reply.text.encode()[: room * BYTES_PER_TOKEN].decode(errors="ignore")
        return summary

    def _request(self, key: Key) -> Request:
        question = self._question
        return Request(
            entries=(*self._recall.entries(), *self._entries),
            system=self._system,
            schema=question.form.schema,
            tools=tuple(tool.spec for tool in self._tools.values()),
            max_tokens=question.max_tokens,
            temperature=question.temperature,
            effort=question.effort,
            sdk_options=self._sdk_options,
            agent=key.agent,
            context=json.dumps([key.episode, key.agent, question.context]),
            seed=seed_of(self._state.segment.seed, *key[1:]),
        )

    async def _exchange(self, key: Key, request: Request, purpose: str) -> Answer:
        state, question, shown = self._state, self._question, request
        if request.sdk_options is not None:  # Hooks and servers stay on this host.
            shown = replace(request, sdk_options=_outline(request.sdk_options))

        async def perform(attempt: ModelAttempt) -> Reply | BackendError:
            allowed = within(request, attempt.max_input)
            if attempt.shared:
                allowed = replace(allowed, shared=attempt.shared)
            return await state.backends.attempt(attempt.model, allowed, attempt.timeout_s)

        exchange = Exchange(
            key=key,
            model=self._model,
            request=shown,
            purpose=purpose,
            form=question.form.name,
            seed=state.segment.seed,
            timeout_s=question.timeout_s,
            span=self._keys.span,
        )
        answer = await state.driver.exchange(exchange, perform=perform)
        self._degraded |= answer.degraded
        return answer


def _gave_up(tries: int, last: Reply, why: str) -> InvalidAnswer:
    fix = "Raise the ask's max_tokens, or --max-tokens." if last.stop == "max_tokens" else ""
    return InvalidAnswer(
        f"No valid answer in {tries} {'tries' if tries > 1 else 'try'}: {why}", fix
    )


def _outline(options: Mapping[str, Any]) -> dict[str, object]:
    """Enough of an agent's SDK options to tell requests apart, and none of their secrets."""
    outline: dict[str, object] = {}
    for name, value in sorted(options.items()):
        if isinstance(value, dict):
            outline[name] = sorted(map(str, value))
        elif isinstance(value, list | tuple):
            outline[name] = [item for item in value if isinstance(item, str)]
        else:
            outline[name] = value if isinstance(value, str | int | float) else None
    return outline
