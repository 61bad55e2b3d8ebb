"""Attaches exporters and alerts to a command's events."""

from collections.abc import Iterator
from contextlib import contextmanager

from hubbub.journal.events import Events
from hubbub.journal.reader import RunFolder
from hubbub.runtime.settings import Settings


@contextmanager
def telemetry(events: Events, settings: Settings, folder: RunFolder) -> Iterator[None]:
    yield
