"""Holds a turn that is run again to the order in which its calls were first issued and ended.

Threads, timers and sockets decide that order, and they are not on record. It matters, because a
call's number, its context and its place among the answers all follow from it.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from time import time
from typing import Any
from zlib import crc32

import hubbub.clock as clock
from hubbub.journal.sql.orders import ABANDONED, ISSUED, RETURNED, Happening

# How much longer than in the record a turn may take to come to its next call. After that its code
# is taken to have changed, and the record of the calls themselves says whether that matters.
_PATIENCE_S = 10.0
_SLOWER = 5


class IssueOrder:
    """`keep(position, happenings)` replaces the turn's record from that position on.

    A turn that makes its calls one after another, and waits for each, needs no record. A `whole`
    record is that of a tick which has ended.
    """

    follows = False
    """Whether some of the record is still to come."""
    _matters = _unkept = False
    _kept = _issued = _next = 0

    def __init__(
        self,
        keep: Callable[[int, list[Happening]], None],
        recorded: list[Happening] | None = None,
        *,
        whole: bool = False,
    ) -> None:
        self._keep = keep
        self._log: list[tuple[int, Any, int, float]] = []
        if recorded:
            self.follows = self._matters = True
            self._recorded, self._whole = recorded, whole
            self._done: set[int] = set()
            self._waiters: dict[int, asyncio.Future[None]] = {}
            self._issues: dict[int, deque[int]] = {}
            self._ends = {it.what: at for at, it in enumerate(recorded) if it.kind != ISSUED}
            for at, it in enumerate(recorded):
                if it.kind == ISSUED:
                    self._issues.setdefault(it.what, deque()).append(at)

    async def wait_to_issue(self, text: str) -> None:
        """Wait until the call that asks `text` is next. Call `issue` straight afterwards."""
        places, task = self._issues.get(_mark(text)), _task_mark()
        if places:
            at = next((it for it in places if self._recorded[it].task == task), places[0])
            places.remove(at)
            try:
                await self._reach(at)
            finally:
                self._pass(at)
        elif self._whole:
            self._stop_following()
        else:
            await self._reach(len(self._recorded))

    def issue(self, text: str, *, from_hook: bool) -> int:
        """Returns the call's ticket. It is `from_hook` unless a task of the agent's made it."""
        self._log.append((ISSUED, text, 0 if from_hook else _task_mark(), time()))
        self._issued += 1
        if self._matters or not from_hook:
            self._keep_soon()
        return self._issued - 1

    async def wait_to_return(self, ticket: int) -> None:
        """A call that was abandoned in the record waits here until it is abandoned again."""
        at = self._ends.get(ticket)
        is_due = at is not None and self._recorded[at].kind == RETURNED
        await self._reach(at if at is not None and is_due else len(self._recorded))

    def end(self, ticket: int, *, returned: bool) -> None:
        self._log.append((RETURNED if returned else ABANDONED, ticket, 0, time()))
        if self.follows and ticket in self._ends:
            self._pass(self._ends[ticket])
        if not returned:
            self._keep_soon()

    def flush(self) -> None:
        if self._unkept and not self.follows:
            happenings, before = [], self._log[max(self._kept - 1, 0)][3]
            for kind, what, task, when in self._log[self._kept :]:
                what = _mark(what) if kind == ISSUED else what
                happenings.append(Happening(kind, what, task, round(when - before)))
                before = when
            self._keep(self._kept, happenings)
            self._kept = len(self._log)
        self._unkept = False

    def _keep_soon(self) -> None:
        """Before the call's own task starts, and so before anything that depends on the order."""
        self._matters = True
        if not self._unkept:
            self._unkept = True
            asyncio.get_running_loop().call_soon(self.flush)

    async def _reach(self, at: int) -> None:
        while self.follows and self._next < at:
            head = self._next
            if at not in self._waiters:
                self._waiters[at] = asyncio.get_running_loop().create_future()
            with clock.move_on_after(_PATIENCE_S + _SLOWER * self._recorded[head].after_s):
                await asyncio.shield(self._waiters[at])
            if self._next == head:
                self._stop_following()
                if self._log:  # Or every later replay would wait for the stale record too.
                    self._keep_soon()

    def _pass(self, at: int) -> None:
        self._done.add(at)
        while self._next in self._done:
            self._next += 1
        if self._next == len(self._recorded):
            self._stop_following()
        elif (waiter := self._waiters.pop(self._next, None)) is not None:
            waiter.set_result(None)

    def _stop_following(self) -> None:
        self.follows = False
        while self._waiters:
            self._waiters.popitem()[1].set_result(None)


def _mark(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def _task_mark() -> int:
    """Tells apart tasks that ask the same thing, by the plain arguments of their coroutines."""
    task = asyncio.current_task()
    frame = getattr(task and task.get_coro(), "cr_frame", None)
    if frame is None:
        return 0
    code, values = frame.f_code, frame.f_locals
    names = [*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars]
    plain = [it for it in map(values.get, names) if type(it) in (int, str)]
    return _mark(repr([code.co_name, *plain]))
