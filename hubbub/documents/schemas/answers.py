"""The form that a model fills for one chunk, built from a loaded schema."""

import datetime
import json
import uuid
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache, partial
from typing import Annotated, Any

import jsonschema
import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from hubbub.documents.schemas.loading import Schema
from hubbub.documents.schemas.sharing import with_json_schema

__all__ = ["answer_model", "violations"]

_SHAPES = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "properties"}
# The Messages API enforces a schema only if it has no more unions than this, and a null is one.
_MOST_UNIONS = 16
_LARGE_BYTES = 8_000
_QUOTE = "The shortest unbroken passage that states the value, copied word for word."
_PAGE = "The number of the page that the quote is on."


def answer_model(schema: Schema, *, compact: bool = True) -> type[BaseModel]:
    """The pydantic class to ask for. Read an answer with `findings.findings_in`.

    Each field is null or `{"value", "quote", "page"}`, and a field of many values is a list of
    those. A value must meet the user's types and constraints, save that its parts may be null.
    In a schema too wide for so many nulls, a single value is asked for as a list of one or none.
    The class is made on the spot, so send findings between agents, and never its instances.
    With `compact`, the JSON Schema of a large one says once what it would repeat.
    """
    return _answer_model(json.dumps(schema["fields"], sort_keys=True), schema["about"], compact)


def violations(schema: Schema, values: Mapping[str, Any]) -> list[str]:
    """What merged values break, such as a list's `minItems`, which no one chunk could show."""
    return [
        f"{field['name']}: {fault}"
        for field in schema["fields"]
        if (value := values.get(field["name"])) is not None
        for fault in _faults(_validator(field["schema"]), value)
    ]


@lru_cache(maxsize=32)
def _answer_model(fields: str, doc: str, compact: bool) -> type[BaseModel]:
    definitions: dict[str, Any] = {}
    listed = json.loads(fields)
    parts = json.dumps([_nullable_parts(field["schema"], shown=True) for field in listed])
    unions, singles = parts.count('"anyOf": ['), sum(not field["many"] for field in listed)
    as_lists = unions <= _MOST_UNIONS < unions + singles
    for index, field in enumerate(listed):
        spec = field["schema"]
        item = spec.get("items") if field["many"] else spec
        cited: Any = _cited(f"Value{index}", item if isinstance(item, dict) else {})
        if many := field["many"] or as_lists:
            limit = Field(max_length=spec.get("maxItems") if field["many"] else None)
            kind: Any = Annotated[list[cited], limit, BeforeValidator(_stated_items)]
        else:
            kind = Annotated[cited | None, BeforeValidator(_stated)]
        absent = "Empty" if field["many"] else "One item, or none" if many else "Null"
        about = f"{field['description']} ({absent} if the text does not state it.)".strip()
        # An alias lets a field have any name: `Due date`, `schema`, `_id`.
        options: Any = Field([] if many else None, alias=field["name"], description=about)
        definitions[f"field_{index}"] = kind, options
    config = ConfigDict(extra="forbid", serialize_by_alias=True, json_schema_extra=_ask_for_all)
    model = pydantic.create_model("Answer", __config__=config, __doc__=doc or None, **definitions)
    if compact and len(json.dumps(model.model_json_schema())) > _LARGE_BYTES:
        return with_json_schema(model, _compact_form(listed, doc, as_lists))
    return model


def _compact_form(fields: list[Schema], doc: str, as_lists: bool) -> Schema:
    """The same shape, with what holds for every field said once, at the top."""
    properties = {}
    for field in fields:
        spec = field["schema"].get("items") if field["many"] else field["schema"]
        value = _nullable_parts(spec if isinstance(spec, dict) else {}, shown=True)
        form = _closed({"value": value, "quote": {"type": "string"}, "page": {"type": "integer"}})
        form = {"type": "array", "items": form} if field["many"] or as_lists else _or_null(form)
        if field["many"] and "maxItems" in field["schema"]:
            form["maxItems"] = field["schema"]["maxItems"]
        single = " (At most one.)" if as_lists and not field["many"] else ""
        about = f"{field['description']}{single}".strip()
        properties[field["name"]] = form | ({"description": about} if about else {})
    rules = (
        f"A field that the text does not state is null, or empty. A quote: {_QUOTE} A page: {_PAGE}"
    )
    return _closed(properties) | {"title": "Answer", "description": f"{doc} {rules}".strip()}


def _closed(properties: Schema) -> Schema:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def _cited(name: str, spec: Schema) -> type[BaseModel]:
    check = AfterValidator(partial(_checked, _validator(spec)))
    return pydantic.create_model(
        name,
        __config__=ConfigDict(json_schema_extra=_ask_for_all),
        value=(Annotated[Any, check, WithJsonSchema(_nullable_parts(spec, shown=True))], ...),
        quote=(str, Field(min_length=1, description=_QUOTE)),
        page=(int, Field(description=_PAGE)),
    )


def _ask_for_all(schema: Schema) -> None:
    """A model is told to give every key, though one that it leaves out is taken as null."""
    schema["required"] = list(schema["properties"])
    for spec in schema["properties"].values():
        spec.pop("default", None)
        spec.pop("title", None)


def _stated(cited: Any) -> Any:
    """Models also say "not stated" with an empty value inside the citation."""
    empty = isinstance(cited, dict) and cited.get("value", 0) in (None, "")
    return None if empty else cited


def _stated_items(items: Any) -> Any:
    items = [items] if isinstance(items, dict) else items
    if isinstance(items, list):
        return [item for item in items if _stated(item) is not None]
    return [] if items is None else items


def _nullable_parts(spec: Schema, *, shown: bool) -> Schema:
    """Let every property be null. The `shown` form also gives each part a type, as APIs demand."""
    out = dict(spec)
    order = out.pop("propertyOrdering", None)
    out.pop("judgement", None)
    if shown and not _SHAPES & out.keys():
        out["type"] = "string"
    if shown and out.get("type") == "array" and "prefixItems" not in out:
        out.setdefault("items", {})
    if isinstance(out.get("items"), dict):
        out["items"] = _nullable_parts(out["items"], shown=shown)
    for key in out.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
        out[key] = [_nullable_parts(option, shown=shown) for option in out[key]]
    if "oneOf" in out and "anyOf" not in out:  # with nothing required, several may fit
        out["anyOf"] = out.pop("oneOf")
    if order is not None:
        parts = {name: _nullable_parts(out["properties"][name], shown=shown) for name in order}
        out["properties"] = {name: _or_null(part) for name, part in parts.items()}
        if shown:
            out.update(type="object", required=order, additionalProperties=False)
    return out


def _or_null(spec: Schema) -> Schema:
    null = {"type": "null"}
    return spec if null in spec.get("anyOf", ()) else {"anyOf": [spec, null]}


def _multiple_of(_: Any, step: float, value: Any, spec: Any) -> Iterator[Exception]:
    # In binary fractions, 19.99 is no multiple of 0.01.
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def _parses(adapter: pydantic.TypeAdapter[Any], value: object) -> bool:
    if isinstance(value, str):
        adapter.validate_strings(value, strict=True)
    return True


@lru_cache(maxsize=1)
def _formats() -> jsonschema.FormatChecker:
    """jsonschema passes most formats unchecked unless further packages are installed."""
    checker = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6"])
    kinds = {"date-time": datetime.datetime, "time": datetime.time, "duration": datetime.timedelta}
    for name, kind in {**kinds, "uri": pydantic.AnyUrl, "uuid": uuid.UUID}.items():
        checker.checks(name, pydantic.ValidationError)(partial(_parses, pydantic.TypeAdapter(kind)))
    return checker


_Validator = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
    jsonschema.Draft202012Validator, {"multipleOf": _multiple_of}
)


def _validator(spec: Schema) -> Any:
    return _compiled(json.dumps(spec))


@lru_cache(maxsize=1024)
def _compiled(spec: str) -> Any:
    return _Validator(_nullable_parts(json.loads(spec), shown=False), format_checker=_formats())


def _faults(validator: Any, value: Any) -> Iterator[str]:
    for error in validator.iter_errors(value):
        # Of "a value or null", say what is wrong with the value.
        while error.context:
            error = error.context[0]
        where = ".".join(map(str, error.absolute_path))
        yield f"{where}: {error.message}" if where else error.message


def _checked(validator: Any, value: Any) -> Any:
    json.dumps(value, allow_nan=False)  # NaN passes every bound
    if faults := list(_faults(validator, value)):
        raise ValueError("; ".join(faults[:5]))
    return value
