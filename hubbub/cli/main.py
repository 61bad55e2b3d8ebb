"""The `hubbub` command. Whatever goes wrong ends here, as a message and an exit code."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from hubbub.cli.rendering.output import INTERRUPTED, Output
from hubbub.errors import BadInput, HubbubError
from hubbub.hash_seed.pinning import pin_command

if TYPE_CHECKING:
    from typer import Typer

# Each command's function under hubbub.cli.commands, in the order and the groups of --help.
COMMANDS = {
    "Start": {"new": "new:command", "list": "listing:command"},
    "Run": {"run": "running:run", "sweep": "sweep:command", "docs": "docs:command"},
    "Work for other programs": {"serve": "serve:command"},
    "After a document batch": {
        name: f"review:{name}" for name in ("correct", "evaluate", "report")
    },
    "Learn from feedback": {"improve": "improve:command"},
    "Check before you pay": {
        "estimate": "checking:estimate",
        "verify": "checking:verify",
        "doctor": "doctor:command",
    },
    "Go on from a run": {
        "resume": "running:resume",
        "approve": "approve:command",
        "replay": "running:replay",
        "fork": "running:fork",
    },
    "Study a run": {
        "survey": "survey:command",
        "interview": "survey:interview",
        "score": "survey:score",
        "analyse": "sweep:analyse",
        "remeasure": "sweep:remeasure",
    },
    "Look at a run": {
        name: f"reading.{name}:command" for name in ("show", "view", "events", "insights", "export")
    },
}
# These print a run's document, so their errors have its keys too.
_RUN_LIKE = ("run", "resume", "replay", "fork", "sweep", "docs", "remeasure")
_WITH_PARAMS = ("improve", "run", "sweep", "estimate", "verify", "run_cluster.py")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and end the process with its exit code."""
    if arguments is None:
        pin_command(sys.argv[1:])
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if words[0] == "--json" and len(words) > 1 and not words[1].startswith("-"):
        words[:2] = words[1], words[0]
    _exit(lambda: _app(words[0]), "hubbub", words, run_like=words[0] in _RUN_LIKE)


def run_cluster() -> NoReturn:
    pin_command(sys.argv[1:])

    def app() -> "Typer":
        from hubbub.cli.commands.running import run_on_ray
        from hubbub.cli.rendering.helping import Command

        alone = _typer()
        alone.command(cls=Command)(run_on_ray)
        return alone

    _exit(app, "run_cluster.py", sys.argv[1:], run_like=True)


def _typer() -> "Typer":
    from typer import Typer

    from hubbub.cli.flags import respell
    from hubbub.cli.rendering.helping import HelpGroup

    settings: dict[str, object] = {
        "help_option_names": ["--help", "-h"],
        "token_normalize_func": respell,
    }
    settings |= {"max_content_width": 100}
    return Typer(
        cls=HelpGroup, add_completion=False, rich_markup_mode=None, context_settings=settings
    )


def _app(first_word: str) -> "Typer":
    """Only the command that is asked for is loaded."""
    from importlib import import_module

    from hubbub.cli.common import front_page
    from hubbub.cli.rendering.helping import Command

    app = _typer()
    app.callback(invoke_without_command=True)(front_page)
    listed = [(panel, *item) for panel, group in COMMANDS.items() for item in group.items()]
    for panel, name, home in [item for item in listed if item[1] == first_word] or listed:
        module, function = f"hubbub.cli.commands.{home}".split(":")
        register = app.command(name, cls=Command, rich_help_panel=panel)
        register(getattr(import_module(module), function))
    return app


def _exit(app: Callable[[], "Typer"], name: str, words: list[str], *, run_like: bool) -> NoReturn:
    output = Output(json="--json" in words and not {"--help", "-h"} & set(words), run_like=run_like)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        try:
            code = _invoke(app(), name, words, output)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            code = output.fail(INTERRUPTED)
        except BrokenPipeError:
            raise
        except Exception as error:
            code = output.fail(_explained(error))
        output.stdout.flush()
    except BrokenPipeError:  # As in `hubbub events DIR | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.stdout.fileno())
        code = 128 + signal.SIGPIPE
    if "ray" in sys.modules:  # Python would spend half a second collecting its modules.
        atexit.register(gc.freeze)
    sys.exit(code)


def _interrupt(*_: object) -> NoReturn:
    """Until a run takes the signals. Asyncio's own handler would wait for a slow import to end."""
    raise KeyboardInterrupt


def _invoke(app: "Typer", name: str, words: list[str], output: Output) -> int:
    import typer

    command = typer.main.get_command(app)
    try:
        with command.make_context(name, words, obj=output) as context:
            return int(command.invoke(context) or 0)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", name)
        said, fix = error.format_message(), f"See: {path} --help"
        if said.startswith(("No such option", "Got unexpected")) and path.endswith(_WITH_PARAMS):
            fix = f"A scenario's parameter is given as -p KEY=VALUE. {fix}"
        raise BadInput(said, fix, "usage") from None


def _explained(error: Exception) -> HubbubError:
    if isinstance(error, HubbubError):
        return error
    if isinstance(error, OSError) and error.filename is not None:
        return BadInput(f"{error.filename}: {error.strerror}.", "Check the path.", "bad_path")
    import traceback

    trace = "".join(traceback.format_exception(error)).rstrip()
    return HubbubError(trace, "This is a fault in Hubbub. Please report it.", "internal")
