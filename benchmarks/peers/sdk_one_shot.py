"""The plain way to use the Claude Agent SDK: a `query()`, and so a process, for each ask."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from claude_agent_sdk import ClaudeAgentOptions, query
from gossip import parse_args

SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


async def agent(url: str, home: str, ticks: int) -> None:
    options = ClaudeAgentOptions(
        model="claude-haiku-5-5",
        system_prompt="You trade at a market.",
        tools=[],
        setting_sources=[],
        cwd=home,
        output_format={"type": "json_schema", "schema": SCHEMA},
        env={
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CONFIG_DIR": home,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    )
    for tick in range(ticks):
        async for _ in query(prompt=f"Tick {tick}.", options=options):
            pass


async def main(agents: int, ticks: int) -> None:
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    from support.model_server import ModelServer

    with ModelServer() as server, tempfile.TemporaryDirectory() as home:
        start = perf_counter()
        await asyncio.gather(*(agent(server.url, home, ticks) for _ in range(agents)))
        print(json.dumps({"asks_per_s": len(server.requests) / (perf_counter() - start)}))


if __name__ == "__main__":
    asyncio.run(main(*parse_args()))
