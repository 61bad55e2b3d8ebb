"""A real MCP server. With an argument it serves HTTP on that inherited socket, and else stdio."""

import os
import socket
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("library")


@server.tool(name="books.find", annotations=ToolAnnotations(read_only_hint=True))
def find(title: str) -> str:
    """Find a book."""
    if title == "Lost":
        raise ToolError("No such book.")
    return f"{title} is on shelf {os.environ.get('SHELF')}, {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def lend(title: str) -> str:
    """Lend a book."""
    with open("lent.txt", "a") as file:
        file.write(f"{title}\n")
    while Path("hold").exists():
        time.sleep(0.01)
    return "Lent."


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def burn(title: str) -> str:
    """Burn a book."""
    Path("burnt.txt").write_text(title)
    return "Burnt."


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
