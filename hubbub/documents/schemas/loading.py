"""What to take from each document, loaded from the user's `--schema` into plain JSON data.

That is `{"about", "fields": [{"name", "description", "many", "schema"}], "unchecked": [...]}`.
`schema` is the JSON Schema of the field's value, with references written out; for a field that
has `many` values it is an array's. `unchecked` names a pydantic class's own validator functions,
which cannot travel as data and are never run. `passed_over` lists what else could not be used.

A schema with `classes` has one of these for each class. Its own fields are `class`, and then all
of theirs.
"""

import os
import re
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jsonschema
from pydantic import BaseModel

from hubbub.documents.schemas.expansion import Expansion
from hubbub.documents.schemas.shorthand import TYPES, as_json_schema
from hubbub.errors import BadInput
from hubbub.files import read_data, read_text

__all__ = ["CLASS", "Schema", "SchemaSource", "for_class", "load_classes", "load_schema"]

Schema = dict[str, Any]
SchemaSource = type[BaseModel] | str | os.PathLike[str] | Schema

CLASS = "class"
_MAX_FIELDS = 200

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


def load_schema(source: SchemaSource | None = None) -> Schema:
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


def load_classes(sources: Mapping[str, SchemaSource | None]) -> Schema:
    """A schema that sorts documents into classes. A class without a source has no fields."""
    if not isinstance(sources, Mapping) or not all(isinstance(n, str) and n for n in sources):
        raise BadInput("The classes are not names with schemas.", 'Pass {"invoice": schema, ...}.')
    if not 1 <= len(sources) <= _MAX_FIELDS:
        raise BadInput(f"There are {len(sources)} classes.", f"Give 1 to {_MAX_FIELDS}.")
    bare: Schema = {"about": "", "fields": [], "unchecked": [], "passed_over": []}
    classes = {name: bare if it is None else load_schema(it) for name, it in sources.items()}
    fields: dict[str, Schema] = {}
    meanings = []
    for name, schema in classes.items():
        names = [field["name"] for field in schema["fields"]]
        if CLASS in names:
            raise BadInput(f"The class {name!r} has a field named {CLASS!r}.", "Rename the field.")
        fields |= {f["name"]: f for f in schema["fields"] if f["name"] not in fields}
        meaning = schema["about"] or (names and f"It states {', '.join(names[:12])}.")
        meanings.append(f"{name}: {meaning}" if meaning else name)
    about = "\n".join(["The kind of document, if it is one of these:", *meanings])
    spec = {"type": "string", "enum": list(classes)}
    own = {"name": CLASS, "description": about, "many": False, "schema": spec}
    return {
        "about": "",
        "fields": [own, *fields.values()],
        "classes": {n: {"about": s["about"], "fields": s["fields"]} for n, s in classes.items()},
    } | {
        key: sorted({note for schema in classes.values() for note in schema[key]})
        for key in ("unchecked", "passed_over")
    }


def for_class(schema: Schema, name: str | None) -> Schema:
    """The fields of a document of one class, or of none. Without classes, that is all of them."""
    if "classes" not in schema:
        return schema
    own = schema["classes"].get(name, {"about": "", "fields": []})
    return {"about": own["about"], "fields": [schema["fields"][0], *own["fields"]]}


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
    expansion = Expansion(root)
    schema = _one_record(expansion.whole())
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
    notes = {"passed_over": sorted(expansion.passed_over)}
    return {"about": schema.get("description", ""), "fields": fields} | notes


def _one_record(schema: Schema) -> Schema:
    """A choice of records asks for the fields of them all, since any field may be null."""
    properties = dict(schema.get("properties") or {})
    for key in ("anyOf", "oneOf", "allOf"):
        for option in schema.get(key, ()):
            if isinstance(option, dict):
                for name, spec in _one_record(option).get("properties", {}).items():
                    known = properties.setdefault(name, spec)
                    if (
                        known != spec
                        and key != "allOf"
                        and name not in schema.get("properties", ())
                    ):
                        about = {k: v for k, v in known.items() if k == "description"}
                        properties[name] = about | {"anyOf": [*known.get("anyOf", [known]), spec]}
    return schema | {"properties": properties} if properties else schema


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
