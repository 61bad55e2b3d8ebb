"""Members that need no class of their own: a prompt with a schema, and a plain function."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from hubbub import Agent, BadInput, Kind, Message, Turn
from hubbub.extending import (
    NO_ANSWER,
    McpServer,
    Wanted,
    check_schema,
    check_tools,
    delegate,
    is_tool,
    to_text,
)
from hubbub.teams.checks import TaskFailed, adapter_of, as_prompt, called, caught, conform, explain
from hubbub.teams.payloads import Draft

_EXTRAS = ("turn", "draft", "original")


class Answerer(Agent):
    """An agent that answers every task, and so needs no watching."""

    accepts: Any = None
    """The schema of its tasks."""
    _returns: Any = None
    _revises = True
    _sees_original = False
    """Whether it wants the task that the outermost team was given."""


def task_of(message: Message) -> tuple[Any, Draft | None]:
    if message.kind is Kind.TASK:
        return message.payload, None
    if not isinstance(message.payload, Draft):
        raise TaskFailed("A revise message to a team or its workers must carry a Draft.")
    return message.payload.task, message.payload


def original_of(message: Message) -> Any:
    return message.metadata["original"] if "original" in message.metadata else task_of(message)[0]


class _Solo(Answerer):
    """Works on all the tasks of a tick at once, and answers them in order."""

    _answers: dict[str, Any] = {}

    async def _work(self, task: Any, draft: Draft | None, turn: Any) -> Any:
        raise NotImplementedError

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        if message.id not in self._answers:
            mail = [it for it in turn.inbox if it.kind in (Kind.TASK, Kind.REVISE)]
            turn.task_id = None
            answers = await asyncio.gather(*(caught(self._take(it, turn)) for it in mail))
            self._answers = {it.id: answer for it, answer in zip(mail, answers, strict=True)}
        answer = self._answers.pop(message.id)
        if not isinstance(answer, BaseException):
            try:
                return turn.reply(message, answer)
            except Exception as error:
                answer = error
        turn.fail(answer)
        turn.reply(message, explain(answer), Kind.ERROR)

    async def on_revise(self, message: Message, turn: Turn[Any, Any]) -> None:
        await self.on_task(message, turn)

    async def _take(self, message: Message, turn: Turn[Any, Any]) -> Any:
        task, draft = task_of(message)
        return await self._work(conform(task, self.accepts, "task"), draft, _Lane(turn, message))


class _Lane:
    """One task's view of a turn that it shares: its asks are one-offs, its mail has its id."""

    def __init__(self, turn: Turn[Any, Any], message: Message) -> None:
        self._turn: Any = turn
        self._task_id, self.original = message.task_id, original_of(message)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turn, name)

    def ask(self, *arguments: Any, **options: Any) -> Any:
        return self._turn.ask(*arguments, **{"context": None} | options)

    def send(self, *arguments: Any, **options: Any) -> None:
        self._turn.send(*arguments, **{"task_id": self._task_id} | options)

    def publish(self, *arguments: Any, **options: Any) -> None:
        self._turn.publish(*arguments, **{"task_id": self._task_id} | options)


class Worker(_Solo):
    """An agent that is a prompt: it answers each task in one ask, as text or as a `schema`.

    The model sees the prompt and that task, and never another. `offline` is the answer when there
    is no model, or a function of the task that gives it. With `original`, a later stage is also
    shown the task that the whole team was given. The other options are those of `ask`.
    """

    def __init__(
        self,
        prompt: str,
        schema: Any = None,
        *,
        accepts: Any = None,
        description: str | None = None,
        model: Wanted | None = None,
        tools: Sequence[Callable[..., Any] | McpServer] = (),
        check: Callable[[Any], Any] | None = None,
        good_enough: Callable[[Any], Any] | None = None,
        offline: Any = NO_ANSWER,
        max_tokens: int | None = None,
        timeout_s: float | None = None,
        original: bool = False,
    ) -> None:
        if not isinstance(prompt, str) or not prompt.strip():
            raise BadInput(f"A worker's prompt is {prompt!r:.60}.", "Say in words what it does.")
        check_schema(schema)
        adapter_of(accepts)
        check_tools(tools)
        self.system, self.model, self.tools, self.accepts = prompt, model, tuple(tools), accepts
        self.description = _first_paragraph(prompt) if description is None else description
        self._schema, self._sees_original = schema, original
        self._options = {"check": check, "max_tokens": max_tokens, "timeout_s": timeout_s}
        self._options["good_enough"] = good_enough
        # A list, because the mark for "no answer" does not survive a copy.
        self._offline = [] if offline is NO_ANSWER else [offline]

    def as_tool(self, name: str) -> Callable[..., Any]:
        """This worker as one of another agent's `tools`, which its model calls with a task.

        The worker's ask is made within the caller's, so it is recorded and under the budget.
        """
        accepts = str if self.accepts is None else self.accepts
        return delegate(self, self._ask_for, name=name, accepts=accepts)

    def _ask_for(self, task: Any, draft: Draft | None = None) -> dict[str, Any]:
        """The keywords of its ask."""
        prompt, offline = as_prompt(task), NO_ANSWER
        if draft is not None:
            prompt += (
                f"\n\nThe last draft was: {to_text(draft.work)}\n\n"
                f"A critic sent it back: {to_text(draft.feedback)}\n\nAnswer again, in full."
            )
        for given in self._offline:
            offline = (lambda given=given: given(task)) if callable(given) else given
        return {"prompt": prompt, "schema": self._schema, "offline": offline} | self._options

    async def _work(self, task: Any, draft: Draft | None, turn: Any) -> Any:
        options = self._ask_for(task, draft)
        if self._sees_original and (original := turn.original) != task:
            options["prompt"] = (
                f"The original task was: {to_text(original)}\n\nYour input: {options['prompt']}"
            )
        return await turn.ask(**options)


class Function(_Solo):
    """A function of the task, which may also declare `turn`, `draft` and `original`; or a tool."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_tool = is_tool(function)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            parameters = [inspect.Parameter("task", inspect.Parameter.POSITIONAL_ONLY)]
        given = ("idempotency_key",) if self._is_tool else _EXTRAS
        needed = [
            it.name
            for it in parameters[1:]
            if it.default is it.empty and it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
        ]
        if not parameters or not set(needed) <= set(given):
            raise BadInput(
                f"The member {name_of(function)} does not take just one task.",
                f"Give it a parameter for the task. It may also declare {', '.join(given)}.",
            )
        self._first = parameters[0].name
        self._extras = [it.name for it in parameters[1:] if it.name in _EXTRAS]
        self._revises = "draft" in self._extras and not self._is_tool
        self._sees_original = "original" in self._extras and not self._is_tool
        self.accepts, self._returns = _hint(function, self._first), _hint(function, "return")
        documented = (
            function if inspect.isroutine(function) else getattr(function, "func", function)
        )
        self.description = _first_paragraph(inspect.getdoc(documented) or "")

    async def _work(self, task: Any, draft: Draft | None, turn: Any) -> Any:
        if self._is_tool:
            return await turn.call(self._function, **{self._first: task})
        extras = {"turn": turn, "draft": draft, "original": turn.original}
        return await called(self._function, task, **{name: extras[name] for name in self._extras})


def name_of(thing: object) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__.lower())).strip("<>")


def _hint(function: Callable[..., Any], name: str) -> Any:
    """A parameter's annotation as a schema, or None if it has none that can be one."""
    with suppress(NameError, TypeError, BadInput):
        hint = get_type_hints(function, include_extras=True).get(name)
        adapter_of(hint)
        return None if (get_origin(hint) or hint) is Iterable else hint  # It is checked lazily.
    return None


def _first_paragraph(text: str) -> str:
    return " ".join(text.strip().split("\n\n")[0].split())
