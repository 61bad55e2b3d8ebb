"""`anthropic:NAME`: the Messages API, through the anthropic SDK.

Calls use the client's `post`, which skips the SDK's walk over every parameter and its response
models. Those are much of a call's CPU.
"""

from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import anthropic
import httpx2

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.messages_format import (
    CACHED,
    MALFORMED,
    Json,
    MessageStream,
    cache_conversation,
    to_messages,
    to_reply,
    to_tools,
    with_usage,
)
from hubbub.models.protocol import Reply, Request
from hubbub.models.strict_schema import strict_schema

_PATH = "/v1/messages"
# Networks drop a connection that is silent for minutes, so a long reply is streamed.
_STREAM_ABOVE_TOKENS = 4096


class MessagesApi:
    """`timeout_s` is the longest wait for a reply to begin."""

    def __init__(self, model: str, access: Access, *, timeout_s: float = 240) -> None:
        self._model = model
        self._endpoint = Endpoint(access, "ANTHROPIC")
        self._client = open_client(self._endpoint, timeout_s)

    async def complete(self, request: Request) -> Reply:
        self._endpoint.check()
        body, streamed = to_body(self._model, request), request.max_tokens > _STREAM_ABOVE_TOKENS
        content = wire.encode(body | {"stream": True} if streamed else body)
        with sorted_failures(self._endpoint):
            response: Any = await self._client.post(
                _PATH, cast_to=httpx2.Response, content=content, stream=True
            )
            stream = MessageStream(self._endpoint)
            async with aclosing(response):
                async for chunk in wire.chunks(self._endpoint, response):
                    stream.feed(chunk)
            return to_reply(with_usage(stream.whole(), api_bound(request)))

    async def aclose(self) -> None:
        await self._client.close()


class _Client(anthropic.AsyncAnthropic):
    """Works out a message's address and headers once, since only its body differs."""

    _template: httpx2.Request | None = None

    def _build_request(self, options: Any, **rest: Any) -> httpx2.Request:
        if options.url != _PATH:
            return super()._build_request(options, **rest)
        if self._template is None:
            self._template = super()._build_request(options, **rest)
            del self._template.headers["content-length"]
        like = self._template
        return httpx2.Request(
            "POST",
            like.url,
            headers=like.headers,
            content=options.content,
            extensions=dict(like.extensions),
        )


def open_client(endpoint: Endpoint, timeout_s: float) -> anthropic.AsyncAnthropic:
    return _Client(
        api_key=endpoint.key,
        base_url=endpoint.url,
        max_retries=0,
        timeout=httpx2.Timeout(timeout_s, connect=wire.CONNECT_TIMEOUT_S),
        open_telemetry=False,
        # The runtime limits concurrency, and a redirect would carry the key to another host.
        http_client=anthropic.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=100_000, keepalive_expiry=30),
            follow_redirects=False,
        ),
    )


@contextmanager
def sorted_failures(endpoint: Endpoint) -> Iterator[None]:
    """Turn the SDK's errors into `BackendError`, without the originals, which hold the key."""
    try:
        yield
    except anthropic.APIStatusError as error:
        headers = error.response.headers
        raise wire.status_error(endpoint, error.status_code, headers, error.body) from None
    except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
        raise wire.transport_error(endpoint, error) from None
    except (anthropic.APIError, *MALFORMED):
        raise wire.foreign_reply(endpoint) from None


def to_body(model: str, request: Request) -> Json:
    wire.refuse_sdk_options(request)
    messages = to_messages(request.entries)
    cache_conversation(messages)
    body: Json = {"model": model, "max_tokens": request.max_tokens, "messages": messages}
    if request.system.strip():
        body["system"] = [{"type": "text", "text": request.system} | CACHED]
    tools = request.tools
    output: Json = {"effort": request.effort} if request.effort else {}
    if request.schema is not None:
        if strict := strict_schema(request.schema):
            output["format"] = {"type": "json_schema", "schema": strict}
        else:
            tools = (*tools, wire.answer_tool(request.schema))
    if tools:
        body["tools"] = to_tools(tools)
    if output:
        body["output_config"] = output
    if request.temperature is not None:
        body["temperature"] = request.temperature
    return body
