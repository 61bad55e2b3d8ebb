"""What `Turn` and `Tick` have in common: sending, asking and calling."""

from asyncio import current_task
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random
from time import time
from typing import Any, TypedDict, TypeVar, Unpack, overload

from msgspec import Struct

from hubbub.actors.asking.ask import NO_ANSWER, Ask
from hubbub.actors.asking.context import ContextEntry
from hubbub.actors.asking.ladder import Wanted
from hubbub.actors.asking.ordering import Calls
from hubbub.actors.asking.schemas import form_of, to_text
from hubbub.actors.asking.tool_calls import call_tool
from hubbub.actors.failure import clean
from hubbub.actors.hosting.state import AgentSlot, HostState, generator
from hubbub.actors.protocol import Key
from hubbub.actors.tool import tool_of
from hubbub.bus.message import ARBITER, KIND_CODES, TO_TOPIC, Kind, Letter, Message
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput, HubbubError, PrivateTopic, Unsendable
from hubbub.journal.events import span_id
from hubbub.models.images import Image, images_of
from hubbub.models.protocol import Entry

T = TypeVar("T")
Check = Callable[[Any], str | bool | None | Awaitable[str | bool | None]]
Metadata = Mapping[str, Any] | None
TaskId = str | int | None

_code_of = KIND_CODES.get
_span: ContextVar[tuple["TurnBase", str] | None] = ContextVar("span", default=None)
# JSON leaves these as they are, and many readers take them for line ends.
_LINE_ENDS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}


class AskOptions(TypedDict, total=False):
    """The keywords that every form of `ask` takes."""

    check: Check | None
    offline: Any
    context: str | None
    remember: bool
    images: Sequence[Image]
    model: Wanted | None
    good_enough: Check | None
    max_tokens: int | None
    timeout_s: float | None
    temperature: float | None
    effort: str | None


class TurnBase(Struct, eq=False):
    # A Struct, because one is made for every step and its constructor is in C.
    _state: HostState
    _slot: AgentSlot
    _tick: int
    phase: str | None
    inbox: list[Message]
    """Unread mail, ordered by tick, then sender, then order of sending."""
    _out: list[Letter] | None
    _sent: int = 0
    _task_id: TaskId = None
    _rng: Random | None = None
    _calls: Calls | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._slot.name} at tick {self._tick}>"

    @property
    def rng(self) -> Random:
        """A generator that depends only on the seed, the name and the tick."""
        if self._rng is None:
            self._rng = generator(self._state.segment.seed, self._slot.name, self._tick)
        return self._rng

    def transcript(self) -> str:
        """The inbox, a line for each message, quoted so that no sender can forge another's."""
        lines = (f"{self._heading(it)}: {to_text(it.payload)}" for it in self.inbox)
        return "\n".join(line.translate(_LINE_ENDS) for line in lines)

    def _heading(self, message: Message) -> str:
        where = "to you" if message.topic is None else f"on {to_text(message.topic)}"
        return f"{message.sender} ({message.kind} {where})"

    def send(
        self,
        to: str,
        payload: object,
        kind: str = "task",
        *,
        task_id: TaskId = None,
        metadata: Metadata = None,
    ) -> None:
        """Queue a copy of `payload` for one agent, or for "arbiter"."""
        state, out = self._state, self._out
        index = state.place_of(to) if type(to) is str else None
        if index is None:
            index = state.roster.find(to)
        code = _code_of(kind)
        if task_id is not None or metadata is not None or out is None or code is None:
            return self._post(index, payload, kind, task_id, metadata)
        body, number = state.codec.encode(payload), self._sent
        out.append(Letter(index, self._slot.name, self._tick, number, body, code, self._task_id))
        self._sent = number + 1

    def publish(
        self,
        topic: str,
        payload: object,
        kind: str = "result",
        *,
        task_id: TaskId = None,
        metadata: Metadata = None,
    ) -> None:
        """Queue a copy of `payload` for every subscriber but the sender."""
        name, members = self._slot.name, self._state.privacy.members
        allowed = members(topic := check_topic(topic, pattern=False))
        if allowed is not None and name not in allowed and name != ARBITER:
            raise PrivateTopic(
                f"{name} may not publish on the private topic {topic!r}.",
                "List the name in the world's `private`.",
            )
        self._post(TO_TOPIC, payload, kind, task_id, metadata, topic=topic)

    def reply(
        self,
        message: Message,
        payload: object,
        kind: str = "result",
        *,
        task_id: TaskId = None,
        metadata: Metadata = None,
    ) -> None:
        """Send to the sender of `message`, under its `task_id`."""
        index = self._state.roster.find(message.sender)
        task_id = message.task_id if task_id is None else task_id
        self._post(index, payload, kind, task_id, metadata, reply_to=message.id)

    def note(self, text: str, *, context: str = "main") -> None:
        """Add to a context without asking anything."""
        self._context(context).append(ContextEntry.of(Entry("user", clean(str(text)))))

    def forget(self, context: str = "main") -> None:
        """Empty a context."""
        self._open()
        (self._slot.contexts or {}).pop(context, None)

    @overload
    async def ask(self, prompt: str, schema: type[T], **options: Unpack[AskOptions]) -> T: ...
    @overload
    async def ask(
        self, prompt: str, *, choices: Iterable[T], **options: Unpack[AskOptions]
    ) -> T: ...
    @overload
    async def ask(self, prompt: str, schema: None = None, **options: Unpack[AskOptions]) -> str: ...
    @overload
    async def ask(self, prompt: str, schema: object, **options: Unpack[AskOptions]) -> Any: ...
    async def ask(
        self,
        prompt: str,
        schema: object = None,
        *,
        choices: Iterable[Any] | None = None,
        check: Check | None = None,
        offline: Any = NO_ANSWER,
        context: str | None = "main",
        remember: bool = True,
        images: Sequence[Image] = (),
        model: Wanted | None = None,
        good_enough: Check | None = None,
        max_tokens: int | None = None,
        timeout_s: float | None = None,
        temperature: float | None = None,
        effort: str | None = None,
    ) -> Any:
        """Ask the model, which is sent `system`, the named context and the prompt.

        Returns text, a valid `schema`, or one of `choices`. `check` gets the answer and returns a
        complaint, which goes back to the model, or None. `offline` is the answer, or a function
        that gives it, when there is no model. With `context=None` the ask is a one-off. With
        `remember=False` it sees its context, and leaves no trace there. `images` are shown
        with the prompt, and stay in the context with it.

        A list as `model` is a ladder: an invalid answer goes to the next model, and only the last
        is asked for repairs. `good_enough` is a further check, which the last is not held to.

        Raises `InvalidAnswer` when repairs run out, `ModelTimeout` when an exchange passes
        `timeout_s`, and `ModelError` when the server refuses this one request.
        """
        self._open()
        if not isinstance(prompt, str) or not prompt.strip():
            raise BadInput(f"An ask's prompt is {prompt!r:.60}.", "Pass text that is not empty.")
        calls = self._ordered()
        if calls.order.follows:
            await calls.order.wait_to_issue(prompt)
        ticket = calls.order.issue(prompt, from_hook=current_task() in self._state.hook_tasks)
        memories = None if context is None else self._context(context)
        ask = Ask(
            self._state,
            self._slot,
            self._tick,
            prompt=clean(prompt),
            form=form_of(schema, choices),
            check=check,
            offline=offline,
            context=context,
            memories=memories if remember or memories is None else list(memories),
            model=model,
            good_enough=good_enough,
            max_tokens=max_tokens,
            timeout_s=timeout_s,
            temperature=temperature,
            effort=effort,
            images=() if images == () else images_of(images),
        )
        if ask.is_free and not calls.open:
            try:
                return await ask.answer_freely(self._asked())
            finally:
                ask.remember()
                calls.order.end(ticket, returned=True)
        if ask.is_free:
            asked = self._asked()
            return await calls.make(lambda _: ask.answer_freely(asked), ask.remember, ticket=ticket)
        span = self._parent_span()
        return await calls.make(lambda number: ask.run(number, span), ask.remember, ticket=ticket)

    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Run a tool, or answer from the record. Any failure is raised as a `ToolError`."""
        self._open()
        state, span = self._state, self._parent_span()
        ready = tool_of(tool, not state.setup.strict)
        valid = ready.validate(arguments).model_copy(deep=True)
        key = Key(state.setup.episode, self._tick, self._slot.name, 0, 0)
        return await self._make_call(
            f"{ready.name} {valid!r}",
            lambda number: call_tool(state, key._replace(number=number), ready, valid, span),
        )

    @contextmanager
    def span(self, name: str, **attributes: object) -> Iterator[None]:
        """Time a block as a span of the trace. Asks and calls inside it nest under it."""
        calls, parent, began = self._ordered(), self._parent_span(), time()
        calls.spans += 1
        own = f"{self._turn_span()}/s{calls.spans}"
        fields = {"attributes": self._state.codec.to_json(attributes), "status": "error"}
        token = _span.set((self, own))
        try:
            yield
            fields["status"] = "ok"
        finally:
            _span.reset(token)
            self._tell_span("user", clean(str(name)), own, parent, began, fields)

    def _post(
        self,
        to: int,
        payload: object,
        kind: str,
        task_id: TaskId,
        metadata: Metadata,
        topic: str | None = None,
        reply_to: str | None = None,
    ) -> None:
        out, encode = self._open(), self._state.encode
        if kind not in KIND_CODES:
            raise BadInput(f"A message's kind cannot be {kind!r}.", f"Use {', '.join(Kind)}.")
        if task_id is None:
            task_id = self._task_id
        elif isinstance(task_id, str):
            task_id = clean(str.__str__(task_id))
        elif type(task_id) is not int or not -(2**63) <= task_id < 2**63:
            raise Unsendable(f"A task_id cannot be {task_id!r:.60}.", "Use a string.")
        if metadata is not None and not isinstance(metadata, Mapping):
            raise Unsendable("A message's metadata is not a mapping.", "Pass a dict.")
        name, body, extra = self._slot.name, encode(payload), encode(metadata) if metadata else None
        code = KIND_CODES[kind]
        out.append(
            Letter(to, name, self._tick, self._sent, body, code, task_id, topic, reply_to, extra)
        )
        self._sent += 1

    def _open(self) -> list[Letter]:
        if self._out is None:
            raise HubbubError(
                f"The turn of {self._slot.name} at tick {self._tick} is over.",
                "Use the turn that the hook was given, and await what you start.",
                "turn_over",
            )
        return self._out

    def _context(self, name: str) -> list[ContextEntry]:
        self._open()
        if self._slot.contexts is None:
            self._slot.contexts = {}
        return self._slot.contexts.setdefault(name, [])

    def _ordered(self) -> Calls:
        if self._calls is None:
            self._calls = self._state.calls_of(self._slot.name, self._tick)
        return self._calls

    async def _make_call(self, text: str, work: Callable[[int], Coroutine[Any, Any, T]]) -> T:
        """`text` tells the call from the turn's others. `work` gets the call's number."""
        calls = self._ordered()
        if calls.order.follows:
            await calls.order.wait_to_issue(text)
            self._open()
        from_hook = current_task() in self._state.hook_tasks
        return await calls.make(work, ticket=calls.order.issue(text, from_hook=from_hook))

    def _asked(self) -> int:
        """Counts the turn's asks that need no model, to seed each differently."""
        calls = self._ordered()
        calls.free += 1
        return calls.free

    def _turn_span(self) -> str:
        return span_id(self._state.setup.episode, self._tick, self._slot.name)

    def _parent_span(self) -> str:
        current = _span.get()
        return current[1] if current is not None and current[0] is self else self._turn_span()

    def _tell_span(
        self, kind: str, name: str, own: str, parent: str, began: float, fields: dict[str, Any]
    ) -> None:
        where = {"episode": self._state.setup.episode, "tick": self._tick, "agent": self._slot.name}
        timing = {"start": began, "seconds": time() - began}
        span = {"kind": kind, "name": name, "id": own, "parent": parent}
        self._state.driver.note_span(span | where | timing | fields)

    def _end_span(self, failed: bool) -> None:
        """A turn has a span only if it has something under it."""
        calls = self._calls
        if calls is not None and (calls.issued or calls.spans):
            tick = span_id(self._state.setup.episode, self._tick)
            fields = {"status": "error" if failed else "ok"}
            self._tell_span("turn", self._slot.name, self._turn_span(), tick, calls.began, fields)
