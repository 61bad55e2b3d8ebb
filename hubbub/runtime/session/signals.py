"""Ctrl-C and SIGTERM for every session of a process, and breaking out of a hook that blocks."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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


def _on_stop(*_: object) -> None:
    global _unheard
    _unheard = not _hearers
    for hearer in list(_hearers):
        hearer.on_signal()


def _on_break(*_: object) -> None:
    blocked = [hearer for hearer in _blocked if hearer in _hearers]
    _blocked.clear()
    if any(hearer.may_break_out() for hearer in blocked):
        raise Abort
