"""Runs the real command line: in a process of its own, or here, which saves most of a second."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stderr, redirect_stdout

import pytest

from hubbub.cli.main import main

COMMAND = [sys.executable, "-m", "hubbub"]


def hubbub(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "timeout": 240} | options
    return subprocess.run(command, capture_output=True, text=True, **options)


def hubbub_json(*arguments, **options):
    """The exit code, and the one JSON document on stdout."""
    return _document(hubbub(*arguments, "--json", **options))


def here(*arguments):
    """As `hubbub`, in this process. What a command takes for good is given back afterwards."""
    words = list(map(str, arguments))
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        with ExitStack() as undo:
            for number in (signal.SIGINT, signal.SIGTERM):
                undo.callback(signal.signal, number, signal.getsignal(number))
            for number, file, redirect in ((1, out, redirect_stdout), (2, errors, redirect_stderr)):
                undo.callback(os.close, before := os.dup(number))
                undo.callback(os.dup2, before, number)
                os.dup2(file.fileno(), number)
                undo.enter_context(redirect(undo.enter_context(open(number, "w", closefd=False))))
            with pytest.raises(SystemExit) as end:
                main(words)
        out.seek(0), errors.seek(0)
        return subprocess.CompletedProcess(words, end.value.code, out.read(), errors.read())


def here_json(*arguments):
    return _document(here(*arguments, "--json"))


def _document(done):
    try:
        return done.returncode, json.loads(done.stdout)
    except ValueError:
        raise AssertionError(f"exit {done.returncode}\n{done.stdout}\n{done.stderr}") from None
