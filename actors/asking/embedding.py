"""Embeddings, as model exchanges: recorded, retried, and under the budget."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Exchange, Key, ModelAttempt
from hubbub.errors import ModelError
from hubbub.models.embeddings.vectors import from_text
from hubbub.models.protocol import BackendError, Entry, Reply, Request
from hubbub.models.spec import LOCAL_EMBEDDINGS, model_of

if TYPE_CHECKING:
    from hubbub.actors.turn_base import TurnBase

# These are within every provider's limits for one request.
_TEXTS_AT_ONCE = 96
_MAX_CHARACTERS = 2000


async def embed(turn: "TurnBase", texts: Sequence[str], name: str) -> list[bytes] | None:
    """A vector for each text. None in a dry run, which pays no provider and counts as offline."""
    state = turn._state
    model = state.segment.models.get(name, LOCAL_EMBEDDINGS if name == "local" else name)
    is_dry = state.segment.model in ("offline", "random") and model_of(model).family != "onnx"
    if is_dry or state.setup.estimating:
        state.counts["offline"] += 1
        return None
    key = Key(state.setup.episode, turn._tick, turn._slot.name, 0, 0)
    lots = [texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE)]
    call = partial(_call, state, key, model, lots, turn._parent_span())
    return await turn._make_call("".join(texts), call)


async def _call(
    state: HostState, key: Key, model: str, lots: list[Sequence[str]], span: str, number: int
) -> list[bytes]:
    keys = [key._replace(number=number, step=step) for step in range(len(lots))]
    exchanges = [_exchange(state, *it, model, span) for it in zip(keys, lots, strict=True)]
    vectors = []
    # Every exchange ends before any fault is raised, so what is recorded never depends on timing.
    for found in await asyncio.gather(*exchanges):
        if isinstance(found, ModelError):
            raise found
        vectors += found
    return vectors


async def _exchange(
    state: HostState, key: Key, texts: Sequence[str], model: str, span: str
) -> list[bytes] | ModelError:
    entries = tuple(Entry("user", text[:_MAX_CHARACTERS]) for text in texts)
    request = Request(entries, max_tokens=1, agent=key.agent, embeds=True)

    async def perform(attempt: ModelAttempt) -> Reply | BackendError:
        return await state.backends.attempt(
            attempt.model,
            attempt.probe or request,
            attempt.timeout_s,
            read_variables=state.driver.read_variables,
        )

    exchange = Exchange(
        key=key,
        model=model,
        request=request,
        purpose="embed",
        form="vectors",
        seed=state.segment.seed,
        timeout_s=None,
        span=span,
    )
    answer = await state.driver.exchange(exchange, perform=perform)
    if answer.reply is None:
        return ModelError(answer.message)
    try:
        return from_text(answer.reply.text, len(texts))
    except ValueError:
        fix = "Reply with a JSON list that has a list of numbers for each of the request's entries."
        return ModelError(f"{model_of(model).label} did not give a vector for each text.", fix)
