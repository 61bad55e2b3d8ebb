"""The settings as keywords, for editors and type checkers."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict

from hubbub.journal.events import Listener
from hubbub.models.protocol import Backend
from hubbub.models.spec import Model


class Options(TypedDict, total=False):
    """The keywords that every way of running takes. None stands for "not given"."""

    env_file: str | PathLike[str] | None
    on_event: Listener | None
    # Written by `make options`, from definition.py.
    model: str | Model | Backend | None
    models: Mapping[str, str | Model | Backend] | None
    fallback_model: str | Model | Backend | None
    base_url: str | None
    play: str | Sequence[str] | None
    budget_usd: float | None
    prices: Mapping[str, Sequence[float]] | None
    concurrency: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    batch_api: bool | None
    reuse: str | PathLike[str] | None
    reuse_max_age_s: float | None
    deadline_s: float | None
    max_tokens: int | None
    context_tokens: int | None
    max_repairs: int | None
    temperature: float | None
    effort: str | None
    request_timeout_s: float | None
    retry_deadline_s: float | None
    max_tool_rounds: int | None
    allow_destructive: bool | None
    allow_fork_effects: bool | None
    read_only_tools: bool | None
    engine: Literal["ray", "inline"] | None
    hosts: int | Literal["each"] | None
    address: str | None
    tick_deadline_s: float | None
    max_mailbox: int | None
    max_message_bytes: int | None
    metrics_port: int | None
    otlp_endpoint: str | None
    alerts: Mapping[str, float] | None
