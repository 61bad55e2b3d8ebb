"""Which models take no temperature, by pydantic-ai's profiles of them."""

import re
from functools import cache

from hubbub.models.protocol import BackendError, Tokens
from hubbub.models.spec import Model

OPENAI_REASONING = re.compile(r"gpt-[5-9]|o\d")
# Also as Bedrock, Vertex and gateways spell it.
_CLAUDE = re.compile(r"claude-[\w.-]+")


def check_temperature(model: Model, temperature: float | None, effort: str | None) -> None:
    """Raise if a temperature is given, and the model is known to refuse or ignore one."""
    if temperature is not None and model.provider and not _takes_one(model.served_as, effort):
        raise no_temperature(model)


def no_temperature(model: Model) -> BackendError:
    message = f"{model.spec} takes no temperature. Leave it out, or choose a model that takes one."
    return BackendError("unsupported", message, tokens=Tokens())


@cache
def _takes_one(name: str, effort: str | None) -> bool:
    """The profiles take a second to import."""
    if claude := _CLAUDE.search(name):
        from pydantic_ai.profiles.anthropic import anthropic_model_profile

        found = anthropic_model_profile(claude[0].replace(".", "-")) or {}
        return not found.get("anthropic_disallows_sampling_settings")
    if OPENAI_REASONING.match(name):
        from pydantic_ai.profiles.openai import openai_model_profile

        profile = openai_model_profile(name)
        reasons = effort != "none" if effort else profile.get("thinking_enabled_by_default")
        reasons = reasons or profile.get("thinking_always_enabled")
        return not (reasons and profile.get("openai_supports_reasoning"))
    return True
