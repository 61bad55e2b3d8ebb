"""`claude-...`: the Claude Agent SDK.

A running CLI can change neither its schema nor its history, and starting one costs a dozen asks.
So the CLI is handed the newest prompt, and the proxy writes the request's history, schema and tools
into what the CLI sends. What the model sees then depends on the request alone.
"""

import asyncio
import dataclasses
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import claude_agent_sdk as sdk

from hubbub.models import wire
from hubbub.models.access import Access
from hubbub.models.bounds import MAX_INPUT, TOOL_PROMPT, max_turns, sdk_bound
from hubbub.models.claude.api_proxy import Allowance, ApiProxy
from hubbub.models.claude.cache_marks import mark_for_cache
from hubbub.models.claude.cli_pool import Cli, CliPool
from hubbub.models.claude.messages_format import (
    BLANK,
    add_choices,
    bound_to,
    to_messages,
    to_reply,
    to_tools,
    without_stale_thinking,
)
from hubbub.models.protocol import BackendError, Reply, Request, Tokens
from hubbub.models.servers.truncation import Truncation
from hubbub.models.servers.ways import choices_in_words
from hubbub.models.spec import Model, model_of
from hubbub.models.temperature import check_temperature
from hubbub.models.wire import MALFORMED, Json

MAX_PROCESSES = 32

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_SEARCH = "WebSearch"
_START_TIMEOUT_S = 120
# The CLI stops sending when it believes that its own history fills the model's window.
_MOST_LOAD = 100_000
_LOAD_PER_ASK = 500
# These would take the model, the history or the cost out of the runtime's hands.
_RESERVED = {
    *("model", "fallback_model", "output_format", "system_prompt", "verbatim_prompts"),
    *("resume", "continue_conversation", "fork_session", "session_id", "session_store"),
}


class AgentSdk:
    """`timeout_s` is the longest wait for a reply to begin; `processes` is the pool's size."""

    def __init__(
        self,
        model: Model,
        access: Access,
        *,
        timeout_s: float = 240,
        processes: int = MAX_PROCESSES,
    ) -> None:
        self._model = model.spec
        self._endpoint = access.endpoint(model)
        self._proxy = ApiProxy(self._endpoint, timeout_s)
        self._pool = CliPool(processes)
        self._truncation = Truncation(self._endpoint)
        self._closed = False

    async def complete(self, request: Request) -> Reply:
        self._endpoint.check()
        _check_options(request)
        check_temperature(model_of(self._model), request.temperature, request.effort)
        turns = max_turns(request)
        worst = Tokens(sdk_bound(request).input, request.max_tokens)
        allowance = Allowance(
            partial(self._prepare, request), partial(_is_last, request), turns, worst
        )
        key: Any = (request.context, request.system, request.effort, _uses_answer_tool(request))
        if request.sdk_options:
            allowance.input_left, key = worst.input - TOOL_PROMPT, object()
            images = (image for entry in request.entries for image in entry.images)
            allowance.image_slack = sum(len(it.data) * 4 // 3 - it.most_tokens for it in images)
        async with self._pool.lend(key, _MOST_LOAD - len(request.prompt)) as cli:
            if self._closed:
                raise BackendError("connection", "The backend is closed.", tokens=Tokens())
            messages = await self._ask(cli, request, allowance)
            refused = any(reply.get("stop_reason") == "refusal" for reply in allowance.replies)
            cli.reusable = bool(messages) and not (request.sdk_options or refused)
            grown = len(request.prompt) + allowance.tokens.output + _LOAD_PER_ASK
            cli.load = max(cli.load, allowance.tokens.input) + grown
        try:
            reply = _conclude(request, allowance, messages)
        except MALFORMED:
            raise wire.foreign_reply(self._endpoint) from None
        self._truncation.check(request, reply)
        return dataclasses.replace(reply, limits=allowance.limits)

    async def _ask(self, cli: Cli, request: Request, allowance: Allowance) -> list[sdk.Message]:
        """Return the CLI's messages, or none and an error in `allowance` if it did not finish."""
        self._proxy.permits[cli.ticket] = allowance
        ready = cli.started
        try:
            if not ready:
                async with asyncio.timeout(_START_TIMEOUT_S):
                    await cli.start(
                        await self._proxy.open(), request.system, self._options(request)
                    )
                ready = True
            messages = await cli.ask(_prompt(request))
            if messages and isinstance(messages[-1], sdk.ResultMessage):
                return messages
            raise sdk.CLIConnectionError("it gave no result")
        except Exception as error:  # The SDK also raises bare Exceptions
            reason = " ".join(cli.stderr) or str(error).partition("\n")[0] or type(error).__name__
            reason = self._endpoint.redact(reason)[:500]
            killed = (getattr(error, "exit_code", None) or 0) < 0 or isinstance(error, OSError)
            if isinstance(error, sdk.CLINotFoundError) or (
                request.sdk_options and not ready and not killed
            ):
                allowance.error = _unsupported(f"The Claude CLI cannot start like this: {reason}")
            elif allowance.error is None:
                allowance.error = BackendError("connection", f"The Claude CLI stopped: {reason}")
            return []
        finally:
            del self._proxy.permits[cli.ticket]

    def _options(self, request: Request) -> Json:
        options: Json = {"model": self._model, "effort": request.effort}
        options |= request.sdk_options or {}
        options["max_turns"] = max_turns(request)
        options.pop(MAX_INPUT, None)
        options["disallowed_tools"] = [*options.get("disallowed_tools", ()), _SEARCH]
        limit = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_tokens)}
        options["env"] = limit | options.get("env", {})
        if _uses_answer_tool(request):
            # The proxy shows the model the real schema. The CLI would ask again after an invalid
            # answer, which is the runtime's job, and it cannot read pydantic's `discriminator`.
            options["output_format"] = {"type": "json_schema", "schema": {"type": "object"}}
        return options

    def _prepare(self, request: Request, body: Json) -> Json:
        """Finish a request from the CLI."""
        # Sub-agents and helpers too: the reservation was for this model and this length.
        body |= {"model": self._model.removesuffix("[1m]"), "max_tokens": request.max_tokens}
        body.pop("metadata", None)
        if request.sdk_options:
            if not _continue_history(request, body):
                return body
            tools = body.pop("tools", [])
        else:
            body["messages"] = to_messages(without_stale_thinking(request))
            mark_for_cache(body, request)
            add_choices(body["messages"], request)
            tools = [tool for tool in body.pop("tools", ()) if tool["name"] == wire.ANSWER_TOOL]
        for tool in tools:
            if tool["name"] == wire.ANSWER_TOOL:
                tool["input_schema"] = request.schema
        if tools := to_tools(request.tools) + tools:
            body["tools"] = tools
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.effort and body.get("output_config", {}).get("effort") != request.effort:
            raise _unsupported(f"{self._model} does not take the effort {request.effort!r}.")
        return body

    async def aclose(self) -> None:
        self._closed = True
        await self._pool.aclose()
        await self._proxy.aclose()


def _uses_answer_tool(request: Request) -> bool:
    """A list of choices goes in words, so that the tools stay the same and the cache holds."""
    return request.schema is not None and bool(request.sdk_options or not choices_in_words(request))


def _unsupported(message: str) -> BackendError:
    return BackendError("unsupported", message, tokens=Tokens())


def _check_options(request: Request) -> None:
    if request.effort and request.effort not in _EFFORTS:
        raise _unsupported(f"The effort {request.effort!r} is not one of {', '.join(_EFFORTS)}.")
    options = request.sdk_options or {}
    for name, count in (("max_turns", max_turns(request)), (MAX_INPUT, sdk_bound(request).input)):
        if options.get(name) not in (None, count):
            raise _unsupported(f"{name} in sdk_options must be a whole number above zero.")
    if _SEARCH in (options.get("tools") or ()):
        raise _unsupported(
            f"{_SEARCH} is billed by the search, so no cap could hold. "
            "Take it out of the tools in sdk_options, and search with a tool of your own."
        )
    for name in options:
        if name in _RESERVED:
            raise _unsupported(f"Hubbub sets {name!r} itself. Take it out of sdk_options.")
        if name not in (*sdk.ClaudeAgentOptions.__dataclass_fields__, MAX_INPUT):
            raise _unsupported(f"sdk_options has {name!r}, which ClaudeAgentOptions does not.")


def _prompt(request: Request) -> str:
    prompt = request.prompt if request.prompt.strip() else BLANK
    return prompt.encode(errors="replace").decode()


def _continue_history(request: Request, body: Json) -> bool:
    """Put the request's entries in place of the CLI's first prompt, and keep all that it added.

    Returns false for a sub-agent's or a tool's own conversation, which is left as it is.
    """
    first, *later = body["messages"]
    blocks = first["content"]
    blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
    added = [b for b in blocks if b.get("text", "").strip() != _prompt(request).strip()]
    if len(added) == len(blocks):
        return False
    history = to_messages(request.entries)
    content = history[-1]["content"]
    results = sum(block["type"] == "tool_result" for block in content)
    content[results:results] = added
    body["messages"] = history + later
    return True


def _is_last(request: Request, message: Json) -> bool:
    """Whether the runtime must take over: to run a tool of its own, or to ask again."""
    names = {tool.name for tool in request.tools}
    return message.get("stop_reason") in ("refusal", "max_tokens") or any(
        block["type"] == "tool_use" and block["name"] in names for block in message["content"]
    )


def _conclude(request: Request, allowance: Allowance, messages: list[sdk.Message]) -> Reply:
    tokens = allowance.tokens
    if error := allowance.error:
        # Without a count, the worst case of all the loop's turns would stay charged.
        known = None if allowance.unsettled and not request.sdk_options else tokens
        failure = BackendError(error.fault, error.message, error.retry_after_s, known)
        failure.limits = error.limits
        raise failure
    result = messages[-1]
    assert isinstance(result, sdk.ResultMessage)
    if not allowance.replies:
        if result.terminal_reason in ("prompt_too_long", "blocking_limit"):
            raise BackendError("overflow", "The prompt is too long for the CLI.", tokens=tokens)
        reason = result.result or "; ".join(result.errors or ()) or result.subtype
        raise BackendError("bad_request", f"The Claude CLI sent nothing: {reason}", tokens=tokens)
    if not request.sdk_options:
        return bound_to(request, to_reply(allowance.replies[0]))
    names = {wire.ANSWER_TOOL, *(tool.name for tool in request.tools)}
    last = allowance.replies[-1]
    # The SDK has dealt with calls to its own tools.
    content = [b for b in last["content"] if b["type"] != "tool_use" or b["name"] in names]
    reply = to_reply(last | {"content": content})
    if result.structured_output is not None and not reply.tool_calls:
        reply = Reply(json.dumps(result.structured_output, ensure_ascii=False))
    elif reply.stop == "end" and len(content) < len(last["content"]) and result.is_error:
        message = (
            f"The agent had no answer after {len(allowance.replies)} turns of the Agent SDK. "
            "Raise max_turns in its sdk_options."
        )
        raise BackendError("bad_request", message, tokens=tokens)
    # Its thinking was signed after the SDK's own steps, which the next exchange will not have.
    activity = tuple(_activity(messages, names))
    return dataclasses.replace(reply, tokens=tokens, activity=activity, native=None)


def _activity(messages: list[sdk.Message], ours: set[str]) -> Iterator[Json]:
    """What the SDK's loop said and did, in order."""
    calls = set()
    for message in messages:
        if not isinstance(message, sdk.AssistantMessage | sdk.UserMessage):
            continue
        spoken = isinstance(message, sdk.AssistantMessage) and not message.error
        for block in message.content if isinstance(message.content, list) else ():
            if isinstance(block, sdk.TextBlock) and spoken:
                yield {"type": "text", "text": block.text}
            elif isinstance(block, sdk.ToolUseBlock) and block.name not in ours:
                calls.add(block.id)
                call = {"id": block.id, "name": block.name, "arguments": block.input}
                yield {"type": "tool_call"} | call
            elif isinstance(block, sdk.ToolResultBlock) and block.tool_use_id in calls:
                outcome = {"content": block.content, "is_error": bool(block.is_error)}
                yield {"type": "tool_result", "call_id": block.tool_use_id} | outcome
