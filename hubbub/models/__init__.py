"""What it takes to write a model backend. See docs/backends.md."""

from hubbub.models.images import Image
from hubbub.models.protocol import (
    Backend,
    BackendError,
    Entry,
    Reply,
    Request,
    Tokens,
    ToolCall,
    ToolResult,
    ToolSpec,
)

__all__ = [
    "Backend",
    "BackendError",
    "Entry",
    "Image",
    "Reply",
    "Request",
    "Tokens",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
]
