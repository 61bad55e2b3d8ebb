"""A request as the journal keeps it: a short outline that names its pieces by hash."""

import hashlib
from collections.abc import Container, Iterator
from typing import Any

from msgspec import json

from hubbub.masking import mask
from hubbub.models.bounds import MAX_INPUT
from hubbub.models.protocol import Entry, Request

_encode = json.Encoder().encode
_NESTING = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


def outline(request: Request, stored: Container[str] = ()) -> tuple[bytes, dict[str, bytes]]:
    """The outline is backend-neutral, and its hash is the request's.

    Beside it come the pieces by name, without the entries that are `stored` already.
    """
    parts: dict[str, bytes] = {}

    def part(value: object) -> str:
        body = _encode(value)
        parts[name := _name(body)] = body
        return name

    for entry in [entry for entry in request.entries if entry._part not in stored]:
        object.__setattr__(entry, "_part", part(_entry(entry)))
        parts |= {image.id: image.data for image in entry.images}
    fields = {
        "system": request.system and part(request.system),
        "entries": [entry._part for entry in request.entries],
        "schema": request.schema and part(request.schema),
        "tools": [part([tool.name, tool.description, tool.parameters]) for tool in request.tools],
        "max_tokens": request.max_tokens,
        "temperature": None if request.temperature is None else repr(request.temperature),
        "effort": request.effort,
        "sdk_options": request.sdk_options,
    }
    return mask(_encode({name: value for name, value in fields.items() if value})), parts


def note_name(entry: Entry) -> None:
    """Work out an entry's name ahead of the many requests that will repeat it."""
    object.__setattr__(entry, "_part", entry._part or _name(_encode(_entry(entry))))


def _name(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:24]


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


def as_asked(request: dict[str, Any], *, same_pydantic: bool) -> dict[str, Any]:
    """What the user's code put into a filled request. A replay holds the code to this alone.

    Both sides of a comparison pass through here, so a later release may pass over more.
    """
    schema = _settled if same_pydantic else lambda it: sorted(set(_declared(it)))
    entries = [_by_gist(entry, "text") for entry in request["entries"]]
    asked: dict[str, Any] = request | {"entries": entries}
    for entry in entries:
        if "images" in entry:  # Another version of Pillow may scale one differently.
            entry["images"] = [image["id"] for image in entry["images"]]
        if "tool_results" in entry:
            entry["tool_results"] = [_by_gist(it, "content") for it in entry["tool_results"]]
    # A limit on spending, which a resume may change.
    options = request.get("sdk_options", {})
    asked["sdk_options"] = {name: value for name, value in options.items() if name != MAX_INPUT}
    if "schema" in asked:
        asked["schema"] = schema(asked["schema"])
    if "tools" in asked:
        asked["tools"] = [it | {"parameters": schema(it["parameters"])} for it in asked["tools"]]
    return asked


def _by_gist(item: dict[str, Any], words: str) -> dict[str, Any]:
    return {name: value for name, value in item.items() if name != words or "gist" not in item}


def _settled(node: Any) -> Any:
    """Some versions of pydantic list a default set in an order that differs between processes."""
    if isinstance(node, list):
        return list(map(_settled, node))
    if not isinstance(node, dict):
        return node
    if node.get("uniqueItems") is True and isinstance(node.get("default"), list):
        node = node | {"default": sorted(node["default"], key=_encode)}
    return {name: _settled(value) for name, value in node.items()}


def _declared(node: Any) -> Iterator[str]:
    """The fields, their descriptions and the choices. Pydantic spells the rest as it likes."""
    if isinstance(node, list):
        for item in node:
            yield from _declared(item)
    elif isinstance(node, dict):
        for keyword, value in node.items():
            if keyword == "properties":
                for name, field in value.items():
                    said = field.get("description") if isinstance(field, dict) else None
                    yield f"{name}: {said}" if said else name
            if keyword in ("properties", "$defs"):
                yield from _declared(list(value.values()))
            elif keyword in ("enum", "const"):
                yield from (
                    _encode(it).decode() for it in (value if keyword == "enum" else [value])
                )
            elif keyword in _NESTING:
                yield from _declared(value)


def _gist(gist: str | None) -> dict[str, str]:
    return {} if gist is None else {"gist": gist}


def _entry(entry: Entry) -> dict[str, Any]:
    data: dict[str, Any] = {"role": entry.role, "text": entry.text} | _gist(entry._gist)
    if entry.images:
        data["images"] = [
            {"id": it.id, "media_type": it.media_type, "width": it.width, "height": it.height}
            for it in entry.images
        ]
    if entry.tool_calls:
        data["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in entry.tool_calls
        ]
    if entry.tool_results:
        data["tool_results"] = [
            {"call_id": result.call_id, "content": result.content, "is_error": result.is_error}
            | _gist(result._gist)
            for result in entry.tool_results
        ]
    return data
