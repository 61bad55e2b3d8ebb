"""The feed's rules, whoever plays it."""

from pathlib import Path

from hubbub import replay, run, sweep
from hubbub.scenarios.feed import CLAIM, QUESTION, Action
from hubbub.testing import ScriptedModel


def test_the_claim_raises_belief_only_where_it_is_seeded_and_the_network_changes():
    vary = {"misinformation": [False, True], "recommender": ["following", "popular"]}

    result = sweep("feed", {"rounds": 3}, vary=vary, seeds=4, engine="inline", plots=False)

    episodes = result.table("episodes").groupby("params.misinformation")
    assert episodes["outcome.exposed"].max()[False] == 0 < episodes["outcome.exposed"].min()[True]
    assert set(episodes.get_group(False)["outcome.belief_change"]) == {0}
    assert result.effects("belief_change")["misinformation"].low > 0
    assert result.table("agents").groupby("tick").size().to_dict() == {0: 320, 4: 320}
    assert result.table("metrics").groupby("episode")["edges"].nunique().max() > 1


def test_a_model_plays_people_from_a_file_and_never_sees_the_first_survey_again():
    Path("people.csv").write_text("name,interest,scepticism\nAda,bees,0.9\nBo,jazz,0.1\n")

    def answer(request):
        if request.prompt == QUESTION:
            return 6 if any(CLAIM in entry.text for entry in request.entries[:-1]) else 2
        return Action(repost=99, follow="Nobody")

    model, params = ScriptedModel(answer), {"people": "people.csv", "misinformation": True}
    result = run("feed", params, model=model, engine="inline")

    assert result.outcome == {"belief_change": 2, "exposed": 0.5, "claim_reposts": 0}
    assert set(result.table("metrics")["edges"].dropna()) == {2}
    assert not any(it.text == QUESTION for seen in model.requests for it in seen.entries[:-1])
    assert "bees" in next(it.system for it in model.requests if it.agent == "Ada")
    assert replay(result.path).digest == result.digest
