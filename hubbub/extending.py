"""Small parts for writing patterns on top of agents. `hubbub.teams` is built on them."""

from typing import Any

from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.actors.asking.ladder import Wanted
from hubbub.actors.asking.schemas import form_of, to_text
from hubbub.actors.failure import describe, is_failure
from hubbub.actors.mcp.server import McpServer
from hubbub.actors.signatures import complaints
from hubbub.actors.tool import delegate, is_tool, tools_of
from hubbub.bus.codec import Codec
from hubbub.settings.options import Options

__all__ = [
    "NO_ANSWER",
    "McpServer",
    "Options",
    "Wanted",
    "check_schema",
    "check_tools",
    "complaints",
    "delegate",
    "describe",
    "holds_classes",
    "is_failure",
    "is_tool",
    "to_text",
]


def check_schema(schema: object) -> None:
    """Raise now the `BadInput` that an ask with this schema would raise."""
    form_of(schema, None)


def check_tools(tools: Any) -> None:
    """Raise now the `BadInput` that an agent with these `tools` would raise."""
    tools_of(tools)


def holds_classes(value: object) -> bool:
    """Whether a payload has a model, a dataclass or an enum in it. Raises `Unsendable`."""
    codec = Codec()
    codec.encode(value)
    return bool(codec.shapes)
