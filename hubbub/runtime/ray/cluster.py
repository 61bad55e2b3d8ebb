"""This process's one connection to Ray: a private one on loopback, a cluster, or the caller's."""

import asyncio
import atexit
import ipaddress
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Protocol, TypeVar

from hubbub.errors import BadInput, Pause
from hubbub.runtime.ray import switches
from hubbub.runtime.ray.private import PrivateRay

T = TypeVar("T")

# How long a cluster's head may be out of reach. After a minute Ray ends the whole process.
_HEAD_AWAY_S = 15
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_SETTINGS_FRAME = b"\x04"


class LocalRay(Protocol):
    """A `PrivateRay`, or one that another process on this machine lends."""

    address: str
    switches: dict[str, str]

    @property
    def is_gone(self) -> bool: ...

    def wait_until_up(self) -> None: ...

    def stop(self) -> None: ...


class _Link:
    """`address` is as it was asked for. `undo` ends what was begun, the last thing first."""

    def __init__(self, address: str | None) -> None:
        self.address = address
        self.undo = ExitStack()
        self.private: LocalRay | None = None
        self.borrowed = self.joining = self.gone = False
        self.context: object = None


_lock = threading.Lock()
_link: _Link | None = None
_local_ray: Callable[[], LocalRay] = PrivateRay


def borrow_from(lender: Callable[[], LocalRay]) -> None:
    """From now on, get a private Ray from `lender` instead of starting one."""
    global _local_ray
    _local_ray = lender


async def connect(address: str | None) -> None:
    """A Ray that the caller has already started is used as it is."""
    await aside(lambda: _connect(address))


def is_private() -> bool:
    """Whether the Ray in use was started here, and so shares this machine."""
    return _link is not None and _link.private is not None


def is_gone() -> bool:
    """Whether Ray itself has died. Calls to it then hang instead of failing."""
    link = _link
    return link is None or link.gone or (link.private is not None and link.private.is_gone)


async def revive() -> None:
    """If Ray has died, start a private one again. A cluster's head is for its owner to restart."""
    if not is_gone():
        return
    if _link is not None and _link.private is None:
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
        is_up = _link is not None and _link.context == _context() and not is_gone()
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
        if link.private is None:
            head = sys.modules["ray"].get_runtime_context().gcs_address
            threading.Thread(target=_mind_head, args=[link, head], daemon=True).start()


def _context() -> tuple[str, str] | None:
    """What tells the current `ray.init` from any other, or None."""
    ray = sys.modules.get("ray")
    try:
        if ray is None or not ray.is_initialized():
            return None
        context = ray.get_runtime_context()
        return context.gcs_address, context.get_worker_id()
    except (AttributeError, AssertionError):  # Another thread is importing Ray, or ending it.
        return None


def _leave() -> None:
    global _link
    link = _link
    if link is None:
        return
    link.gone = True
    try:
        if not link.borrowed and link.context is not None and link.context == _context():
            sys.modules["ray"].shutdown()
    finally:
        link.undo.close()
        _link = None


def _at_exit() -> None:
    """A Ray that is still starting is not waited for, unless this process is connecting to it."""
    link = _link
    if link is not None and link.private is not None and not link.joining:
        link.gone = True
        link.private.stop()
    if _lock.acquire(timeout=15):
        _leave()


atexit.register(_at_exit)


def _start_private(link: _Link) -> None:
    link.private = private = _local_ray()
    link.undo.callback(private.stop)
    switches.apply(private.switches, link.undo)
    import ray  # noqa: F401  While the other process starts it.

    private.wait_until_up()
    _init(link, private.address)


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
    switches.apply(
        switches.ALWAYS | (switches.LOOPBACK if _is_loopback(address) else {}), link.undo
    )
    _init(link, address)


def _init(link: _Link, address: str) -> None:
    import ray

    link.joining = True
    if link.gone:
        raise RuntimeError("the program is ending")
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    link.context = _context()
    # Before Ray's own, which would wait for logs that are not being sent.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return False


def _mind_head(link: _Link, head: str) -> None:
    seen = time.monotonic()
    while not link.gone and link.context == _context():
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
