"""Starts a private Ray that talks to loopback only, or joins a cluster. One for each process."""

import asyncio
import atexit
import logging
import os
import secrets
import shutil
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from hubbub.errors import BadInput

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder, .env included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_MAX_TEMP_PATH = 39  # Ray's socket paths are limited to 107 bytes.

_lock = threading.Lock()
_connecting: Future[None] | None = None
_address: str | None = None
is_private = False
"""Whether the Ray in use was started here, and so shares this machine."""


async def connect(address: str | None) -> None:
    """A Ray that the caller has already started is used as it is."""
    global _connecting, _address
    with _lock:
        if _connecting is not None and _connecting.done() and not _is_up():
            _connecting = None
        if _connecting is None and _is_up():
            return
        if _connecting is not None and address != _address:
            sys.modules["ray"].shutdown()
            _connecting = None
        if _connecting is None:
            _connecting, _address = Future(), address
            _connecting.set_running_or_notify_cancel()
            threading.Thread(target=_start, args=[address, _connecting], daemon=True).start()
    await asyncio.wrap_future(_connecting)


def _is_up() -> bool:
    return "ray" in sys.modules and bool(getattr(sys.modules["ray"], "is_initialized", bool)())


def _start(address: str | None, done: Future[None]) -> None:
    global is_private
    try:
        is_private = address is None
        _start_private() if address is None else _join(address)
    except BadInput as error:
        done.set_exception(error)
    except Exception as error:
        what = "Ray did not start" if address is None else f"Cannot join the cluster at {address}"
        fix = (
            "Try --engine inline."
            if address is None
            else "Check the address, the token and Ray's version."
        )
        done.set_exception(BadInput(f"{what}: {str(error).strip():.400}", fix, "cluster"))
    else:
        done.set_result(None)
        # Ray's processes are told to die with the thread that started them.
        threading.Event().wait()


def _start_private() -> None:
    short = len(tempfile.gettempdir()) < _MAX_TEMP_PATH - 16
    scratch = Path(tempfile.mkdtemp(prefix="hubbub", dir=None if short else "/tmp"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    # Only this file, in the home folder, keeps Ray from asking cloud metadata addresses.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    switches = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with _environment(_ALWAYS | switches, restore=("HOME", "PYTHONUSERBASE")):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray was imported before.
        ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=str(scratch),
        )
    atexit.register(ray.shutdown)


def _join(address: str) -> None:
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "://" in address or not port.isdigit():
            raise BadInput(
                f"{address!r} is not a cluster's address.",
                "Give the head's HOST:PORT, or auto on a node of the cluster.",
                "cluster",
            )
        try:  # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, OverflowError) as error:
            raise BadInput(
                f"No Ray cluster answers at {address}: {error}.",
                "Check the address, or leave --address out to run on this machine.",
                "cluster",
            ) from None
    with _environment(_ALWAYS, restore=()):
        import ray

        ray.init(address=address, logging_level=logging.ERROR)


@contextmanager
def _environment(values: dict[str, str], restore: tuple[str, ...]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in restore}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
