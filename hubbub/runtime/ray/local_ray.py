"""A program that starts a private Ray, and clears it away when its parent goes or Ray breaks.

It leads a session of its own, so Ctrl-C at a terminal reaches the driver alone, and Ray's
processes can be told from all others. It prints one line of JSON: `address` and `folder`, or
`error`.
"""

import json
import os
import select
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from typing import TextIO

_MAX_TEMP_PATH = 39  # Ray's socket paths are limited to 107 bytes.
_POLL_S = 0.1


def main(parent: int) -> None:
    short = len(tempfile.gettempdir()) < _MAX_TEMP_PATH - 16
    folder = tempfile.mkdtemp(prefix="hubbub", dir=None if short else "/tmp")
    if (child := os.fork()) == 0:
        # Ray prints notices, which must not be taken for the answer.
        answer = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        try:
            _run_ray(folder, answer)
        except Exception as error:
            print(json.dumps({"error": str(error) or repr(error)}), file=answer)
        finally:
            os._exit(0)
    try:
        while os.getppid() == parent and not os.waitpid(child, os.WNOHANG)[0]:
            if select.select([sys.stdin], [], [], _POLL_S)[0]:
                break
    finally:
        clear(os.getpid(), folder)


def clear(leader: int, folder: str | None) -> None:
    """Kill all that is in the leader's session, and remove its folder."""
    import psutil

    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        members = set()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != leader and os.getsid(pid) == leader:
                    members.add(psutil.Process(pid))
        # A worker's children, such as a model's command line, may have sessions of their own.
        for process in list(members):
            with suppress(psutil.Error):
                if process.ppid() not in {member.pid for member in members}:
                    members.update(process.children(recursive=True))
        alive = False
        for process in members:
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    alive = True
        if not alive:
            break
        time.sleep(0.02)
    if folder is not None:
        shutil.rmtree(folder, ignore_errors=True)


def _run_ray(folder: str, answer: TextIO) -> None:
    """Returns when the GCS or the raylet has died."""
    os.chdir(folder)
    os.environ["HOME"] = folder
    # With this file in its home folder, no part of Ray asks cloud metadata addresses.
    with open("ray_bootstrap_config.yaml", "w") as file:
        file.write("{}\n")

    import psutil
    import ray

    ray.init("local", include_dashboard=False, log_to_driver=False, _temp_dir=folder)
    address = ray.get_runtime_context().gcs_address
    print(json.dumps({"address": address, "folder": folder}), file=answer)
    vital = [it for it in psutil.Process().children() if it.name() in ("gcs_server", "raylet")]
    while all(process.status() != psutil.STATUS_ZOMBIE for process in vital):
        time.sleep(_POLL_S)


if __name__ == "__main__":
    main(int(sys.argv[1]))
