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
from typing import Any

_MAX_TEMP_PATH = 39  # Ray's socket paths are limited to 107 bytes.
_POLL_S = 0.1


def main(parent: int) -> None:
    short = len(tempfile.gettempdir()) < _MAX_TEMP_PATH - 16
    folder = tempfile.mkdtemp(prefix="hubbub", dir=None if short else "/tmp")
    if (child := os.fork()) == 0:
        try:
            _run_ray(folder)
        except Exception as error:
            print(json.dumps({"error": str(error) or repr(error)}), flush=True)
        finally:
            os._exit(0)
    try:
        while os.getppid() == parent and not os.waitpid(child, os.WNOHANG)[0]:
            if select.select([sys.stdin], [], [], _POLL_S)[0]:
                break
    finally:
        clear(os.getpid(), folder)


def clear(keeper: int, folder: str | None) -> None:
    """Kill all that a keeper has started, and remove its folder."""
    import psutil

    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        members = set()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != keeper and os.getsid(pid) == keeper:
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


def _run_ray(folder: str) -> None:
    """Returns when the GCS or the raylet has died."""
    os.chdir(folder)
    os.environ["HOME"] = folder
    # With this file in its home folder, no part of Ray asks cloud metadata addresses.
    with open("ray_bootstrap_config.yaml", "w") as file:
        file.write("{}\n")

    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Bare(Node):  # type: ignore[misc]
        def start_api_server(self, *_: Any, **__: Any) -> None:
            """Without a dashboard, that process would only report usage."""

    # Ray would import all that a dashboard needs, only to see whether it can.
    sys.modules["ray.dashboard.optional_deps"] = None  # type: ignore[assignment]
    start = services.start_ray_process
    services.start_ray_process = lambda command, *rest, **options: start(
        _without_agents(command), *rest, **options
    )
    # `ray.init` cannot leave these three processes out, and each costs a second of CPU.
    shape = {"include_dashboard": False, "no_monitor": True, "include_log_monitor": False}
    params = RayParams(temp_dir=folder, node_ip_address="127.0.0.1", **shape)
    node = Bare(params, head=True, shutdown_at_exit=False, spawn_reaper=False)
    print(json.dumps({"address": node.gcs_address, "folder": folder}), flush=True)
    vital = [node.all_processes[name][0].process for name in ("gcs_server", "raylet")]
    while all(process.poll() is None for process in vital):
        time.sleep(_POLL_S)


def _without_agents(command: list[str]) -> list[str]:
    """A raylet waits for two Python helpers to start, and dies with them. They serve the dashboard
    and runtime environments, so here each is a process that sleeps, and has no port."""
    raylet = sys.modules["ray._raylet"]
    flags = dict(word.split("=", 1) for word in command if "=" in word)
    agents = {"--dashboard_agent_command", "--runtime_env_agent_command"}
    if not agents <= flags.keys():
        return command
    for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT"):
        name = getattr(raylet, f"{port}_PORT_NAME")
        raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
    others = [word for word in command if word.partition("=")[0] not in agents]
    return others + [f'{flag}=sh -c "exec sleep 2000000000"' for flag in agents]


if __name__ == "__main__":
    main(int(sys.argv[1]))
