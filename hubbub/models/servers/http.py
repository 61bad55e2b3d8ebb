"""The one HTTP client. Every request to a model's server goes out here, but Bedrock's."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp

from hubbub.models import wire
from hubbub.models.access import Endpoint
from hubbub.models.protocol import BackendError, Tokens

CONNECT_TIMEOUT_S = 15.0
# A model may think for minutes before its first byte. After it, a live server sends words or pings.
STALL_S = 60.0
MAX_REPLY_BYTES = 1 << 30  # The results of a full message batch.

_BROKEN = (aiohttp.ClientError, OSError, EOFError)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


class Http:
    """Connections to one endpoint. `timeout_s` is the longest wait for a reply to begin.

    Every failure is a `BackendError` without its cause, which holds the key.
    """

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._is_socks = (endpoint.proxy or "").startswith("socks")
        self._never_sent: tuple[type[Exception], ...] = _NEVER_SENT
        self._options: dict[str, Any] = {
            "timeout": aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S, sock_read=timeout_s),
            "allow_redirects": False,  # One would carry the key to another host.
            "proxy": None if self._is_socks else endpoint.proxy,
        }
        if endpoint.url.startswith("https"):
            import httpx2

            # The system's certificates, or SSL_CERT_FILE. Python's own are absent on some Macs.
            self._options["ssl"] = httpx2.create_ssl_context()

    @asynccontextmanager
    async def open(
        self, url: str, headers: Mapping[str, str], content: bytes | None, *, checked: bool = True
    ) -> AsyncIterator[Response]:
        """POST the content, or GET without any. If `checked`, an error status is raised."""
        endpoint = self.endpoint
        endpoint.check()
        sent = {**headers, **endpoint.headers}
        if "@" in url.split("/")[2]:  # A user and password in the address take this header.
            sent.pop("authorization", None)
        session, method = self._connected(), "GET" if content is None else "POST"
        failures: tuple[type[Exception], ...] = (*_BROKEN, *self._never_sent)
        try:
            arrived = await session.request(
                method, url, data=content, headers=sent, **self._options
            )
        except failures as error:
            raise self._failure(error) from None
        async with arrived:
            response = Response(arrived.status, arrived.headers, self._chunks(arrived))
            if checked and response.status >= 300:
                said = await response.read()
                raise wire.status_error(endpoint, response.status, response.headers, said)
            yield response

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()

    def _connected(self) -> aiohttp.ClientSession:
        """On the loop that makes the calls. The runtime limits their number."""
        if self._session is None:
            pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": 30}
            connector: aiohttp.TCPConnector
            if self._is_socks:
                import aiohttp_socks as socks

                self._never_sent += (
                    socks.ProxyError,
                    socks.ProxyConnectionError,
                    socks.ProxyTimeoutError,
                )
                connector = socks.ProxyConnector.from_url(str(self.endpoint.proxy), **pool)
            else:
                connector = aiohttp.TCPConnector(**pool)
            jar = aiohttp.DummyCookieJar()
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=jar)
        return self._session

    async def _chunks(self, arrived: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """A response's body, until it ends or stalls."""
        patience_s, size = None, 0
        while not arrived.content.at_eof():
            try:
                if not (chunk := arrived.content.read_nowait()):
                    async with asyncio.timeout(patience_s):
                        chunk = await arrived.content.readany()
            except (aiohttp.ClientError, OSError) as error:
                raise self._failure(error) from None
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise wire.foreign_reply(self.endpoint)
            patience_s = STALL_S
            yield chunk

    def _failure(self, error: Exception) -> BackendError:
        endpoint = self.endpoint
        reason = wire.one_line(endpoint, str(error) or type(error).__name__)
        if not isinstance(error, self._never_sent):
            if isinstance(error, TimeoutError):
                return BackendError("timeout", f"{endpoint.host} went silent.")
            return BackendError("connection", f"The connection to {endpoint.host} broke: {reason}")
        cause = getattr(error, "os_error", None)
        if endpoint.proxy:
            message = f"Cannot connect to {endpoint.host}: {reason}. Mend the proxy, or unset it."
        elif isinstance(cause, ConnectionRefusedError | socket.gaierror):
            message = f"Nothing answers at {endpoint.host}. Check the base URL and the network."
        else:
            message = f"Cannot connect to {endpoint.host}: {reason}"
        return BackendError("connection", message, tokens=Tokens())
