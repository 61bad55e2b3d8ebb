"""Every setting: its name, type, bounds, default, flag and help.

Each is a keyword of `run`, a flag of the command line, and a variable `HUBBUB_<NAME>`. After a
change here, `make options` writes the typed keywords again.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub.settings.flags import Flag, Panel, read_hosts, read_names, read_number, read_price

MAX_HOSTS = 1000
MOST_IN_FLIGHT = 500

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]

_models, _cost, _answers = Panel("Models"), Panel("Cost and limits"), Panel("Answers")
_tools, _engine, _monitoring = Panel("Tools"), Panel("Engine"), Panel("Monitoring")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    model: Annotated[
        str | None,
        _models.flag(
            "--model",
            "SPEC",
            "claude-..., PROVIDER:NAME, PROVIDER:NAME@URL, human, offline or random.",
            takes="str | Model | Backend",
        ),
    ] = None
    models: Annotated[
        dict[str, str],
        _models.flag(
            "--tier",
            "NAME=SPEC",
            "The model for fast, balanced or deep.",
            dict,
            takes="Mapping[str, str | Model | Backend]",
        ),
    ] = {}
    fallback_model: Annotated[
        str | None,
        _models.flag(
            "--fallback-model",
            "SPEC",
            "Answers when a model stays down.",
            takes="str | Model | Backend",
        ),
    ] = None
    base_url: Annotated[
        str | None, _models.flag("--base-url", "URL", "The server of --model, such as a local one.")
    ] = None
    play: Annotated[
        list[str],
        _models.flag(
            "--play",
            "NAME",
            "Answer for this agent yourself.",
            list,
            read_names,
            takes="str | Sequence[str]",
        ),
    ] = []

    budget_usd: Annotated[
        float | None,
        Field(ge=0),
        _cost.flag("--budget-usd", "USD", "Pause rather than spend more.", str, read_number),
    ] = None
    prices: Annotated[
        dict[str, list[float]],
        _cost.flag(
            "--price",
            "NAME=IN,OUT",
            "USD per million tokens.",
            dict,
            read_price,
            takes="Mapping[str, Sequence[float]]",
        ),
    ] = {}
    concurrency: Annotated[
        Count | None,
        _cost.count("--concurrency", f"The most model calls in flight, or else {MOST_IN_FLIGHT}."),
    ] = None
    requests_per_minute: Annotated[
        Count | None, _cost.count("--rpm", "Requests a minute, for the whole run.")
    ] = None
    tokens_per_minute: Annotated[
        Count | None, _cost.count("--tpm", "Tokens a minute, for the whole run.")
    ] = None
    batch_api: Annotated[
        bool, _cost.switch("--batch-api", "Use Message Batches, at half price.")
    ] = False
    reuse: Annotated[
        str | None,
        _cost.flag(
            "--reuse",
            "DIR",
            "Answer identical requests from this run.",
            takes="str | PathLike[str]",
        ),
    ] = None
    reuse_max_age_s: Annotated[
        Positive | None, _cost.time("--reuse-max-age", "Reuse no older answers, such as 7d.")
    ] = None
    deadline_s: Annotated[
        Positive | None, _cost.time("--deadline", "Pause after this long: 90s, 5m, 2h.", kept=False)
    ] = None

    max_tokens: Annotated[Count, _answers.count("--max-tokens", "The longest answer.")] = 1024
    context_tokens: Annotated[
        int, Field(ge=100), _answers.count("--context-tokens", "The largest context of an agent.")
    ] = 16_000
    max_repairs: Annotated[
        int, Field(ge=0), _answers.count("--max-repairs", "Times to ask again after a bad answer.")
    ] = 2
    temperature: Annotated[
        float | None,
        Field(ge=0, le=2),
        _answers.flag("--temperature", "X", "Passed to the model.", str, read_number),
    ] = None
    effort: Annotated[str | None, _answers.flag("--effort", "LEVEL", "Passed to the model.")] = None
    request_timeout_s: Annotated[
        Positive, _answers.time("--request-timeout", "The longest wait for one reply.")
    ] = 300
    retry_deadline_s: Annotated[
        Positive, _answers.time("--retry-deadline", "How long to retry a failing call.")
    ] = 120

    max_tool_rounds: Annotated[
        Count, _tools.count("--max-tool-rounds", "Rounds of tool use in one ask.")
    ] = 10
    allow_destructive: Annotated[
        bool, _tools.switch("--allow-destructive", "Run destructive tools unasked.")
    ] = False
    allow_fork_effects: Annotated[
        bool, _tools.switch("--allow-fork-effects", "Let a fork's tools write unasked.")
    ] = False
    read_only_tools: Annotated[
        bool, _tools.switch("--read-only-tools", "Deny every tool that writes.")
    ] = False

    engine: Annotated[
        Literal["ray", "inline"],
        _engine.flag("--engine", "ray|inline", "Ray actors, or this process."),
    ] = "ray"
    hosts: Annotated[
        Annotated[int, Field(ge=1, le=MAX_HOSTS)] | Literal["each"] | None,
        _engine.flag("--hosts", "N|each", "How many actors hold the agents.", str, read_hosts),
    ] = None
    address: Annotated[
        str | None, _engine.flag("--address", "ADDRESS", "Use this running Ray cluster.")
    ] = None
    tick_deadline_s: Annotated[
        Positive, _engine.time("--tick-deadline", "Pause if a step is busy this long.")
    ] = 600
    max_mailbox: Annotated[
        Count, _engine.count("--max-mailbox", "The most messages in a mailbox.")
    ] = 100_000
    max_message_bytes: Annotated[
        Count, _engine.count("--max-message-bytes", "The largest message.")
    ] = 1 << 20

    metrics_port: Annotated[
        int | None,
        Field(ge=0, le=65535),
        _monitoring.flag(
            "--metrics-port", "PORT", "Serve Prometheus metrics here.", int, kept=False
        ),
    ] = None
    otlp_endpoint: Annotated[
        str | None,
        _monitoring.flag("--otlp-endpoint", "URL", "Send OpenTelemetry traces here.", kept=False),
    ] = None
    alerts: Annotated[
        dict[str, float],
        _monitoring.flag(
            "--alert",
            "NAME=VALUE",
            "Warn when a figure passes this.",
            dict,
            read_number,
            takes="Mapping[str, float]",
        ),
    ] = {}

    @property
    def most_in_flight(self) -> int:
        """The ceiling on model calls in flight, and so on those that a kill can repeat."""
        return self.concurrency or MOST_IN_FLIGHT


FLAGS = {
    name: next(item for item in field.metadata if isinstance(item, Flag))
    for name, field in Settings.model_fields.items()
} | {"env_file": _models.flag("--env-file", "FILE", "Read keys and settings here, not in .env.")}
