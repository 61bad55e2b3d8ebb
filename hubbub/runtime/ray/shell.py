"""The Ray actor around a worker. Every actor imports this, so it imports little."""

import asyncio
import os
import sys
from collections import deque
from pathlib import Path
from typing import Any, TextIO

import ray

from hubbub.actors.protocol import Delivery, StepRequest, StepResult
from hubbub.runtime.loop.watchdog import Sighting
from hubbub.runtime.ray.channel import READ_AHEAD, Word
from hubbub.runtime.ray.process import ActorProcess, Boot
from hubbub.runtime.ray.stand_ins import Invocation

# On a cluster, mail past this size goes between hosts through the object store, not the driver.
_BY_REFERENCE = 100_000

# The name of a stream, and whole lines for it.
Printed = list[tuple[str, str]]


class _Relay:
    """Stands in for stdout or stderr, so that agents print on the driver as they do inline."""

    def __init__(self, name: str, lines: deque[tuple[str, str]]) -> None:
        self._name, self._lines, self._rest = name, lines, ""
        self._real: TextIO = getattr(sys, name)

    def write(self, text: str) -> int:
        whole, end, self._rest = (self._rest + text).rpartition("\n")
        if end:
            self._lines.append((self._name, whole + end))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class Hubbub:
    """Ray shows this name in `ps` and in its dashboard."""

    def __init__(self, boot: Boot, scratch: Path) -> None:
        self._boot, self._scratch = boot, scratch
        self._made: ActorProcess | None = None
        self._lines: deque[tuple[str, str]] = deque()
        self._oldest: tuple[str, str] | None = None

    def _process(self) -> ActorProcess:
        if self._made is None:  # Not in __init__, which is not on the event loop.
            self._made = ActorProcess(self._boot, self._scratch)
            for name in ("stdout", "stderr"):
                setattr(sys, name, _Relay(name, self._lines))
        return self._made

    def _printed(self) -> Printed:
        lines: Printed = []
        try:
            while True:
                lines.append(self._lines.popleft())
        except IndexError:
            return lines

    def _left_waiting(self) -> Printed:
        """Fresh lines are left to their call: sent with a look, later ones could overtake them."""
        try:
            before, self._oldest = self._oldest, self._lines[0]
        except IndexError:
            return []
        return self._printed() if before is self._oldest else []

    async def call(self, invocation: Invocation) -> tuple[Any, Printed]:
        if invocation.method == "step":
            request: StepRequest = invocation.arguments[0]
            await _fetch(request.late)
        elif invocation.method == "settle":
            await _fetch(invocation.arguments[0])
        result = await self._process().call(invocation)
        if isinstance(result, StepResult):
            for bucket in result.buckets[:-1]:
                if sum(len(packet[2]) for packet in bucket) > _BY_REFERENCE:
                    held = ray.put([packet[2] for packet in bucket])
                    bucket[:] = [(first, n, (held, i)) for i, (first, n, _) in enumerate(bucket)]
        return result, self._printed()

    async def listen(self) -> str:
        """The path of a socket that takes the place of `call`, `pull` and `push` on one machine."""

        async def serve(invocation: Invocation) -> tuple[Any, Printed]:
            return await self._process().call(invocation), self._printed()

        path = str(self._scratch / "sockets" / f"h{os.getpid()}")
        line = self._process().line
        line.serve = serve
        self._listener = await asyncio.start_unix_server(line.talk, path, limit=READ_AHEAD)
        return path

    async def pull(self) -> list[Word]:
        return await self._process().line.take()

    async def push(self, words: list[Word]) -> None:
        self._process().line.hear(words)

    @ray.method(concurrency_group="watch")  # type: ignore[untyped-decorator]
    async def look(self) -> tuple[Sighting, Printed]:
        """On a thread of its own, so that it answers while an agent blocks."""
        sighting = Sighting([])
        if (process := self._made) is not None:
            sighting = process.watchdog.look()
            sighting.is_busy = process.effort.is_busy()
        return sighting, self._left_waiting()


async def _fetch(deliveries: list[Delivery]) -> None:
    fetched: dict[Any, list[bytes]] = {}
    for delivery in deliveries:
        for at, (first, count, data) in enumerate(delivery.mail):
            if not isinstance(data, bytes):
                if data[0] not in fetched:
                    fetched[data[0]] = await data[0]
                delivery.mail[at] = first, count, fetched[data[0]][data[1]]
