"""Think with aiohttp alone, without the SDK: a control for the mock server's own overhead."""

import asyncio

import aiohttp
from prompts import SYSTEM, prompt
from think import MAX_TOKENS, MODEL, Decision, Llm, Simulation, run


async def setup(llm: Llm, n: int, ticks: int) -> Simulation:
    async def decide(session: aiohttp.ClientSession, agent: int, tick: int) -> Decision:
        body = {
            "model": MODEL,
            "max_tokens": MAX_TOKENS,
            "system": SYSTEM,
            "messages": [{"role": "user", "content": prompt(agent, tick)}],
        }
        async with llm.limit, session.post("/v1/messages", json=body) as response:
            reply = await response.json()
        return Decision.model_validate_json(reply["content"][0]["text"])

    async def simulate() -> list[int]:
        counts = [0, 0, 0]
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(llm.base_url, connector=connector) as session:
            for tick in range(ticks):
                for decision in await asyncio.gather(*(decide(session, i, tick) for i in range(n))):
                    counts[decision.choice] += 1
        return counts

    return simulate


if __name__ == "__main__":
    run("raw-http", setup)
