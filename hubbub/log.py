"""The one way in which Hubbub logs: through structlog.

A program that has configured structlog gets these lines wherever it sends its own. Otherwise they
go to stderr, since stdout may be carrying a command's JSON.
"""

import re
import sys
from typing import Any

__all__ = ["info", "warning"]

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def info(message: str, **fields: object) -> None:
    _logger().info(_plain(message), **fields)


def warning(message: str, **fields: object) -> None:
    _logger().warning(_plain(message), **fields)


def _plain(message: str) -> str:
    """A message may quote a user or a model, and a terminal must not obey it."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", message)


def _logger() -> Any:
    import structlog  # Most commands log nothing, and it is slow to load.

    if structlog.is_configured():
        return structlog.get_logger("hubbub")
    processors: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        structlog.dev.ConsoleRenderer(colors=False, pad_level=False),
    ]
    return structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors=processors)
