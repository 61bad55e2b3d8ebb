"""Which schemas the Messages API can enforce while the model writes."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from hubbub.models.wire import encode

# The reported limits of the API's grammar compiler.
_MOST_OPTIONAL = 24
_MOST_UNIONS = 16
_MOST_NODES = 2000

_FORMATS = "date date-time duration email hostname ipv4 ipv6 time uri uuid"
_ANYWHERE = ("$defs", "title", "description")
_IDLE = {"type", "title", "additionalProperties", "discriminator"}
# A node has one form: the first of these keywords that it has, with those that may stand beside it.
_FORMS = {
    "$ref": (),
    "anyOf": (),
    "oneOf": (),
    "allOf": (),
    "enum": ("const",),
    "const": (),
    "type": ("properties", "required", "items", "format", "minItems"),
}


def strict_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema in the API's subset, or None if that would shut out valid answers."""
    return _strict(encode(schema))


@lru_cache(maxsize=512)
def _strict(encoded: bytes) -> dict[str, Any] | None:
    schema = json.loads(encoded)
    optional = unions = 0
    try:
        for count, node in enumerate(_walk(schema, schema.get("$defs", {}), ())):
            if count > _MOST_NODES or not _fits(node):
                return None
            optional += len(node.get("properties", {}).keys() - set(node.get("required", ())))
            unions += "anyOf" in node or "oneOf" in node
        if optional > _MOST_OPTIONAL or unions > _MOST_UNIONS:
            return None
        return _narrowed(schema)
    except (KeyError, ValueError):
        return None


def _narrowed(node: dict[str, Any]) -> dict[str, Any]:
    """What the API cannot enforce is told to the model in the description."""
    usable = {key: value for key, value in node.items() if _is_enforced(key, value)}
    form = next((key for key in _FORMS if key in usable), None)
    if form is None:
        raise ValueError("Anything would fit.")
    kept: dict[str, Any] = {}
    for key, value in usable.items():
        if key not in (form, *_FORMS[form], *_ANYWHERE) or (form, key) == ("$ref", "title"):
            continue
        if key in ("$defs", "properties"):
            value = {name: _narrowed(part) for name, part in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            value = [_narrowed(part) for part in value]
        elif key == "items":
            value = _narrowed(value)
        kept[key] = value
    unsaid = node.keys() - kept.keys() - _IDLE
    if unsaid:
        rules = encode({key: value for key, value in node.items() if key in unsaid}).decode()
        kept["description"] = f"{kept.get('description', '')} {rules}".lstrip()
    if "oneOf" in kept:
        kept["anyOf"] = kept.pop("oneOf")
    return kept | {"additionalProperties": False} if "properties" in kept else kept


def _is_enforced(key: str, value: Any) -> bool:
    match key:
        case "enum" | "const":
            options = value if key == "enum" else [value]
            return bool(options) and not any(isinstance(it, dict | list) for it in options)
        case "format":
            return value in _FORMATS.split()
        case "minItems":
            return value in (0, 1)
    return True


def _fits(node: Any) -> bool:
    if not isinstance(node, dict) or node.keys() & {"prefixItems", "patternProperties"}:
        return False
    types = node.get("type", ())
    if "object" in types and ("properties" not in node or node.get("additionalProperties")):
        return False
    return "array" not in types or "items" in node


def _walk(node: Any, definitions: dict[str, Any], path: tuple[str, ...]) -> Iterator[Any]:
    yield node
    if reference := node.get("$ref"):
        if reference in path:
            raise ValueError("The schema is recursive.")
        target = definitions[reference.removeprefix("#/$defs/")]
        yield from _walk(target, definitions, (*path, reference))
    parts = [*node.get("properties", {}).values(), *([node["items"]] if "items" in node else ())]
    for part in parts + [p for key in ("anyOf", "oneOf", "allOf") for p in node.get(key, ())]:
        yield from _walk(part, definitions, path)
