"""`openai:NAME` at an address of your own: chat completions, as llama.cpp and vLLM serve them.

pydantic-ai could send these too, but at many times the CPU, and it refuses the sparse replies of
small servers.
"""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from hubbub.models import wire
from hubbub.models.access import Access
from hubbub.models.protocol import Reply, Request
from hubbub.models.providers.chat_format import append_entry, check_whole, read_completion
from hubbub.models.rate_limits import read_limits
from hubbub.models.servers import ways
from hubbub.models.servers.http import Http
from hubbub.models.servers.truncation import Truncation
from hubbub.models.spec import Model
from hubbub.models.temperature import OPENAI_REASONING, check_temperature
from hubbub.models.wire import Json

if TYPE_CHECKING:
    from hubbub.models.providers.library import Library

Way = Literal["json_schema", "json_object", "tool", "words"]


class ChatApi:
    """`timeout_s` is the longest wait for a reply to begin. A local server queues in silence."""

    def __init__(self, model: Model, access: Access, *, timeout_s: float = 900) -> None:
        self._model, self._access = model, access
        self._endpoint = access.endpoint(model)
        self._http = Http(self._endpoint, timeout_s)
        self._headers = wire.HEADERS | {"authorization": f"Bearer {self._endpoint.key}"}
        self._truncation = Truncation(self._endpoint)
        self._ways: ways.Ways[Way] = ways.Ways()
        # Whether it is one of OpenAI's reasoning models, behind a gateway.
        self._reasons = model.family == "openai" and OPENAI_REASONING.match(model.served_as)
        self._responses: Library | None = None
        self._needs_responses = False

    async def complete(self, request: Request) -> Reply:
        wire.refuse_sdk_options(request)
        check_temperature(self._model, request.temperature, request.effort)
        if self._needs_responses:
            return await self._by_responses(request)
        try:
            return await self._ways.first_taken(
                request, self._ways_for(request), lambda way: self._send(request, way)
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

    def _ways_for(self, request: Request) -> list[Way]:
        if request.schema is None:
            return ["words"]
        if ways.choices_in_words(request):
            is_own = self._model.family == "openai" and not self._reasons
            is_enforced = (is_own or ways.is_repair(request)) and not request.tools
            return ["json_schema", "words"] if is_enforced else ["words"]
        if request.tools:  # A local server that constrains the text leaves no way to call a tool.
            return ["tool", "words"]
        return ["json_schema", "json_object", "words"]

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
        check_whole(endpoint, it.headers, completion)
        reply = read_completion(endpoint, completion, request, self._model.spec)
        self._truncation.check(request, reply)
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
            append_entry(messages, entry, self._model.spec)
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
