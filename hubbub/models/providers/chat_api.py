"""`openai:NAME` at an address of your own: chat completions, as llama.cpp and vLLM serve them.

pydantic-ai could send these too, but at many times the CPU, and it refuses the sparse replies of
small servers.
"""

import asyncio
import re
from base64 import b64encode
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from hubbub.models import wire
from hubbub.models.access import Access
from hubbub.models.bounds import api_bound
from hubbub.models.protocol import Entry, Reply, Request
from hubbub.models.rate_limits import read_limits
from hubbub.models.servers import ways
from hubbub.models.servers.http import Http
from hubbub.models.servers.reasoning import split_reasoning
from hubbub.models.servers.usage import charged, chat_counts, check_read_whole
from hubbub.models.spec import Model
from hubbub.models.wire import MALFORMED, Json

if TYPE_CHECKING:
    from hubbub.models.providers.library import Library

Way = Literal["json_schema", "json_object", "tool", "words"]

# What a server adds to a message with tool calls in these fields, it may want back.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_OF_A_CALL = ("id", "type", "function", "index")


class ChatApi:
    """`timeout_s` is the longest wait for a reply to begin. A local server queues in silence."""

    def __init__(self, model: Model, access: Access, *, timeout_s: float = 900) -> None:
        self._model, self._access = model, access
        self._endpoint = access.endpoint(model)
        self._http = Http(self._endpoint, timeout_s)
        self._headers = wire.HEADERS | {"authorization": f"Bearer {self._endpoint.key}"}
        self._ways: ways.Ways[Way] = ways.Ways()
        # OpenAI's reasoning models, behind a gateway.
        self._reasons = model.family == "openai" and re.match(r"gpt-[5-9]|o\d", model.served_as)
        self._responses: Library | None = None
        self._needs_responses = False

    async def complete(self, request: Request) -> Reply:
        wire.refuse_sdk_options(request)
        if self._needs_responses:
            return await self._by_responses(request)
        try:
            return await self._ways.first_taken(
                request, _ways_for(request), lambda way: self._send(request, way)
            )
        except wire.Refused as error:
            # Those models take tools only through the Responses API.
            for_tools = request.tools and error.fault in ("rejected", "unsupported")
            if not (self._reasons and (for_tools or error.fault == "unknown_model")):
                raise
            try:
                reply = await self._by_responses(request)
            except wire.Refused as other:
                raise (error if other.fault == "unknown_model" else other) from None
            self._needs_responses = True
            return reply

    async def aclose(self) -> None:
        await self._http.aclose()
        if self._responses is not None:
            await self._responses.aclose()

    async def _by_responses(self, request: Request) -> Reply:
        def load() -> "Library":
            from hubbub.models.providers.library import Library

            return Library(self._model, self._access)

        if self._responses is None:
            loaded = await asyncio.to_thread(load)
            self._responses = self._responses or loaded
        return await self._responses.complete(request)

    async def _send(self, request: Request, way: Way) -> Reply:
        endpoint, content = self._endpoint, wire.encode(self._body(request, way))
        url = f"{endpoint.url}/chat/completions"
        async with self._http.open(url, self._headers, content) as it:
            completion = wire.decode(await it.read())
        wire.check_whole(endpoint, it.headers, completion)
        try:
            reply = read_completion(completion, request, self._model.spec)
        except MALFORMED:
            raise wire.foreign_reply(endpoint) from None
        check_read_whole(endpoint, request, reply.tokens)
        return replace(reply, limits=read_limits(it.headers))

    def _body(self, request: Request, way: Way) -> Json:
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        length = "max_completion_tokens" if self._reasons else "max_tokens"
        body: Json = {"model": self._model.served_as, length: request.max_tokens}
        system, tools, schema = request.system, request.tools, request.schema
        choices = ways.choices_in_words(request)
        if schema is not None and way == "tool":
            tools, system = (*tools, wire.answer_tool(schema)), f"{system}\n\n{ways.USE_THE_TOOL}"
        elif schema is not None and not choices:
            # Local servers enforce a schema without showing the model its descriptions.
            system = f"{system}\n\n{ways.schema_in_words(schema)}"
        if way == "json_schema":
            body["response_format"] = {"type": way, way: {"name": "answer", "schema": schema}}
        elif way == "json_object":
            body["response_format"] = {"type": way}
        system = system if request.system else system.lstrip()
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        asked_at = ways.prompt_place(request) if choices else None
        for place, entry in enumerate(request.entries):
            if place == asked_at:
                entry = replace(entry, text=f"{entry.text}\n\n{choices}")
            _append(messages, entry, self._model.spec)
        body["messages"] = messages
        if tools:
            specs = [
                {"name": t.name, "description": t.description, "parameters": t.parameters}
                for t in tools
            ]
            body["tools"] = [{"type": "function", "function": spec} for spec in specs]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.effort:
            body["reasoning_effort"] = request.effort
        return body


def _ways_for(request: Request) -> list[Way]:
    has_choices = ways.choices_in_words(request)
    if request.schema is None or (has_choices and request.tools):
        return ["words"]
    if request.tools:  # A local server that constrains the text leaves no way to call a tool.
        return ["tool", "words"]
    return ["json_schema", "words"] if has_choices else ["json_schema", "json_object", "words"]


def _append(messages: list[Json], entry: Entry, spec: str) -> None:
    for result in entry.tool_results:
        content = f"Error: {result.content}" if result.is_error else result.content
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
    if entry.tool_results and not entry.text:
        return
    said: Any = entry.text
    if entry.images:
        urls = (f"data:{it.media_type};base64,{b64encode(it.data).decode()}" for it in entry.images)
        said = [*({"type": "image_url", "image_url": {"url": url}} for url in urls), *_parts(said)]
    if not messages or messages[-1]["role"] != entry.role:
        messages.append({"role": entry.role, "content": said})
    # Many chat templates insist that the two sides take turns.
    elif isinstance(said, str) and isinstance(messages[-1]["content"], str):
        messages[-1]["content"] += f"\n\n{said}"
    else:
        messages[-1]["content"] = _parts(messages[-1]["content"]) + _parts(said)
    is_ours = isinstance(entry.native, dict) and entry.native.get("chat") == spec
    native = entry.native if is_ours else {"message": {}, "calls": {}}
    messages[-1] |= native["message"]
    for call in entry.tool_calls:
        function = {"name": call.name, "arguments": wire.encode(call.arguments).decode()}
        made = {"id": call.id, "type": "function", "function": function}
        messages[-1].setdefault("tool_calls", []).append(made | native["calls"].get(call.id, {}))


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read_completion(completion: Json, request: Request, spec: str) -> Reply:
    reply = _read_choice(completion["choices"][0], request, spec)
    return charged(reply, chat_counts(completion.get("usage")), api_bound(request))


def _read_choice(choice: Json, request: Request, spec: str) -> Reply:
    message, reason = choice["message"], str(choice.get("finish_reason")).lower()
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    text, thinking = split_reasoning(text)
    thinking = str(message.get("reasoning_content") or message.get("reasoning") or thinking)
    if message.get("refusal") or reason == "content_filter":
        category = reason if reason == "content_filter" else ""
        return Reply(str(message.get("refusal") or text), stop="refusal", category=category)
    if reason in wire.CUT_OFF:
        return Reply(text, stop="max_tokens", thinking=thinking)
    calls, added = [], {}
    for index, made in enumerate(message.get("tool_calls") or ()):
        call_id = str(made.get("id") or f"call_{len(request.entries)}_{index}")
        function = made["function"]
        calls.append(wire.read_call(call_id, function["name"], function.get("arguments")))
        if more := {name: it for name, it in made.items() if it and name not in _OF_A_CALL}:
            added[call_id] = more
    reply = wire.with_calls(Reply(text, thinking=thinking), calls)
    kept = {name: message[name] for name in _REASONING if message.get(name) is not None}
    if not (reply.tool_calls and (kept or added)):
        return reply
    return replace(reply, native={"chat": spec, "message": kept, "calls": added, "lasting": True})
