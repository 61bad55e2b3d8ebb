"""A Ray of our own on this machine: loopback only, with a fresh token and a scratch home."""

import json
import os
import secrets
import site
import subprocess
import sys
from contextlib import suppress

from hubbub.hash_seed import pinning
from hubbub.runtime.ray import local_ray, switches

_DEFAULTS = {
    # Ray's own 15 would leave a run a thirtieth of any core that another program wants.
    "RAY_worker_niceness": "0",
    # Workers started ahead would belong to the process that keeps Ray, which never uses them.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Only the dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


class PrivateRay:
    """Making one begins to start it, without importing Ray here. It ends when this process does."""

    address: str
    folder: str | None = None

    def __init__(self) -> None:
        secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.switches = switches.ALWAYS | switches.LOOPBACK | secret
        """What a process needs in its environment to join."""
        # It has another home folder, through which Python would look for the user's packages.
        environment = _DEFAULTS | dict(os.environ) | {"PYTHONUSERBASE": site.getuserbase()}
        environment[pinning.VARIABLE] = str(pinning.for_workers)
        environment.pop("RAY_ADDRESS", None)
        self._process = subprocess.Popen(
            [sys.executable, "-P", local_ray.__file__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | self.switches,
            text=True,
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        """Of the process that keeps it."""
        return self._process.pid

    @property
    def is_gone(self) -> bool:
        return self._process.poll() is not None

    def wait_until_up(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            said = json.loads(lines.readline() or '{"error": "its processes died"}')
        if "error" in said:
            raise RuntimeError(said["error"])
        self.address, self.folder = said["address"], said["folder"]

    def stop(self) -> None:
        process = self._process
        assert process.stdin is not None
        with suppress(OSError):  # A child of this process may hold the pipe open, so say something.
            if not process.stdin.closed:
                with process.stdin:
                    process.stdin.write("\n")
        if process.wait() != 0:
            local_ray.clear(process.pid, self.folder)
