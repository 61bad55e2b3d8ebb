"""Progress on stderr: a live line or two on a terminal, and a few plain lines anywhere else."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

import hubbub.log as log
from hubbub.cli.rendering.output import Output, cost_of, counted, safe
from hubbub.cli.rendering.spending import PACED_BY
from hubbub.errors import BadInput

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_PLAIN_EVERY_S = 10
_LONG_WAIT_S = 3
_BAR = 20


class ProgressLine:
    """A context manager, and a listener to pass as `on_event`.

    `noun` is what a batch's episodes are called. `also` hears every event too.
    """

    def __init__(
        self,
        output: Output,
        *,
        noun: str = "episode",
        also: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        self._output, self._noun, self._also = output, noun, also
        self._began = self._printed = monotonic()
        self._doing = "Getting ready."
        self._state: Mapping[str, Any] = {}
        self._live: Live | None = None
        self._on_terminal = False

    def __enter__(self) -> Self:
        from hubbub.runtime.session import signals

        self._exits = ExitStack()
        self._exits.enter_context(signals.reported())
        console = self._output.stderr
        self._on_terminal = sys.stderr.isatty()
        if self._on_terminal and not console.is_dumb_terminal:
            from rich.live import Live
            from rich.spinner import Spinner

            self._spinner = Spinner("line" if console.options.ascii_only else "dots", style="cyan")
            self._live = Live(
                console=console,
                get_renderable=self._render,
                refresh_per_second=8,
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start()
            self._output.live = True
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self._clear()

    def doing(self, what: str) -> None:
        """Say what is happening, until there are ticks to count."""
        self._doing, self._state = what, {}
        if not self._on_terminal:
            log.info(safe(what, line=True))

    def __call__(self, event: dict[str, Any]) -> None:
        # A reader that has gone away is no reason to stop a run.
        with suppress(OSError):
            self._hear(event)
            if self._also is not None:
                self._also(event)

    def _hear(self, event: dict[str, Any]) -> None:
        if event["type"] == "progress":
            self._state = event
            if any(wait["on"] == "a person" for wait in event.get("waiting", ())):
                self._clear()
            due = not self._on_terminal and monotonic() - self._printed > _PLAIN_EVERY_S
            if due and self._is_under_way:
                self._printed = monotonic()
                log.info(", ".join(filter(None, [self._line(), self._pace()])))
        elif event["type"] == "status" and event.get("status") == "running":
            self._started(event["path"])
        elif event["type"] == "log" and event.get("level") != "info":
            if self._on_terminal:
                self._output.say(("Warning: ", "yellow"), event["message"], aside=True)
            else:
                log.warning(safe(event["message"], line=True))
        elif event["type"] == "log" and self._on_terminal and self._is_under_way:
            self._output.say((event["message"], "dim"), aside=True)
        elif event["type"] == "log":
            self.doing(event["message"])

    def _started(self, path: str) -> None:
        from hubbub.journal.manifest import read_manifest

        with suppress(BadInput):
            manifest = read_manifest(Path(path))
            self._output.known |= {"path": path, "scenario": manifest.scenario}
            if is_played(manifest.settings):
                self._clear()

    def _clear(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live, self._output.live = None, False

    @property
    def _is_under_way(self) -> bool:
        signs = ("ticks", "calls", "in_flight", "waiting_count", "episodes_done")
        return any(map(self._state.get, signs))

    def _line(self) -> str:
        state = self._state
        if not self._is_under_way:
            return safe(self._doing, line=True)
        if "episodes" in state:
            parts = [f"{state['episodes_done']:,} of {counted(state['episodes'], self._noun)}"]
            failed = state["episodes_failed"] and f"{state['episodes_failed']:,} failed"
        else:
            limit = state.get("limit")
            ticks = state["ticks"]
            parts = [f"{ticks:,} of {counted(limit, 'tick')}" if limit else counted(ticks, "tick")]
            failed = state["failures"] and counted(state["failures"], "failure")
        if state["calls"] or state["in_flight"]:
            parts += [counted(state["calls"], "call"), cost_of(state)]
        parts += [failed, state["replayed"] and f"{state['replayed']:,} replayed"]
        return safe(", ".join(filter(None, parts)), line=True)

    def _pace(self) -> str:
        cause = self._state.get("paced_by")
        parts = [cause and f"paced by {PACED_BY[cause]}", _held_up(self._state)]
        return safe(", ".join(filter(None, parts)), line=True)

    def _render(self) -> "RenderableType":
        from rich.text import Text

        elapsed = timedelta(seconds=int(monotonic() - self._began))
        frame = self._spinner.render(monotonic())
        assert isinstance(frame, Text)
        parts = [(f" {elapsed} ", "dim"), *self._bar(), (self._line(), "")]
        if pace := self._pace():  # The first line has no room for it on a narrow terminal.
            parts.append((f"\n  {pace}", "dim"))
        return Text.assemble(frame, *parts, no_wrap=True, overflow="ellipsis")

    def _bar(self) -> list[tuple[str, str]]:
        state = self._state
        total = state.get("episodes") or state.get("limit")
        if not total or not self._is_under_way:
            return []
        filled = min(_BAR, _BAR * state.get("episodes_done", state["ticks"]) // total)
        done, to_do = "#-" if self._output.stderr.options.ascii_only else "━─"
        return [(done * filled, "cyan"), (to_do * (_BAR - filled) + " ", "dim")]


def is_played(settings: Mapping[str, Any]) -> bool:
    """Whether a person answers at this terminal."""
    specs = [settings.get("model"), *settings.get("models", {}).values()]
    return bool(settings.get("play")) or "human" in specs


def _held_up(state: Mapping[str, Any]) -> str:
    oldest = min(state.get("waiting", ()), key=lambda wait: wait["since"], default=None)
    if oldest is None or state["time"] - oldest["since"] < _LONG_WAIT_S:
        return ""
    return f"{state['waiting_count']:,} waiting on {oldest['on']}"
