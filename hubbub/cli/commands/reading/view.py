"""`hubbub view`."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from hubbub.cli import common
from hubbub.errors import BadInput

Port = Annotated[
    int | None, typer.Option("--port", metavar="N", help="The port, by default any free one.")
]
Html = Annotated[
    str | None,
    typer.Option("--html", metavar="FILE", help="Write one self-contained file, and exit."),
]


@common.command
def command(
    folder: common.Folder,
    port: Port = None,
    html: Html = None,
    episode: common.Episode = None,
    *,
    output: common.Output,
) -> None:
    """Look into a run, a sweep or a document batch in a browser, live or afterwards."""
    if html is None:
        _serve(folder, port or 0, episode, output)
    elif port is None:
        _write(folder, html, episode, output)
    else:
        raise BadInput("--html writes a file, and serves on no --port.", "Leave one out.", "usage")


def _write(folder: str, html: str, episode: str | None, output: common.Output) -> None:
    from hubbub.viewer import write_html

    left_out = write_html(folder, html, episode=episode)
    size = Path(html).stat().st_size

    def show() -> None:
        output.say("Wrote ", (html, "bold"), f" ({size / 1e6:.1f} MB).")
        for sentence in left_out:
            output.say("Left out: ", sentence)

    output.result({"path": folder, "html": html, "bytes": size, "left_out": left_out}, show)


def _serve(folder: str, port: int, episode: str | None, output: common.Output) -> None:
    from hubbub.viewer import view

    stopped = threading.Event()
    with view(folder, port=port, episode=episode) as viewer:
        # Being told to stop is how a server ends well, so it is no error.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        document = {"path": folder, "url": viewer.url, "port": viewer.port}
        output.result(document, lambda: print(viewer.url, file=output.stdout, flush=True))
        output.say(f"Serving {folder}. Press Ctrl-C to stop.", aside=True)
        if not output.json and output.stdout.isatty() and _has_a_screen():
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        while not stopped.wait(0.25):  # The signal may land on another thread, and not wake this.
            pass


def _has_a_screen() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(
        map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    )
