"""Bounded confidence against Hegselmann and Krause."""

from collections import Counter
from fractions import Fraction

import pytest
from support.model_server import ModelServer

from hubbub import run
from hubbub.testing import ScriptedModel

# The cases of Hegselmann and Krause 2002 (JASSS 5(3)2) as a public replication quotes them,
# recomputed in exact fractions: agents, epsilon, and the clusters' sizes and positions.
PUBLISHED = [
    (50, 0.2, [25, 25], [0.303891346, 0.696108654]),
    (
        100,
        0.05,
        [12, 12, 12, 12, 4, 12, 12, 12, 12],
        [
            0.071306933,
            0.18997706,
            0.310927073,
            0.432104196,
            0.5,
            0.567895804,
            0.689072927,
            0.81002294,
            0.928693067,
        ],
    ),
    (100, 0.25, [100], [0.5]),
]


def play(params=None, **options):
    return run("opinions", params, engine="inline", **options)


def by_the_definition(agents, epsilon, number):
    now, before = [number(i) / (agents - 1) for i in range(agents)], None
    for _ in range(200):
        if now == before:
            break
        heard = [[other for other in now if abs(other - own) <= number(epsilon)] for own in now]
        now, before = [sum(near) / len(near) for near in heard], now
    return list(Counter(round(float(own), 9) for own in now).values())


@pytest.mark.parametrize(("agents", "epsilon", "sizes", "positions"), PUBLISHED)
def test_the_published_clusters_form(agents, epsilon, sizes, positions):
    result = play({"agents": agents, "epsilon": str(epsilon)})

    assert result.outcome == {"clusters": len(sizes), "sizes": sizes}
    assert [round(it, 9) for it in result.metrics[-1]["positions"]] == positions
    assert result.reason == "nothing changes"


@pytest.mark.parametrize(("agents", "epsilon"), [(11, "0.1"), (21, "0.05"), (21, "0.15")])
def test_where_a_gap_equals_epsilon_the_answer_is_the_exact_one(agents, epsilon):
    sizes = play({"agents": agents, "epsilon": epsilon}).outcome["sizes"]

    assert sizes == by_the_definition(agents, epsilon, Fraction) == sizes[::-1]
    assert sizes != by_the_definition(agents, epsilon, float)


def test_nobody_moves_who_hears_nobody():
    assert play({"agents": 3, "epsilon": 0}).outcome == {"clusters": 3, "sizes": [1, 1, 1]}


def test_a_model_that_takes_the_mean_plays_the_rule():
    params = {"agents": 6, "epsilon": 0.2, "rounds": 1}
    with ModelServer(lambda _: {"answer": "mean"}) as server:
        served = play(params, model="openai:local", base_url=server.url)

    assert served.digest == play(params).digest
    assert len(server.requests) == 6 * served.ticks > 6


def test_a_restless_model_is_stopped_after_its_rounds_and_the_bots_call_nobody():
    model = ScriptedModel(lambda request: len(request.entries) / 100)

    result = play({"agents": 5, "bots": 3, "rounds": 4}, model=model)

    assert (result.ticks, result.reason, len(model.requests)) == (4, "the rounds are over", 8)


def test_it_plays_with_noise():
    result = play({"agents": 10}, model="random")

    assert (result.failures, result.ticks, sum(result.outcome["sizes"])) == (0, 10, 10)
