"""The ways of asking for an answer in a given form, and the search for one that a server takes."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from hubbub.models.protocol import Reply, Request
from hubbub.models.wire import ANSWER_TOOL, Refused, encode

Way = TypeVar("Way")

USE_THE_TOOL = f"Give your final answer by calling the tool {ANSWER_TOOL}."

_MOST_REMEMBERED = 1000
_TOO_MANY_SCHEMAS = "schema_compilation_rate_limit_exceeded"


class Ways(Generic[Way]):
    """A request that is turned away is free, so the next way is tried within the same exchange."""

    def __init__(self) -> None:
        self._taken: dict[tuple[bytes, bool], Way] = {}

    async def first_taken(
        self, request: Request, ways: Sequence[Way], send: Callable[[Way], Awaitable[Reply]]
    ) -> Reply:
        """Begins with the way that worked for this schema. If none does, raises the first error."""
        if len(ways) == 1:
            return await send(ways[0])
        key = encode(request.schema), bool(request.tools)
        known, refusals = self._taken.get(key), []
        for way in sorted(ways, key=lambda way: way != known):
            try:
                reply = await send(way)
            except Refused as error:
                is_about_form = error.fault in ("rejected", "unsupported")
                # One that may have been billed has used up what the exchange reserved.
                if error.tokens is None or not (is_about_form or error.code == _TOO_MANY_SCHEMAS):
                    raise
                refusals.append(error)
                continue
            if refusals:
                if len(self._taken) >= _MOST_REMEMBERED:
                    self._taken.clear()
                self._taken[key] = way
            return reply
        raise refusals[0]


def schema_in_words(schema: dict[str, Any]) -> str:
    return f"Answer with one JSON object that fits this schema:\n{encode(schema).decode()}"


def choices_in_words(request: Request) -> str:
    """What to add to the prompt of an ask with `choices`. Empty for any other.

    As a schema, each list would be compiled anew and would spoil the prompt cache.
    """
    fields = (request.schema or {}).get("properties", {})
    answer = fields.get("answer")
    if len(fields) != 1 or not isinstance(answer, dict) or answer.keys() - {"type"} != {"enum"}:
        return ""
    options = encode(answer["enum"]).decode()
    return f'Reply with {{"answer": CHOICE}} alone, where CHOICE is exactly one of: {options}'


def prompt_place(request: Request) -> int:
    """Which entry is the ask's own prompt. Only tool exchanges and repairs follow it."""
    for place in range(len(request.entries) - 1, 0, -1):
        entry = request.entries[place]
        if entry.role == "user" and not entry.tool_results and entry._gist is None:
            return place
    return 0


def is_repair(request: Request) -> bool:
    """Whether the model has already failed to give a valid answer to this ask."""
    return request.entries[-1]._gist is not None
