"""A provider's embeddings, through pydantic-ai."""

from dataclasses import replace

from pydantic_ai.embeddings import infer_embedding_model
from pydantic_ai.exceptions import UserError

from hubbub.errors import BadInput
from hubbub.models import wire
from hubbub.models.access import Access
from hubbub.models.bounds import api_bound
from hubbub.models.embeddings.vectors import as_text, from_text
from hubbub.models.protocol import Reply, Request, Tokens
from hubbub.models.providers.connecting import Heard, connect, heard, library_name
from hubbub.models.providers.library import fault_of
from hubbub.models.rate_limits import read_limits
from hubbub.models.servers.usage import Counts, charge
from hubbub.models.spec import Model


class ProvidedEmbedder:
    def __init__(self, model: Model, access: Access, *, timeout_s: float = 900) -> None:
        refusal = BadInput(
            f"{model.spec} gives no embeddings.",
            'Name an embedding model, such as openai:text-embedding-3-small, or "local".',
        )
        if model.provider is None or model.is_claude:
            raise refusal
        endpoint = access.endpoint(model)
        endpoint.check()
        provider, self._http = connect(model, endpoint, timeout_s)
        if hasattr(provider.client, "max_retries"):  # The runtime retries, under the budget.
            provider.client.max_retries = 0
        self._model, name = model, f"{library_name(model)}:{model.served_as}"
        try:
            self._served = infer_embedding_model(name, provider_factory=lambda _: provider)
        except UserError:
            raise refusal from None

    async def complete(self, request: Request) -> Reply:
        texts, notes, endpoint = [it.text for it in request.entries], Heard(), self._http.endpoint
        token = heard.set(notes)
        try:
            result = await self._served.embed(texts, input_type="document")
        except Exception as error:  # Each SDK wraps the transport's errors in its own.
            raise fault_of(self._model, endpoint, error, notes) from None
        finally:
            heard.reset(token)
        try:
            from_text(text := as_text(result.embeddings), len(texts))
        except (ValueError, TypeError):
            raise wire.foreign_reply(endpoint) from None
        # It writes no tokens, and a count of none would be charged as the worst case.
        tokens, miscount = charge(Counts(result.usage.input_tokens, 1), api_bound(request))
        reply = Reply(text, tokens=Tokens(input=tokens.input), miscount=miscount)
        return replace(reply, limits=read_limits(notes.headers))

    async def aclose(self) -> None:
        await self._http.aclose()
