"""Checks of a team's options, and of the values that pass between its members."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from inspect import isawaitable
from typing import Any, TypeVar

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from hubbub import BadInput, HubbubError
from hubbub.extending import complaints, describe, is_failure, to_text

T = TypeVar("T")


class TaskFailed(HubbubError):
    """A team has no answer to a task. Whoever asked gets the message as an `error`."""

    code = "task_failed"


def count(value: int, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise BadInput(f"{name} cannot be {value!r}.", f"Give a whole number, {least} or more.")
    return value


def adapter_of(schema: Any) -> TypeAdapter[Any]:
    try:
        try:
            return _adapter(schema, repr(schema))
        except TypeError:  # Not hashable.
            return TypeAdapter(schema)
    except (PydanticUserError, TypeError, NameError, SyntaxError):
        raise BadInput(
            f"{schema!r:.80} cannot be a schema.",
            "Pass a pydantic model, a dataclass, or a type such as int or list[str].",
        ) from None


@lru_cache(maxsize=1024)
def _adapter(schema: Any, spelling: str) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def conform(value: Any, schema: Any, what: str) -> Any:
    """The value as an instance of `schema`, which None leaves open."""
    if schema is None:
        return value
    try:
        return adapter_of(schema).validate_python(value)
    except ValidationError as error:
        given = "" if error.errors()[0]["loc"] else f" (it is of type {type(value).__name__})"
        raise TaskFailed(f"Invalid {what}: {complaints(error)}{given}") from None
    except Exception as error:  # A user's validator may raise anything.
        raise TaskFailed(f"Invalid {what}: {explain(error)}") from None


def explain(error: BaseException) -> str:
    return error.message if isinstance(error, TaskFailed) else str(describe(error, trace=False))


def as_prompt(value: object) -> str:
    return value if isinstance(value, str) and value.strip() else to_text(value)


async def called(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    result = function(*arguments, **keywords)
    return await result if isawaitable(result) else result


async def caught(work: Awaitable[T]) -> T | BaseException:
    """One task's failure is returned, so that the tasks beside it go on."""
    try:
        return await work
    except BaseException as error:
        if not is_failure(error):
            raise
        return error
