"""What a command prints: words for people, or one JSON document; and its exit code."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from hubbub.errors import BadInput, HubbubError, Pause

if TYPE_CHECKING:
    from rich.console import Console

INTERRUPTED = Pause("Interrupted.", "Give the command again.", "interrupted")

# Control characters but tab and newline, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)

Part = str | tuple[str, str]


def safe(text: object, *, line: bool = False, limit: int | None = None) -> str:
    """Text that cannot steer a terminal: a control character is spelled out, as in `\\x1b`.

    `line` also joins its lines, so that it cannot forge another. `limit` cuts it short.
    `Output`'s consoles read no markup, so `[red]` stays as it is.
    """
    shown = str(text).replace("\r\n", "\n")
    if line:
        shown = " ".join(shown.split())
    shown = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], shown)
    return shown if limit is None or len(shown) <= limit else shown[: limit - 1] + "…"


def money(usd: float) -> str:
    if 0 < usd < 0.0001:
        return "under $0.0001"
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def cost_of(usage: Mapping[str, Any]) -> str:
    """Calls of a model with no price are not called free."""
    if usage["cost_usd"] is not None and not usage.get("unpriced_calls"):
        return money(usage["cost_usd"])
    return f"{money(usage['cost_usd'])} + unpriced" if usage["cost_usd"] else "unpriced"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def exit_code(document: Mapping[str, Any]) -> int:
    """From the `status`, `error` and `failures` of a run's document, or of one like it."""
    if (document.get("error") or {}).get("code") == "interrupted":
        return 130
    if document.get("status") == "paused":
        return 3
    return 1 if document.get("status") == "failed" or document.get("failures") else 0


class Output:
    def __init__(self, *, json: bool, run_like: bool = False) -> None:
        self.json, self._run_like = json, run_like
        self.known: dict[str, Any] = {}
        """What is known of the run so far, for the document of an error."""
        self.live = False
        """Whether a progress line is on the terminal."""
        self._written = False
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self.stdout: TextIO = _take_stdout() if json else sys.stdout
        """The real stdout. Under --json nothing else in this process or its children has it."""

    @cached_property
    def stderr(self) -> "Console":
        return _console(sys.stderr)

    @cached_property
    def _console(self) -> "Console":
        return _console(self.stdout)

    @property
    def console(self) -> "Console":
        """For people. It writes to stdout, above any progress line; under --json, to stderr."""
        return self.stderr if self.json or (self.live and self.stdout.isatty()) else self._console

    def say(self, *parts: Part, aside: bool = False) -> None:
        """Print a line from texts and (text, style) pairs, made safe. An aside goes to stderr."""
        from rich.text import Text

        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        line = Text.assemble(*((safe(text), style) for text, style in pairs))
        (self.stderr if aside else self.console).print(line, soft_wrap=True)

    def suggest(self, steps: Mapping[str, str]) -> None:
        """Print commands to try next, each with its reason."""
        self.say(("\nNext", "bold"))
        for command, why in steps.items():
            self.say("  ", (command, "cyan"), (f"  # {why}", "dim"))

    def result(self, document: object, show: Callable[[], object]) -> None:
        """Print the document under --json, and otherwise call `show`."""
        if self.json:
            self._write(document)
        else:
            show()

    def explain(self, error: Mapping[str, str], *, paused: bool = False) -> None:
        """Print an error's message and fix on stderr."""
        label = ("Paused: ", "bold yellow") if paused else ("Error: ", "bold red")
        self.say(label, error["message"], aside=True)
        if error.get("fix"):
            self.say((error["fix"], "bold"), aside=True)

    def fail(self, error: HubbubError) -> int:
        """Report an error that ended the command, and return the exit code."""
        paused = isinstance(error, Pause)
        document = _no_run() | self.known if self._run_like else {}
        if document and not os.path.isdir(document["path"] or ""):
            document["path"] = None
        elif document and error is INTERRUPTED:
            error = Pause(
                error.message, f"Go on with: hubbub resume {document['path']}", error.code
            )
        document |= {"status": "paused" if paused else "failed", "error": error.to_dict()}
        if self.json and not self._written:
            self._write(document)
        self.explain(error.to_dict(), paused=paused)
        return 2 if isinstance(error, BadInput) else exit_code(document)

    def _write(self, document: object) -> None:
        text = json.dumps(document, indent=2 if self.stdout.isatty() else None, default=str)
        self._written = True
        print(text, file=self.stdout, flush=True)


def _no_run() -> dict[str, Any]:
    from hubbub.journal.reader import VALIDITY

    counts = dict.fromkeys(("calls", "replayed", "input_tokens", "output_tokens"), 0)
    return dict.fromkeys(("status", "reason", "error", "scenario", "seed")) | {
        "ticks": 0,
        "agents": 0,
        "digest": None,
        "outcome": None,
        "failures": 0,
        "path": None,
        "usage": counts | {"cost_usd": 0.0, "unconfirmed_usd": 0.0},
        "validity": dict.fromkeys(VALIDITY, 0),
        "timing": {"setup_s": 0.0, "run_s": 0.0},
    }


def _take_stdout() -> TextIO:
    """Point descriptor 1 at stderr for good: C code, children and exit handlers print too."""
    sys.stdout.flush()
    real = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return real


def _console(file: TextIO) -> "Console":
    from rich.console import Console

    class Piped(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    width = None if file.isatty() or "COLUMNS" in os.environ else 120
    return Piped(file=file, markup=False, emoji=False, highlight=False, width=width)
