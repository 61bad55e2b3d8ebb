"""What a model backend is given and what it gives back.

A backend makes one exchange and keeps no conversation: the runtime owns the context, the tool
loop, validation, retries and the record.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, Protocol, runtime_checkable

from hubbub.models.images import Image
from hubbub.models.rate_limits import RateLimit

Stop = Literal["end", "tool_use", "max_tokens", "refusal"]
Miscount = Literal["", "missing", "absurd"]

Fault = Literal[
    "rate_limit",  # 429
    "overloaded",  # 529, or an overload event inside a stream
    "server",  # any other 5xx, or a reply that is not the API's
    "connection",  # refused, dropped, or a dead CLI process
    "timeout",  # no reply, or a stalled stream
    "auth",  # a missing or bad key
    "credit",  # spent credit or quota
    "unknown_model",
    "unsupported",  # an option that this backend or model does not take
    "overflow",  # the prompt is longer than the model's window
    "rejected",  # turned away, and it is not known whether the request or the account is to blame
    "bad_request",  # this one request can never work
]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    content: str
    is_error: bool = False
    _gist: str | None = field(default=None, repr=False, compare=False, kw_only=True)


class _Measured:
    """What has been worked out from an entry once, since every later request repeats the entry.

    These are no fields, so they are never compared, encoded or carried over by `replace`.
    """

    __slots__ = ("_bound", "_part")
    _bound: int
    _part: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "_bound", 0)
        object.__setattr__(self, "_part", "")


@dataclass(frozen=True, slots=True)
class Entry(_Measured):
    """One side's part of a conversation. Two entries in a row may have the same role.

    `native` is the `Reply.native` of an assistant's entry. Only the user's entries have `images`.
    """

    role: Literal["user", "assistant"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    native: Any = None
    images: tuple[Image, ...] = ()
    # Set where the text is in the runtime's or pydantic's words: the user's part of it. It stands
    # for the text in a replay and in the count of tokens, so that those words are free to change.
    _gist: str | None = field(default=None, repr=False, compare=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Request:
    """One exchange. The last entry is the user's.

    `schema` is the JSON Schema of an object that the reply's text should hold. `sdk_options`
    are an agent's opt-in `ClaudeAgentOptions` fields. `agent`, `context` and `seed` say whose
    request this is, and are never sent: `context` is unique to one context of one agent in one
    episode, and `seed` to this exchange.

    `shared` says where the text that other requests also begin with ends, for a prompt cache. Each
    place is a block and a count of characters into it. Block 0 is `system`, and the entries follow.
    """

    entries: tuple[Entry, ...]
    system: str = ""
    schema: dict[str, Any] | None = None
    tools: tuple[ToolSpec, ...] = ()
    max_tokens: int = 1024
    temperature: float | None = None
    effort: str | None = None
    sdk_options: Mapping[str, Any] | None = None
    agent: str = ""
    context: str = ""
    seed: int = 0
    shared: tuple[tuple[int, int], ...] = ()
    embeds: bool = False
    """Each entry is a text to embed, and the reply's text is a JSON list of their vectors."""

    @property
    def prompt(self) -> str:
        """The text of the last entry."""
        return self.entries[-1].text


@dataclass(frozen=True, slots=True)
class Tokens:
    """What an exchange used. `input` includes `cache_read` and `cache_write`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer, unvalidated. An answer to a schema is JSON in `text`.

    `native` is JSON data that the backend needs back to continue a tool exchange, such as signed
    thinking blocks. `activity` lists what an ask with `sdk_options` did on its own, as JSON data.
    `limits` are the server's rate limits, which set the pace of later calls and are not recorded.

    `category` is the reason that a server gave for a refusal. `interpreted` says that a call's
    arguments came in a wrong form that had one reading. `miscount` says why `tokens` holds the
    worst case in place of the server's own figures.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Stop = "end"
    tokens: Tokens = field(default_factory=Tokens)
    thinking: str = ""
    native: Any = None
    activity: tuple[dict[str, Any], ...] = ()
    category: str = ""
    interpreted: bool = False
    miscount: Miscount = ""
    limits: tuple[RateLimit, ...] = field(default=(), repr=False, compare=False, kw_only=True)


class BackendError(Exception):
    """A failed exchange. The runtime retries, trims, pauses or raises according to `fault`.

    `tokens` is what the failure is known to have used: `Tokens()` when the server turned the
    request away, and None when it may have been billed. `limits` is as in a `Reply`.
    """

    limits: tuple[RateLimit, ...] = ()

    def __init__(
        self,
        fault: Fault,
        message: str,
        retry_after_s: float | None = None,
        tokens: Tokens | None = None,
    ) -> None:
        super().__init__(fault, message, retry_after_s, tokens)
        self.fault, self.message = fault, message
        self.retry_after_s, self.tokens = retry_after_s, tokens

    def __str__(self) -> str:
        return self.message


def _pickle_quickly(kind: type[Any], *notes: str) -> None:
    """These cross to the driver with every call, and a frozen dataclass pickles slowly."""
    names = (*notes, *kind.__dataclass_fields__)
    values_of = attrgetter(*names)
    _SETTERS[kind] = [getattr(kind, name).__set__ for name in names]
    untyped: Any = kind
    untyped.__reduce__ = lambda it: (_unpickled, (kind, values_of(it)))


def _unpickled(kind: type[Any], values: tuple[object, ...]) -> object:
    made = object.__new__(kind)
    for set_slot, value in zip(_SETTERS[kind], values, strict=True):
        set_slot(made, value)
    return made


_SETTERS: dict[type, list[Callable[[object, object], None]]] = {}
_pickle_quickly(Entry, *_Measured.__slots__)
for _kind in (Request, Reply, Tokens, ToolSpec):
    _pickle_quickly(_kind)


@runtime_checkable
class Backend(Protocol):
    """A model. It may be called many times at once, and any call may be cancelled."""

    async def complete(self, request: Request) -> Reply:
        """Make one exchange without retrying, or raise `BackendError`."""
        ...
