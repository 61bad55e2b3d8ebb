"""`anthropic:NAME`: the Messages API.

The anthropic SDK takes three seconds and 50 MB to import, in every host, and most of a call's CPU.
The tests hold these requests to the ones that it sends.
"""

from dataclasses import replace

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.claude.cache_marks import mark_for_cache
from hubbub.models.claude.messages_format import (
    MessageStream,
    add_choices,
    bound_to,
    to_messages,
    to_reply,
    to_tools,
    with_usage,
    without_stale_thinking,
)
from hubbub.models.claude.strict_schema import strict_schema
from hubbub.models.protocol import Reply, Request
from hubbub.models.rate_limits import read_limits
from hubbub.models.servers import ways
from hubbub.models.servers.http import Http
from hubbub.models.servers.truncation import Truncation
from hubbub.models.spec import Model
from hubbub.models.temperature import check_temperature
from hubbub.models.wire import MALFORMED, Json

_VERSION = "2026-10-21"
# The last version of the API that has a temperature.
TEMPERATURE_VERSION = "2023-06-01"
# Networks drop a connection that is silent for minutes, so a long reply is streamed.
_STREAM_ABOVE_TOKENS = 4096


class MessagesApi:
    """`timeout_s` is the longest wait for a reply to begin."""

    def __init__(self, model: Model, access: Access, *, timeout_s: float = 240) -> None:
        self._model = model.served_as
        self._endpoint = access.endpoint(model)
        self._http = Http(self._endpoint, timeout_s)
        self._truncation = Truncation(self._endpoint)
        self._ways: ways.Ways[bool] = ways.Ways()

    async def complete(self, request: Request) -> Reply:
        return await self._ways.first_taken(
            request,
            [True, False] if _enforceable(request) else [False],
            lambda enforced: self._send(request, enforced),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _send(self, request: Request, enforced: bool) -> Reply:
        endpoint, body = self._endpoint, to_body(self._model, request, enforced=enforced)
        streamed = request.max_tokens > _STREAM_ABOVE_TOKENS
        content = wire.encode(body | {"stream": True} if streamed else body)
        headers = headers_for(endpoint, has_temperature=request.temperature is not None)
        try:
            async with self._http.open(f"{endpoint.url}/v1/messages", headers, content) as response:
                stream = MessageStream(endpoint)
                async for chunk in response.chunks:
                    stream.feed(chunk)
            reply = bound_to(request, to_reply(with_usage(stream.whole(), api_bound(request))))
        except MALFORMED:
            raise wire.foreign_reply(endpoint) from None
        self._truncation.check(request, reply)
        limits = read_limits(response.headers)
        return replace(reply, limits=limits) if limits else reply


def headers_for(endpoint: Endpoint, *, has_temperature: bool = False) -> dict[str, str]:
    version = TEMPERATURE_VERSION if has_temperature else _VERSION
    return wire.HEADERS | {"anthropic-version": version, "authorization": f"Bearer {endpoint.key}"}


def _enforceable(request: Request) -> Json | None:
    """A list of choices is compiled only for a model that has already strayed from it."""
    if request.schema is None or (ways.choices_in_words(request) and not ways.is_repair(request)):
        return None
    return strict_schema(request.schema)


def to_body(model: str, request: Request, *, enforced: bool = True) -> Json:
    """Unless the schema is `enforced` while the model writes, it goes as a tool."""
    wire.refuse_sdk_options(request)
    messages = to_messages(without_stale_thinking(request))
    body: Json = {"model": model, "max_tokens": request.max_tokens, "messages": messages}
    if request.system.strip():
        body["system"] = [{"type": "text", "text": request.system}]
    mark_for_cache(body, request)
    tools = request.tools
    output: Json = {"effort": request.effort} if request.effort else {}
    if strict := enforced and _enforceable(request):
        output["format"] = {"type": "json_schema", "schema": strict}
    elif request.schema is not None and not ways.choices_in_words(request):
        tools = (*tools, wire.answer_tool(request.schema))
    if tools:
        body["tools"] = to_tools(tools)
    if output:
        body["output_config"] = output
    if request.temperature is not None:
        check_temperature(Model(f"anthropic:{model}"), request.temperature, request.effort)
        body["temperature"] = request.temperature
    add_choices(messages, request)
    return body
