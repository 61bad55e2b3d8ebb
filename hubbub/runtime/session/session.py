"""One command's time with a run folder: its events, its signals, and how it stops."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from time import monotonic, time
from typing import Any, Literal, Self, TypeVar

import anyio

from hubbub.actors.failure import Abort
from hubbub.actors.hosting.backends import Backends
from hubbub.errors import BadInput, Divergence, HubbubError, Pause
from hubbub.journal.events import Events, span_id
from hubbub.journal.reader import RunFolder
from hubbub.journal.writer import Journal
from hubbub.models.identity import note_use
from hubbub.models.registry import check_options
from hubbub.runtime.driver.service import DriverService, as_hubbub_error
from hubbub.runtime.driver.shutdown import Shutdown
from hubbub.runtime.loading.code import Function, not_while_loading
from hubbub.runtime.loop.inline import lazy_collector
from hubbub.runtime.loop.watchdog import Sighting, Watchdog, too_slow
from hubbub.runtime.pacing.causes import Causes
from hubbub.runtime.session import signals
from hubbub.runtime.session.set_order import doubt_about_sets
from hubbub.runtime.settings import CUSTOM, Config, specs_of
from hubbub.runtime.telemetry.attach import telemetry

T = TypeVar("T")

# How long calls in flight get to be recorded when a person or a clock stops the run.
GRACE_S = 10.0
_PROGRESS_S = 0.1
_LISTED = 50
# How long a hook may keep the event loop once the run is to stop.
_BREAK_OUT_S = 1.0


def status_of(error: HubbubError) -> str:
    return "paused" if isinstance(error, Pause | BadInput) else "failed"


class Session:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.folder, self.config, self.settings = folder, config, config.settings
        self.began = monotonic()
        self.shutdown = Shutdown()
        writes = isinstance(folder, Journal)
        self.events = Events(folder.path if writes else None, list(config.listeners))
        self.backends = Backends(config.access)
        self.sightings: dict[object, Sighting] = {}
        """The latest from each process."""
        self.causes = Causes()
        self.figures: dict[str, Any] = {}
        """More fields for progress events."""
        self.on_overdue: Callable[[int, Pause], None] = lambda _, error: self.shutdown.stop(error)
        self._loop = asyncio.get_running_loop()
        self._impatient = asyncio.Event()
        self._signals = 0
        self._doubt: str | None = None
        self._started = time()
        self._exits = ExitStack()

    async def __aenter__(self) -> Self:
        with ExitStack() as exits:
            exits.callback(self.events.close)
            exits.enter_context(telemetry(self.events, self.settings, self.folder))
            self.driver = DriverService(self.folder, self.config, self.events, self.shutdown)
            if isinstance(self.folder, Journal):
                ledger = self.driver.exchanges.ledger
                for spec in specs_of(self.settings):
                    ledger.check_priced(ledger.models.label(spec))
                    check_options(spec, self.settings.temperature, self.settings.effort)
            exits.enter_context(lazy_collector())
            self.watchdog = Watchdog(self.settings.tick_deadline_s)
            exits.callback(self.watchdog.close)
            exits.enter_context(signals.heard_by(self))
            done = threading.Event()
            threading.Thread(target=self._keep_watch, args=[done], daemon=True).start()
            exits.callback(done.set)
            exits.callback(asyncio.create_task(self._tell_progress()).cancel)
            self._exits = exits.pop_all()
        self.events.emit("status", status="running", pid=os.getpid(), path=str(self.folder.path))
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.driver.exchanges.close()
            await self.backends.close()
        finally:
            self._exits.close()
            note_use(self.config.backends.values())

    @property
    def remote_models(self) -> list[str]:
        """The models that hosts will call, and so should load before the first tick."""
        if not isinstance(self.folder, Journal):
            return []
        main = specs_of(self.settings)[:1]
        return [spec for spec in main if spec != "human" and not spec.startswith(CUSTOM)]

    async def load_prices(self) -> None:
        """Ahead of the first call, which would otherwise wait for the table."""
        for spec in self.remote_models:
            ledger = self.driver.exchanges.ledger
            await ledger.load_price(ledger.models.label(spec))

    def log(self, message: str, level: Literal["info", "warning"] = "info", **fields: Any) -> None:
        self.events.emit("log", level=level, message=message, **fields)

    def mind_sets(self, function: Function) -> None:
        """If the scenario's sets may be in another order next time, say so before anything is paid.

        A divergence then names them as its likely cause.
        """
        seed = self.folder.manifest.pythonhashseed
        self._doubt = doubt_about_sets(function, self.settings.engine, seed)
        if self._doubt and specs_of(self.settings) and isinstance(self.folder, Journal):
            self.log(self._doubt, "warning")

    def saw(self, process: object, sighting: Sighting) -> None:
        self.sightings[process] = sighting
        if sighting.overdue is not None:
            episode, name = sighting.overdue
            self.on_overdue(episode, too_slow(name, self.settings.tick_deadline_s))

    async def supervise(self, work: Coroutine[Any, Any, T]) -> T | HubbubError:
        """Do the work, unless something stops the run first. Calls in flight are then recorded."""
        shutdown, task = self.shutdown, asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, shutdown.stopped]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and (error := task.exception()) is not None:
                shutdown.stop(
                    self._interrupted if isinstance(error, Abort) else as_hubbub_error(error)
                )
            if not shutdown.stopped.done():
                return task.result()
            stopped = shutdown.stopped.result()
            if isinstance(stopped, Divergence) and self._doubt:
                stopped.fix = f"{self._doubt} Otherwise: {stopped.fix}"
            if shutdown.flying and not task.done():
                self.log(f"Stopping once {shutdown.flying} calls in flight are recorded.")
                hurried = stopped.code in ("interrupted", "deadline", "tick_deadline", "disk_full")
                with anyio.move_on_after(GRACE_S if hurried else None):
                    while shutdown.flying and not self._impatient.is_set() and not task.done():
                        await asyncio.sleep(0.01)
            return stopped
        finally:
            shutdown.held |= not task.done()
            task.cancel()
            await asyncio.wait([task], timeout=15)
            if task.done() and not task.cancelled():
                task.exception()

    def finish(self, status: str, error: dict[str, str] | None) -> None:
        """Say how the command ended."""
        self._progress()
        if error is not None:
            self.events.emit("error", **error)
            if error["code"] == "interrupted" and self.events.unheard:  # No result will say so.
                self.log(f"{error['message']} {error['fix']}", "warning")
        name, seconds = self.folder.manifest.scenario, time() - self._started
        span = {"kind": "run", "name": name, "id": span_id(), "parent": None}
        outcome = "ok" if status == "finished" else "error"
        self.events.emit("trace_span", **span, start=self._started, seconds=seconds, status=outcome)
        self.events.emit("status", status=status, pid=os.getpid(), path=str(self.folder.path))

    @property
    def _fix(self) -> str:
        return f"Go on with: hubbub resume {self.folder.path}"

    @property
    def _interrupted(self) -> Pause:
        return Pause("The run was interrupted.", self._fix, "interrupted")

    @property
    def _late(self) -> Pause:
        message = f"The run reached its deadline of {self.settings.deadline_s:g} s."
        return Pause(message, self._fix, "deadline")

    def interrupt(self) -> None:
        """As Ctrl-C. A second one does not wait for calls in flight."""
        if self.shutdown.stopped.done():
            self._impatient.set()
        self.shutdown.stop(self._interrupted)

    def on_signal(self) -> None:
        """May be called from a signal handler, or any thread."""
        self._signals += 1
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.interrupt)
        if self._signals > 1 and self.watchdog.stalled_s > _BREAK_OUT_S:
            # A hook that holds the interpreter's lock lets no other thread run.
            signals.break_out(self)

    def may_break_out(self) -> bool:
        """If this says so, `Abort` is raised in the hook that is running."""
        if not self.watchdog.is_in_hook():
            return False
        recorder = self.driver.recorder
        recorder.broken_out_at = recorder.broken_out_at or time()
        return True

    def _keep_watch(self, done: threading.Event) -> None:
        """Inline hooks share the driver's thread, so one that blocks has to be broken out of."""
        while not done.wait(0.2):
            sighting = self.watchdog.look()
            try:
                self._loop.call_soon_threadsafe(self.saw, self, sighting)
            except RuntimeError:  # The loop has closed.
                return
            blocking = sighting.blocking
            if blocking and blocking != self.sightings.get(self, Sighting([])).blocking:
                self.sightings[self] = sighting
                self._progress(listeners=False)
            deadline_s = self.settings.deadline_s
            late = deadline_s is not None and monotonic() - self.began > deadline_s
            if late:
                with suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self.shutdown.stop, self._late)
            stopping = late or self._signals or self.shutdown.stopped.done()
            if (blocking and sighting.overdue) or (
                stopping and self.watchdog.stalled_s > _BREAK_OUT_S
            ):
                signals.break_out(self)

    async def _tell_progress(self) -> None:
        """Listeners hear ten times a second; the file gets changes, at most once a second."""
        kept, kept_at = None, 0.0
        while True:
            await asyncio.sleep(_PROGRESS_S)
            if not self.driver.recorder.replaying:
                waits = {on for on, _ in self.shutdown.waiting.values()}
                self.causes.look(
                    waits,
                    is_pressed=self.driver.exchanges.slots.is_pressed,
                    hosts_busy=any(it.is_busy for it in list(self.sightings.values())),
                )
            due = monotonic() - kept_at >= 1
            if due or self.events.listeners:
                state = self._state()
                keep = due and state != kept
                if keep:
                    kept, kept_at = state, monotonic()
                self.events.send({"time": time(), "type": "progress"} | state, keep=keep)

    def _progress(self, *, listeners: bool = True) -> None:
        self.events.send({"time": time(), "type": "progress"} | self._state(), tell=listeners)

    def _state(self) -> dict[str, Any]:
        exchanges, latest = self.driver.exchanges, self.driver.recorder.latest
        waiting = list(self.shutdown.waiting.items())
        processing = [who for it in list(self.sightings.values()) for who in it.processing]
        ledger = None if self.driver.recorder.replaying else exchanges.ledger
        return {
            "ticks": latest.ticks,
            "agents": latest.agents,
            "failures": latest.failures,
            "calls": ledger.calls if ledger else 0,
            "replayed": exchanges.replayed,
            "cost_usd": ledger.cost_usd if ledger else 0.0,
            "unpriced_calls": ledger.unpriced_calls if ledger else 0,
            "in_flight": self.shutdown.flying,
            "paced_by": self.causes.now if waiting else None,
            "waiting_count": len(waiting),
            "waiting": [
                {
                    "episode": key.episode,
                    "tick": key.tick,
                    "agent": key.agent,
                    "on": on,
                    "since": at,
                }
                for key, (on, at) in waiting[:_LISTED]
            ],
            "processing": [{"episode": e, "agent": name} for e, name in processing[:_LISTED]],
            **self.figures,
        }


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also where a loop is already running, as in a notebook."""
    try:
        not_while_loading()
    except BaseException:
        work.close()
        raise
    with signals.passed_on():
        return _in_thread(work) if _is_loop_running() else asyncio.run(work)


def _is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_thread(work: Coroutine[Any, Any, T]) -> T:
    with ThreadPoolExecutor(1, "hubbub") as executor, signals.taken():
        future = executor.submit(asyncio.run, work)
        while not future.done():  # In short waits, since a signal may land on another thread.
            wait([future], timeout=0.1)
        return future.result()
