"""The driver across processes. Whatever is ready travels together, in either direction.

The driver opens the line and hangs up, so a host that it has given up on cannot reach the journal.
"""

import asyncio
import pickle
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any

import cloudpickle

from hubbub.actors.protocol import Driver
from hubbub.runtime.loop.tasks import together
from hubbub.runtime.ray.stand_ins import Invocation, stand_in

# What it is, the call that it belongs to, and its content.
Word = tuple[str, int, Any]

# A socket is read this far ahead, so that a tick's mail comes in a few large pieces.
READ_AHEAD = 1 << 22
_PIECE_BYTES = 1 << 18
# A crowd's calls travel in several lots, so that the two ends work at the same time.
_AT_ONCE = 128


class _End:
    def __init__(self) -> None:
        self._outgoing: list[Word] = []
        self._ready = asyncio.Event()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def take(self) -> list[Word]:
        await self._ready.wait()
        words, self._outgoing = self._outgoing[:_AT_ONCE], self._outgoing[_AT_ONCE:]
        if not self._outgoing:
            self._ready.clear()
        return words

    def hear(self, words: list[Word]) -> None:
        raise NotImplementedError

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Carry words both ways over a socket, until the other end hangs up."""

        async def send() -> None:
            while True:
                pieces = _pickled(await self.take())
                while pieces:
                    writer.write(pieces.popleft())
                    await writer.drain()

        async def receive() -> None:
            while True:
                size = int.from_bytes(await reader.readexactly(8))
                self.hear(pickle.loads(await _read(reader, size)))

        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                await together([send(), receive()])
        finally:
            writer.transport.abort()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _say(self, word: Word) -> None:
        self._outgoing.append(word)
        self._ready.set()

    async def _ask(self, word: Word) -> Any:
        future = self._awaited[word[1]] = asyncio.get_running_loop().create_future()
        self._say(word)
        try:
            return await future
        finally:
            del self._awaited[word[1]]

    def _answer(self, number: int, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def run() -> None:
            self._say(("answer", number, await work()))

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _resolve(self, number: int, content: Any) -> None:
        if (future := self._awaited.get(number)) is not None and not future.done():
            future.set_result(content)


class HostEnd(_End):
    """Its `driver` is the one that a remote host sees. A call's `perform` stays on this side."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = count()
        self._performers: dict[int, Any] = {}
        self.driver: Driver = stand_in(Driver, self._call, self._tell)
        self.serve: Callable[[Invocation], Coroutine[Any, Any, Any]]
        """Answers the driver's `invoke`. It is set when a socket is opened."""

    async def _call(self, invocation: Invocation) -> Any:
        number = next(self._numbers)
        perform = self._performers[number] = invocation.keywords.pop("perform", None)
        try:
            return await self._ask(("call", number, (invocation, perform is not None)))
        finally:
            del self._performers[number]

    def _tell(self, invocation: Invocation) -> None:
        self._say(("tell", -1, invocation))

    def hear(self, words: list[Word]) -> None:
        for kind, number, content in words:
            if kind == "answer":
                self._resolve(number, content)
            elif kind == "invoke":
                self._answer(number, partial(self.serve, content))
            elif perform := self._performers.get(number):
                self._answer(number, partial(perform, content))


class DriverEnd(_End):
    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver
        self._numbers = count(-1, -1)  # The host numbers its own calls from 0 up.

    async def invoke(self, invocation: Invocation) -> Any:
        """Call the host, over a socket."""
        return await self._ask(("invoke", next(self._numbers), invocation))

    def hear(self, words: list[Word]) -> None:
        for kind, number, content in words:
            if kind == "answer":
                self._resolve(number, content)
            elif kind == "tell":
                content.on(self._driver)
            else:
                self._serve(number, *content)

    def _serve(self, number: int, invocation: Invocation, performs: bool) -> None:
        async def perform(attempt: object) -> Any:
            return await self._ask(("perform", number, attempt))

        if performs:
            invocation.keywords["perform"] = perform
        self._answer(number, lambda: invocation.on(self._driver))


def _pickled(words: list[Word]) -> deque[bytes]:
    """In pieces, with the size first. A large binary string is a piece, and so is not copied."""
    pieces: deque[bytes] = deque()
    cloudpickle.dump(words, SimpleNamespace(write=lambda piece: pieces.append(bytes(piece))))
    pieces[0] = sum(map(len, pieces)).to_bytes(8) + pieces[0]
    return pieces


async def _read(reader: asyncio.StreamReader, size: int) -> bytes | bytearray:
    """As `readexactly`, which would copy a large crowd's tick several times."""
    if size <= _PIECE_BYTES:
        return await reader.readexactly(size)
    whole = bytearray(size)
    for at in range(0, size, _PIECE_BYTES):
        whole[at : at + _PIECE_BYTES] = await reader.readexactly(min(_PIECE_BYTES, size - at))
    return whole
