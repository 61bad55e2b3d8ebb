"""Runs the real command line in a process of its own."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "hubbub"]


def hubbub(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "timeout": 240} | options
    return subprocess.run(command, capture_output=True, text=True, **options)


def hubbub_json(*arguments, **options):
    """The exit code, and the one JSON document on stdout."""
    done = hubbub(*arguments, "--json", **options)
    try:
        return done.returncode, json.loads(done.stdout)
    except ValueError:
        raise AssertionError(f"exit {done.returncode}\n{done.stdout}\n{done.stderr}") from None
