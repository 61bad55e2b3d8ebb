"""One process's connections to MCP servers, through the official client."""

import asyncio
import importlib
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import IO, TYPE_CHECKING, Any

from hubbub.actors.mcp.server import McpServer
from hubbub.clock import move_on_after
from hubbub.errors import ToolError
from hubbub.models.access import Endpoint
from hubbub.models.spec import with_variables

if TYPE_CHECKING:
    from mcp import Client

ReadVariables = Callable[[list[str]], Awaitable[dict[str, str]]]

# `npx` and `uvx` download a server the first time.
START_TIMEOUT_S = 120.0
MAX_TOOLS = 1000
# JSON-RPC's codes for a request that was not begun: invalid, no such method, invalid arguments.
_NOT_BEGUN = (-32600, -32601, -32602)


class Connection:
    """A task of its own holds the client, which must be closed by the task that opened it."""

    def __init__(self, server: McpServer, read_variables: ReadVariables) -> None:
        self.tools: list[dict[str, Any]] = []
        self.trouble: str | None = None
        """Why it could not be opened."""
        self.ready, self._done = asyncio.Event(), asyncio.Event()
        self._server = server
        self._client: Client | None = None
        self._task = asyncio.create_task(self._hold(read_variables))

    @property
    def is_over(self) -> bool:
        return self._done.is_set() or self._task.done()

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Raises `ToolError` only if the server itself says that the call failed."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        assert self._client is not None
        try:
            result = await self._client.call_tool(name, arguments)
        except MCPError as error:
            if error.code in _NOT_BEGUN:
                raise ToolError(error.message) from None
            if error.code == CONNECTION_CLOSED:
                self._done.set()
            raise
        text = "\n".join(_in_words(block) for block in result.content)
        if result.is_error:
            raise ToolError(text or "The server gave no reason.")
        return text or result.structured_content

    async def aclose(self) -> None:
        self._done.set()
        if not self.ready.is_set():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, read_variables: ReadVariables) -> None:
        server = self._server
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                env = await read_variables(server.variables) if server.variables else {}
                if unset := [name for name in server.variables if not env.get(name)]:
                    raise LookupError(f"{unset[0]} is not set")
                await asyncio.to_thread(importlib.import_module, "mcp")  # It takes a second.
                async with AsyncExitStack() as stack:
                    self._client = await stack.enter_async_context(
                        await _client(server, env, stderr, stack)
                    )
                    self.tools = await _list_tools(self._client)
                    self.ready.set()
                    await self._done.wait()
            except Exception as error:
                if not self.ready.is_set():
                    stderr.seek(0)
                    said = " ".join(stderr.read()[-400:].split())
                    if server.is_remote and (endpoint := Endpoint(server.words[0])).proxy:
                        said = f"The request went to {endpoint.host}."
                    self.trouble = f"{_innermost(error)}. {said}".strip()
            finally:
                self.ready.set()


class Connections:
    def __init__(self) -> None:
        self._current: dict[McpServer, Connection] = {}
        self._ended: list[Connection] = []

    async def open(self, server: McpServer, read_variables: ReadVariables) -> Connection:
        """One that is ready, or has `trouble`. A server that has died is started again."""
        found = self._current.get(server)
        if found is None or found.is_over:
            self._ended += [found] if found else []
            found = self._current[server] = Connection(server, read_variables)
        with move_on_after(START_TIMEOUT_S):
            await found.ready.wait()
            return found
        found.trouble = f"It did not answer in {START_TIMEOUT_S:g} s."
        await found.aclose()
        return found

    async def aclose(self) -> None:
        connections = [*self._current.values(), *self._ended]
        self._current, self._ended = {}, []
        await asyncio.gather(*(connection.aclose() for connection in connections))


async def _client(
    server: McpServer, env: Mapping[str, str], stderr: IO[str], stack: AsyncExitStack
) -> "Client":
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    first, *rest = (with_variables(word, env) for word in server.words)
    settings = {name: with_variables(value, env) for name, value in server.settings}
    transport: Any
    if server.is_remote:
        http = httpx2.AsyncClient(
            headers=settings,
            timeout=httpx2.Timeout(None, connect=15),
            proxy=Endpoint(first).proxy,
            verify=httpx2.create_ssl_context(),
            trust_env=False,
        )
        transport = streamable_http_client(first, http_client=await stack.enter_async_context(http))
    else:
        command = sys.executable if first == "python" else first
        parameters = StdioServerParameters(command=command, args=rest, env=settings, cwd=server.cwd)
        transport = stdio_client(parameters, errlog=stderr)  # type: ignore[arg-type]
    # A write whose result does not fit the tool's own output schema has still happened.
    return Client(transport, cache=None, validate_tool_results=False)


async def _list_tools(client: "Client") -> list[dict[str, Any]]:
    tools: list[dict[str, Any]] = []
    cursor = None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations
            effect = "destructive" if hints and hints.destructive_hint else "write"
            effect = "read" if hints and hints.read_only_hint else effect
            described = {"description": tool.description or "", "parameters": tool.input_schema}
            tools.append({"name": tool.name, "effect": effect} | described)
        if len(tools) <= MAX_TOOLS and not (cursor := page.next_cursor):
            return sorted(tools, key=lambda tool: tool["name"])
        if len(tools) > MAX_TOOLS:
            break
    raise ValueError(f"It lists more than {MAX_TOOLS:,} tools")


def _in_words(block: Any) -> str:
    inner = getattr(block, "resource", block)
    if isinstance(text := getattr(inner, "text", None), str):
        return text
    if block.type == "resource_link":
        return f"[a link to {block.uri}]"
    return f"[{getattr(inner, 'mime_type', None) or block.type}, which cannot be shown here]"


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).rstrip(".")
