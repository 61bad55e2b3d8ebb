"""Attaches exporters and alerts to a command's events. Each is imported only if it is asked for."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import hubbub.log as log
from hubbub.journal.events import Events
from hubbub.journal.reader import RunFolder
from hubbub.settings.definition import Settings


@contextmanager
def telemetry(events: Events, settings: Settings, folder: RunFolder) -> Iterator[None]:
    def warn(message: str, **fields: Any) -> None:
        events.emit("log", level="warning", message=message, **fields)

    with ExitStack() as exits:
        if settings.alerts:
            from hubbub.runtime.telemetry.alerts import Alerts

            events.listeners.append(Alerts(settings.alerts, warn))
        if settings.otlp_endpoint is not None:
            from hubbub.runtime.telemetry.traces import Traces

            traces = Traces(settings.otlp_endpoint, folder.manifest, warn)
            events.listeners.append(exits.enter_context(closing(traces)))
        if settings.metrics_port is not None:
            from hubbub.runtime.telemetry.metrics import Metrics

            metrics = Metrics(settings.metrics_port)
            events.listeners.append(exits.enter_context(closing(metrics)))
            message = f"Serving metrics at {metrics.url}"
            events.emit("log", level="info", message=message, url=metrics.url)
            if events.unheard and settings.metrics_port == 0:
                log.info(message)
        yield
