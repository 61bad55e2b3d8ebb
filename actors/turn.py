"""Everything an agent can see or do in one step."""

from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from hubbub.actors.failure import Failure
from hubbub.actors.measures import as_row
from hubbub.actors.meeting import Meeting
from hubbub.actors.turn_base import TaskId, TurnBase
from hubbub.bus.message import Message
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput

View = TypeVar("View", default=Any)
Decision = TypeVar("Decision", default=Any)


class Turn(TurnBase, Generic[View, Decision], eq=False):
    """All that an agent knows and can do in one tick. It is of no use after the step."""

    _view: Any = ...
    _meeting: Meeting | None = None

    @property
    def name(self) -> str:
        return self._slot.name

    if TYPE_CHECKING:

        @property
        def tick(self) -> int: ...

    else:
        tick = TurnBase._tick  # The field itself: a property would cost every step a call.

    @property
    def view(self) -> View:
        """The agent's own copy of what the arbiter shows it in this tick, or None."""
        if self._view is ...:
            self._open()
            state = self._state
            body = state.views.get(self._slot.index, state.view)
            self._view = None if body is None else state.decode(body)
        return self._view  # type: ignore[no-any-return]

    @property
    def meeting(self) -> Meeting:
        """In `on_meeting` and `after_meeting`: all the lines so far, and the `members`."""
        if self._meeting is None:
            fix = "Read turn.meeting in on_meeting or after_meeting."
            raise BadInput(f"{self.name} is not in a meeting in this turn.", fix)
        return self._meeting

    def record(self, **values: object) -> None:
        """Keep JSON data in this agent's own row for this tick. Calls add up, and NaN is None."""
        self._open()
        state, slot = self._state, self._slot
        state.records.append((slot.index, slot.name, as_row(values, state.codec.home)))

    @property
    def task_id(self) -> TaskId:
        """The `task_id` that mail gets by default: in a handler, that of the message in hand."""
        return self._task_id

    @task_id.setter
    def task_id(self, task_id: TaskId) -> None:
        self._task_id = task_id

    def fail(self, error: BaseException) -> None:
        """Count an exception that the agent has caught as its failure in this tick, and go on."""
        self._open()
        self._state.fail(self._slot, error)

    def subscribe(self, topic: str) -> None:
        """Hear what is published on a topic or pattern from the next tick on."""
        self._change(topic, True)

    def unsubscribe(self, topic: str) -> None:
        """Undo a subscription from the next tick on."""
        self._change(topic, False)

    def _change(self, topic: str, on: bool) -> None:
        self._open()
        pattern = check_topic(topic, pattern=True)
        self._state.notes.subscriptions.append((self._slot.index, pattern, on))

    def _begin_handling(self, message: Message) -> int:
        self._task_id = message.task_id
        return len(self._open())

    def _undo_handling(self, mark: int, error: BaseException) -> Failure:
        del self._open()[mark:]
        return self._state.fail(self._slot, error)
