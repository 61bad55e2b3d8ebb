"""Processes for all that runs a scenario's code or takes long, so that the server only serves.

Each is forked from one that has Hubbub loaded and has run nothing. So it starts in milliseconds,
and no job sees another's globals. Each leads a process group, which ends with it.
"""

import asyncio
import json
import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import psutil

from hubbub.errors import BadInput, HubbubError
from hubbub.hash_seed import pinning
from hubbub.runtime.driver.service import as_hubbub_error
from hubbub.runtime.settings import Config, specs_of

T = TypeVar("T")
Listener = Callable[[Any], object]

PRELOAD_VARIABLE = "HUBBUB_PRELOAD"
_HELPERS_AT_ONCE = 4


class Child:
    """The server's end of one process. `heard` is given each message as it comes."""

    def __init__(self, process: BaseProcess, pipe: Connection, heard: Listener) -> None:
        assert process.pid is not None
        self.pid = process.pid
        self._process, self._pipe, self._heard = process, pipe, heard
        self._loop = asyncio.get_running_loop()
        self.ended = asyncio.Event()
        self._loop.add_reader(pipe, self._read)
        self._loop.add_reader(process.sentinel, self._end)

    def send(self, message: object) -> None:
        with suppress(OSError):  # Its end will be heard of.
            self._pipe.send(message)

    def signal(self, number: int) -> None:
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        if not self.ended.is_set():
            _kill_group(self.pid)
            self.signal(signal.SIGKILL)  # One that has only just started has no group yet.

    def _read(self) -> None:
        try:
            while self._pipe.poll():
                self._heard(self._pipe.recv())
        except (EOFError, OSError):
            self._loop.remove_reader(self._pipe)

    def _end(self) -> None:
        _kill_group(self.pid)  # What it left running; or itself, if it was its parent that died.
        self._read()
        self._loop.remove_reader(self._pipe)
        self._loop.remove_reader(self._process.sentinel)
        self._pipe.close()
        self.ended.set()


class Processes:
    def __init__(self, config: Config) -> None:
        self._models = [specs_of(config.settings), config.access.base_url, config.access.owner]
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["hubbub.service.jobs.preload"])
        # Starting one process looks at all the others, which is not safe from two threads.
        self._starter = ThreadPoolExecutor(1)
        self._helpers = asyncio.Semaphore(_HELPERS_AT_ONCE)
        self._sweeper: Child | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> Child:
        """Start the process that ends the others if the server is killed, unless it is running."""
        async with self._opening:
            if self._sweeper is None or self._sweeper.ended.is_set():
                self._ensure_parent()
                self._sweeper = await self._start(_sweep_up, (), lambda message: None)
            return self._sweeper

    async def aclose(self) -> None:
        if self._sweeper is not None:
            self._sweeper.kill()
            await self._sweeper.ended.wait()

    @asynccontextmanager
    async def started(
        self, target: Callable[..., None], *arguments: object, heard: Listener, grace_s: float = 0
    ) -> AsyncIterator[Child]:
        """Run `target(pipe, *arguments)`.

        It is killed at the end of the block, or `grace_s` after the server has been killed.
        """
        sweeper = await self.open()
        child = await self._start(target, arguments, heard)
        sweeper.send((child.pid, grace_s))
        try:
            yield child
        finally:
            child.kill()
            sweeper.send((child.pid, None))

    async def call(self, function: Callable[..., T], *arguments: object, timeout_s: float) -> T:
        """What the function returns or raises in a process of its own."""
        answers: list[Any] = []
        started = self.started(_answer, function, arguments, heard=answers.append)
        async with self._helpers, started as child:
            try:
                await asyncio.wait_for(child.ended.wait(), timeout_s)
            except TimeoutError:
                message = f"The request took more than {timeout_s:g} s of work."
                raise BadInput(message, "Ask for less at a time.", "too_slow") from None
        if not answers:
            raise HubbubError("The process for this request died.", "See the server's log.")
        if isinstance(answers[0], HubbubError):
            raise answers[0]
        return answers[0]  # type: ignore[no-any-return]

    def _ensure_parent(self) -> None:
        """Start the process from which the others are forked, unless it is running."""
        # A job then has the digest that `hubbub run` gives.
        os.environ[pinning.VARIABLE] = str(pinning.PINNED)
        # Without a safe path, a `token.py` in the working folder would stand for Python's own.
        wanted = {PRELOAD_VARIABLE: json.dumps(self._models), "PYTHONSAFEPATH": "1"}
        os.environ.update(wanted)
        try:
            forkserver.ensure_running()
        finally:
            for name in wanted:
                del os.environ[name]

    async def _start(
        self, target: Callable[..., None], arguments: tuple[object, ...], heard: Listener
    ) -> Child:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=_enter, args=(target, theirs, *arguments))
        with theirs:
            await asyncio.wrap_future(self._starter.submit(process.start))
        return Child(process, ours, heard)


def _enter(target: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    # Ctrl-C at the terminal is for the server, which then stops each job once.
    os.setpgid(0, 0)
    os.set_inheritable(pipe.fileno(), False)
    os.dup2(2, 1)
    target(pipe, *arguments)


def _answer(pipe: Connection, function: Callable[..., object], arguments: tuple[Any]) -> None:
    try:
        answer = pickle.dumps(function(*arguments))
    except Exception as error:
        plain = as_hubbub_error(error)
        kind = BadInput if isinstance(plain, BadInput) else HubbubError
        answer = pickle.dumps(kind(plain.message, plain.fix, plain.code))
    with suppress(OSError):
        pipe.send_bytes(answer)


def _sweep_up(pipe: Connection) -> None:
    """A process cannot be left to end itself: its code may hold the interpreter's lock for ever."""
    graces: dict[int, float] = {}
    with suppress(EOFError, OSError):
        while True:
            pid, grace_s = pipe.recv()
            if grace_s is None:
                graces.pop(pid, None)
            else:
                graces[pid] = grace_s
    gone = time.monotonic()
    while graces:
        for pid, grace_s in list(graces.items()):
            if time.monotonic() >= gone + grace_s or not psutil.pid_exists(pid):
                _kill_group(pid)
                del graces[pid]
        time.sleep(0.05)


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
