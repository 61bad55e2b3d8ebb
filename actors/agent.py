"""The class that users subclass for an agent."""

from collections.abc import Callable, Mapping, Sequence
from inspect import isawaitable
from typing import Any

from hubbub.actors.asking.ladder import Wanted
from hubbub.actors.failure import is_failure
from hubbub.actors.mcp.server import McpServer
from hubbub.actors.turn import Turn
from hubbub.bus.message import Kind, Message


class Speaker:
    """What an agent and the arbiter share: a mailbox, and a model to ask."""

    topics: Sequence[str] = ()
    """The topics and patterns that it hears from the start."""
    system: str = ""
    """The system prompt of every ask."""
    model: Wanted | None = None
    """A model, a tier or a ladder of them. An ask's goes before this, and this before the run's."""
    tools: Sequence[Callable[..., Any] | McpServer] = ()
    """The `@tool` functions and `mcp` servers that its model may use."""
    context_tokens: int | None = None
    """The size within which each of its contexts is kept, if not the run's."""
    summarize: bool = False
    """Have the model summarise the oldest turns of a full context, instead of dropping them."""
    sdk_options: Mapping[str, Any] | None = None
    """`ClaudeAgentOptions` fields that turn on the SDK's own tools, MCP servers and hooks."""


class Agent(Speaker):
    """State is ordinary attributes. Every hook may be `def` or `async def`."""

    description: str = ""
    """What it is good for. Routers and supervisors show this to a model."""
    keep_last: int | None = None
    """Keep only this many unread messages. Older ones are dropped and counted."""

    def step(self, turn: Turn[Any, Any]) -> Any:
        """Act for one tick, and return a decision or None.

        By default each message goes to its handler, and the agent runs only when it has mail. The
        decision is then the last value that a handler returned.
        """
        return _handle_mail(self, turn)

    def on_task(self, message: Message, turn: Turn[Any, Any]) -> Any:
        """If this raises, or is missing, the sender gets an `error` in reply."""
        raise NotImplementedError(f"{turn.name} takes no tasks: it has no on_task.")

    def on_result(self, message: Message, turn: Turn[Any, Any]) -> Any:
        """Ignored by default."""

    def on_error(self, message: Message, turn: Turn[Any, Any]) -> Any:
        """Ignored by default."""

    def on_revise(self, message: Message, turn: Turn[Any, Any]) -> Any:
        """Ignored by default."""

    def on_meeting(self, turn: Turn[Any, Any]) -> Any:
        """Return its next line in a meeting, or None to end the meeting.

        `turn.inbox` has the lines since it last spoke. If this raises, only that meeting ends.
        """
        raise NotImplementedError(f"{turn.name} cannot speak in a meeting: it has no on_meeting.")

    def after_meeting(self, turn: Turn[Any, Any]) -> Any:
        """Runs when its meeting has ended. `turn.inbox` has the lines that it has not heard yet.

        By default they are added to its main context, so that its model knows how the talk ended.
        """
        if turn.inbox:
            turn.note(turn.transcript())

    def briefing(self) -> str:
        """What it knows besides its context and its `Memory`, in words, for a later survey."""
        return ""

    def outcome(self) -> Any:
        """Its final state, for the arbiter's `outcome`."""


async def _handle_mail(agent: Agent, turn: Turn[Any, Any]) -> Any:
    decision = None
    for message in turn.inbox:
        mark = turn._begin_handling(message)
        try:
            result = getattr(agent, f"on_{message.kind}")(message, turn)
            if isawaitable(result):
                result = await result
            if result is not None:
                decision = result
        except BaseException as error:
            if not is_failure(error):
                raise
            failure = turn._undo_handling(mark, error)
            if message.kind is Kind.TASK:
                turn.reply(message, str(failure), kind=Kind.ERROR)
    turn._task_id = None
    return decision
