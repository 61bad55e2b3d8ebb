"""A backend of the user's own may answer nobody until enough calls have come."""

import asyncio

import pytest

from hubbub import Agent, Arbiter, Crowd, World, run, scenario
from hubbub.testing import ScriptedModel


class Asker(Agent):
    async def step(self, turn):
        return await turn.ask("Well?")


@scenario
def crowd(agents: int) -> World:
    return World(Arbiter(), Crowd("asker", agents, lambda i: Asker()), ticks=3)


@pytest.mark.parametrize(("size", "concurrency"), [(16, None), (40, 40)])
def test_a_backend_that_waits_for_a_full_batch_gets_one(size, concurrency):
    full = asyncio.Barrier(size)

    async def answer(request):
        await full.wait()
        return "Yes."

    options = {"concurrency": concurrency, "engine": "inline", "deadline_s": 60}
    result = run(crowd, {"agents": 2 * size}, model=ScriptedModel(answer), **options)
    assert (result.status, result.usage.calls) == ("finished", 6 * size)
