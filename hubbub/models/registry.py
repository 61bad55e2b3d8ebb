"""From a model's spec to its backend. Only `open_backend` imports an SDK."""

import re
from typing import Protocol

from hubbub.errors import BadInput
from hubbub.models.access import ACCESS_VARIABLES, Access
from hubbub.models.bounds import api_bound, sdk_bound
from hubbub.models.protocol import Backend, Request, Tokens

__all__ = ["ACCESS_VARIABLES", "Access", "OpenBackend", "check_spec", "open_backend", "worst_case"]

FREE_SPECS = ("human", "offline", "random")

_SPEC = re.compile(r"claude-[\w.@:\[\]-]+|(anthropic|openai):\S(.*\S)?")
_FORMS = (
    "claude-... (the Claude Agent SDK), anthropic:NAME (the Messages API), "
    "openai:NAME (an OpenAI-compatible server), human, offline or random"
)


class OpenBackend(Backend, Protocol):
    async def aclose(self) -> None:
        """Release every connection and process."""
        ...


def check_spec(spec: str) -> None:
    """Raise `BadInput` unless `spec` names a model."""
    if isinstance(spec, str) and (spec in FREE_SPECS or _SPEC.fullmatch(spec)):
        return
    guess = _guess(str(spec).strip())
    fix = f"Did you mean {guess!r}? A model is {_FORMS}." if guess else f"Use {_FORMS}."
    raise BadInput(f"{spec!r} is not a model.", fix)


def _guess(spec: str) -> str | None:
    from difflib import get_close_matches

    lower = spec.lower()
    if close := get_close_matches(lower, FREE_SPECS, n=1, cutoff=0.75):
        return close[0]
    if lower in ("haiku", "sonnet", "opus"):
        return f"claude-{lower}-5-5"
    if re.match(r"gpt-|o\d|llama|qwen|mistral|gemma", lower):
        return f"openai:{spec}"
    vendor, _, name = spec.replace("/", ":", 1 if ":" not in spec else 0).partition(":")
    if name.strip() and vendor.lower() in ("anthropic", "openai", "ollama", "vllm"):
        return f"{'anthropic' if vendor.lower() == 'anthropic' else 'openai'}:{name.strip()}"
    return lower if _SPEC.fullmatch(lower) else None


def open_backend(spec: str, access: Access) -> OpenBackend:
    """Import the SDK and build the backend, in any thread. A missing key fails each call."""
    check_spec(spec)
    if spec.startswith("claude-"):
        from hubbub.models.claude.agent_sdk import AgentSdk

        return AgentSdk(spec, access)
    vendor, _, name = spec.partition(":")
    if vendor == "anthropic":
        from hubbub.models.claude.messages_api import MessagesApi

        return MessagesApi(name, access)
    if vendor == "openai":
        from hubbub.models.providers.chat_api import ChatApi

        return ChatApi(name, access)
    if spec == "random":
        from hubbub.models.builtin.random_model import RandomModel

        return RandomModel()
    raise BadInput(f"{spec!r} has no backend to open.", "The runtime answers for it.")


def worst_case(spec: str, request: Request) -> Tokens:
    """The most that one `complete(request)` can be billed."""
    if spec in FREE_SPECS:
        return Tokens()
    return sdk_bound(request) if spec.startswith("claude-") else api_bound(request)
