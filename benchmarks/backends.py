"""What the model backends cost a client, beside the plain use of the same SDKs.

    python benchmarks/backends.py

The model is the tests' loopback server, in a process of its own. CPU is this process's and its
CLIs'. The plain client is the anthropic SDK's `messages.create`, on its aiohttp transport.
"""

import asyncio
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

from hubbub.models import Entry, Request
from hubbub.models.registry import Access, open_backend

MODEL = "claude-haiku-5-5"
SYSTEM = "You trade at a market. " * 40
SCHEMAS = [
    {
        "type": "object",
        "properties": {name: {"type": "integer"}},
        "required": [name],
        "additionalProperties": False,
    }
    for name in ("price", "amount")
]


def serve(pipe):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.model_server import ModelServer

    with ModelServer(lambda seen: dict.fromkeys(seen.schema["required"], 1)) as server:
        pipe.send(server.url)
        pipe.recv()


def cpu_s():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


async def measure(name, work, calls):
    wall, cpu = time.perf_counter(), cpu_s()
    await work
    wall, cpu = time.perf_counter() - wall, cpu_s() - cpu
    print(f"{name:44} {calls / wall:8.1f} asks/s {1000 * cpu / calls:8.2f} ms of CPU an ask")


async def through(backend, agents, ticks, schemas, remember):
    async def agent(name):
        entries = ()
        for tick in range(ticks):
            entries = (*(entries if remember else ()), Entry("user", f"Tick {tick}. Your bid?"))
            request = Request(entries, SYSTEM, schemas[tick % len(schemas)], context=str(name))
            entries += (Entry("assistant", (await backend.complete(request)).text),)

    async with aclosing(backend):
        await asyncio.gather(*map(agent, range(agents)))


async def one_shots(url, agents, ticks):
    from claude_agent_sdk import ClaudeAgentOptions, query

    async def agent(home):
        options = ClaudeAgentOptions(
            model=MODEL,
            system_prompt=SYSTEM,
            tools=[],
            setting_sources=[],
            cwd=home,
            output_format={"type": "json_schema", "schema": SCHEMAS[0]},
            env={
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "dummy",
                "CLAUDE_CONFIG_DIR": home,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            },
        )
        for tick in range(ticks):
            async for _ in query(prompt=f"Tick {tick}. Your bid?", options=options):
                pass

    with tempfile.TemporaryDirectory() as home:
        await asyncio.gather(*(agent(home) for _ in range(agents)))


async def plain_client(url, agents, ticks):
    import anthropic

    async def agent():
        for tick in range(ticks):
            await client.messages.create(
                model=MODEL,
                max_tokens=1024,
                system=SYSTEM,
                messages=[{"role": "user", "content": f"Tick {tick}. Your bid?"}],
                output_config={"format": {"type": "json_schema", "schema": SCHEMAS[0]}},
            )

    transport = anthropic.DefaultAioHttpClient()
    client = anthropic.AsyncAnthropic(api_key="dummy", base_url=url, http_client=transport)
    async with client:
        await asyncio.gather(*(agent() for _ in range(agents)))


async def main(url):
    def backend(spec):
        return open_backend(spec, Access(url, {}))

    await measure("claude-, 8 x 20", through(backend(MODEL), 8, 20, SCHEMAS[:1], True), 160)
    await measure("claude-, two schemas", through(backend(MODEL), 8, 20, SCHEMAS, True), 160)
    await measure("one-shot query(), 8 x 3", one_shots(url, 8, 3), 24)
    await through(backend(f"anthropic:{MODEL}"), 1, 1, SCHEMAS, False)
    await plain_client(url, 1, 1)
    crowd = through(backend(f"anthropic:{MODEL}"), 500, 4, SCHEMAS[:1], False)
    await measure("anthropic:, 500 x 4", crowd, 2000)
    await measure("messages.create, 500 x 4", plain_client(url, 500, 4), 2000)


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    asyncio.run(main(ours.recv()))
