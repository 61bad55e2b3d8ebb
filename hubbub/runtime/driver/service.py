"""The driver's end of every host's line."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, wraps
from time import time
from typing import Any, Concatenate, ParamSpec, TypeVar

from hubbub.actors.protocol import (
    Answer,
    EpisodeStatus,
    Exchange,
    GroupAnswer,
    Key,
    PerformGroupAsk,
    PerformModel,
    PerformTool,
    TickOrders,
    ToolOutcome,
    ToolUse,
)
from hubbub.bus.shapes import Described
from hubbub.errors import HubbubError, Pause
from hubbub.journal.events import Events
from hubbub.journal.reader import RunFolder
from hubbub.journal.sql.data_files import DataFile
from hubbub.journal.sql.orders import Happening, TurnKey
from hubbub.journal.ticks import Cast, TickRow
from hubbub.runtime.driver.data import DataKeeper
from hubbub.runtime.driver.models import ModelCalls, no_model
from hubbub.runtime.driver.recorder import Recorder
from hubbub.runtime.driver.shutdown import Shutdown, forever
from hubbub.runtime.driver.tools import ToolCalls
from hubbub.runtime.settings import Config

P = ParamSpec("P")
T = TypeVar("T")


def _answers(
    method: Callable[Concatenate["DriverService", P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["DriverService", P], Coroutine[Any, Any, T]]:
    """An error stops the run, and the caller gets no answer, so no hook can catch it."""

    @wraps(method)
    async def guarded(self: "DriverService", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return await method(self, *arguments, **keywords)
        except Exception as error:
            self._shutdown.stop(as_hubbub_error(error))
        await forever()

    return guarded


def _hears(
    method: Callable[Concatenate["DriverService", P], None],
) -> Callable[Concatenate["DriverService", P], None]:
    """An error stops the run, and the caller goes on to its next wait."""

    @wraps(method)
    def guarded(self: "DriverService", /, *arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            method(self, *arguments, **keywords)
        except Exception as error:
            self._shutdown.stop(as_hubbub_error(error))

    return guarded


class DriverService:
    """`Driver` says what its methods promise."""

    def __init__(
        self, folder: RunFolder, config: Config, events: Events, shutdown: Shutdown
    ) -> None:
        self._events, self._shutdown = events, shutdown
        self._environment = config.environment
        self.spoiled: dict[int, Pause] = {}
        """The episodes that must start afresh, since a tool's result on record may be another's."""
        self.recorder = Recorder(folder, events, shutdown)
        self.exchanges = ModelCalls(config, self.recorder, events, shutdown)
        self._effects = ToolCalls(config.settings, self.recorder, events, shutdown)
        self._inputs: dict[int, Callable[[], bytes]] = {}
        self._warned: set[str] = set()
        self._group_answers: dict[int, dict[Key, asyncio.Future[GroupAnswer]]] = {}
        """Those of each episode's present tick."""

    @property
    def replayed(self) -> int:
        """How many calls the record has answered."""
        return self.exchanges.replayed

    @property
    def reuse(self) -> Mapping[str, Any]:
        """What earlier runs' answers have saved, if any were offered."""
        return self.exchanges.cache.figures() or {}

    @property
    def room(self) -> float:
        """How many calls the models could take at once."""
        return self.exchanges.slots.room

    @contextmanager
    def serving(
        self, episode: int, read_input: Callable[[], bytes] | None, earlier: Sequence[int]
    ) -> Iterator[None]:
        """Meanwhile an episode can fetch its input, and has the answers of the `earlier` ones."""
        if read_input is not None:
            self._inputs[episode] = read_input
        if earlier:
            self.exchanges.cache.offer(earlier, to=episode)
        try:
            yield
        finally:
            self._inputs.pop(episode, None)
            self.exchanges.cache.withdraw(episode)

    @_answers
    async def exchange(self, exchange: Exchange, *, perform: PerformModel) -> Answer:
        return await self.exchanges.answer(exchange, perform)

    @_answers
    async def use_tool(self, use: ToolUse, *, perform: PerformTool) -> ToolOutcome:
        return await self._effects.use(use, perform)

    @_answers
    async def ask_once(self, key: Key, *, perform: PerformGroupAsk) -> GroupAnswer:
        answers = self._group_answers.setdefault(key.episode, {})
        if answers and next(iter(answers)).tick != key.tick:
            answers.clear()
        if (answer := answers.get(key)) is None:
            answer = answers[key] = asyncio.get_running_loop().create_future()
            answer.set_result(await perform(None))
        return await asyncio.shield(answer)

    @_answers
    async def refuse_without_model(self, key: Key) -> None:
        raise no_model(key)

    @_answers
    async def read_variables(self, names: list[str]) -> dict[str, str]:
        return {name: self._environment[name] for name in names if name in self._environment}

    @_answers
    async def read_input(self, episode: int) -> bytes | OSError:
        try:
            return self._inputs[episode]()
        except KeyError:
            return OSError("This episode has no input.")
        except OSError as error:
            return OSError(error.strerror or str(error))

    @_answers
    async def begin(self, episode: int, cast: Cast | None) -> int:
        self._group_answers.pop(episode, None)  # A host that was asking may have been lost.
        return self.recorder.begin(episode, cast)

    @_answers
    async def commit(
        self, rows: list[TickRow], *, classes: list[Described], status: EpisodeStatus
    ) -> None:
        self.recorder.commit(rows, classes, status)

    @_hears
    def commit_soon(
        self, rows: list[TickRow], *, classes: list[Described], status: EpisodeStatus
    ) -> None:
        self.recorder.commit(rows, classes, status)

    @_answers
    async def sync(self) -> None:
        if not self.recorder.replaying:
            await self.recorder.journal.durable()

    @_answers
    async def end(self, status: EpisodeStatus) -> None:
        self.recorder.end(status)
        await self.sync()

    @_answers
    async def orders_of(self, episode: int, tick: int) -> TickOrders:
        turns = self.recorder.folder.order_rows.of_tick(episode, tick)
        return TickOrders(tick, turns, self.recorder.is_past(episode, tick))

    @_hears
    def note_order(
        self, episode: int, tick: int, turn: TurnKey, position: int, happenings: list[Happening]
    ) -> None:
        # Calls that are cancelled with their world were not given up by their agents.
        if not self._shutdown.held and not self.recorder.is_past(episode, tick):
            self.recorder.journal.order_rows.keep(episode, tick, turn, position, happenings)

    @_hears
    def mark_invalid(self, key: Key, why: str) -> None:
        self.recorder.mark_invalid(key, why)

    @_hears
    def note_read(self, episode: int, file: DataFile) -> None:
        if not self.recorder.replaying:
            try:
                self._data.note(episode, file)
            except Pause:
                self.recorder.broken_out_at = time()  # Nothing that follows from it is kept.
                raise

    @_hears
    def forget_read(self, episode: int, path: str) -> None:
        if not self.recorder.replaying:
            self._data.forget(episode, path)

    @_hears
    def note_overwritten(self, episode: int, path: str) -> None:
        self.recorder.broken_out_at = self.recorder.broken_out_at or time()
        self.spoiled[episode] = Pause(
            f"An episode's set-up wrote {path}, and it was written again while that episode was "
            "reading from it. Episodes run side by side, so each would read another's values.",
            "Pass the values to the agents, or give each episode a file of its own with "
            "tempfile.mkdtemp().",
            "shared_state",
        )
        raise self.spoiled[episode]

    @cached_property
    def _data(self) -> DataKeeper:
        return DataKeeper(self.recorder.journal, self._events)

    @_hears
    def note_data_files(self, episode: int, files: dict[str, str]) -> None:
        journal = self.recorder.journal
        plan = journal.episode(episode).plan
        journal.replan(episode, plan.model_copy(update={"data_files": files}))

    @_hears
    def note_span(self, span: dict[str, Any]) -> None:
        self.recorder.mark_eventful(span["episode"], span["tick"])
        self._events.emit("trace_span", **span)

    @_hears
    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._events.emit("log", level="warning", message=message)


def as_hubbub_error(error: BaseException) -> HubbubError:
    """Anything but our own errors is a fault in Hubbub, and is reported whole."""
    if isinstance(error, HubbubError):
        return error
    import traceback

    trace = "".join(traceback.format_exception(error))
    return HubbubError(trace.rstrip(), "This is a fault in Hubbub. Please report it.", "internal")
