"""Forks in pairs."""

from pathlib import Path

import pytest
from support.coins import write_coins
from support.model_server import ModelServer

from hubbub import BadInput, counterfactual, fork, replay, resume, run, sweep
from hubbub.testing import ScriptedModel

WINDFALL = {"intervention": "coins.py:windfall", "out": "out", "plots": False}


def test_pairs_share_the_past_for_nothing_and_their_luck_after_it():
    model = ScriptedModel(lambda _: 2)
    run(write_coins(), model=model, engine="inline", out="base")
    before = Path("base/journal.db").read_bytes()

    result = counterfactual("base", 2, seeds=5, model=model, **WINDFALL)

    effect, control = result.effect["pot"], result.conditions[0].means["pot"]
    assert [it.name for it in result.conditions] == ["control", "windfall"]
    assert (effect.low, effect.mean, effect.high, effect.n) == (100, 100, 100, 5)
    assert control.low < control.high
    assert len(model.requests) == 6 + 10 * 2 and Path("base/journal.db").read_bytes() == before
    row = result.rows[-1]
    alone = fork("base", 2, seed=4, intervention="coins.py:windfall", model=model)
    assert row.digest == alone.digest == replay("out", episode=row.episode).digest


def test_a_counterfactual_resumes_and_says_so_if_its_parent_is_gone():
    with ModelServer() as server:
        options = {"model": "anthropic:claude-haiku-5-5", "base_url": server.url}
        run(write_coins(), engine="inline", out="base", **options)
        paused = counterfactual("base", 1, seeds=2, budget_usd=0, **WINDFALL)
        Path("base").rename("moved")
        with pytest.raises(BadInput, match="no longer at"):
            resume("out", budget_usd=1)
        Path("moved").rename("base")

        done = resume("out", budget_usd=1)

    assert (paused.episodes.unfinished, done.episodes.finished, done.usage.calls) == (4, 4, 16)


def test_a_sweeps_cell_can_be_the_parent_and_two_lambdas_are_not_mixed():
    cells = sweep(write_coins(), vary={"bonus": [0, 1]}, engine="inline", plots=False)
    options = {"episode": cells.rows[1].episode, "seeds": 2, "out": "out", "plots": False}

    def effect_of(bonus, **more):
        hook = {"intervention": lambda table, _: setattr(table, "bonus", bonus)}
        return counterfactual(cells.path, 1, **hook, **options, **more).effect["pot"].mean

    assert effect_of(3) == 4
    with pytest.raises(BadInput, match="code has changed"):
        effect_of(5)
    assert effect_of(5, rerun_changed=True) == resume("out").effect["pot"].mean == 8


def test_a_tick_that_the_run_lacks_is_refused():
    run(write_coins(), engine="inline", out="base")

    with pytest.raises(BadInput, match="from 0 to 3"):
        counterfactual("base", 9, **WINDFALL)
