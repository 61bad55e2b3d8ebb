"""A schema as people write it, as JSON Schema. A fault's message goes on from the file's name."""

import re
from typing import Any

import jsonschema

from hubbub.errors import BadInput

Spec = dict[str, Any]

TYPES = ("string", "number", "integer", "boolean", "array", "object")
_ALSO_CALLED = {"text": "string", "str": "string", "int": "integer", "float": "number"}
_ALSO_CALLED |= {"decimal": "number", "bool": "boolean", "list": "array", "dict": "object"}
_FORMATS = {"date": "date", "datetime": "date-time"}
_KEYS = {"choices": "enum", "options": "enum", "values": "enum", "fields": "properties"}
_KEYS |= {"min": "minimum", "max": "maximum"}
# With no `type`, keys such as `title` and `format` are more likely the parts of a value.
_NOTES = {"description", "example", "examples", "required", "optional", "nullable", "default"}
_NOTES |= {"judgement", "judgment"}
_KEYWORDS = {*jsonschema.Draft202012Validator.VALIDATORS, *_NOTES, *_KEYS, "title"}
_ANNOTATION = re.compile(r"x-|\$|(deprecated|readOnly|writeOnly)$")
# What a model API's request, or a form's heading, has round a schema.
_WRAPPERS = {"schema", "json_schema", "input_schema", "parameters", "function"}
_LABELS = {"name", "title", "description", "version", "strict", "type"}


def as_json_schema(data: Any) -> Spec:
    if found := _unwrapped(data):
        return found
    about = None
    if isinstance(data, dict) and data.keys() - _LABELS == {"fields"}:
        inner = data["fields"]
        one_text = isinstance(inner, list) and len(inner) == 1 and isinstance(inner[0], str)
        if isinstance(inner, dict | list) and not one_text:
            about, data = data.get("description"), inner
    return _object(data) | ({"description": str(about)} if about else {})


def named_type(words: str) -> Spec | None:
    """The schema for a word such as `str`, `date` or `list[int]`."""
    if listed := re.fullmatch(r"(?:list|array)(?:\[(\w+)\]| of (\w+?)s?)", words):
        items = named_type(listed[1] or listed[2])
        return items and {"type": "array", "items": items}
    if words in _FORMATS:
        return {"type": "string", "format": _FORMATS[words]}
    return {"type": kind} if (kind := _ALSO_CALLED.get(words, words)) in TYPES else None


def _unwrapped(data: Any) -> Spec | None:
    """The JSON Schema that `data` is, or wraps."""
    if not isinstance(data, dict):
        return None
    nested = any(isinstance(data.get(key), dict | list) for key in ("properties", "items"))
    plain = data.get("properties")
    untyped = isinstance(plain, dict) and all(isinstance(v, dict | bool) for v in plain.values())
    joined = any(isinstance(data.get(key), list) for key in ("allOf", "anyOf", "oneOf"))
    typed = joined or (nested and re.search("object|array", str(data.get("type")).lower()))
    if typed or untyped or "$schema" in data or "$ref" in data or data == {"type": "object"}:
        return data
    rest = data.keys() - _LABELS
    return _unwrapped(data[rest.pop()]) if len(rest) == 1 and rest <= _WRAPPERS else None


def _object(fields: Any) -> Spec:
    if isinstance(fields, list) and all(isinstance(item, str | dict) for item in fields):
        pairs = [pair for item in fields for pair in _listed_fields(item)]
        if len(fields := dict(pairs)) < len(pairs):
            raise BadInput("names a field twice.", "Keep one of them.")
    if not isinstance(fields, dict):
        raise BadInput("is not a list of fields.", "Write lines such as `total: The amount due`.")
    return {"type": "object", "properties": {k: short(k, v) for k, v in fields.items()}}


def _listed_fields(item: str | Spec) -> list[tuple[str, Any]]:
    if isinstance(item, str):
        return [(item, None)]
    for key in ("name", "field"):
        if key in item and ("description" in item or "type" in item):
            return [(str(item[key]), {k: v for k, v in item.items() if k != key})]
    return list(item.items())


def short(name: str, spec: Any) -> Spec:
    """One field: a description, a type's name, a list of one of those, keywords, or its parts."""
    if isinstance(spec, list):
        if len(spec) > 1:
            fix = f"Write `{name}: [description]` for a list, or `{name}: {{enum: [a, b]}}`."
            raise BadInput(f"gives {name!r} a list of {len(spec)} items.", fix)
        items = short(name, spec[0]) if spec else {}
        return {"type": "array", "description": items.pop("description", ""), "items": items}
    if isinstance(spec, bool | int | float):  # A blank record has `total: 0`.
        return {"type": "boolean" if isinstance(spec, bool) else "number"}
    if not isinstance(spec, dict):
        text = "" if spec is None else " ".join(str(spec).split())
        return named_type(text) or {"description": text}
    kind, unknown = spec.get("type"), [key for key in spec if key not in _KEYWORDS]
    typed = isinstance(kind, str) and named_type(kind.lower()) is not None
    unknown = [key for key in unknown if not (typed and _ANNOTATION.match(str(key)))]
    choices = any(_KEYS.get(k, k) == "enum" and isinstance(v, list) for k, v in spec.items())
    if unknown and (typed or "enum" in spec):
        raise BadInput(
            f"gives {name!r} a type, and also {unknown[0]!r}, which is no JSON Schema keyword.",
            "Say that in its description, in quotes if that has a comma. If these are the value's "
            "parts, put them under `type: object` and `properties:`.",
        )
    misspelt = isinstance(kind, list) or (isinstance(kind, str) and " " not in kind)
    if unknown or not (typed or misspelt or choices or spec.keys() <= _NOTES):
        return _object(spec)
    out: Spec = {_KEYS.get(key) or key: value for key, value in spec.items()}
    if choices and kind == "enum":
        del out["type"]
    if "items" in out:
        out["items"] = short(name, out["items"])
    if "properties" in out:
        parts = _object(out.pop("properties"))
        is_list = str(kind).lower() in ("list", "array")
        out |= {"items": parts} if is_list else {"properties": parts["properties"]}
    return out
