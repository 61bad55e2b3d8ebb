"""Think in AgentScope, with its own Agent and AnthropicChatModel.

Unlike the other peers, each agent keeps its conversation, so requests grow with the ticks.
"""

import asyncio

from agentscope.agent import Agent
from agentscope.credential import AnthropicCredential
from agentscope.message import UserMsg
from agentscope.model import AnthropicChatModel
from prompts import SYSTEM, prompt
from think import MAX_TOKENS, MODEL, Decision, Llm, Simulation, run


async def setup(llm: Llm, n: int, ticks: int) -> Simulation:
    model = AnthropicChatModel(
        credential=AnthropicCredential(api_key="dummy", base_url=llm.base_url),
        model=MODEL,
        parameters=AnthropicChatModel.Parameters(max_tokens=MAX_TOKENS),
        stream=False,
        max_retries=0,
        client_kwargs={"max_retries": 0, "http_client": llm.http_client},
    )
    agents = [Agent(f"trader_{i}", SYSTEM, model) for i in range(n)]

    async def decide(i: int, tick: int) -> Decision:
        async with llm.limit:
            reply = await agents[i].reply(UserMsg("arbiter", prompt(i, tick)))
        return Decision.model_validate_json(reply.get_text_content())

    async def simulate() -> list[int]:
        counts = [0, 0, 0]
        for tick in range(ticks):
            for decision in await asyncio.gather(*(decide(i, tick) for i in range(n))):
                counts[decision.choice] += 1
        return counts

    return simulate


if __name__ == "__main__":
    run("agentscope", setup)
