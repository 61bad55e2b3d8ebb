"""Playing a scenario for nothing: no ask reaches a model, and no tool writes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hubbub.journal.manifest import Plan
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.runs import begin
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.result import Result
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config
from hubbub.settings.definition import Settings

_IDLE = "model models fallback_model play batch_api reuse budget_usd metrics_port otlp_endpoint"


def harmless(settings: Settings) -> Settings:
    """With no model to load, no money to spend, and nobody to report to."""
    defaults = {name: getattr(Settings(), name) for name in _IDLE.split()}
    return settings.model_copy(update=defaults | {"read_only_tools": True})


def rehearse(
    function: Function,
    plan: Plan,
    config: Config,
    out: Path,
    prepare: Callable[[Journal], None] | None = None,
    *,
    tolerant: bool = False,
    restore_at: int | None = None,
) -> Result:
    """An ask gets its offline answer, or else noise, and is noted with the plan's model."""
    config = replace(config, settings=harmless(config.settings))
    spec = EpisodeSpec(1, plan, function, {}, config.settings, estimating=True)
    spec.tolerant, spec.restore_at = tolerant, restore_at
    return complete(begin(spec, config, out, prepare))
