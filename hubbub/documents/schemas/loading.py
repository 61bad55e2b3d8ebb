"""What to take from each document, loaded from the user's `--schema` into plain JSON data.

That is `{"about", "fields": [{"name", "description", "many", "schema"}], "unchecked": [...]}`.
`schema` is the JSON Schema of the field's value, with references written out; for a field that
has `many` values it is an array's. `unchecked` names a pydantic class's own validator functions,
which cannot travel as data and are never run.
"""

import os
import re
import sys
import types
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jsonschema
from pydantic import BaseModel

from hubbub.documents.schemas.shorthand import TYPES, as_json_schema, named_type, short
from hubbub.errors import BadInput
from hubbub.files import read_data, read_text

__all__ = ["Schema", "load_schema"]

Schema = dict[str, Any]

_MAX_FIELDS = 200
_MAX_PARTS = 5_000
_MAX_DEPTH = 20
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties", "not", "if", "then", "else", "contains")
# A default would pass for something that the document states.
_DROPPED = ("$defs", "definitions", "$schema", "$id", "default", "discriminator", "title")

_DEFAULT = {
    "title": "The document's title.",
    "author": "The person or organization that wrote it.",
    "structure": ["Its main sections, in order, each by its heading."],
    "key_figures": [
        {
            "label": "What the figure measures, with its period or scope.",
            "figure": "The figure as written, with its unit or currency.",
        }
    ],
    "findings": ["Its main findings or conclusions, a sentence each."],
    "risks": ["The risks that it names, a sentence each."],
    "opportunities": ["The opportunities that it names, a sentence each."],
    "recommended_actions": ["The actions that it recommends, a sentence each."],
}


def load_schema(source: type[BaseModel] | str | os.PathLike[str] | Schema | None = None) -> Schema:
    """Describe the fields that `source` asks for; with None, those of the default result.

    `source` is a pydantic class, `file.py[:Class]` (which is run), a JSON, YAML or TOML file, or
    such a file's data. That data is a JSON Schema, or short lines of `field: description`, where
    `field: [description]` asks for a list and `field: {type: number, ...}` for a type.
    Anything unusable is `BadInput`.
    """
    label = "The schema"
    found: Any = _DEFAULT if source is None else source
    if isinstance(source, str | os.PathLike):
        label = os.fspath(source)
        python = re.fullmatch(r"(.+\.py)(?::([\w.]+))?", label, re.IGNORECASE)
        found = _python_class(python[1], python[2]) if python else read_data(source)
    try:
        if isinstance(found, type) and issubclass(found, BaseModel):
            return _described(_schema_of(found)) | {"unchecked": _validators(found)}
        return _described(as_json_schema(found)) | {"unchecked": []}
    except BadInput as fault:
        raise BadInput(f"{label} {fault.message}", fault.fix) from None


def _python_class(path: str, name: str | None) -> type[BaseModel]:
    text, folder = read_text(path), str(Path(path).expanduser().resolve().parent)
    module = types.ModuleType("_hubbub_user_schema")
    module.__file__ = path
    sys.modules[module.__name__] = module  # pydantic looks here for names in quoted annotations
    sys.path.insert(0, folder)
    try:
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))  # noqa: S102
    except (Exception, SystemExit) as error:
        raise BadInput(f"{path} raised {type(error).__name__}: {error}.", "Correct it.") from None
    finally:
        sys.path.remove(folder)
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, BaseModel) and value is not BaseModel
    }
    own = {key: value for key, value in classes.items() if value.__module__ == module.__name__}
    if name is None:
        # The class that is meant is the one that no other holds or extends.
        used = {base.__name__ for value in own.values() for base in value.__mro__[1:]}
        used.update(part for value in own.values() for part in _parts(value) - {value.__name__})
        if len(tops := {value for value in own.values() if value.__name__ not in used}) == 1:
            return tops.pop()
    elif name in classes:
        return classes[name]
    if not own:
        raise BadInput(f"{path} defines no pydantic class.", "Subclass pydantic.BaseModel in it.")
    fault = f"has no pydantic class {name}" if name else "defines several pydantic classes"
    raise BadInput(f"{path} {fault}.", f"Write {path}:CLASS with one of: {', '.join(own)}.")


def _parts(model: type[BaseModel]) -> set[str]:
    try:
        return set(_schema_of(model).get("$defs", ()))
    except BadInput:
        return set()


def _schema_of(model: type[BaseModel]) -> Schema:
    try:
        return model.model_json_schema(by_alias=False)
    except Exception as error:
        fault = f"has a type that JSON cannot hold: {str(error).splitlines()[0]}."
        raise BadInput(fault, "Use text, numbers, dates, lists and other models.") from None


def _validators(model: type[BaseModel]) -> list[str]:
    names, stack = set[str](), list[Any]([model.__pydantic_core_schema__])
    while stack:
        part = stack.pop()
        if isinstance(part, dict):
            function = part.get("function")
            if callable(function) and not str(function.__module__).startswith("pydantic"):
                names.add(getattr(function, "__name__", ""))
            stack.extend(v for k, v in part.items() if k not in ("metadata", "serialization"))
        elif isinstance(part, list | tuple):
            stack.extend(part)
    return sorted(filter(None, names))


def _described(root: Schema) -> Schema:
    schema = _Expansion(root).of(root, ())
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        where = ".".join(str(step) for step in error.path if step != "properties")
        fix = f"Use {', '.join(TYPES)} or date." if where.endswith("type") else "Correct it."
        raise BadInput(f"is not valid at {where}: {error.message}.", fix) from None
    properties = {"items": schema} if schema.get("type") == "array" else schema.get("properties")
    if not properties or len(properties) > _MAX_FIELDS:
        raise BadInput(f"has {len(properties or ())} fields.", f"Give it 1 to {_MAX_FIELDS}.")
    fields = []
    for name, spec in properties.items():
        spec = _without_null(spec)
        description = spec.pop("description", "")
        many = spec.get("type") == "array" and "prefixItems" not in spec
        fields.append({"name": name, "description": description, "many": many, "schema": spec})
    return {"about": schema.get("description", ""), "fields": fields}


def _without_null(spec: Schema) -> Schema:
    """Any field may be null as a whole, so its value need not be."""
    spec = dict(spec)
    if isinstance(spec.get("type"), list):
        kinds = [kind for kind in spec["type"] if kind != "null"]
        spec["type"] = kinds[0] if len(kinds) == 1 else kinds
    for key in ("anyOf", "oneOf"):
        if options := [option for option in spec.pop(key, ()) if option.get("type") != "null"]:
            spec = {**options[0], **spec} if len(options) == 1 else {**spec, key: options}
    return spec


def _titled(name: str, spec: Any) -> Any:
    """A title that says more than the field's name stands in for a description."""
    title = spec.get("title") if isinstance(spec, dict) else None
    if isinstance(title, str) and title.casefold() != name.replace("_", " ").strip().casefold():
        return {"description": title} | spec
    return spec


class _Expansion:
    """Writes out references, and the older drafts' spellings, as one self-contained schema."""

    def __init__(self, root: Schema) -> None:
        self.root, self.parts = root, 0

    def of(self, spec: Any, trail: tuple[str, ...]) -> Schema:
        self.parts += 1
        if self.parts > _MAX_PARTS or len(trail) > _MAX_DEPTH:
            limits = f"{_MAX_PARTS:,} parts or {_MAX_DEPTH} levels"
            raise BadInput(f"has more than {limits}.", "Ask for less at a time.")
        if spec is True or spec is None or isinstance(spec, str):
            spec = {} if spec is True else short("", spec)
        if not isinstance(spec, dict):
            raise BadInput(f"has {spec!r} in place of a field's schema.", 'Write {"type": ...}.')
        out = {key: value for key, value in spec.items() if key not in _DROPPED}
        below = (*trail, "")
        if isinstance(kind := out.get("type"), str) and (named := named_type(kind.lower())):
            out = named | out | {"type": named["type"]}
        if isinstance(out.get("required"), bool):
            del out["required"]
        if isinstance(out.get("items"), list):
            out["prefixItems"] = out.pop("items")
        for loose, strict in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(out.get(strict), bool) and out.pop(strict) and loose in out:
                out[strict] = out.pop(loose)
        for key, value in out.items():
            if key in _NAMED and isinstance(value, dict):
                out[key] = {name: self.of(_titled(name, it), below) for name, it in value.items()}
            elif key in _LISTED and isinstance(value, list):
                out[key] = [self.of(part, below) for part in value]
            elif key in _SINGLE and not isinstance(value, bool):
                out[key] = self.of(value, below)
        bases = [self.target(str(out.pop("$ref")), trail)] if "$ref" in out else []
        parts = out.get("allOf")
        if isinstance(parts, list) and (len(parts) == 1 or all("properties" in p for p in parts)):
            bases += out.pop("allOf")
        for base in reversed(bases):
            properties = {**base.get("properties", {}), **out.get("properties", {})}
            out = {**base, **out, **({"properties": properties} if properties else {})}
        if isinstance(out.get("properties"), dict):
            out.pop("required", None)  # What a document does not state is null.
            out["propertyOrdering"] = list(out["properties"])  # survives a sorting of keys
        return out

    def target(self, reference: str, trail: tuple[str, ...]) -> Schema:
        if reference in trail:
            raise BadInput(f"holds itself, at {reference}.", "Use a flat list in its place.")
        if not reference.startswith("#"):
            raise BadInput(f"refers to {reference}.", "Copy that into its $defs; none is fetched.")
        spec: Any = self.root
        for step in unquote(reference).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            try:
                spec = spec[int(step) if isinstance(spec, list) else step]
            except (LookupError, TypeError, ValueError):
                raise BadInput(f"refers to {reference}, which it lacks.", "Define it.") from None
        return self.of(spec, (*trail, reference))
