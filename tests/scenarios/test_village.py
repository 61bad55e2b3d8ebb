"""News spreads in the village by talk and memory alone."""

from hubbub import replay, run, survey
from hubbub.scenarios.village import NEWS
from hubbub.testing import ScriptedModel


def test_a_resident_knows_of_the_party_only_once_it_has_heard_of_it_in_a_meeting():
    result = run("village", engine="inline")

    lines = result.table("messages").query("topic == 'meeting'")
    told = {"Ada"}
    for tick, agents in result.table("agents").groupby("tick"):
        for _, meeting in lines[lines.tick == tick].groupby("task_id"):
            if meeting.payload.str.contains("party").any():
                assert told & set(meeting.sender)
                told |= set(meeting.sender)
        assert set(agents[agents.knows].agent) == told
    assert result.outcome["informed"] == len(told) / 12 > 0.5
    assert "reflection" in set(result.table("recalls")["kind"])
    assert str(result.table("metrics").world_time.iloc[4]) == "2030-06-04 08:00:00"


def test_a_model_speaks_from_what_it_recalls_and_a_survey_finds_who_had_heard():
    def answer(request):
        if request.prompt.endswith("What do you say?"):
            return NEWS if NEWS in request.prompt else "Fine weather."
        return 9 if "How much does this matter" in request.prompt else ["All is well."]

    params = {"residents": 4, "rounds": 1}
    result = run("village", params, model=ScriptedModel(answer), engine="inline")

    knowing = ScriptedModel(lambda request: NEWS in request.prompt)
    answers = survey(result, "Any news?", bool, at=[0, 1], model=knowing).table()
    assert answers.groupby("at")["answer"].sum().to_dict() == {0: 0, 1: 2}
    assert (result.failures, result.outcome["informed"]) == (0, 0.5)
    assert replay(result.path).digest == result.digest
