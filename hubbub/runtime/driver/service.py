"""The driver's end of every host's line."""

from collections.abc import Callable
from typing import Any

from hubbub.actors.protocol import Key, Perform
from hubbub.errors import BadInput, HubbubError
from hubbub.journal.events import Events
from hubbub.journal.reader import RunFolder
from hubbub.runtime.driver.models import ModelCalls
from hubbub.runtime.driver.recorder import Recorder
from hubbub.runtime.driver.shutdown import Shutdown, forever
from hubbub.runtime.driver.tools import ToolCalls
from hubbub.runtime.settings import Config


class DriverService:
    """An error here stops the run, and the caller gets no answer, so no hook can catch it."""

    def __init__(
        self, folder: RunFolder, config: Config, events: Events, shutdown: Shutdown
    ) -> None:
        self._events, self._shutdown = events, shutdown
        self.recorder = Recorder(folder, events, shutdown)
        self.exchanges = ModelCalls(config, self.recorder, events, shutdown)
        self._effects = ToolCalls(config.settings, self.recorder, events, shutdown)
        self.inputs: dict[int, Callable[[], bytes]] = {}
        self._warned: set[str] = set()

    async def call(self, operation: str, payload: Any, perform: Perform | None = None) -> Any:
        try:
            if perform is not None and operation == "exchange":
                return await self.exchanges.answer(payload, perform)
            if perform is not None and operation == "tool":
                return await self._effects.use(payload, perform)
            result = getattr(self, f"_on_{operation}")(payload)
            if operation in ("sync", "end") and not self.recorder.replaying:
                await self.recorder.journal.durable()
            return result
        except Exception as error:
            self._shutdown.stop(as_hubbub_error(error))
        await forever()

    def tell(self, operation: str, payload: Any) -> None:
        try:
            getattr(self, f"_on_{operation}")(payload)
        except Exception as error:
            self._shutdown.stop(as_hubbub_error(error))

    def _on_begin(self, payload: Any) -> tuple[int, int]:
        return self.recorder.begin(*payload)

    def _on_commit(self, payload: Any) -> None:
        self.recorder.commit(*payload)

    def _on_end(self, payload: Any) -> None:
        self.recorder.end(payload)

    def _on_sync(self, payload: None) -> None:
        pass

    def _on_invalid(self, payload: Any) -> None:
        self.recorder.mark_invalid(*payload)

    def _on_data_files(self, payload: Any) -> None:
        (episode, files), journal = payload, self.recorder.journal
        plan = journal.episode(episode).plan
        journal.replan(episode, plan.model_copy(update={"data_files": files}))

    def _on_warning(self, message: str) -> None:
        """Every host and episode may have the same to say."""
        if message not in self._warned:
            self._warned.add(message)
            self._events.emit("log", level="warning", message=message)

    def _on_span(self, span: dict[str, Any]) -> None:
        self.recorder.mark_eventful(span["episode"], span["tick"])
        self._events.emit("trace_span", **span)

    def _on_input(self, episode: int) -> bytes | OSError:
        try:
            return self.inputs[episode]()
        except KeyError:
            return OSError("This episode has no input.")
        except OSError as error:
            return OSError(error.strerror or str(error))

    def _on_no_model(self, key: Key) -> None:
        raise BadInput(
            f"{key.agent} needs a model to go on (tick {key.tick}), and the run has none.",
            "Pass --model, such as claude-haiku-5-5, or random for a dry run; or give the ask "
            "an offline=... answer.",
            "no_model",
        )


def as_hubbub_error(error: BaseException) -> HubbubError:
    """Anything but our own errors is a fault in Hubbub, and is reported whole."""
    if isinstance(error, HubbubError):
        return error
    import traceback

    trace = "".join(traceback.format_exception(error))
    return HubbubError(trace.rstrip(), "This is a fault in Hubbub. Please report it.", "internal")
