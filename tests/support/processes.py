"""Waiting for things to happen, and looking at processes that may end at any moment."""

import time
from contextlib import suppress

import psutil


def until(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.01)
    return found


def is_running(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def children(fits, parent=None, *, recursive=False):
    """Those of a process id, or of this process, that fit. One that has just gone does not."""
    found = []
    for process in psutil.Process(parent).children(recursive):
        with suppress(psutil.Error):
            if fits(process):
                found.append(process)
    return found


def clis(parent=None):
    """The Agent SDK's command lines that a process has started."""
    return children(lambda child: child.name() == "claude", parent)
