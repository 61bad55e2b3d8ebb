"""A host's side of a tool call."""

import importlib
import sys
from contextvars import ContextVar
from functools import reduce
from time import time
from typing import Any

from pydantic import BaseModel

from hubbub.actors.asking.schemas import to_text
from hubbub.actors.failure import describe, is_failure
from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Key, ToolAttempt, ToolOutcome, ToolUse
from hubbub.actors.signatures import values_of
from hubbub.actors.tool import Tool
from hubbub.bus.codec import Codec, show
from hubbub.clock import move_on_after, slept_since
from hubbub.errors import ToolDenied, ToolError, Unsendable
from hubbub.masking import mask, masked_data

# What is recorded of a result that is then cut for a model, or refused to an agent.
MAX_RECORDED_BYTES = 64 << 20

_state: ContextVar[HostState] = ContextVar("state")


class Keys:
    """Hands out the keys of one call's records, in order."""

    def __init__(self, first: Key, span: str) -> None:
        self._key, self.span = first, span

    def next(self) -> Key:
        key = self._key
        self._key = key._replace(step=key.step + 1)
        return key


async def episode_input() -> bytes:
    """Inside an async tool: the episode's input, fetched from the driver. It is not recorded."""
    state = _state.get()
    data = await state.driver.read_input(state.setup.episode)
    if isinstance(data, OSError):
        raise data
    return data


async def call_tool(state: HostState, key: Key, tool: Tool, arguments: BaseModel, span: str) -> Any:
    body, outcome = await _use(state, key, tool, arguments, span, None)
    if len(body) > tool.marks.max_result_bytes:
        raise ToolError(
            f"{tool.name} ran, but returned {len(body):,} bytes, "
            f"past its limit of {tool.marks.max_result_bytes:,}.",
            "Return less, or raise the tool's max_result_bytes.",
        )
    codec = Codec(state.codec.home)
    for cls in tool.result_classes:
        codec.learn(cls)
    for (module, qualname), described in zip(outcome.classes, outcome.described, strict=True):
        if described.tag in state.codec.shapes:
            codec.learn(state.codec.shapes[described.tag].cls)
        elif described.tag not in codec.shapes:
            codec.learn(_find_class(module or codec.home, qualname, tool))
    return codec.decode(body)


async def serve_tool(
    state: HostState, keys: Keys, tool: Tool, arguments: BaseModel, cause: int
) -> str:
    """Run a tool for a model, and put its result into words."""
    body, outcome = await _use(state, keys.next(), tool, arguments, keys.span, cause)
    result = show(body, {item.tag: item.fields for item in outcome.described})
    text = result if isinstance(result, str) and result else to_text(result)
    data, limit = text.encode(), tool.marks.max_result_bytes
    if len(data) > limit:
        state.counts["trimmed"] += 1
        text = f"{data[:limit].decode(errors='ignore')}\n[cut: {limit} of {len(data)} bytes shown]"
    return text


async def _use(
    state: HostState, key: Key, tool: Tool, arguments: BaseModel, span: str, cause: int | None
) -> tuple[bytes, ToolOutcome]:
    """Raises `ToolError` unless there is a result."""
    marks = tool.marks

    async def perform(attempt: ToolAttempt) -> ToolOutcome:
        began = time()
        outcome = await perform_once(attempt)
        # A sleep drops connections, and runs out the tool's own time-outs.
        if outcome.fault == "unknown" and marks.effect == "read" and slept_since(began):
            return await perform_once(attempt)
        return outcome

    async def perform_once(attempt: ToolAttempt) -> ToolOutcome:
        idempotency_key, lookup = attempt
        _state.set(state)
        if trouble := await tool.why_unreachable():
            return ToolOutcome(fault="unreachable", message=trouble)
        try:
            with move_on_after(marks.timeout_s):
                result = await (tool.look_up if lookup else tool.run)(arguments, idempotency_key)
                if lookup and result is None:
                    return ToolOutcome(fault="absent")
                return _packed(result, tool, state)
        except BaseException as error:
            if not is_failure(error):
                raise
            failure = describe(error, trace=False)
            fault = "error" if tool.has_refused(error) else "unknown"
            return ToolOutcome(fault=fault, message=f"{tool.name} raised {failure}")
        message = f"{tool.name} gave no result in {marks.timeout_s:g} s."
        return ToolOutcome(fault="timeout", message=message)

    try:
        shown = Codec(state.codec.home).to_json(arguments)
    except Unsendable as error:
        raise ToolError(f"Invalid arguments for {tool.name}: {error}") from None
    named = dict(zip(values_of(arguments), shown.values(), strict=True))
    named = masked_data(named)
    has_lookup = marks.lookup is not None
    effect = marks.effect or "unmarked"
    use = ToolUse(key, tool.name, effect, named, tool.takes_key, has_lookup, cause, span)
    outcome = await state.driver.use_tool(use, perform=perform)
    if outcome.degraded:
        state.counts["degraded"] += 1
    if outcome.body is None:
        raise (ToolDenied if outcome.fault == "denied" else ToolError)(outcome.message)
    return outcome.body, outcome


def _packed(result: object, tool: Tool, state: HostState) -> ToolOutcome:
    home = state.codec.home
    codec = Codec(home, MAX_RECORDED_BYTES)
    try:
        body = mask(codec.encode(result))
    except Unsendable as error:
        # A model that took this for a failed write would make it again.
        message = f"{tool.name} ran to its end, but its result cannot be kept: {error}"
        return ToolOutcome(fault="error", message=message)
    classes = []
    for shape in codec.fresh:
        state.codec.announce(shape.cls)
        module = shape.cls.__module__
        classes.append(("" if module in (home, "__main__") else module, shape.cls.__qualname__))
    return ToolOutcome(body, classes=classes, described=[s.described for s in codec.fresh])


def _find_class(module: str, qualname: str, tool: Tool) -> type:
    """A replay has not run the tool, and so may not have met the classes of its result."""
    first, *rest = qualname.split(".")
    try:
        found = getattr(tool.function, "__globals__", {}).get(first)
        if getattr(found, "__module__", None) != module:
            found = getattr(sys.modules.get(module) or importlib.import_module(module), first)
        cls: type = reduce(getattr, rest, found)  # type: ignore[assignment]
        return cls
    except (ImportError, AttributeError):
        raise ToolError(
            f"The recorded result of {tool.name} is of the class {qualname}, which is not found.",
            "Name the class in the tool's return annotation, or define it at the top of a file.",
        ) from None
