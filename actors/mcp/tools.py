"""An MCP server's tools, as the runtime uses them.

The list of tools comes from outside too, so each ask records it, and a replay needs no server.
"""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, Field, create_model

from hubbub.actors.asking.tool_calls import Keys, call_tool
from hubbub.actors.hosting.state import HostState
from hubbub.actors.mcp.connections import Connection
from hubbub.actors.mcp.server import Effect, McpServer
from hubbub.actors.signatures import values_of
from hubbub.actors.tool import Marks, Tool, sendable_name
from hubbub.errors import BadInput, ToolError
from hubbub.models.protocol import ToolSpec

_MAX_LIST_BYTES = 16 << 20


class _OfServer(Tool):
    _connection: Connection

    def __init__(self, state: HostState, server: McpServer, name: str, marks: Marks) -> None:
        self._state, self._server = state, server
        self.function, self.name, self.marks, self.takes_key = self.run, name, marks, False

    async def why_unreachable(self) -> str | None:
        state = self._state
        self._connection = await state.backends.mcp.open(self._server, state.driver.read_variables)
        trouble = self._connection.trouble
        return trouble and f"The MCP server {self._server.label} cannot be reached: {trouble}"

    def has_refused(self, error: BaseException) -> bool:
        return isinstance(error, ToolError)


class _Listing(_OfServer):
    def __init__(self, state: HostState, server: McpServer) -> None:
        marks = Marks("read", server.timeout_s, _MAX_LIST_BYTES, None, None)
        super().__init__(state, server, "list_tools", marks)

    async def why_unreachable(self) -> str | None:
        if trouble := await super().why_unreachable():
            return trouble
        server, names = self._server, [tool["name"] for tool in self._connection.tools]
        for name in (*(server.only or ()), *dict(server.effects)):
            if name not in names:
                return (
                    f"The MCP server {server.label} has no {name!r}, only: {', '.join(names):.500}."
                )
        return None

    async def run(self, arguments: BaseModel, key: str) -> Any:
        only = self._server.only
        return [tool for tool in self._connection.tools if only is None or tool["name"] in only]


class _McpTool(_OfServer):
    def __init__(self, state: HostState, server: McpServer, listed: dict[str, Any]) -> None:
        self._own_name = listed["name"]
        effect: Effect = dict(server.effects).get(self._own_name, listed["effect"])
        marks = Marks(effect, server.timeout_s, server.max_result_bytes, None, None)
        super().__init__(state, server, server.prefix + self._own_name, marks)
        described = listed["description"] or self.name
        self.spec = ToolSpec(sendable_name(self.name), described, listed["parameters"])

    def validate(self, arguments: dict[str, Any]) -> BaseModel:
        """Before a person is asked to approve it, and before anything is sent."""
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        schema = self.spec.parameters
        kind = validator_for(schema, default=Draft202012Validator)
        try:
            kind.check_schema(schema)
            # An empty registry, so that no `$ref` is fetched.
            wrong = next(kind(schema, registry=Registry()).iter_errors(arguments), None)
        except (SchemaError, Unresolvable):  # The server is the judge of its own schema.
            wrong = None
        if wrong is not None or "(not a JSON object)" in arguments:
            why = f"{wrong.json_path}: {wrong.message}" if wrong else "they are not a JSON object"
            raise ToolError(f"Invalid arguments for {self.name}: {why:.500}")
        return _holder(tuple(arguments)).model_validate(arguments)

    async def run(self, arguments: BaseModel, key: str) -> Any:
        return await self._connection.call(self._own_name, values_of(arguments))


async def add_mcp_tools(
    tools: dict[str, Tool], server: McpServer, state: HostState, keys: Keys
) -> None:
    listing = _Listing(state, server)
    for listed in await call_tool(state, keys.next(), listing, _holder(())(), keys.span):
        tool = _McpTool(state, server, listed)
        if tools.setdefault(tool.spec.name, tool) is not tool:
            raise BadInput(
                f"An agent has two tools named {tool.name}. One is from {server.label}.",
                "Give that MCP server a prefix=, or leave the tool out with only=.",
            )


@lru_cache(maxsize=1024)
def _holder(names: tuple[str, ...]) -> type[BaseModel]:
    """Holds arguments as a function's model does, in numbered fields."""
    fields: dict[str, Any] = {f"p{n}": (Any, Field(alias=name)) for n, name in enumerate(names)}
    return create_model("Arguments", **fields)
