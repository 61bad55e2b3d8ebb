"""New measures for runs that are already paid for."""

from pathlib import Path

import pytest
from support.coins import SOURCE, write_coins
from support.model_server import ModelServer

from hubbub import BadInput, remeasure, replay, run, survey, sweep
from hubbub.testing import ScriptedModel

OPTIONS = {"vary": {"bonus": [0, 1]}, "seeds": 2, "engine": "inline", "plots": False}


def measure_more():
    source = SOURCE.replace('"word": "done"', '"double": 2 * self.pot')
    source = source.replace("tick.record(pot=self.pot)", "tick.record(pot=self.pot, luck=luck)")
    source = source.replace("return await", "turn.record(saw=turn.view)\n        return await")
    Path("coins.py").write_text(source)


@pytest.mark.parametrize("way", ["the same sweep", "remeasure"])
def test_a_sweep_gains_outcomes_and_records_for_nothing_and_keeps_its_costs(way):
    with ModelServer() as server:
        options = OPTIONS | {"model": "anthropic:claude-haiku-5-5", "base_url": server.url}
        first = sweep(write_coins(), **options, out="out")
        asked = survey(first, "Why?", model="random")
        measure_more()

        again = remeasure("out") if way == "remeasure" else sweep("coins.py", **options, out="out")

    assert len(server.requests) == 24 and "4 episodes were worked out again" in again.notes[0]
    assert again.effect["double"].mean == 2 * first.effect["pot"].mean
    assert [row.cost_usd for row in again.rows] == [row.cost_usd for row in first.rows]
    assert len(again.table("agents")["saw"]) == 24 and "luck" in again.table("metrics")
    assert replay("out", episode=again.rows[0].episode).digest == again.rows[0].digest
    assert len(asked.table().merge(again.table("episodes"), on="episode")) == 8


def test_a_run_is_measured_again_into_a_new_folder_as_a_fresh_run_would_have_been():
    model = ScriptedModel(lambda _: 2)
    run(write_coins(), engine="inline", model=model, out="old")
    before = Path("old/journal.db").read_bytes()
    measure_more()

    result = remeasure("old", out="new")

    assert "hubbub remeasure" in replay("old").error.fix
    assert len(model.requests) == 6 and Path("old/journal.db").read_bytes() == before
    assert result.digest == run("coins.py", engine="inline", model=model).digest
    assert replay("new").outcome["double"] == 2 * result.outcome["pot"]


def test_other_questions_or_a_slip_in_the_new_measure_cost_nothing_and_change_nothing():
    model = ScriptedModel(lambda _: 2)
    sweep(write_coins(), **OPTIONS, model=model, out="out")
    run("coins.py", engine="inline", model=model, out="one")

    for edit, complaint in [
        (("Bet?", "Your bet?"), "Your bet"),
        (('"word": "done"', '"ratio": 1 / 0'), "ZeroDivisionError"),
    ]:
        write_coins(*edit)
        for folder in ("out", "one"):
            with pytest.raises(BadInput, match=complaint):
                remeasure(folder, model=model)

    assert len(model.requests) == 30


def test_an_episode_that_failed_in_its_outcome_is_not_paid_for_again_once_that_is_mended():
    model = ScriptedModel(lambda _: 2)
    broken = sweep(write_coins('"done"', "1 / 0"), **OPTIONS, model=model, out="out")

    mended = sweep(write_coins(), **OPTIONS, model=model, out="out")

    assert (broken.episodes.failed, mended.episodes.finished, len(model.requests)) == (4, 4, 24)
