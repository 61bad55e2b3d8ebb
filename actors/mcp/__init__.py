"""The tools of MCP servers, as recorded calls."""
