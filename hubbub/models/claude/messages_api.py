"""`anthropic:NAME`: the Messages API, over aiohttp.

The anthropic SDK takes three seconds and 50 MB to import, in every host, and most of a call's CPU.
The tests hold these requests to the ones that it sends.
"""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.claude.messages_format import (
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
from hubbub.models.claude.strict_schema import strict_schema
from hubbub.models.protocol import Reply, Request
from hubbub.models.rate_limits import read_limits

_HEADERS = {
    "accept": "application/json",
    "anthropic-version": "2026-10-21",
    "content-type": "application/json",
    "user-agent": "hubbub",
}
# Networks drop a connection that is silent for minutes, so a long reply is streamed.
_STREAM_ABOVE_TOKENS = 4096


class MessagesApi:
    """`timeout_s` is the longest wait for a reply to begin."""

    def __init__(self, model: str, access: Access, *, timeout_s: float = 240) -> None:
        self._model = model
        self._endpoint = endpoint = Endpoint(access, "ANTHROPIC")
        self._session: aiohttp.ClientSession | None = None
        # A user and password in the address take the key's header.
        has_password, bearer = "@" in urlsplit(endpoint.url).netloc, f"Bearer {endpoint.key}"
        self._options: dict[str, Any] = {
            "url": f"{endpoint.url}/v1/messages",
            "headers": _HEADERS | ({} if has_password else {"authorization": bearer}),
            "timeout": aiohttp.ClientTimeout(connect=wire.CONNECT_TIMEOUT_S, sock_read=timeout_s),
            "allow_redirects": False,  # One would carry the key to another host.
            "proxy": _proxy_for(endpoint),
        }
        if endpoint.url.startswith("https"):
            import httpx2

            # The certificates that the other backends trust. Python's own are absent on some Macs.
            self._options["ssl"] = httpx2.create_ssl_context()

    async def complete(self, request: Request) -> Reply:
        endpoint = self._endpoint
        endpoint.check()
        body, streamed = to_body(self._model, request), request.max_tokens > _STREAM_ABOVE_TOKENS
        content = wire.encode(body | {"stream": True} if streamed else body)
        # Errors are raised without their causes, which hold the key.
        try:
            async with self._open().post(data=content, **self._options) as response:
                arriving = wire.chunks(endpoint, response.content.iter_any())
                if response.status >= 300:
                    said = b"".join([chunk async for chunk in arriving])
                    detail = wire.decode(said) or said.decode(errors="replace")
                    raise wire.status_error(endpoint, response.status, response.headers, detail)
                stream = MessageStream(endpoint)
                async for chunk in arriving:
                    stream.feed(chunk)
            reply = to_reply(with_usage(stream.whole(), api_bound(request)))
            limits = read_limits(response.headers)
            return replace(reply, limits=limits) if limits else reply
        except (aiohttp.ClientError, OSError) as error:
            raise wire.transport_error(endpoint, error) from None
        except MALFORMED:
            raise wire.foreign_reply(endpoint) from None

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        """On the loop that makes the calls. The runtime limits their number."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session


def _proxy_for(endpoint: Endpoint) -> str | None:
    """Looked up once. Left to aiohttp, it would take two trips to a thread for each call."""
    proxies = getproxies()
    proxy = proxies.get(endpoint.url.partition(":")[0]) or proxies.get("all")
    if not proxy or proxy_bypass(endpoint.host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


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
