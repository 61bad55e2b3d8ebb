"""Whether a request that a server turned away is to blame, or the server is serving nobody.

A 400 says neither. Only a like request that began later and was answered tells them apart.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic

from hubbub.actors.protocol import Exchange
from hubbub.models.images import plain_image
from hubbub.models.protocol import Entry, Request

# How long the first calls of a run get to arrive from other hosts.
_GRACE_S = 1.0
_POLL_S = 0.02
# This many refusals and no answer are enough, however many calls are still waiting.
_ENOUGH = 64


class Rejections:
    """`has_answered` says whether a model has ever answered in this folder."""

    def __init__(self, has_answered: Callable[[str], bool]) -> None:
        self._has_answered = has_answered
        self._open: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()
        self._served: dict[Hashable, float] = {}
        self._probing: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    @contextmanager
    def watching(self, model: str) -> Iterator[None]:
        self._open[model] += 1
        try:
            yield
        finally:
            self._open[model] -= 1

    def served(self, model: str, exchange: Exchange, began: float) -> None:
        if self._rejected[model]:
            kind = _kind(model, exchange)
            self._served[kind] = max(began, self._served.get(kind, 0.0))

    async def serves_others(
        self, model: str, exchange: Exchange, probe: Callable[[], Awaitable[bool]], *, at_once: bool
    ) -> bool:
        """For a request that has just been rejected. `probe` sends one if nobody else has.

        Unless it is to be sent `at_once`, a model that has never answered is not probed.
        """
        since, kind = monotonic(), _kind(model, exchange)
        self._rejected[model] += 1
        try:
            while not (at_once or self._has_answered(model)):
                is_last = self._rejected[model] >= self._open[model]
                if self._rejected[model] >= _ENOUGH or (is_last and monotonic() > since + _GRACE_S):
                    return False
                await asyncio.sleep(_POLL_S)
            async with self._probing[kind]:
                return self._served.get(kind, 0.0) >= since or await probe()
        finally:
            self._rejected[model] -= 1


def probe_for(request: Request, max_tokens: int) -> Request:
    """A request with the same tools, schema and options, and none of the agent's words."""
    images = (plain_image("white"),) if any(entry.images for entry in request.entries) else ()
    return replace(
        request,
        entries=(Entry("user", "Reply as briefly as you can.", images=images),),
        system="",
        max_tokens=min(request.max_tokens, max_tokens),
        sdk_options=None,
        shared=(),
    )


def _kind(model: str, exchange: Exchange) -> Hashable:
    """A server may take text and refuse every request with tools, say."""
    request = exchange.request
    tools = tuple(tool.name for tool in request.tools)
    has_images = any(entry.images for entry in request.entries)
    return model, exchange.form, tools, has_images, request.temperature, request.effort
