"""Ctrl-C and SIGTERM for every session of a process, and breaking out of a hook that blocks."""

import asyncio
import ctypes
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Protocol

from hubbub.actors.failure import Abort
from hubbub.runtime.loop.watchdog import Watchdog

# Ignored by default, so one that arrives after the run has ended does no harm.
_BREAK = signal.SIGURG


class Hearer(Protocol):
    watchdog: Watchdog

    def on_signal(self) -> None: ...

    def may_break_out(self) -> bool: ...


_hearers: list[Hearer] = []
_blocked: list[Hearer] = []
_takers = 0
_unheard = False
_before: dict[int, Any] = {}
_heard: list[int] = []
"""Every signal that has told a run to stop."""
_is_reported = False


@contextmanager
def passed_on() -> Iterator[None]:
    """If a signal stops a run within the block, raise at its end what Python would have.

    A script that loops over runs would otherwise go on to the next, and spend more.
    """
    before = len(_heard)
    try:
        yield
    finally:
        if _heard[before:] and not _is_reported:
            if signal.SIGTERM in _heard[before:]:
                raise SystemExit(128 + signal.SIGTERM)
            raise KeyboardInterrupt("Calls in flight are recorded, and hubbub.resume goes on.")


@contextmanager
def reported() -> Iterator[None]:
    """For the command line, which prints the paused result and then ends by itself."""
    global _is_reported
    before, _is_reported = _is_reported, True
    try:
        yield
    finally:
        _is_reported = before


@asynccontextmanager
async def passed_on_together() -> AsyncIterator[None]:
    """As `passed_on`, once every other run on the event loop has paused too."""
    before = len(_heard)
    with passed_on():
        yield
        while _heard[before:] and _hearers:
            await asyncio.sleep(0.01)


@contextmanager
def heard_by(hearer: Hearer) -> Iterator[None]:
    global _unheard
    with taken():
        _hearers.append(hearer)
        if _unheard:
            _unheard = False
            hearer.on_signal()
        try:
            yield
        finally:
            _hearers.remove(hearer)


@contextmanager
def taken() -> Iterator[None]:
    """Only the main thread can take signals. Runs that overlap may end in any order."""
    global _takers, _unheard
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if not _takers:
        _before.update((n, signal.signal(n, _on_stop)) for n in (signal.SIGINT, signal.SIGTERM))
        _before[_BREAK] = signal.signal(_BREAK, _on_break)
    _takers += 1
    try:
        yield
    finally:
        _takers -= 1
        if not _takers:
            _unheard = False
            for number, handler in _before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def break_out(hearer: Hearer) -> None:
    """Raise `Abort` in the hook that runs on the hearer's thread.

    Only on the main thread does that also end a call that waits, such as `time.sleep`.
    """
    thread = hearer.watchdog.thread
    if thread == threading.main_thread().ident:
        _blocked.append(hearer)
        signal.pthread_kill(thread, _BREAK)
    elif hearer.may_break_out():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Abort))


def _on_stop(number: int, _: object) -> None:
    global _unheard
    _heard.append(number)
    _unheard = not _hearers
    for hearer in list(_hearers):
        hearer.on_signal()


def _on_break(*_: object) -> None:
    blocked = [hearer for hearer in _blocked if hearer in _hearers]
    _blocked.clear()
    if any(hearer.may_break_out() for hearer in blocked):
        raise Abort
