"""From a model to its backend. Only `open_backend` imports an SDK."""

from typing import Protocol

from hubbub.errors import BadInput
from hubbub.models.access import ACCESS_VARIABLES, Access
from hubbub.models.bounds import api_bound, sdk_bound
from hubbub.models.protocol import Backend, BackendError, Request, Tokens
from hubbub.models.spec import FREE_SPECS, Model, model_of
from hubbub.models.temperature import check_temperature

__all__ = [
    "ACCESS_VARIABLES",
    "Access",
    "OpenBackend",
    "check_options",
    "open_backend",
    "open_embedder",
    "worst_case",
]


class OpenBackend(Backend, Protocol):
    async def aclose(self) -> None:
        """Release every connection and process."""
        ...


def check_options(spec: str, temperature: float | None, effort: str | None) -> None:
    """Raise `BadInput` for a run's option that one of its models is known not to take."""
    try:
        check_temperature(model_of(spec), temperature, effort)
    except BackendError as error:
        raise BadInput(error.message, code=error.fault) from None


def open_backend(given: Model | str, access: Access) -> OpenBackend:
    """Import the SDK and build the backend, in any thread."""
    model = model_of(given)
    if model.family == "claude":
        from hubbub.models.claude.agent_sdk import AgentSdk

        return AgentSdk(model, access)
    if model.family == "anthropic":
        from hubbub.models.claude.messages_api import MessagesApi

        return MessagesApi(model, access)
    if model.family == "random":
        from hubbub.models.builtin.random_model import RandomModel

        return RandomModel()
    if model.provider is None:
        raise BadInput(f"{model.spec!r} has no backend to open.", "The runtime answers for it.")
    is_compatible = model.family == "openai" and not access.endpoint(model).is_official
    if is_compatible or model.provider.is_plain_chat:
        from hubbub.models.providers.chat_api import ChatApi

        return ChatApi(model, access)
    from hubbub.models.providers.library import Library

    return Library(model, access)


def open_embedder(given: Model | str, access: Access) -> OpenBackend:
    """As `open_backend`, for requests that embed."""
    model = model_of(given)
    if model.family == "onnx":
        from hubbub.models.embeddings.local import LocalEmbedder

        return LocalEmbedder(model)
    from hubbub.models.embeddings.provided import ProvidedEmbedder

    return ProvidedEmbedder(model, access)


def worst_case(given: Model | str, request: Request) -> Tokens:
    """The most that one `complete(request)` can be billed."""
    family = model_of(given).family
    if family in FREE_SPECS:
        return Tokens()
    return sdk_bound(request) if family == "claude" else api_bound(request)
