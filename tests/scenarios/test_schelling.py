from statistics import fmean

import hubbub
from hubbub.testing import ScriptedModel

SMALL = {"agents": 320, "size": 20}


def test_everyone_decides_by_the_rule_on_the_town_in_the_picture():
    result = hubbub.run("schelling", SMALL | {"radius": 2, "thinkers": 5}, engine="inline", out="r")

    with hubbub.open_run("r") as opened:
        [picture], decisions = opened.pictures(1), opened.tick(1)["decisions"]
    town = dict(zip(zip(picture["x"], picture["y"], strict=True), picture["colour"], strict=True))
    shares = {}
    for name, ((x, y), own) in zip(picture["agents"], town.items(), strict=True):
        around = [it for (a, b), it in town.items() if 0 < max(abs(a - x), abs(b - y)) <= 2]
        shares[name] = around.count(own) / len(around)
    assert {it["agent"]: it["decision"] for it in decisions} == {
        name: share < 0.4 for name, share in shares.items()
    }
    assert round(result.metrics[1]["segregation"], 9) == round(fmean(shares.values()), 9)
    assert result.outcome["segregation"] > result.metrics[0]["segregation"] + 0.2


def test_thinkers_without_a_model_are_like_anyone_and_with_one_are_not():
    ruled = hubbub.run("schelling", SMALL | {"thinkers": 320}, engine="inline")
    model = ScriptedModel(lambda request: True)
    params = SMALL | {"thinkers": 3, "homophily": 0}
    restless = hubbub.run("schelling", params, ticks=4, model=model, engine="inline")

    assert (ruled.reason, ruled.outcome["segregation"] > 0.75) == ("nobody moves", True)
    assert [row["moving"] for row in restless.metrics] == [3, 3, 3, 3]
    assert model.prompts[0].startswith("Your household is")
