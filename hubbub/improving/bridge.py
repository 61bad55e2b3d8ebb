"""Runs a library that blocks in a thread, and does what it asks for in the task that waits."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

WaitFor = Callable[[Callable[[], Awaitable[Any]]], Any]


class _Stopped(BaseException):
    """No library's `except Exception` catches it."""


async def in_thread(work: Callable[[WaitFor], T]) -> T:
    """`work` is given a function that awaits something here. If this stops, so does the thread."""
    loop, stopped = asyncio.get_running_loop(), Future[Any]()
    asked: asyncio.Queue[tuple[Callable[[], Awaitable[Any]], Future[Any]] | None] = asyncio.Queue()

    def wait_for(step: Callable[[], Awaitable[Any]]) -> Any:
        answer = Future[Any]()
        loop.call_soon_threadsafe(asked.put_nowait, (step, answer))
        wait([answer, stopped], return_when=FIRST_COMPLETED)
        if not answer.done():
            raise _Stopped
        return answer.result()

    def guarded() -> Any:
        with suppress(_Stopped):
            return work(wait_for)

    thread = loop.run_in_executor(None, guarded)
    thread.add_done_callback(lambda _: asked.put_nowait(None))
    try:
        while item := await asked.get():
            item[1].set_result(await item[0]())
    finally:
        stopped.set_result(None)
    result: T = thread.result()
    return result
