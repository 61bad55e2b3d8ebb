"""Tools: typed functions that reach the world outside a run."""

import asyncio
import contextvars
import inspect
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar, get_args, get_type_hints, overload

from pydantic import BaseModel, ValidationError

from hubbub.actors.signatures import complaints, model_of, values_of
from hubbub.errors import BadInput, ToolError
from hubbub.models.protocol import ToolSpec

Effect = Literal["read", "write", "destructive"]
F = TypeVar("F", bound=Callable[..., Any])

KEY = "idempotency_key"


@dataclass(frozen=True)
class _Marks:
    effect: Effect
    timeout_s: float
    max_result_bytes: int
    lookup: Callable[..., Any] | None
    hints: dict[str, Any] | None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    effect: Effect = "read",
    timeout_s: float = 60,
    max_result_bytes: int = 100_000,
    lookup: Callable[..., Any] | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    effect: Effect = "read",
    timeout_s: float = 60,
    max_result_bytes: int = 100_000,
    lookup: Callable[..., Any] | None = None,
) -> F | Callable[[F], F]:
    """Mark a typed function as a tool, for `turn.call` and for an agent's `tools`.

    A `read` tool may be called again. A `write` or `destructive` one whose outcome is unknown,
    after a crash or a time-out, is called again only if it declares `idempotency_key`, or if
    `lookup` returns None. `lookup` takes the same arguments, and returns the tool's result if the
    effect did happen.
    """
    if effect not in get_args(Effect):
        raise BadInput(f"A tool's effect cannot be {effect!r}.", "Use read, write or destructive.")
    if not timeout_s > 0 or not max_result_bytes > 0:
        raise BadInput("A tool's limits must be above 0.", "Raise timeout_s or max_result_bytes.")

    def mark(function: F) -> F:
        if "self" in inspect.signature(function).parameters:
            raise BadInput(
                f"The tool {function.__name__} is a method.",
                "Make it a plain function: a tool gets its arguments, never the agent.",
            )
        # A function that is pickled by value loses the names that its annotations need.
        hints = None
        with suppress(NameError):
            hints = get_type_hints(function, include_extras=True)
        marks = _Marks(effect, timeout_s, max_result_bytes, lookup, hints)
        function.__dict__["_hubbub_tool"] = marks
        return function

    return mark if function is None else mark(function)


class Tool:
    """A marked function, as the runtime uses it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        marks = getattr(function, "_hubbub_tool", None)
        if not isinstance(marks, _Marks):
            name = getattr(function, "__name__", function)
            raise BadInput(f"{name!r} is not a tool.", "Pass a function that is marked with @tool.")
        self.function, self.marks = function, marks
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", function.__name__)[:64]
        self.takes_key = KEY in inspect.signature(function).parameters
        self._model = model_of(function, skip=KEY, hints=marks.hints)

    @cached_property
    def spec(self) -> ToolSpec:
        description = inspect.getdoc(self.function) or self.name
        return ToolSpec(self.name, description, self._model.model_json_schema())

    @cached_property
    def result_classes(self) -> list[type]:
        """The classes that its return annotation names, at any depth."""
        found: list[type] = []
        hints = [(self.marks.hints or {}).get("return")]
        while hints:
            hint = hints.pop()
            hints += get_args(hint)
            if isinstance(hint, type) and hint not in found:
                if issubclass(hint, BaseModel):
                    hints += [field.annotation for field in hint.model_fields.values()]
                elif is_dataclass(hint):
                    hints += [field.type for field in fields(hint)]
                elif not issubclass(hint, Enum):
                    continue
                found.append(hint)
        return found

    def validate(self, arguments: dict[str, Any]) -> BaseModel:
        try:
            return self._model.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}: {complaints(error)}") from None

    async def run(self, arguments: BaseModel, key: str, *, lookup: bool = False) -> Any:
        function = self.marks.lookup if lookup and self.marks.lookup else self.function
        values = values_of(arguments.model_copy(deep=True))
        if KEY in inspect.signature(function).parameters:
            values[KEY] = key
        if inspect.iscoroutinefunction(function):
            return await function(**values)
        result = await _in_thread(lambda: function(**values))
        return await result if inspect.isawaitable(result) else result


tool_of: Callable[[Callable[..., Any]], Tool] = lru_cache(maxsize=4096)(Tool)


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Not an executor: a tool that hangs must hold up neither other tools nor the exit."""
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result((work(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    result, error = await asyncio.wrap_future(future)
    if error is not None:
        raise error
    return result
