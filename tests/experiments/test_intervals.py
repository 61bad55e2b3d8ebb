"""Intervals cover what they claim to."""

import math
from random import Random

import pytest
from scipy import stats

from hubbub import Arbiter, World, scenario, sweep
from hubbub.experiments.intervals import of_difference, of_mean, of_share


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("n", [3, 20])
def test_intervals_cover_a_known_mean_and_a_known_difference_95_times_in_100(n):
    rng, means, differences = Random(n), 0, 0
    for _ in range(4000):
        before = [rng.gauss(7, 3) for _ in range(n)]
        pairs = [(value, value + rng.gauss(0.5, 1)) for value in before]
        means += covers(of_mean(before), 7)
        differences += covers(of_difference(pairs, shares=False), 0.5)

    assert means / 4000 == pytest.approx(0.95, abs=0.011)
    assert differences / 4000 == pytest.approx(0.95, abs=0.011)


@pytest.mark.parametrize("n", [10, 20, 100])
def test_intervals_cover_every_proportion_even_a_rare_one(n):
    estimates = [of_share([1] * k + [0] * (n - k)) for k in range(n + 1)]

    def coverage(p):
        covering = [k for k, estimate in enumerate(estimates) if covers(estimate, p)]
        return sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in covering)

    exact = [coverage(step / 1000) for step in range(1, 1000)]
    assert min(exact) > 0.915 and 0.945 < sum(exact) / len(exact) < 0.97


@pytest.mark.parametrize(("up", "down"), [(0.02, 0.01), (0.1, 0.1), (0.3, 0.05), (0.5, 0.4)])
def test_intervals_cover_a_paired_difference_of_proportions(up, down):
    n, coverage = 20, 0
    for ups in range(n + 1):
        for downs in range(n + 1 - ups):
            pairs = [(0, 1)] * ups + [(1, 0)] * downs + [(0, 0)] * (n - ups - downs)
            if covers(of_difference(pairs, shares=True), up - down):
                ways = math.comb(n, ups) * math.comb(n - ups, downs)
                coverage += ways * up**ups * down**downs * (1 - up - down) ** (n - ups - downs)

    assert coverage > 0.93


def test_the_figures_are_scipys():
    before, after = [3, 1, 4, 1, 5, 9, 2, 6], [5, 3, 5, 8, 9, 7, 9, 3]

    paired = of_difference(list(zip(before, after, strict=True)), shares=False)

    assert of_mean(before)[1:3] == pytest.approx(stats.ttest_1samp(before, 0).confidence_interval())
    assert paired[1:3] == pytest.approx(stats.ttest_rel(after, before).confidence_interval())
    wilson = stats.binomtest(7, 20).proportion_ci(method="wilson")
    assert of_share([1] * 7 + [0] * 13)[1:3] == pytest.approx(wilson)


def test_what_cannot_be_known_is_none():
    assert of_mean([])[:3] == of_mean([1e308, 1.7e308])[:3] == (None, None, None)
    assert of_mean([4.0])[:3] == (4, None, None)
    assert of_mean([0.1] * 3)[:3] == (0.1, 0.1, 0.1)


class Draw(Arbiter):
    def __init__(self, batch):
        self.batch = batch

    def open(self, tick):
        self.value = [tick.rng.gauss(3, 2) for _ in range(self.batch + 1)][-1]

    def outcome(self, agents):
        return {"value": self.value}


@scenario
def draw(batch: int) -> World:
    return World(Draw(batch), {}, ticks=1)


def test_the_intervals_of_a_real_sweep_cover_the_known_mean():
    result = sweep(draw, vary={"batch": range(300)}, seeds=4, engine="inline", plots=False)

    means = [condition.means["value"] for condition in result.conditions]
    assert sum(covers(mean, 3) for mean in means) / 300 == pytest.approx(0.95, abs=0.03)
