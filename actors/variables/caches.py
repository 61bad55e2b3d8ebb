"""Functions under `functools.cache`, which keep state that no name leads to."""

import gc
from collections.abc import Callable
from functools import cache, lru_cache
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

CACHED: Any = type(cache(len))


def per_class(function: F) -> F:
    """`lru_cache` for a function of a class, which type checkers do not take for hashable."""
    return cast(F, lru_cache(maxsize=1024)(function))


def is_getter(function: Any) -> bool:
    """One without parameters, such as `get_config()`, is a global by another name."""
    if type(function) is not CACHED or type(function.__wrapped__) is not FunctionType:
        return False
    code = function.__wrapped__.__code__
    is_open = code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    return not (code.co_argcount or code.co_kwonlyargcount or is_open)


def is_filled(function: Any) -> bool:
    return bool(function.cache_info().currsize)


def arguments_in(function: Any) -> list[Any]:
    """Those for which it has an answer."""
    tables = [it for it in gc.get_referents(function) if type(it) is dict]
    return [key for table in tables if table is not vars(function) for key in table]


class FilledGetter:
    """Pickled, it becomes a getter that gives this result."""

    def __init__(self, result: object) -> None:
        self._result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return _getter_of, (self._result,)


def _getter_of(result: object) -> Callable[[], object]:
    (getter := cache(lambda: result))()
    return getter
