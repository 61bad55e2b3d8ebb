"""Which schemas the Messages API can enforce while the model writes."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from anthropic import transform_schema

from hubbub.models.wire import encode

# The reported limits of the API's grammar compiler.
_MOST_OPTIONAL = 24
_MOST_UNIONS = 16
_MOST_NODES = 2000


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
        return transform_schema(schema)
    except (KeyError, ValueError):
        return None


def _fits(node: Any) -> bool:
    if not isinstance(node, dict) or node.keys() & {"prefixItems", "patternProperties"}:
        return False
    if node.get("type") == "object":
        return "properties" in node and not node.get("additionalProperties")
    return node.get("type") != "array" or "items" in node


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
