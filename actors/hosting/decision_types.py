"""Whether a decision is of the type that the arbiter accepts."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin


def is_accepted(value: object, accepts: Any) -> bool:
    origin, arguments = get_origin(accepts), get_args(accepts)
    if accepts is Any:
        return True
    if isinstance(accepts, tuple):
        return any(is_accepted(value, option) for option in accepts)
    if origin is Union or origin is UnionType:
        return is_accepted(value, arguments)
    if origin is Annotated:
        return is_accepted(value, arguments[0])
    if origin is Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if origin is list and isinstance(value, list):
        return all(is_accepted(item, arguments[0]) for item in value)
    if origin is dict and isinstance(value, dict):
        return all(is_accepted(item, arguments[1]) for item in value.values())
    if accepts is int or accepts is float:
        return isinstance(value, int | accepts) and not isinstance(value, bool)
    cls = origin or accepts
    return isinstance(value, list if cls is tuple else cls)
