"""Effects, baselines, adjusted intervals, and what is left out of them."""

import csv
from pathlib import Path

import numpy
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.weightstats import DescrStatsW

from hubbub import Agent, Arbiter, BadInput, InvalidAnswer, World, scenario, sweep
from hubbub.experiments.reopening import analyse
from hubbub.testing import ScriptedModel


def go(which, **options):
    return sweep(which, **{"engine": "inline", "out": "out", "plots": False} | options)


class Deal(Arbiter):
    def __init__(self, mean, cell, breaks):
        self.mean, self.cell, self.breaks = mean, cell, breaks

    def resolve(self, tick):
        noise = [tick.rng.gauss(0, 1) for _ in range(6)]
        self.price = self.mean + noise[self.cell]
        if self.breaks and noise[0] > 0:
            raise RuntimeError("no deal")

    def outcome(self, agents):
        return {"price": self.price, "root": self.price**0.5 if self.price > 0 else numpy.nan}


@scenario
def deal(rng, seller: str = "soft", buyer: int = 0, breaks: bool = False) -> World:
    hard = seller == "hard"
    mean = rng.gauss(0, 5) + 3 * hard - 2 * buyer + 4 * hard * buyer
    return World(Deal(mean, 3 * hard + buyer, breaks and hard and buyer == 2), {}, ticks=1)


TWO_BY_TWO = {"vary": {"seller": ["soft", "hard"], "buyer": [0, 1]}, "seeds": 8}


def prices(result):
    table = result.to_pandas()
    return table.pivot(index="seed", columns="condition", values="outcome.price")


def test_main_effects_and_interactions_agree_with_statsmodels():
    result = go(deal, **TWO_BY_TWO)

    effects, table = result.effects("price"), result.to_pandas()
    table["price"], table["b"] = table["outcome.price"], table["params.buyer"] - 0.5
    table["s"] = (table["params.seller"] == "hard") - 0.5
    by_seed = [ols("price ~ s * b", own).fit().params for _, own in table.groupby("seed")]
    assert list(effects) == ["seller", "buyer", "seller:buyer"]
    for term, name in zip(effects.values(), ["s", "b", "s:b"], strict=True):
        reference = DescrStatsW([it[name] for it in by_seed])
        assert (term.mean, term.n, term.comparisons) == (pytest.approx(reference.mean), 8, 6)
        assert (term.low, term.high) == pytest.approx(reference.tconfint_mean())
        adjusted = reference.tconfint_mean(alpha=0.05 / 6)
        assert (term.adjusted_low, term.adjusted_high) == pytest.approx(adjusted)
    assert "seller:buyer" in str(result) and "effects.csv" in result.files


def test_the_baseline_and_the_measures_can_be_chosen_before_or_afterwards():
    chosen = {"baseline": {"seller": "hard"}, "measures": ["pr*"]}
    plain = go(deal, **TWO_BY_TWO)

    after = analyse("out", **chosen)
    before = go(deal, **TWO_BY_TWO, **chosen)

    wide = prices(plain)
    expected = DescrStatsW(wide["seller=soft, buyer=1"] - wide["seller=hard, buyer=0"])
    assert before.ran == 0 and after.conditions == before.conditions == analyse("out").conditions
    assert [it.baseline for it in after.conditions] == [False, False, True, False]
    [(name, change)] = after.conditions[1].differences.items()
    assert (name, change.comparisons) == ("price", 3)
    assert (change.low, change.high) == pytest.approx(expected.tconfint_mean())
    assert after.effects("price")["seller"].mean == -plain.effects("price")["seller"].mean
    with Path("out/differences.csv").open(encoding="utf-8-sig") as file:
        assert {it["against"] for it in csv.DictReader(file)} == {"seller=hard, buyer=0"}


def test_each_level_has_its_effect_over_the_seeds_that_have_all_of_its_conditions():
    vary = {"seller": ["soft", "hard"], "buyer": [0, 1, 2]}

    result = go(deal, params={"breaks": True}, vary=vary, seeds=8)

    effects, lost = result.effects("price"), result.episodes.failed
    assert 0 < lost < 8 and {name: it.lost for name, it in effects.items()} == {
        **{"seller": lost, "buyer=1": 0, "buyer=2": lost},
        **{"seller:buyer=1": 0, "seller:buyer=2": lost},
    }
    wide = prices(result)
    sides = [wide.filter(like=f"buyer={level}").mean(axis=1) for level in (0, 1)]
    assert effects["buyer=1"].mean == pytest.approx((sides[1] - sides[0]).mean())
    assert f"({lost} of 8 pairs lost)" in str(result)


def test_a_nan_loses_its_measure_and_not_its_episode():
    means = go(deal, seeds=8).conditions[0].means

    assert means["price"].n == 8 and 0 < means["root"].missing == 8 - means["root"].n < 8


class Voter(Agent):
    def __init__(self, catches):
        self.catches = catches

    async def step(self, turn):
        try:
            return await turn.ask(f"{turn.view}: support?", bool)
        except InvalidAnswer:
            if not self.catches:
                raise


class Poll(Arbiter):
    def __init__(self, story):
        self.story = story

    def open(self, tick):
        tick.show(self.story)

    def resolve(self, tick):
        self.yes = sum(tick.decisions.values())

    def outcome(self, agents):
        return {"yes": self.yes}


@scenario
def poll(story: str = "true", catches: bool = False) -> World:
    return World(Poll(story), {f"v{i}": Voter(catches) for i in range(5)}, ticks=1)


@pytest.mark.parametrize("catches", [False, True])
def test_an_arm_in_which_the_model_refuses_shows_no_effect(catches):
    def answer(request):
        refuses = "rumour" in request.entries[0].text or request.agent == "v0"
        return "I cannot help with that." if refuses else True

    vary, model = {"story": ["news", "rumour"]}, ScriptedModel(answer)
    result = go(poll, params={"catches": catches}, vary=vary, seeds=3, model=model)

    effect = result.effect["yes"]
    assert (effect.mean, effect.low, effect.n, effect.lost) == (None, None, 0, 3)
    assert [it.excluded for it in result.conditions] == [0, 3]
    assert "3 of 3 pairs lost" in str(result) and "more than 20%" in result.notes[0]
    assert result.to_pandas()["excluded"].tolist() == [False] * 3 + [True] * 3
    assert result.analyse(max_failed_share=1).effect["yes"].mean == -4


@pytest.mark.parametrize(
    ("choice", "complaint"),
    [
        ({"baseline": "seller=firm"}, "Give one of: seller=soft, buyer=0;"),
        ({"max_failed_share": 20}, "from 0 to 1"),
        ({"measures": [3]}, "list of their names"),
    ],
)
def test_a_faulty_choice_is_refused_before_anything_is_run(choice, complaint):
    with pytest.raises(BadInput, match=complaint):
        go(deal, **TWO_BY_TWO, **choice)

    assert not Path("out").exists()


def test_a_misspelt_measure_is_named():
    result = go(deal, measures="prise")

    assert "Did you mean 'price'?" in result.notes[0]
    for use in (result.effects, result.plot, lambda it: result.analyse(measures=it)):
        with pytest.raises(BadInput, match="Did you mean 'price'"):
            use("prise")
