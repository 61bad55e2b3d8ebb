"""Read documents in worker processes, so that a bad file costs only its own result."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from hubbub.clock import awake_s
from hubbub.documents.extraction.document import (
    MAX_MEMORY_BYTES,
    ROW_SUFFIX,
    TIMEOUT_S,
    Document,
    refuse_size,
)
from hubbub.documents.extraction.extract import read_row
from hubbub.documents.extraction.members import Member, Unpacked
from hubbub.errors import HubbubError

__all__ = ["read", "read_sheets", "unpack"]

_LARGE_BYTES = 5_000_000


async def read(name: str, data: bytes, *, timeout_s: float = TIMEOUT_S, **how: Any) -> Document:
    """Give a file's text, or a status and reason. Nothing that is in the file makes this raise.

    Any number of tasks, threads and event loops may call at once. They share two to four worker
    processes, which start when first needed and end with this process. `timeout_s` counts from
    when a worker takes the file, and anew as `TIMEOUT_S` says. Cancelling stops the work.
    The other keywords are those of `How`.
    """
    if name.endswith(ROW_SUFFIX):
        return read_row(data)
    job = _Reading("extract", name, data, how, timeout_s)
    try:
        found: Document = await asyncio.wrap_future(_pool.threads.submit(_pool.run, job))
    except asyncio.CancelledError:
        job.stop()
        raise
    return found


def unpack(name: str, data: bytes) -> Unpacked | Document:
    """The documents inside a file, or why it cannot be opened. It blocks."""
    if isinstance(found := _wait_for(_Reading("unpack", name, data, {}, TIMEOUT_S)), Document):
        return found
    members: list[Member] = [
        (path, b64decode(it) if isinstance(it, str) else Document(**it))
        for path, it in found["members"]
    ]
    return Unpacked(found["is_document"], members)


def read_sheets(name: str, data: bytes) -> list[tuple[str, list[list[str]]]] | Document:
    """A workbook's cells by sheet, or why it cannot be read. It blocks."""
    found = _wait_for(_Reading("sheets", name, data, {}, TIMEOUT_S))
    return found if isinstance(found, Document) else [(sheet, rows) for sheet, rows in found]


def _wait_for(job: "_Reading") -> Any:
    try:
        return _pool.threads.submit(_pool.run, job).result()
    except KeyboardInterrupt:
        job.stop()
        raise


class _ReaderProcess:
    """One process, used only by the thread that started it."""

    def __init__(self) -> None:
        quiet = {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
        quiet |= {"TOKIO_WORKER_THREADS": "1", "RAYON_NUM_THREADS": "1"}
        self.process = subprocess.Popen(
            # -P: a `json.py` among the user's documents must not be imported.
            [sys.executable, "-P", "-m", "hubbub.documents.extraction.process", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **quiet, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        if not self.answers.readline():
            self.close()
            fix = "Run `python -m hubbub.documents.extraction.process 0` to see why."
            raise HubbubError("The process that reads documents did not start.", fix)

    def ask(self, job: "_Reading") -> bytes | None:
        """The answer, or None if the process died or was stopped."""
        request = json.dumps([job.kind, job.name, len(job.data), job.how]).encode() + b"\n"
        line = b"\n"
        while line == b"\n":
            answered = threading.Event()
            threading.Thread(target=job.keep_time, args=[answered], daemon=True).start()
            try:
                if request:
                    self.requests.writelines([request, job.data])
                    self.requests.flush()
                request, line = b"", self.answers.readline()
            except OSError:
                return None
            finally:
                answered.set()
        return line if line.endswith(b"\n") else None

    def kill(self) -> None:
        if self.process.poll() is not None:
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)  # Tesseract too

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.answers.close()
        with contextlib.suppress(OSError):
            self.requests.close()


@dataclass
class _Reading:
    kind: str
    name: str
    data: bytes
    how: dict[str, Any]
    timeout_s: float
    worker: _ReaderProcess | None = None
    stopped: bool = False

    def __post_init__(self) -> None:
        self.lock = threading.Lock()

    def stop(self) -> None:
        with self.lock:
            self.stopped = True
            if self.worker:
                self.worker.kill()

    def keep_time(self, answered: threading.Event) -> None:
        deadline = awake_s() + self.timeout_s
        while (left_s := deadline - awake_s()) > 0:
            if answered.wait(left_s):
                return
        self.stop()

    def hand_to(self, worker: _ReaderProcess | None) -> bool:
        """Name the worker that `stop` kills, and say whether the job is still wanted."""
        with self.lock:
            self.worker = worker
            return not self.stopped


class _Pool:
    """Threads that each keep a worker. They last as long as the process, and so must they:
    Linux ends a worker when the thread that started it ends."""

    def __init__(self) -> None:
        size = max(2, min(4, os.cpu_count() or 1))
        self.threads = ThreadPoolExecutor(size, thread_name_prefix="hubbub-reader")
        self.own = threading.local()

    def run(self, job: _Reading) -> Any:
        """What was asked for, or a `Document` that says why there is none."""
        if refused := refuse_size(len(job.data)):
            return refused
        while True:
            kept = vars(self.own).pop("worker", None)
            worker = kept or _ReaderProcess()
            found = worker.ask(job) if job.hand_to(worker) else None
            wanted = job.hand_to(None)
            # A parser may not give memory back, so a worker that has had a hard job retires.
            if wanted and found and not _was_hard(job, found):
                self.own.worker = worker
            else:
                worker.close()
            if found:
                answer = json.loads(found)
                return Document(**answer["document"]) if "document" in answer else answer["found"]
            if not wanted:
                return Document("error", f"Reading it took more than {job.timeout_s:g} seconds.")
            # Only a fresh worker's death is surely this file's doing.
            if not kept:
                memory = f"{MAX_MEMORY_BYTES:,} bytes of memory"
                return Document("error", f"The parser crashed, or needed more than {memory}.")


def _was_hard(job: _Reading, answer: bytes) -> bool:
    return len(job.data) + len(answer) > _LARGE_BYTES or b'"too_large"' in answer[:50]


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))
