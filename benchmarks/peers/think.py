"""Shared harness for the "think" workload: one mocked LLM call per agent per tick.

A tick ends when every agent has answered. The harness starts and stops the mock server.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from time import perf_counter, process_time
from typing import Literal

from anthropic import APITimeoutError, AsyncAnthropic, DefaultAioHttpClient
from gossip import peak_rss_mb
from prompts import prompt, system
from provider import serving
from pydantic import BaseModel

CONCURRENCY = 500
MODEL = "mock-model"
MAX_TOKENS = 64

Simulation = Callable[[], Awaitable[list[int]]]


class Decision(BaseModel):
    choice: Literal[0, 1, 2]
    reason: str


class Llm:
    def __init__(self, base_url: str, args: argparse.Namespace) -> None:
        self.base_url, self.rules, self.timeouts = base_url, args.rules, 0
        self.http_client = DefaultAioHttpClient() if args.transport == "aiohttp" else None
        self.client = AsyncAnthropic(
            api_key="dummy",
            base_url=base_url,
            max_retries=args.retries,
            timeout=args.timeout_s,
            http_client=self.http_client,
        )
        self.messages = self.client.messages  # imported lazily, so keep it out of the timing
        self.limit = asyncio.Semaphore(CONCURRENCY)

    async def decide(self, agent: int, tick: int) -> Decision:
        async with self.limit:
            try:
                reply = await self.messages.create(
                    model=MODEL,
                    max_tokens=MAX_TOKENS,
                    system=system(agent, self.rules),
                    messages=[{"role": "user", "content": prompt(agent, tick, self.rules)}],
                )
            except APITimeoutError:
                self.timeouts += 1
                return Decision(choice=0, reason="No answer.")
        return Decision.model_validate_json(reply.content[0].text)


def run(peer: str, setup: Callable[[Llm, int, int], Awaitable[Simulation]]) -> None:
    """Time the simulation that `setup` builds, which must return the three decision counts."""
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", type=int)
    parser.add_argument("ticks", type=int)
    parser.add_argument("--transport", choices=["httpx", "aiohttp"], default="httpx")
    parser.add_argument("--server", default="--sigma 0", help="the flags of provider.py")
    parser.add_argument("--timeout-s", type=float, default=300)
    parser.add_argument("--retries", type=int, default=0)
    parser.add_argument("--rules", action="store_true", help="a long shared system prompt")
    args = parser.parse_args()

    async def measure(url: str) -> dict:
        start = perf_counter()
        llm = Llm(url, args)
        async with llm.client:
            simulate = await setup(llm, args.agents, args.ticks)
            ready, cpu = perf_counter(), process_time()
            counts = await simulate()
            run_s, cpu_s = perf_counter() - ready, process_time() - cpu
        return {
            "calls": sum(counts),
            "timeouts": llm.timeouts,
            "setup_s": round(ready - start, 3),
            "run_s": round(run_s, 3),
            "cpu_s": round(cpu_s, 3),
            "peak_rss_mb": round(peak_rss_mb(), 1),
        }

    with serving(args.server) as (url, read_stats):
        result = asyncio.run(measure(url)) | read_stats()
    if not result["calls"] == args.agents * args.ticks <= result["requests"] + result["timeouts"]:
        sys.exit(f"expected {args.agents * args.ticks} calls and decisions, got {result}")
    print(json.dumps({"peer": peer, **result}))
