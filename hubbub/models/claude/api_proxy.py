"""The loopback proxy between the Agent SDK's CLI and the Messages API.

The CLI makes requests of its own accord (after a refusal, a cut-off or a text answer), drops their
usage and `Retry-After`, and waits for ever on a stalled stream. No option changes that. So its only
way out is this proxy, which holds the key, lets through what an ask has reserved, and counts it.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, field

from aiohttp import web

from hubbub.models import wire
from hubbub.models.access import Endpoint
from hubbub.models.bounds import OUT_OF_INPUT
from hubbub.models.claude.messages_api import TEMPERATURE_VERSION
from hubbub.models.claude.messages_format import MessageStream, to_events, to_tokens, with_usage
from hubbub.models.protocol import BackendError, Tokens
from hubbub.models.rate_limits import RateLimit, read_limits
from hubbub.models.servers.http import Http
from hubbub.models.wire import MALFORMED, Json

_FORWARDED = ("anthropic-", "user-agent", "x-app", "accept", "content-type")
_LINGER_S = 1.0


@dataclass
class Allowance:
    """One ask's right to the API, and what came of it."""

    prepare: Callable[[Json], Json]  # finishes the CLI's request, or raises `BackendError`
    is_last: Callable[[Json], bool]  # whether this reply ends the ask
    requests_left: int
    worst: Tokens  # the most that one request can be billed
    input_left: int | None = None  # None when `prepare` alone bounds the request
    image_slack: int = 0  # how many more bytes than tokens the images in a request have
    limits: tuple[RateLimit, ...] = ()
    replies: list[Json] = field(default_factory=list)
    unsettled: list[int] = field(default_factory=list)  # sizes of requests of unknown usage
    error: BackendError | None = None

    @property
    def tokens(self) -> Tokens:
        """What was used, with the worst case of each request that broke off."""
        counts = [astuple(to_tokens(reply["usage"])) for reply in self.replies]
        counts += [astuple(Tokens(size, self.worst.output)) for size in self.unsettled]
        return Tokens(*map(sum, zip(*counts, strict=True)))

    def count(self, reply: Json, reserved: int) -> None:
        reply = with_usage(reply, Tokens(min(reserved, self.worst.input), self.worst.output))
        used = to_tokens(reply["usage"])
        self.replies.append(reply)
        self.unsettled.remove(reserved)
        if self.input_left is not None:
            self.input_left += reserved - used.input
        if self.is_last(reply):
            self.requests_left = 0


class ApiProxy:
    """A CLI shows a ticket in place of a key, and `permits` says what that ticket may do now."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.permits: dict[str, Allowance] = {}
        self._endpoint = endpoint
        self._http = Http(endpoint, timeout_s)
        self._runner: web.ServerRunner | None = None
        self._opening = asyncio.Lock()
        self._url = ""

    async def open(self) -> str:
        """Start listening, once, and return the address."""
        async with self._opening:
            if not self._url:
                server = web.Server(self._handle, handler_cancellation=True, access_log=None)
                self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
                await self._runner.setup()
                listener = socket.create_server(("127.0.0.1", 0))
                await web.SockSite(self._runner, listener).start()
                self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return self._url

    async def aclose(self) -> None:
        if self._runner:
            await self._runner.cleanup()
            self._runner = None
        await self._http.aclose()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        allowance = self.permits.get(http.headers.get("x-api-key", ""))
        if allowance is None or http.path != "/v1/messages":
            return _turned_away()
        asked = wire.decode(await http.content.read())
        if allowance.error or not allowance.requests_left:
            return _turned_away()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        size = 0
        try:
            body = allowance.prepare(asked)
            content = wire.encode(body)
            # A sub-agent's request is shorter than the images, since it does not hold them.
            slack = allowance.image_slack if len(content) > allowance.image_slack else 0
            needed = len(content) - slack
            if allowance.input_left is not None and needed > allowance.input_left:
                raise BackendError("bad_request", OUT_OF_INPUT)
            size = needed
            headers = self._headers(http, has_temperature="temperature" in body)
            await self._relay(http, headers, content, size, allowance, response)
            return response
        except BackendError as error:
            allowance.error = error
        except MALFORMED:
            allowance.error = wire.foreign_reply(self._endpoint)
        except ConnectionError:
            return response  # The CLI has died, which its own pipes report.
        if allowance.error.tokens == Tokens() and size in allowance.unsettled:
            allowance.unsettled.remove(size)
        return response if response.prepared else _turned_away()

    def _headers(self, http: web.BaseRequest, *, has_temperature: bool) -> dict[str, str]:
        headers = {k.lower(): v for k, v in http.headers.items()}
        headers = {k: v for k, v in headers.items() if k.startswith(_FORWARDED)}
        headers["accept-encoding"], key = "gzip", self._endpoint.key
        if has_temperature:
            headers["anthropic-version"] = TEMPERATURE_VERSION
        is_token = (self._endpoint.variable or "").endswith("TOKEN")
        return headers | ({"authorization": f"Bearer {key}"} if is_token else {"x-api-key": key})

    async def _relay(
        self,
        http: web.BaseRequest,
        headers: dict[str, str],
        content: bytes,
        size: int,
        allowance: Allowance,
        response: web.StreamResponse,
    ) -> None:
        endpoint = self._endpoint
        allowance.requests_left -= 1
        allowance.unsettled.append(size)
        if allowance.input_left is not None:
            allowance.input_left -= size
        async with self._http.open(endpoint.url + http.path_qs, headers, content) as source:
            allowance.limits = read_limits(source.headers)
            await response.prepare(http)
            stream = MessageStream(endpoint)
            arriving = source.chunks
            async for chunk in arriving:
                stream.feed(chunk)
                if stream.done:
                    allowance.count(stream.message, size)
                if stream.streamed:
                    await response.write(chunk)
                if stream.done:
                    break
            message = stream.whole()
            if not stream.streamed:
                allowance.count(message, size)
                await response.write(to_events(allowance.replies[-1]))
            # The reply is whole whatever follows, but reading to the end keeps the connection.
            with suppress(TimeoutError, BackendError):
                async with asyncio.timeout(_LINGER_S):
                    async for chunk in arriving:
                        await response.write(chunk)


def _turned_away() -> web.Response:
    # After a 400 the CLI would try again with features switched off; a 500 it accepts.
    error = {"type": "api_error", "message": "Hubbub allows no further request for this ask."}
    body = {"type": "error", "error": error}
    return web.json_response(body, status=500, headers={"x-should-retry": "false"})
