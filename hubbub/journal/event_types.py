"""The closed set of events. Each is a plain dict, in `events.jsonl` and for a listener alike.

Times are seconds since 1970, and `episode` is an episode's number in its folder. Reading a
batch's events through `Run.events` adds `episode_id`, which commands take.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class _Timed(TypedDict):
    time: float
    episode_id: NotRequired[str | None]


class _Anywhere(_Timed, total=False):
    episode: int
    tick: int
    agent: str


class _InTurn(_Timed):
    episode: int
    tick: int
    agent: str


class Log(_Anywhere):
    """A line for people. An alert is a warning that has `alert`, `value` and `threshold`."""

    type: Literal["log"]
    level: Literal["info", "warning"]
    message: str
    alert: NotRequired[str]
    value: NotRequired[float]
    threshold: NotRequired[float]
    url: NotRequired[str]


class Status(_Timed):
    """A command has begun, or has ended."""

    type: Literal["status"]
    status: Literal["running", "finished", "paused", "failed"]
    pid: int
    path: str


class Error(_Anywhere):
    """A failed step (`traceback`) or attempt (`model`), or what ended the command (`fix`)."""

    type: Literal["error"]
    code: str
    message: str
    traceback: NotRequired[str]
    model: NotRequired[str]
    fix: NotRequired[str]


class _Tool(_InTurn):
    tool: str
    effect: Literal["read", "write", "destructive", "sdk"]


class ToolStart(_Tool):
    """A tool is about to run."""

    type: Literal["tool_start"]
    attempt: int


class ToolResult(_Tool):
    """A tool has run, or has been refused. Its value is in the journal."""

    type: Literal["tool_result"]
    fault: str | None
    message: str


class Thinking(_InTurn):
    """What a model thought before it answered."""

    type: Literal["thinking"]
    text: str


class Waiting(TypedDict):
    episode: int
    tick: int
    agent: str
    on: str
    since: float


class Processing(TypedDict):
    episode: int
    agent: str


class Progress(_Timed):
    """Where the command stands. The lists name only the first of a crowd."""

    type: Literal["progress"]
    ticks: int
    agents: int
    failures: int
    calls: int
    replayed: int
    cost_usd: float
    unpriced_calls: int
    in_flight: int
    paced_by: str | None
    waiting_count: int
    waiting: list[Waiting]
    processing: list[Processing]
    limit: NotRequired[int | None]
    episodes: NotRequired[int]
    episodes_done: NotRequired[int]
    episodes_failed: NotRequired[int]


class _Span(_Anywhere):
    type: Literal["trace_span"]
    name: str
    id: str
    parent: str | None
    start: float
    seconds: float
    status: Literal["ok", "error"]


class Span(_Span):
    """A span that has ended. Its `id` is its path, and children come before their parent."""

    kind: Literal["run", "episode", "tick", "turn"]


class UserSpan(_Span):
    """A block in `turn.span(name, **attributes)`."""

    kind: Literal["user"]
    attributes: dict[str, Any]


class ModelSpan(_Span):
    """One exchange. `seconds` includes queueing and retries, and `latency_s` does not."""

    kind: Literal["model"]
    purpose: str
    source: str
    attempts: int
    stop: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cost_usd: float | None
    latency_s: float


class ToolSpan(_Span):
    """One call of a tool."""

    kind: Literal["tool"]
    tool: str
    effect: str
    fault: NotRequired[str | None]


class PhaseBoundary(_Timed):
    """The arbiter has set another phase."""

    type: Literal["phase_boundary"]
    episode: int
    tick: int
    phase: str | None
    previous: str | None


TraceSpan = Span | UserSpan | ModelSpan | ToolSpan
AnyEvent = (
    Log | Status | Error | ToolStart | ToolResult | Thinking | Progress | TraceSpan | PhaseBoundary
)
