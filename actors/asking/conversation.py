"""An ask that a model answers: its context, its tool loop and its repairs."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from itertools import chain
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
from hubbub.actors.asking.readings import as_meant, interpret
from hubbub.actors.asking.schemas import Complaint
from hubbub.actors.asking.tool_calls import Keys, serve_tool
from hubbub.actors.failure import clean
from hubbub.actors.hosting.state import HostState, seed_of
from hubbub.actors.mcp.server import McpServer
from hubbub.actors.mcp.tools import add_mcp_tools
from hubbub.actors.protocol import RULES, Answer, Exchange, Key, ModelAttempt
from hubbub.actors.signatures import values_of
from hubbub.actors.tool import sendable_name, tools_of
from hubbub.errors import InvalidAnswer, ModelError, ModelTimeout, ToolError
from hubbub.models.bounds import within
from hubbub.models.protocol import BackendError, Entry, Reply, Request, ToolCall, ToolResult
from hubbub.models.servers.reasoning import without_unasked_reasoning

_SUMMARISE = (
    "{record}\n\n"
    "Summarise everything above for your own later use: facts, promises, plans and what you have "
    "learnt of others. Reply with the summary alone, in at most {words} words."
)
_REPAIR = "That answer is not valid. {why}\n{wanted}"
_SHORTEST_SUMMARY_TOKENS = 24
_STOPS = ("refusal", "max_tokens")
_GROWTH = 4
_UNANSWERED = Entry("assistant", "(no answer)")


class GoneDry(Exception):
    """The run was resumed with a free `model` before this ask had its answer."""

    def __init__(self, model: str, key: Key) -> None:
        self.model, self.key = model, key


class Conversation:
    def __init__(
        self,
        state: HostState,
        agent: Any,
        question: Question,
        ladder: list[str],
        recall: ContextView,
        ask_helper: Callable[[Any, str, Keys], Awaitable[str]],
    ) -> None:
        self._state, self._question = state, question
        self._model, *self._above = ladder
        self._top = ladder[-1] if self._above else None
        self._recall, self._ask_helper, self._rules = recall, ask_helper, state.segment.asking
        self._system = clean(str(agent.system or ""))
        self._tools = tools_of(agent.tools, old_names=not state.setup.strict)
        self._servers = [it for it in agent.tools if isinstance(it, McpServer)]
        if isinstance(agent.tools, set | frozenset):
            self._servers.sort(key=lambda server: (server.words, server.prefix))
        self._sdk_options = agent.sdk_options
        self._summarizes = agent.summarize and self._model != "human"
        self._entries = [Entry("user", question.prompt, images=question.images)]
        self._trimmed = self._degraded = self._interpreted = self._is_signed = False
        self.has_offline_answer = False
        self._needed = min(max([0, *[it.room for it in recall.kept]]), question.most_tokens)
        self._room = max(question.max_tokens, self._needed)
        self.memory: ContextEntry | None = None
        """What the context is to keep of this ask: no invalid answer, and every tool exchange."""

    async def hold(self, keys: Keys) -> Any:
        self._keys, counts = keys, self._state.counts
        try:
            while self._servers:
                await add_mcp_tools(self._tools, self._servers.pop(0), self._state, keys)
            return await self._until_valid()
        except ModelError as error:
            counts["unanswered"] += error.code != "abandoned"
            raise
        finally:
            counts["interpreted"] += self._interpreted
            counts["trimmed"] += self._trimmed
            counts["degraded"] += self._degraded

    async def _until_valid(self) -> Any:
        question, entries, kept = self._question, self._entries, list(self._entries)
        repairs = rounds = 0
        purpose = "ask"
        while True:
            reply, key, answer = await self._reply(purpose)
            is_current = answer.rules == RULES
            if reply.tool_calls and reply.stop not in _STOPS:
                if (rounds := rounds + 1) > self._rules.max_tool_rounds:
                    raise ModelError(
                        f"The model was still calling tools after {rounds - 1} rounds.",
                        "Narrow the task, or raise --max-tool-rounds.",
                        "tool_loop",
                    )
                self._interpreted |= reply.interpreted
                self._is_signed |= is_current and reply.native is not None
                results = [await self._serve(it, key.step, is_current) for it in reply.tool_calls]
                asked = Entry("assistant", reply.text, reply.tool_calls, native=reply.native)
                answered = Entry("user", tool_results=tuple(results))
                entries += [asked, answered]
                lasts = isinstance(reply.native, dict) and reply.native.get("lasting")
                kept += [asked if lasts else replace(asked, native=None), answered]
                # Should the ask fail, a model that forgot its refund would make it again.
                self.memory, purpose = ContextEntry.of(*kept, _UNANSWERED), "tool"
                continue
            if is_current and self._model != "human":
                reply = self._as_spoken(reply)
            try:
                value, interpreted = self._read(reply, is_current)
                if (question.check or question.good_enough) and not await still_wanted():
                    raise ModelError("Nobody is waiting for this answer.", code="abandoned")
                await question.apply_check(value, can_go_up=bool(self._above))
            except Complaint as complaint:
                why, theirs = clean(str(complaint)), [clean(it) for it in complaint.theirs]
                # The step may pass the error's text on, so a replay words it as the run did.
                if answer.message and all(words in answer.message for words in theirs):
                    why = answer.message
                self._state.driver.mark_invalid(key, why)
                is_cut = is_current and reply.stop == "max_tokens"
                is_last = repairs == self._rules.max_repairs and self._model != "human"
                is_last = is_last or (is_cut and not self._grow(reply))
                if self._above and (is_last or not is_cut):
                    # The next model is shown what tools have done, and no wrong answer.
                    entries[:] = kept[:] = [replace(it, native=None) for it in kept]
                    self._model, self._is_signed = self._above.pop(0), False
                    repairs, purpose = 0, "ask"
                    continue
                if is_last:
                    raise _gave_up(repairs + 1, reply, why, "cut_off" if is_cut else None) from None
                if not is_current or self._has_to_be_told(reply):
                    told = _REPAIR.format(why=why, wanted=question.form.wanted())
                    entries.append(Entry("assistant", reply.text.strip() or "(no reply)"))
                    entries.append(Entry("user", told, _gist="\n".join(theirs)))
                repairs, purpose = repairs + 1, "repair"
                continue
            self._state.counts["repaired"] += repairs > 0
            self._interpreted |= interpreted
            self.memory = ContextEntry.of(*kept, Entry("assistant", reply.text))
            self.memory.room = self._needed
            return value

    def _as_spoken(self, reply: Reply) -> Reply:
        earlier = (memory.prompt for memory in self._recall.kept)
        prompts = chain([self._system, self._question.prompt], earlier)
        text = without_unasked_reasoning(reply.text, prompts)
        return reply if text == reply.text else replace(reply, text=text)

    def _read(self, reply: Reply, is_current: bool) -> tuple[Any, bool]:
        """The answer, and whether it had to be interpreted."""
        if reply.stop == "refusal":
            category = f" Its category is {reply.category}." if reply.category else ""
            raise Complaint(f"The reply was a refusal.{category}")
        if reply.stop == "max_tokens":
            raise Complaint("The reply was cut off at the token limit. Give a shorter one.")
        form = self._question.form
        if not is_current or self._model == "human":
            return form.read(reply.text), False
        return interpret(form, reply.text, self._tools)

    def _grow(self, reply: Reply) -> bool:
        """Give the next try more room, if there is any. Thinking will need it in later asks too."""
        before = self._room
        self._room = max(before, min(before * _GROWTH, self._question.most_tokens))
        if reply.thinking or not reply.text.strip():
            self._needed = self._room
        return self._room > before

    def _has_to_be_told(self, reply: Reply) -> bool:
        """A refusal in the history is repeated, and a shorter list is a wrong one."""
        if reply.stop == "max_tokens":
            question = self._question
            return question.limits_length and question.form.schema is None and not self._needed
        return reply.stop != "refusal"

    async def _serve(self, call: ToolCall, cause: int, is_current: bool) -> ToolResult:
        """Whatever goes wrong goes back to the model as an error result."""
        try:
            # A model may use the name that a tool's description gives.
            tool = self._tools.get(call.name) or self._tools.get(sendable_name(call.name))
            if tool is None:
                names = ", ".join(self._tools) or "none"
                raise ToolError(f"There is no tool {call.name!r}. The tools are: {names}.")
            given = as_meant(call.arguments, tool.spec.parameters) if is_current else call.arguments
            arguments = tool.validate(given)
            self._interpreted |= given != call.arguments
        except ToolError as error:
            return ToolResult(call.id, str(error), is_error=True, _gist="invalid call")
        try:
            if (helper := getattr(tool.function, "delegation", None)) is None:
                text = await serve_tool(self._state, self._keys, tool, arguments, cause)
            else:
                [task] = values_of(arguments).values()
                text = await self._ask_helper(helper, task, self._keys)
        except ToolError as error:  # Its words are in the tool's own record.
            return ToolResult(call.id, str(error), is_error=True)
        except ModelError as error:
            return ToolResult(call.id, str(error), is_error=True, _gist="no answer")
        return ToolResult(call.id, text)

    async def _reply(self, purpose: str) -> tuple[Reply, Key, Answer]:
        recall, question = self._recall, self._question
        fixed = question.fixed_tokens(self._system, self._tools)
        fixed += sum(map(entry_tokens, self._entries[1:]))
        question.leave_room(self._room)
        # Signed thinking holds only while all before it stays, so the next ask trims instead.
        if recall.kept and recall.tokens + fixed > question.context_tokens and not self._is_signed:
            await self._trim(fixed)
        while True:
            key = self._keys.next()
            answer = await self._exchange(key, self._request(key), purpose)
            if answer.reply is not None:
                return answer.reply, key, answer
            if answer.fault in ("offline", "random"):
                raise GoneDry(answer.fault, key)
            if answer.fault == "timeout":
                raise ModelTimeout(answer.message)
            if answer.fault != "overflow":
                raise ModelError(answer.message)
            if not recall.kept:
                recall.spare()  # The context was not to blame.
                fix = "Shorten the prompt or the tools' results."
                raise ModelError(answer.message, fix, "overflow")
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
            answer = await self._exchange(key, request, "summary")
            reply = answer.reply
            if answer.rules == RULES and reply and reply.stop == "max_tokens" and not reply.text:
                more = min(_GROWTH * max(room, self._room), self._question.most_tokens)
                request = replace(request, max_tokens=more)  # It was still thinking.
                reply = (await self._exchange(self._keys.next(), request, "summary")).reply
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
            max_tokens=self._room,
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
            allowed = attempt.probe or within(request, attempt.max_input)
            if attempt.shared:
                allowed = replace(allowed, shared=attempt.shared)
            return await state.backends.attempt(
                attempt.model,
                allowed,
                attempt.timeout_s,
                read_variables=state.driver.read_variables,
            )

        exchange = Exchange(
            key=key,
            model=self._model,
            request=shown,
            purpose=purpose,
            form=question.form.name,
            seed=state.segment.seed,
            timeout_s=question.timeout_s,
            span=self._keys.span,
            ladder=None if self._top is None else (len(self._above), self._top),
            has_offline_answer=self.has_offline_answer,
        )
        answer = await state.driver.exchange(exchange, perform=perform)
        self._degraded |= answer.degraded
        return answer


def _gave_up(tries: int, last: Reply, why: str, code: str | None) -> InvalidAnswer:
    fix = "Raise the ask's max_tokens, or --max-tokens." if last.stop == "max_tokens" else ""
    message = f"No valid answer in {tries} {'tries' if tries > 1 else 'try'}: {why}"
    return InvalidAnswer(message, fix, code)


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
