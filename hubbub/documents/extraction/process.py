"""The process in which parsers run: `python -m hubbub.documents.extraction.process PARENT_PID`.

A request is a line of JSON and then the file's bytes. The answer is a line of JSON; an empty line
before it asks for more time. A parser that was taken over could say
nothing worse than wrong text, since no answer is unpickled.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys
import threading
import time
from base64 import b64encode
from dataclasses import fields
from typing import Any

from hubbub.documents.extraction.document import MAX_MEMORY_BYTES, Document
from hubbub.documents.extraction.extract import extract, read_sheets, unpack

_PR_SET_PDEATHSIG = 1


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":
        # The kernel does this even while a parser holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    elif sys.platform != "win32":
        threading.Thread(target=watch, daemon=True).start()


def _limit_memory() -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # only Linux is sure to allow it
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def main(parent: int) -> None:
    _die_with(parent)
    _limit_memory()
    # Whatever a library prints must not land among the answers.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def say(line: str = "") -> None:
        answers.write(line.encode(errors="replace") + b"\n")
        answers.flush()

    say()  # Started, and from here on sure to die with the parent.
    while line := requests.readline():
        job, name, size, how = json.loads(line)
        data = requests.read(size)
        if job == "extract":
            found: object = extract(name, data, more_time=say, **how)
        else:
            found = (
                unpack(name, data, more_time=say) if job == "unpack" else read_sheets(name, data)
            )
        key = "document" if isinstance(found, Document) else "found"
        say(json.dumps({key: found}, ensure_ascii=False, default=_plain))


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return {field.name: getattr(value, field.name) for field in fields(value)}


if __name__ == "__main__":
    main(int(sys.argv[1]))
