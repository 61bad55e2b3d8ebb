"""This process's one connection to Ray: a private one on loopback, a cluster, or the caller's."""

import asyncio
import atexit
import ipaddress
import json
import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from hubbub.errors import BadInput, Pause
from hubbub.runtime.ray import local_ray

T = TypeVar("T")

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder, .env included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Its handler answers SIGTERM with a stack trace.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Ray's own 15 would leave a run a thirtieth of any core that another program wants.
    "RAY_worker_niceness": "0",
    # Only the dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
# How long a cluster's head may be out of reach. After a minute Ray ends the whole process.
_HEAD_AWAY_S = 15
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_SETTINGS_FRAME = b"\x04"


class _Link:
    """`address` is as it was asked for. `undo` ends what was begun, the last thing first."""

    def __init__(self, address: str | None) -> None:
        self.address = address
        self.undo = ExitStack()
        self.keeper: subprocess.Popen[str] | None = None
        self.borrowed = self.joining = self.gone = False
        self.context: object = None


_lock = threading.Lock()
_link: _Link | None = None


async def connect(address: str | None) -> None:
    """A Ray that the caller has already started is used as it is."""
    await aside(lambda: _connect(address))


def is_private() -> bool:
    """Whether the Ray in use was started here, and so shares this machine."""
    return _link is not None and _link.keeper is not None


def is_gone() -> bool:
    """Whether Ray itself has died. Calls to it then hang instead of failing."""
    link = _link
    return link is None or link.gone or (link.keeper is not None and link.keeper.poll() is not None)


async def revive() -> None:
    """If Ray has died, start a private one again. A cluster's head is for its owner to restart."""
    if not is_gone():
        return
    if _link is not None and _link.keeper is None:
        await aside(disconnect)
        raise Pause("The cluster's head has gone.", "Bring it back, then resume.", "cluster")
    await connect(None)


def disconnect() -> None:
    with _lock:
        _leave()


async def aside(work: Callable[[], T]) -> T:
    """Do a blocking call to Ray on a thread that nothing has to wait for."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)


def answers(address: str, *, grpc: bool = False) -> None:
    """Raises `OSError` if nothing listens there or, with `grpc`, if it does not speak that."""
    host, _, port = address.rpartition(":")
    with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
        if grpc:
            connection.sendall(_HTTP2_PREFACE)
            if connection.recv(4)[3:] != _SETTINGS_FRAME:
                raise OSError("another kind of server is there, such as Ray's dashboard")


def _connect(address: str | None) -> None:
    global _link
    with _lock:
        is_up = _link is not None and _link.context is _context() and not is_gone()
        if is_up and _link is not None and (_link.borrowed or _link.address == address):
            return
        _leave()
        _link = link = _Link(address)
        try:
            if _context() is not None:
                link.borrowed = True
            elif address is None:
                _start_private(link)
            else:
                _join(link, address)
            link.context = _context()
        except Exception as error:
            _leave()
            raise error if isinstance(error, BadInput) else _refusal(address, error) from None
        if link.keeper is None:
            head = sys.modules["ray"].get_runtime_context().gcs_address
            threading.Thread(target=_mind_head, args=[link, head], daemon=True).start()


def _context() -> object:
    """Something that stands for the current `ray.init`, or None."""
    worker = getattr(sys.modules.get("ray._private.worker"), "global_worker", None)
    return None if worker is None else worker.node


def _leave() -> None:
    global _link
    link = _link
    if link is None:
        return
    link.gone = True
    try:
        if not link.borrowed and link.context is not None and link.context is _context():
            sys.modules["ray"].shutdown()
    finally:
        link.undo.close()
        _link = None


def _at_exit() -> None:
    """A Ray that is still starting is not waited for, unless this process is connecting to it."""
    link = _link
    if link is not None and link.keeper is not None and not link.joining:
        link.gone = True
        _dismiss(link.keeper, None)
    if _lock.acquire(timeout=15):
        _leave()


atexit.register(_at_exit)


def _start_private(link: _Link) -> None:
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    _set_environment(link, _ALWAYS | secret)
    # The keeper has another home folder, through which Python would look for the user's packages.
    environment = _PRIVATE | dict(os.environ) | {"PYTHONUSERBASE": site.getuserbase()}
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    environment.pop("RAY_ADDRESS", None)
    link.keeper = process = subprocess.Popen(
        [sys.executable, "-P", local_ray.__file__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        text=True,
        start_new_session=True,
    )
    said: dict[str, str] = {}
    link.undo.callback(lambda: _dismiss(process, said.get("folder")))
    import ray  # noqa: F401  While the keeper is at work.

    assert process.stdout is not None
    with process.stdout:
        said |= json.loads(process.stdout.readline() or '{"error": "its processes died"}')
    if "error" in said:
        raise RuntimeError(said["error"])
    _init(link, said["address"], _temp_dir=said["folder"])


def _dismiss(process: "subprocess.Popen[str]", folder: str | None) -> None:
    assert process.stdin is not None
    with suppress(OSError):  # A child of this process may hold the pipe open, so say something.
        if not process.stdin.closed:
            with process.stdin:
                process.stdin.write("\n")
    if process.wait() != 0:
        local_ray.clear(process.pid, folder)


def _join(link: _Link, address: str) -> None:
    if address != "auto":
        if "://" in address or not address.rpartition(":")[2].isdigit():
            raise BadInput(
                f"{address!r} is not a cluster's address.",
                "Give the head's HOST:PORT, or auto on a node of the cluster.",
                "cluster",
            )
        try:  # Ray itself would keep trying for minutes.
            answers(address, grpc=os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"))
        except (OSError, OverflowError, UnicodeError) as error:
            raise BadInput(
                f"No Ray cluster answers at {address}: {error}.",
                "Check the address (the head's port is usually 6379), or leave --address out.",
                "cluster",
            ) from None
    _set_environment(link, _ALWAYS)
    _init(link, address)


def _init(link: _Link, address: str, **options: Any) -> None:
    import ray
    from ray._private import ray_constants, worker

    # Ray may have been imported, and have read its switches and a token, before they were set.
    _reread_switches()
    with ExitStack() as patches:
        _patch(patches, ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        # It would print a notice to stdout for every actor that dies.
        _patch(patches, worker, "listen_error_messages", lambda *_: None)
        if _is_loopback(address):  # Or it would look for its own address by way of a public one.
            _patch(patches, ray_constants, "ENABLE_RAY_CLUSTER", False)
        link.joining = True
        if link.gone:
            raise RuntimeError("the program is ending")
        if link.keeper is None and address != "auto":
            _greet(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        link.context = _context()
    # Before Ray's own, which would wait for logs that are not being sent.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)


def _greet(address: str) -> None:
    """Fail now if that is no Ray or the token is wrong: `ray.init` would keep trying."""
    sys.modules["ray._raylet"].GcsClient(address=address).check_alive([], timeout=5)


def _reread_switches() -> None:
    if (raylet := sys.modules.get("ray._raylet")) is not None:
        raylet.Config.initialize("")
        raylet.AuthenticationTokenLoader.instance().reset_cache()


def _patch(undo: ExitStack, module: object, name: str, value: object) -> None:
    if hasattr(module, name):
        undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)


def _set_environment(link: _Link, values: dict[str, str]) -> None:
    link.undo.callback(_reread_switches)
    for name, value in values.items():
        if name in os.environ:
            link.undo.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            link.undo.callback(os.environ.pop, name, None)
        os.environ[name] = value


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return False


def _mind_head(link: _Link, head: str) -> None:
    seen = time.monotonic()
    while not link.gone and link.context is _context():
        time.sleep(2)
        try:
            answers(head)
            seen = time.monotonic()
        except OSError:
            link.gone = link.gone or time.monotonic() - seen > _HEAD_AWAY_S


def _refusal(address: str | None, error: Exception) -> BadInput:
    why = " ".join(str(error).split())[:400]
    if address is None:
        return BadInput(f"Ray did not start: {why}", "Try --engine inline.", "cluster")
    if "Authentication" in type(error).__name__:
        return BadInput(
            f"The cluster at {address} needs another token than this process has, if it has any.",
            "Set RAY_AUTH_TOKEN to the cluster's token.",
            "cluster",
        )
    return BadInput(
        f"Cannot join the cluster at {address}: {why}",
        "Run this on a node of the cluster, with the same versions of Python and Ray.",
        "cluster",
    )
