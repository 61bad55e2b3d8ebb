"""Starts the service, and stops it on SIGINT or SIGTERM."""

import asyncio
import os
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, aclosing, closing, contextmanager

import uvicorn

from hubbub.errors import BadInput
from hubbub.journal import lock
from hubbub.models.prices import Prices
from hubbub.runtime.driver.catalog import Catalog
from hubbub.runtime.settings import configure, specs_of
from hubbub.service.config import ServiceConfig
from hubbub.service.database.connection import Database
from hubbub.service.http.app import app_for
from hubbub.service.parts import Service
from hubbub.settings.definition import Settings

# How long requests that are under way get to end.
_SHUTDOWN_S = 5


def serve(
    config: ServiceConfig,
    *,
    host: str,
    port: int,
    database_url: str | None,
    token: str,
    on_ready: Callable[[str], object],
) -> None:
    """`on_ready` is given the service's address. Returns when it has been told to stop."""
    _check(config, configure(config.options).settings)
    with ExitStack() as exits:
        listener = exits.enter_context(_listen(host, port))
        exits.callback(os.close, _take_root(config))
        database = exits.enter_context(closing(Database(database_url, config.root)))
        service = Service(config, database)
        service.intake.clear_unaccepted()
        name, port = listener.getsockname()[:2]
        url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        asyncio.run(_serve(service, listener, token, lambda: on_ready(url)))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The jobs must hear of a signal too, and it is no error."""
        yield


async def _serve(
    service: Service, listener: socket.socket, token: str, on_ready: Callable[[], object]
) -> None:
    server = _Server(
        uvicorn.Config(
            app_for(service, token),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # It would hold the viewer's links.
            timeout_graceful_shutdown=_SHUTDOWN_S,
        )
    )

    def stop() -> None:
        server.should_exit = True
        service.scheduler.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with aclosing(service.processes), asyncio.TaskGroup() as tasks:
        tasks.create_task(service.scheduler.run())
        tasks.create_task(server.serve([listener]))
        on_ready()
        await service.processes.open()  # So that no caller waits for its imports.


def _check(config: ServiceConfig, settings: Settings) -> None:
    if settings.play or "human" in specs_of(settings):
        message = "A service has no terminal at which a person could answer."
        raise BadInput(message, "Leave out --play and the model human.", "bad_setting")
    if settings.metrics_port is not None:
        fix = "Leave out --metrics-port, and read /metrics."
        raise BadInput("A service has one port for everything.", fix, "bad_setting")
    prices = Prices(settings.prices)
    for label in map(Catalog(prices, ()).label, specs_of(settings)):
        if config.monthly_budget_usd is not None and not prices.known(label):
            message = f"A monthly cap cannot be held on {label}, which has no known price."
            fix = f"Give its USD per million tokens with --price {label}=INPUT,OUTPUT."
            raise BadInput(message, fix, "unpriced_model")
    if config.scenarios is not None and not config.scenarios.is_dir():
        raise BadInput(f"{config.scenarios} is not a folder.", "Check --scenarios.", "bad_path")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {host}, port {port}: {error}."
        fix = "Choose another --port, or 0 for any free one."
        raise BadInput(message, fix, "port_unavailable") from None
    # Connections inherit this. Without it, each answer would wait 40 ms between head and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _take_root(config: ServiceConfig) -> int:
    config.root.mkdir(0o700, parents=True, exist_ok=True)
    if not (config.root / "service.id").exists():
        for folder in config.folders:
            if folder.exists() and any(folder.iterdir()):
                fix = "Give the service a --root of its own."
                raise BadInput(f"{folder} is in use, and not by a service.", fix, "out_exists")
    held = lock.acquire(config.root)
    shutil.rmtree(config.scratch, ignore_errors=True)
    for folder in config.folders:
        folder.mkdir(exist_ok=True)
    return held
