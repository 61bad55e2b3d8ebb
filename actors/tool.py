"""Tools: typed functions that reach the world outside a run."""

import asyncio
import contextvars
import dis
import hashlib
import inspect
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cached_property, lru_cache
from typing import Annotated, Any, TypeVar, get_args, get_type_hints, overload

from pydantic import BaseModel, Field, ValidationError

from hubbub.actors.annotations import signature_of
from hubbub.actors.mcp.server import Effect, McpServer
from hubbub.actors.signatures import complaints, model_of, values_of
from hubbub.errors import BadInput, ToolError
from hubbub.models.protocol import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])

KEY = "idempotency_key"

# Writes whose threads have outlasted their time-outs, by idempotency key.
_lingering: dict[str, "Future[tuple[Any, BaseException | None]]"] = {}


@dataclass(frozen=True)
class Marks:
    effect: Effect | None
    timeout_s: float
    max_result_bytes: int
    lookup: Callable[..., Any] | None
    hints: dict[str, Any] | None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    effect: Effect | None = None,
    timeout_s: float = 60,
    max_result_bytes: int = 100_000,
    lookup: Callable[..., Any] | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    effect: Effect | None = None,
    timeout_s: float = 60,
    max_result_bytes: int = 100_000,
    lookup: Callable[..., Any] | None = None,
) -> F | Callable[[F], F]:
    """Mark a typed function as a tool, for `turn.call` and for an agent's `tools`.

    Only a tool with `effect="read"` is ever repeated or rehearsed. One without an effect is treated
    as a `write`. A write says that it has done nothing by raising `ToolError`. After any other
    exception, a crash or a time-out, its outcome is unknown, and it is called again only if it
    declares `idempotency_key`, or if `lookup` returns None. `lookup` takes the same arguments, and
    returns the tool's result if the effect did happen.
    """
    if function is not None and not callable(function):
        raise BadInput(f"@tool was given {function!r}.", 'Write @tool(effect="write").')
    if effect is not None and effect not in get_args(Effect):
        raise BadInput(f"A tool's effect cannot be {effect!r}.", "Use read, write or destructive.")
    if not timeout_s > 0 or not max_result_bytes > 0:
        raise BadInput("A tool's limits must be above 0.", "Raise timeout_s or max_result_bytes.")

    def mark(function: F) -> F:
        if "self" in signature_of(function).parameters:
            raise BadInput(
                f"The tool {function.__name__} is a method.",
                "Make it a plain function: a tool gets its arguments, never the agent.",
            )
        # A function that is pickled by value loses the names that its annotations need.
        hints = None
        with suppress(NameError):
            hints = get_type_hints(function, include_extras=True)
        marks = Marks(effect, timeout_s, max_result_bytes, lookup, hints)
        function.__dict__["_hubbub_tool"] = marks
        return function

    return mark if function is None else mark(function)


def is_tool(function: object) -> bool:
    return hasattr(function, "_hubbub_tool")


@dataclass(frozen=True)
class Delegation:
    agent: Any
    ask: Callable[[Any], dict[str, Any]]


def delegate(
    agent: Any, ask: Callable[[Any], dict[str, Any]], *, name: str, accepts: Any = str
) -> Callable[..., Any]:
    """A tool with which a model hands a task to another agent's `system`, `model` and `tools`.

    `ask(task)` gives that ask's `prompt` and `schema`, and any of `check`, `offline`, `max_tokens`
    and `timeout_s`. It is made within the caller's ask, so it is recorded and under the budget.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,64}", name):
        raise BadInput(f"A tool cannot be named {name!r}.", "Use letters, digits, _ and -.")

    def function(task: Any) -> Any:
        raise ToolError(f"{name} is for a model to call.", "From code, send it a task.")

    function.__annotations__ = {"task": Annotated[accepts, Field(description="What it is to do.")]}
    function.__name__, function.__doc__ = name, agent.description
    function.__dict__["delegation"] = Delegation(agent, ask)
    return tool(function)


class Tool:
    """A marked function, as the runtime uses it.

    Format 1 put `_` for each letter outside ASCII, and with `old_names` its episodes still do.
    """

    def __init__(self, function: Callable[..., Any], old_names: bool = False) -> None:
        marks = getattr(function, "_hubbub_tool", None)
        if not isinstance(marks, Marks):
            name = getattr(function, "__name__", function)
            raise BadInput(f"{name!r} is not a tool.", "Pass a function that is marked with @tool.")
        self.function, self.marks = function, marks
        name = function.__name__
        self.name = _ascii_name(name) if old_names or name.isascii() else name
        self.takes_key = KEY in signature_of(function).parameters
        self._model = model_of(function, skip=KEY, hints=marks.hints)

    @cached_property
    def spec(self) -> ToolSpec:
        description = inspect.getdoc(self.function) or self.name
        if (name := sendable_name(self.name)) != self.name != description:
            description = f"{self.name}: {description}"
        return ToolSpec(name, description, self._model.model_json_schema())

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
                    hints += _field_types(hint)
                elif not issubclass(hint, Enum):
                    continue
                found.append(hint)
        return found

    def validate(self, arguments: dict[str, Any]) -> BaseModel:
        try:
            return self._model.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}: {complaints(error)}") from None

    def has_refused(self, error: BaseException) -> bool:
        """Whether the tool's own code says, by this exception, that it has done nothing.

        One that is raised while another is being handled may only be passing that one on, so it
        counts only with `from None`.
        """
        if error.__cause__ or (error.__context__ and not error.__suppress_context__):
            return False
        if isinstance(error, ToolError):
            return True
        if isinstance(error, TimeoutError | ConnectionError) or not self._has_raised(error):
            return False
        return isinstance(error, ValueError) or error.__suppress_context__

    def _has_raised(self, error: BaseException) -> bool:
        """Whether the exception began at a `raise` statement in the tool's own module."""
        last = error.__traceback__
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        own = getattr(inspect.unwrap(self.function), "__globals__", None)
        if last is None or last.tb_frame.f_globals is not own:
            return False
        return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]

    async def why_unreachable(self) -> str | None:
        """Gets ready for a call. If that fails, the call has certainly not been made."""
        return None

    async def run(self, arguments: BaseModel, key: str) -> Any:
        return await _invoke(self.function, arguments, key, watched=self.marks.effect != "read")

    async def look_up(self, arguments: BaseModel, key: str) -> Any:
        """The result of an earlier call, or None if it has had no effect and never will."""
        assert self.marks.lookup is not None
        # A thread cannot be stopped, so until it ends "not done" may only mean "not yet".
        earlier = _lingering.get(key)
        found = await _invoke(self.marks.lookup, arguments, key)
        if (found is None or found is False) and earlier is not None:
            await asyncio.wrap_future(earlier)
            found = await _invoke(self.marks.lookup, arguments, key)
        return None if found is False else found


tool_of: Callable[..., Tool] = lru_cache(maxsize=4096)(Tool)


def tools_of(
    given: Iterable[Callable[..., Any] | McpServer], old_names: bool = False
) -> dict[str, Tool]:
    """An agent's own tools, by the names that its model sees. MCP servers are passed over."""
    if not isinstance(given, Iterable):
        raise BadInput("An agent's `tools` is not a list.", "Write tools = [the_tool].")
    own = [tool_of(it, old_names) for it in given if not isinstance(it, McpServer)]
    if isinstance(given, set | frozenset):  # Its order differs from process to process.
        own.sort(key=lambda found: found.name)
    tools: dict[str, Tool] = {}
    for found in own:
        if tools.setdefault(sendable_name(found.name), found).function is not found.function:
            raise BadInput(f"An agent has two tools named {found.name}.", "Rename one of them.")
    return tools


def sendable_name(name: str) -> str:
    """Servers take only ASCII letters, digits, `_` and `-`. A hash keeps other names apart."""
    if (plain := _ascii_name(name)) == name:
        return name
    return f"{plain.strip('_')[:50] or 'tool'}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _ascii_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


async def _invoke(
    function: Callable[..., Any], arguments: BaseModel, key: str, *, watched: bool = False
) -> Any:
    values = values_of(arguments.model_copy(deep=True))
    if KEY in signature_of(function).parameters:
        values[KEY] = key
    if inspect.iscoroutinefunction(function):
        return await function(**values)
    future = _in_thread(lambda: function(**values))
    if watched:
        _lingering[key] = future
        future.add_done_callback(lambda _: _lingering.pop(key, None))
    result, error = await asyncio.wrap_future(future)
    if error is not None:
        raise error
    return await result if inspect.isawaitable(result) else result


def _in_thread(work: Callable[[], Any]) -> Future[tuple[Any, BaseException | None]]:
    """Not an executor: a tool that hangs must hold up neither other tools nor the exit."""
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result((work(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


def _field_types(cls: Any) -> list[Any]:
    """A dataclass keeps annotations as they were written, which may be as text."""
    try:
        return list(get_type_hints(cls).values())
    except (NameError, TypeError):
        return [field.type for field in fields(cls)]
