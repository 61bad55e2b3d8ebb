"""What the HTTP backends share: JSON in both directions, and the sorting of failures."""

import asyncio
import json
import math
import re
import socket
import time
from collections.abc import AsyncIterator, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import msgspec

from hubbub.models.access import Endpoint
from hubbub.models.protocol import BackendError, Fault, Request, Tokens, ToolSpec
from hubbub.models.rate_limits import read_limits

if TYPE_CHECKING:
    import httpx2

CONNECT_TIMEOUT_S = 15.0
# A model may think for minutes before its first byte. After it, a live server sends words or pings.
STALL_S = 60.0

# The Agent SDK's name for the tool that carries an answer. Every backend uses it where it cannot
# constrain the text itself.
ANSWER_TOOL = "StructuredOutput"
_ANSWER_PURPOSE = "Give your final answer by calling this tool, once."

# By name, so that a host imports only the HTTP library that it uses.
_NEVER_SENT = re.compile(
    r"aiohttp\..*\.(ClientConnectorError|ConnectionTimeoutError|ClientHttpProxyError)"
    r"|httpcore.*\.(ConnectError|ConnectTimeout|ProxyError)"
)

_BY_TYPE: dict[str, Fault] = {
    "authentication_error": "auth",
    "permission_error": "auth",
    "billing_error": "credit",
    "insufficient_quota": "credit",
    "rate_limit_error": "rate_limit",
    "overloaded_error": "overloaded",
    "timeout_error": "timeout",
    "not_found_error": "unknown_model",
    "model_not_found": "unknown_model",
    "request_too_large": "overflow",
    "context_length_exceeded": "overflow",
    "exceed_context_size_error": "overflow",
    "unsupported_parameter": "unsupported",
    "unsupported_value": "unsupported",
}
_BY_STATUS: dict[int, Fault] = {
    401: "auth",
    402: "credit",
    403: "auth",
    404: "unknown_model",
    408: "timeout",
    409: "server",
    413: "overflow",
    429: "rate_limit",
    529: "overloaded",
}
# The APIs report all of these as a plain invalid request.
_BY_TEXT: dict[Fault, str] = {
    "overflow": r"prompt is too long|context (length|window|size|limit)|maximum model length",
    "credit": r"credit balance|usage limits",
    "unsupported": r"\btemperature\b|effort\b|does not support",
}


def encode(body: Any) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        # Half of a surrogate pair is not text to any API.
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def decode(content: bytes | str) -> Any:
    """Read JSON. Anything else comes back as None."""
    try:
        return msgspec.json.decode(content)
    except (ValueError, RecursionError):
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            return None


async def chunks(endpoint: Endpoint, arriving: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A response's body, until it ends or stalls."""
    patience_s = None
    while True:
        try:
            async with asyncio.timeout(patience_s):
                chunk = await anext(arriving, None)
        except TimeoutError:
            raise BackendError("timeout", f"{endpoint.host} went silent.") from None
        if chunk is None:
            return
        patience_s = STALL_S
        yield chunk


async def read(endpoint: Endpoint, response: "httpx2.Response") -> Any:
    """A response's body as JSON, or None if it is not JSON."""
    try:
        return decode(b"".join([part async for part in chunks(endpoint, response.aiter_bytes())]))
    finally:
        await response.aclose()


def answer_tool(schema: dict[str, Any]) -> ToolSpec:
    return ToolSpec(ANSWER_TOOL, _ANSWER_PURPOSE, schema)


def refuse_sdk_options(request: Request) -> None:
    if request.sdk_options:
        message = "sdk_options need the Claude Agent SDK. Use a claude-... model, without batches."
        raise BackendError("unsupported", message, tokens=Tokens())


def status_error(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: Any
) -> BackendError:
    """Sort an error response. An error event inside a stream has status 200."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": detail}
    text = str(detail.get("message") or detail.get("detail") or "no reason given")
    fault = _BY_TYPE.get(str(detail.get("code"))) or _BY_TYPE.get(str(detail.get("type")))
    fault = fault or _BY_STATUS.get(status)
    if fault is None and (300 <= status < 400 or status == 405):  # No request could work.
        fault, text = "unsupported", f"{text}. Check the base URL."
    if fault is None and 400 <= status < 500:
        found = (name for name, words in _BY_TEXT.items() if re.search(words, text.lower()))
        fault = next(found, "bad_request")
    text = _one_line(endpoint, text)
    # A stream had begun, or a gateway gave up on a model that may have gone on working.
    maybe_billed = status in (200, 408, 504, 524)
    error = BackendError(
        fault or "server",
        f"{endpoint.host} {'broke off' if status == 200 else f'answered {status}'}: {text}",
        _retry_after_s(headers),
        None if maybe_billed else Tokens(),
    )
    error.limits = read_limits(headers)
    return error


def transport_error(endpoint: Endpoint, error: BaseException) -> BackendError:
    """Sort a failure to get a whole response."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    chain += [inner for link in chain for inner in getattr(link, "exceptions", ())]
    if any(isinstance(link, ConnectionRefusedError | socket.gaierror) for link in chain):
        message = f"Nothing answers at {endpoint.host}. Check the base URL and the network."
        return BackendError("connection", message, tokens=Tokens())
    reason = _one_line(endpoint, str(chain[-1]) or type(chain[-1]).__name__)
    kinds = {f"{cls.__module__}.{cls.__name__}" for link in chain for cls in type(link).__mro__}
    if any(map(_NEVER_SENT.fullmatch, kinds)):
        message = f"Cannot connect to {endpoint.host}: {reason}"
        return BackendError("connection", message, tokens=Tokens())
    if any("Timeout" in type(link).__name__ for link in chain):
        return BackendError("timeout", f"{endpoint.host} went silent.")
    return BackendError("connection", f"The connection to {endpoint.host} broke: {reason}")


def foreign_reply(endpoint: Endpoint) -> BackendError:
    message = f"{endpoint.host} sent something that is not a model's reply. Check the base URL."
    return BackendError("server", message)


def _one_line(endpoint: Endpoint, text: str) -> str:
    """A server's words, fit for a log or a terminal."""
    text = re.sub(r"://[^/\s]*@", "://", endpoint.redact(text))  # A proxy's password, say.
    text = " ".join(text.split())[:500]
    return "".join(character for character in text if character.isprintable())


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name)) is None:
            continue
        try:
            wait_s = float(value) * unit_s
        except ValueError:
            try:
                wait_s = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                continue
        if math.isfinite(wait_s):
            return max(0.0, wait_s)
    return None
