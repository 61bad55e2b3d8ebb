"""A request as the journal keeps it: a short outline that names its pieces by hash."""

import hashlib
from typing import Any

from msgspec import json

from hubbub.models.protocol import Entry, Request

_encode = json.Encoder().encode


def outline(request: Request) -> tuple[bytes, dict[str, bytes]]:
    """The outline is backend-neutral, and its hash is the request's."""
    parts: dict[str, bytes] = {}

    def part(value: object) -> str:
        body = _encode(value)
        name = hashlib.sha256(body).hexdigest()[:24]
        parts[name] = body
        return name

    fields = {
        "system": request.system and part(request.system),
        "entries": [part(_entry(entry)) for entry in request.entries],
        "schema": request.schema and part(request.schema),
        "tools": [part([tool.name, tool.description, tool.parameters]) for tool in request.tools],
        "max_tokens": request.max_tokens,
        "temperature": None if request.temperature is None else repr(request.temperature),
        "effort": request.effort,
        "sdk_options": request.sdk_options,
    }
    return _encode({name: value for name, value in fields.items() if value}), parts


def fill(outlined: bytes, parts: Any) -> dict[str, Any]:
    """The whole request as JSON data. `parts(name)` gives a piece's bytes."""
    request: dict[str, Any] = json.decode(outlined)
    for name in request.keys() & {"system", "schema"}:
        request[name] = json.decode(parts(request[name]))
    request["entries"] = [json.decode(parts(name)) for name in request["entries"]]
    if "tools" in request:
        tools = [json.decode(parts(name)) for name in request["tools"]]
        keys = ("name", "description", "parameters")
        request["tools"] = [dict(zip(keys, tool, strict=True)) for tool in tools]
    if "temperature" in request:
        request["temperature"] = float(request["temperature"])
    return request


def _entry(entry: Entry) -> dict[str, Any]:
    data: dict[str, Any] = {"role": entry.role, "text": entry.text}
    if entry.tool_calls:
        data["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in entry.tool_calls
        ]
    if entry.tool_results:
        data["tool_results"] = [
            {"call_id": result.call_id, "content": result.content, "is_error": result.is_error}
            for result in entry.tool_results
        ]
    return data
