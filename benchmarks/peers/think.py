"""Shared harness for the "think" workload: one mocked LLM call per agent per tick.

A tick ends when every agent has answered. The harness starts and stops the mock server.
"""

import argparse
import asyncio
import json
import math
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import perf_counter, process_time
from typing import Literal
from urllib.request import ProxyHandler, build_opener

from anthropic import AsyncAnthropic, DefaultAioHttpClient
from gossip import peak_rss_mb
from mock_server import LATENCY_S
from pydantic import BaseModel

CONCURRENCY = 500
MODEL = "mock-model"
MAX_TOKENS = 64
SYSTEM = 'Answer with JSON: {"choice": 0, 1 or 2, "reason": "..."}.'

Simulation = Callable[[], Awaitable[list[int]]]


class Decision(BaseModel):
    choice: Literal[0, 1, 2]
    reason: str


def prompt(agent: int, tick: int) -> str:
    return f"You are trader {agent} at tick {tick}. " + "The market moved a little today. " * 29


class Llm:
    def __init__(self, base_url: str, transport: str) -> None:
        self.base_url = base_url
        self.http_client = DefaultAioHttpClient() if transport == "aiohttp" else None
        self.client = AsyncAnthropic(
            api_key="dummy", base_url=base_url, max_retries=0, http_client=self.http_client
        )
        self.messages = self.client.messages  # imported lazily, so keep it out of the timing
        self.limit = asyncio.Semaphore(CONCURRENCY)

    async def decide(self, agent: int, tick: int) -> Decision:
        async with self.limit:
            reply = await self.messages.create(
                model=MODEL,
                max_tokens=MAX_TOKENS,
                system=SYSTEM,
                messages=[{"role": "user", "content": prompt(agent, tick)}],
            )
        return Decision.model_validate_json(reply.content[0].text)


def run(peer: str, setup: Callable[[Llm, int, int], Awaitable[Simulation]]) -> None:
    """Time the simulation that `setup` builds, which must return the three decision counts."""
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", type=int)
    parser.add_argument("ticks", type=int)
    parser.add_argument("--transport", choices=["httpx", "aiohttp"], default="httpx")
    args = parser.parse_args()

    async def measure(url: str) -> dict:
        start = perf_counter()
        llm = Llm(url, args.transport)
        async with llm.client:
            simulate = await setup(llm, args.agents, args.ticks)
            ready, cpu = perf_counter(), process_time()
            counts = await simulate()
            run_s, cpu_s = perf_counter() - ready, process_time() - cpu
        ideal_s = args.ticks * math.ceil(args.agents / CONCURRENCY) * LATENCY_S
        return {
            "counts": counts,
            "setup_s": round(ready - start, 3),
            "run_s": round(run_s, 3),
            "cpu_s": round(cpu_s, 3),
            "efficiency": round(ideal_s / run_s, 3),
            "peak_rss_mb": round(peak_rss_mb(), 1),
        }

    command = [sys.executable, Path(__file__).with_name("mock_server.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            result = asyncio.run(measure(url))
            with build_opener(ProxyHandler({})).open(f"{url}/stats") as response:
                stats = json.load(response)
        finally:
            server.terminate()
    calls = args.agents * args.ticks
    if not stats["requests"] == sum(result["counts"]) == calls:
        sys.exit(f"expected {calls} calls and decisions, got {stats} and {result['counts']}")
    del stats["in_flight"]
    print(json.dumps({"peer": peer, **vars(args), **result, **stats}))
