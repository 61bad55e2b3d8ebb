"""Whether a decision is of the type that the arbiter accepts."""

import sys
import typing
from collections.abc import Callable
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

from hubbub.errors import HubbubError


class DecisionType:
    """Pydantic judges, in strict mode: the arbiter gets the decision as it was sent, so nothing
    may need converting. Episodes of format 1 were not `strict`, and looked at the outline alone."""

    def __init__(self, accepts: Any, *, strict: bool = True) -> None:
        self._accepts = accepts
        self._validator = None
        if strict and (not isinstance(accepts, type) or typing_extensions.is_typeddict(accepts)):
            self._validator = _validator_for(accepts)

    def check(self, value: object, sent_as: type) -> None:
        """`value` is the decision as it arrives. Raises `TypeError` if it does not fit."""
        wanted = self._accepts.__name__ if isinstance(self._accepts, type) else "another"
        message = f"The decision is of type {sent_as.__name__}, and the arbiter accepts {wanted}."
        if self._validator is None:
            if not _fits_outline(value, self._accepts):
                raise TypeError(message)
            return
        try:
            self._validator.validate_python([value], strict=True)
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            where = ".".join(map(str, first["loc"][1:]))
            if not where and first["type"].endswith(("_type", "instance_of")):
                raise TypeError(message) from None
            why = f"{where}: {first['msg']}" if where else first["msg"]
            raise TypeError(f"The arbiter does not accept the decision. {why}.") from None


def _validator_for(accepts: Any) -> SchemaValidator:
    try:
        hint = reduce(or_, accepts) if isinstance(accepts, tuple) else accepts
        # Inside a list, a class with a configuration of its own can take this one too.
        config = ConfigDict(arbitrary_types_allowed=True)
        adapter: TypeAdapter[Any] = TypeAdapter(list[_readable(hint, ())], config=config)  # type: ignore[misc, arg-type]
        adapter.validate_python([])
        return SchemaValidator(_as_sent(adapter.core_schema))
    except Exception as error:
        raise HubbubError(
            f"The arbiter's `accepts` cannot be {accepts!r:.80}: {str(error).splitlines()[0]}",
            "Give a type, such as int, a pydantic model or a dataclass.",
            "arbiter_error",
        ) from None


def _readable(hint: Any, within: tuple[Any, ...]) -> Any:
    """Before Python 3.12, pydantic takes only the `TypedDict` of typing_extensions."""
    if sys.version_info >= (3, 12):
        return hint
    if typing.is_typeddict(hint):
        if hint in within:
            return dict
        fields = {
            name: _readable(it, (*within, hint))
            for name, it in get_type_hints(hint, include_extras=True).items()
        }
        for name in hint.__optional_keys__:
            if get_origin(fields[name]) not in (typing.Required, typing.NotRequired):
                fields[name] = typing.NotRequired[fields[name]]
        return typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
    origin, arguments = get_origin(hint), get_args(hint)
    changed = tuple(_readable(it, within) for it in arguments) if origin is not Literal else ()
    if all(new is old for new, old in zip(changed, arguments, strict=False)):
        return hint
    return (Union if origin is UnionType else origin)[changed if changed[1:] else changed[0]]


def _as_sent(schema: Any) -> Any:
    """A plain tuple arrives as a list. A dict is no model, and True is not the literal 1."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_as_sent, schema))
    if not isinstance(schema, dict):
        return schema
    if (kind := schema.get("type")) in ("model", "dataclass"):
        return core_schema.is_instance_schema(schema["cls"], ref=schema.get("ref"))
    schema = {key: _as_sent(it) for key, it in schema.items()}
    if kind == "tuple":
        ref = schema.pop("ref", None)
        return core_schema.no_info_before_validator_function(_to_tuple, schema, ref=ref)
    if kind == "literal":
        ref = schema.pop("ref", None)
        return core_schema.no_info_wrap_validator_function(_of_same_type, schema, ref=ref)
    return schema


def _of_same_type(value: object, validate: Callable[[object], object]) -> object:
    if type(choice := validate(value)) is not type(value):
        raise ValueError(f"it should be {choice!r}")
    return value


def _to_tuple(value: object) -> object:
    return tuple(value) if type(value) is list else value


def _fits_outline(value: object, accepts: Any) -> bool:
    origin, arguments = get_origin(accepts), get_args(accepts)
    if accepts is Any:
        return True
    if isinstance(accepts, tuple):
        return any(_fits_outline(value, option) for option in accepts)
    if origin is Union or origin is UnionType:
        return _fits_outline(value, arguments)
    if origin is Annotated:
        return _fits_outline(value, arguments[0])
    if origin is Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if origin is list and isinstance(value, list):
        return all(_fits_outline(item, arguments[0]) for item in value)
    if origin is dict and isinstance(value, dict):
        return all(_fits_outline(item, arguments[1]) for item in value.values())
    if accepts is int or accepts is float:
        return isinstance(value, int | accepts) and not isinstance(value, bool)
    cls = origin or accepts
    return isinstance(value, list if cls is tuple else cls)
