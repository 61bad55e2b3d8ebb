"""A model that says what a test tells it to."""

import inspect
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hubbub.errors import BadInput
from hubbub.models.protocol import BackendError, Reply, Request, Tokens, ToolCall


class ScriptedModel:
    """Answers from a list, from a list for each agent's name, or by a function of the `Request`.

    An answer is text, data (a pydantic model, a dataclass or JSON data), a `ToolCall` or a list of
    them, a whole `Reply`, or a `BackendError` to raise. A choice or a plain value is given bare.
    One list is handed out in order of asking, so give agents that act together a list each.
    """

    def __init__(
        self, answers: Iterable[Any] | Mapping[str, Iterable[Any]] | Callable[[Request], Any]
    ) -> None:
        self.requests: list[Request] = []
        self._script: deque[Any] | dict[str, deque[Any]] | Callable[[Request], Any]
        if callable(answers):
            self._script = answers
        elif isinstance(answers, Mapping):
            self._script = {name: _queue(own) for name, own in answers.items()}
        else:
            self._script = _queue(answers)
        # The queues empty as they are used. This tells one script from another.
        self._given = answers if callable(answers) else repr(self._script)

    @property
    def prompts(self) -> list[str]:
        """The last text of each request, in order of asking."""
        return [request.prompt for request in self.requests]

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        answer = self._next(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, BackendError):
            raise answer
        if isinstance(answer, Reply):
            return answer
        calls = answer if isinstance(answer, list | tuple) else [answer]
        if calls and all(isinstance(call, ToolCall) for call in calls):
            return Reply(tool_calls=tuple(calls), stop="tool_use")
        return Reply(_text(answer, request.schema))

    def _next(self, request: Request) -> Any:
        if callable(self._script):
            return self._script(request)
        queue = self._script.get(request.agent) if isinstance(self._script, dict) else self._script
        if not queue:
            message = (
                f"The scripted model has no answer left for {request.agent!r}, who asked "
                f"{request.prompt[:200]!r}. Add one to its script."
            )
            # Not an error of the ask, which the agent under test might catch.
            raise BackendError("unsupported", message, tokens=Tokens())
        return queue.popleft()

    async def aclose(self) -> None:
        """There is nothing to release."""


def _queue(answers: Iterable[Any]) -> deque[Any]:
    single = isinstance(answers, str | Mapping) or hasattr(answers, "model_dump")
    if single or not isinstance(answers, Iterable):
        raise BadInput(f"A script is a list of answers, not {answers!r}.", "Put it in a list.")
    return deque(answers)


def _text(answer: Any, schema: dict[str, Any] | None) -> str:
    from pydantic_core import to_jsonable_python

    data = to_jsonable_python(answer)
    if schema is not None and list(schema.get("properties", ())) == ["answer"]:
        whole = isinstance(data, dict) and list(data) == ["answer"]
        # Text such as '{"answer": 3}', fenced or not, is the model's own wording.
        if not whole and not (isinstance(data, str) and '"answer"' in data):
            data = {"answer": data}
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
