"""A scenario's parameters, as people type them and as a run's folder keeps them."""

import ast
import copy
import csv
import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from difflib import get_close_matches
from enum import Enum
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, to_json

from hubbub.actors.signatures import model_of, values_of
from hubbub.errors import BadInput
from hubbub.runtime.loading.code import Function, user_error

_LISTS = {list, tuple, set, frozenset, Sequence, Set}
# A URL's user and password, and the values of its query.
_SECRET = re.compile(r"(?<=://)[^/\s'\"]*@|(?<=[?&])([\w.-]+=)[^&\s'\"]*")
_WORDS = {bool: "true | false", str: "text", Any: ""}


class Parameters:
    def __init__(self, function: Function) -> None:
        self._scenario = function.__name__
        self.model: type[BaseModel] = model_of(function, skip="rng")
        self._fields = {str(field.alias): field for field in self.model.model_fields.values()}

    def check(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """Every parameter as JSON data, but for defaults that are not data, such as infinity."""
        if params is not None and not isinstance(params, Mapping):
            raise BadInput("The parameters are not a mapping.", "Give names with their values.")
        given = params or {}
        values = self._set({name: self._read(name, value) for name, value in given.items()})
        valid = self._validate(values, given)
        self._refuse_flags_for_numbers(values, given)
        data = {}
        for key, field in self.model.model_fields.items():
            name = str(field.alias)
            try:
                data[name] = _as_data(valid, key)
            except (ValueError, TypeError, RecursionError):
                if name in values:
                    raise BadInput(
                        f"The parameter {name!r} of {self._scenario} cannot be kept as JSON.",
                        "Pass a name or a finite number, and build the object in the scenario. "
                        "Read a secret from the environment.",
                        "bad_parameter",
                    ) from None
        try:
            self.model.model_validate(copy.deepcopy(self._set(data)))
        except ValidationError as error:  # A default need not be of its parameter's type.
            for name in {str(item["loc"][0]) for item in error.errors()} - values.keys():
                data.pop(name, None)
        return data

    def arguments(self, data: dict[str, Any]) -> dict[str, Any]:
        """What the function is called with, from what `check` gave."""
        for name in data:
            self._read(name, None)
        return values_of(self._validate(copy.deepcopy(self._set(data)), data))

    def describe(self) -> dict[str, dict[str, Any]]:
        described = {}
        for name, field in self._fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = to_json(default, fallback=repr, inf_nan_mode="strings")
            described[name] = {
                "type": _in_words(field.annotation),
                "required": field.is_required(),
                "default": json.loads(shown),
                "description": field.description or "",
            }
        return described

    def _read(self, name: object, value: object) -> object:
        if name in self._fields:
            hint = self._fields[str(name)].annotation
            return _from_text(value, hint) if isinstance(value, str) else value
        fix = f"It has: {', '.join(self._fields)}." if self._fields else "It has none."
        if name in ("seed", "ticks", "model"):
            fix = f"That is a setting of the run: pass --{name}, or {name}= in Python."
        elif near := get_close_matches(str(name).lower(), self._fields, n=1):
            fix = f"Did you mean {near[0]!r}?"
        raise BadInput(f"{self._scenario} has no parameter {name!r:.80}.", fix, "unknown_parameter")

    def _set(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Without the Nones that are defaults, and so need not be of their parameters' types."""
        fields = self._fields
        return {k: v for k, v in values.items() if v is not None or fields[k].default is not None}

    def _validate(self, values: dict[str, Any], given: Mapping[str, Any]) -> BaseModel:
        try:
            return self.model.model_validate(values)
        except ValidationError as error:
            items = error.errors()
        except Exception as error:
            raise user_error(f"Checking the parameters of {self._scenario}", error) from None
        name = str(items[0]["loc"][0])
        if name not in values and not self._fields[name].is_required():
            raise self._wrong(name, self._fields[name].default, _fix(items[0]))
        if name not in values:
            message = f"{self._scenario} needs the parameter {name!r}."
            raise BadInput(message, f"Pass -p {name}=VALUE.", "missing_parameter")
        hint = self._fields[name].annotation
        if len(_options(hint) - {type(None)}) > 1:
            raise self._wrong(name, given[name], f"It takes: {_in_words(hint)}.")
        raise self._wrong(name, given[name], _fix(items[0]))

    def _refuse_flags_for_numbers(self, values: dict[str, Any], given: Mapping[str, Any]) -> None:
        """Pydantic would read true as 1."""
        try:
            self.model.model_validate(values, strict=True)
        except ValidationError as error:
            for item in error.errors():
                if item["type"] in ("int_type", "float_type") and isinstance(item["input"], bool):
                    name = str(item["loc"][0])
                    raise self._wrong(name, given[name], _fix(item)) from None

    def _wrong(self, name: str, value: object, fix: str) -> BadInput:
        shown = _SECRET.sub(lambda m: f"{m[1]}***" if m[1] else "***@", repr(value)[:2000])
        message = f"The parameter {name!r} of {self._scenario} cannot be {shown:.80}."
        return BadInput(message, fix, "bad_parameter")


parameters_of = lru_cache(maxsize=256)(Parameters)


def _as_data(valid: BaseModel, key: str) -> Any:
    value = getattr(valid, key)
    if isinstance(value, SecretStr | SecretBytes):  # It would come back as asterisks.
        raise TypeError
    [data] = valid.model_dump(mode="json", by_alias=True, include={key}, warnings=False).values()
    json.dumps(data, allow_nan=False, ensure_ascii=False).encode()
    return sorted(data, key=repr) if isinstance(value, Set) else data


def _fix(item: ErrorDetails) -> str:
    said = item["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    if item["type"] in ("int_parsing", "int_parsing_size", "int_from_float", "int_type"):
        said = "Give a whole number, such as 1000"
    elif item["type"] in ("float_parsing", "float_type"):
        said = "Give a number, such as 0.5"
    elif item["type"] in ("bool_parsing", "bool_type"):
        said = "Give true or false"
    elif item["type"] == "string_type":
        said = "Give text, in quotes"
    inside = [
        f"item {part + 1}" if isinstance(part, int) else part
        for part in item["loc"][1:]
        if not _is_branch(str(part))
    ]
    return f"At {', '.join(inside)}: " * bool(inside) + said.rstrip(".") + "."


def _is_branch(part: str) -> bool:
    """Pydantic puts its own name for a union's member among the fields of an error's place."""
    plain = part in ("int", "float", "str", "bool")
    return plain or part.startswith("constrained-") or part.endswith("]")


def _members(hint: Any) -> list[Any]:
    """A union's members, without their annotations."""
    origin = get_origin(hint)
    if origin is Annotated:
        return _members(get_args(hint)[0])
    if origin in (Union, UnionType):
        return [found for member in get_args(hint) for found in _members(member)]
    return [hint]


def _options(hint: Any) -> set[Any]:
    """The outermost types that a hint allows."""
    return {get_origin(member) or member for member in _members(hint)}


def _in_words(hint: Any) -> str:
    words: list[str] = []
    for member in _members(hint):
        kind, inner = get_origin(member) or member, get_args(member)
        if kind is Literal:
            words += map(str, inner)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            words += [str(item.value) for item in kind]
        elif kind in _LISTS:
            of = _in_words(inner[0]) if len(set(inner) - {...}) == 1 else ""
            of = f"({of})" if " | " in of else of
            words.append(f"list of {of}" if of else "list")
        elif kind is type(None):
            words.append("null")
        else:
            words.append(_WORDS.get(kind, getattr(kind, "__name__", "")))
    return " | ".join(words)


def _from_text(text: str, hint: Any) -> Any:
    """The first reading of the text that suits the type."""
    options = _options(hint)
    if str in options:
        return text
    data = _literal(text)
    if Any in options:
        return data
    readings = [text, text.strip(), data]
    if options & _LISTS:
        items = _items(text)
        typed = list(map(_literal, items or ()))
        untyped = any(get_args(member)[:1] in ((), (Any,)) for member in _members(hint)
                      if (get_origin(member) or member) in _LISTS)  # fmt: skip
        lists = [] if items is None else [typed] if untyped else [items, typed]
        if isinstance(data, list):  # Only bare numbers may also be text, as in `[1,2]`.
            lists = [data, *lists] if all(type(item) in (int, float) for item in data) else [data]
        readings = [*lists, *readings] if options <= _LISTS | {type(None)} else readings + lists
    if type(None) in options and text.strip().lower() in ("none", "null", ""):
        readings.insert(0 if options & _LISTS else len(readings), None)
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    for reading in readings:
        # What a user's own validator raises is reported when the whole is checked.
        with suppress(Exception):
            adapter.validate_python(reading)
            return reading
    return data if isinstance(data, dict | list) else readings[0]


def _literal(text: str) -> Any:
    """JSON, or what Python would print; anything else is text."""
    readers: list[Callable[[str], Any]] = [json.loads, ast.literal_eval]
    for read in readers if text.lstrip().startswith(("[", "(", "{")) else readers[:1]:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return json.loads(json.dumps(read(text), allow_nan=False))
    return text


def _items(text: str) -> list[str] | None:
    """`a,b`, also as `[a,b]`, which is what a shell leaves of `["a","b"]`. None if no list."""
    text = text.strip()
    if text.startswith("["):
        if not re.fullmatch(r"\[[^][{}]*\]", text):
            return None
        text = text[1:-1]
    try:
        items = next(csv.reader([text.removesuffix(",")], skipinitialspace=True), [])
    except csv.Error:
        return None
    return [item.strip() for item in items]
