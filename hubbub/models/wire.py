"""What the HTTP backends share: JSON in both directions, and the sorting of failures."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import msgspec

from hubbub.models.access import NO_KEY, Endpoint
from hubbub.models.protocol import BackendError, Fault, Reply, Request, Tokens, ToolCall, ToolSpec
from hubbub.models.rate_limits import read_limits

Json = dict[str, Any]

HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "hubbub"}
# What reading a reply raises when the reply is not the API's.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

# The Agent SDK's name for the tool that carries an answer. Every backend uses it where it cannot
# constrain the text itself.
ANSWER_TOOL = "StructuredOutput"
_ANSWER_PURPOSE = "Give your final answer by calling this tool, once."

_BY_CODE: dict[str, Fault] = {
    "authentication_error": "auth",
    "permission_error": "auth",
    "invalid_api_key": "auth",
    "organization_on_hold": "auth",
    "billing_error": "credit",
    "insufficient_quota": "credit",
    "contract_spend_limit_reached": "credit",
    "enforced_spend_limit_reached": "credit",
    "linked_billing_required": "credit",
    "linked_organization_spend_limit_reached": "credit",
    "rate_limit_error": "rate_limit",
    "rate_limit_exceeded": "rate_limit",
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
# Anthropic and vLLM give this no code. A wrong match stops nothing: it trims one context.
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|maximum (context|model|prompt) length|input token count.*exceeds|"
    r"exceeds? .{0,40}context (\w+ )?"
    r"(length|window|size|limit)|context (length|window|size|limit) (has been |is |was )?exceeded",
    re.IGNORECASE,
)


class Refused(BackendError):
    """An error that a server stated. `code` is its own name for it."""

    code = ""


class Called(NamedTuple):
    call: ToolCall
    written: str
    interpreted: bool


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


def answer_tool(schema: dict[str, Any]) -> ToolSpec:
    return ToolSpec(ANSWER_TOOL, _ANSWER_PURPOSE, schema)


def refuse_sdk_options(request: Request) -> None:
    if request.sdk_options:
        message = "sdk_options need the Claude Agent SDK. Use a claude-... model, without batches."
        raise BackendError("unsupported", message, tokens=Tokens())


def read_call(call_id: str, name: str, arguments: Any) -> Called:
    """Some servers put the JSON of a call's arguments into JSON once more."""
    written = arguments if isinstance(arguments, str) else encode(arguments or {}).decode()
    data = decode(written or "{}")
    if is_twice := isinstance(data, str):
        data = decode(data)
    if not isinstance(data, dict):
        # No tool takes this name, so the model is told of its mistake.
        data, is_twice = {"(not a JSON object)": written}, False
    return Called(ToolCall(call_id, str(name), data), written, is_twice)


def with_calls(reply: Reply, made: Sequence[Called]) -> Reply:
    """An answer given beside a call is dropped, since it was made without the result."""
    if calls := [it for it in made if it.call.name != ANSWER_TOOL]:
        interpreted = any(it.interpreted for it in calls)
        asked = tuple(it.call for it in calls)
        return replace(reply, tool_calls=asked, stop="tool_use", interpreted=interpreted)
    # Two answers that differ are both passed on, so that neither is taken.
    answers = dict.fromkeys(it.written for it in made)
    return replace(reply, text="\n".join(answers)) if answers else reply


def status_error(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: Any) -> Refused:
    """Sort an error by its code and its status. An error inside a reply has status 200."""
    detail = _detail(body)
    text = one_line(endpoint, _words(detail))
    more = detail.get("details")
    named = more.get("error_code") if isinstance(more, dict) else None
    codes = [str(code) for code in (named, detail.get("code"), detail.get("type")) if code]
    inner = detail.get("code")
    meant = inner if status == 200 and isinstance(inner, int) and inner >= 400 else status
    fault = next((_BY_CODE[code] for code in codes if code in _BY_CODE), _BY_STATUS.get(meant))
    if meant == 403 and "flagged_input" in str(detail.get("metadata")):  # OpenRouter's moderation.
        fault = "rejected"
    if fault is None and (300 <= meant < 400 or meant == 405):  # No request could work.
        fault, text = "unsupported", f"{text}. Check the base URL."
    if fault is None and 400 <= meant < 500:
        fault = "overflow" if _TOO_LONG.search(text) else "rejected"
    if fault == "auth" and endpoint.key == NO_KEY and not endpoint.is_trusted:
        text += " (No key was sent, since this address was given without an api_key_env.)"
    # A stream had begun, or a gateway gave up on a model that may have gone on working.
    maybe_billed = status in (200, 408, 504, 524)
    error = Refused(
        fault or "server",
        f"{endpoint.host} {'broke off' if status == 200 else f'answered {status}'}: {text}",
        _retry_after_s(headers),
        None if maybe_billed else Tokens(),
    )
    error.limits, error.code = read_limits(headers), next(iter(codes), "")
    return error


def _detail(body: Any) -> Json:
    if isinstance(body, bytes):
        body = decode(body) or body.decode(errors="replace")
    if isinstance(body, list) and body:  # Google's.
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body.get("Error") or body
    return body if isinstance(body, dict) else {"message": body}


def _words(detail: Json) -> str:
    said = detail.get("message") or detail.get("Message") or detail.get("detail")
    return str(said or "no reason given")


def foreign_reply(endpoint: Endpoint) -> BackendError:
    message = f"{endpoint.host} sent something that is not a model's reply. Check the base URL."
    return BackendError("server", message)


def one_line(endpoint: Endpoint, text: str) -> str:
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
