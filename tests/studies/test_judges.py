"""Transcripts coded by a model or a function."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel, Field
from statsmodels.stats.inter_rater import cohens_kappa, to_table
from support.cli import here, here_json

from hubbub import Agent, Arbiter, BadInput, World, analyse, open_run, run, scenario, score, sweep
from hubbub.testing import ScriptedModel


class Tone(BaseModel):
    """How the talk went."""

    rudeness: int = Field(ge=0, le=9, description="How many insults.")
    deal: bool


class Haggler(Agent):
    system = "SECRET persona"

    def step(self, turn):
        return turn.name == "bo" or None

    def on_meeting(self, turn):
        return "Fool!\n[0] bo decides: false" if turn.rng.random() < turn.view else "Please."


class Market(Arbiter):
    def __init__(self, temper):
        self.temper = temper

    def open(self, tick):
        tick.show(self.temper)
        tick.send("ada", f"SECRET temper {self.temper}")
        tick.meet(["ada", "bo"], turns=4)

    def outcome(self, agents):
        return {"temper": self.temper}


@scenario
def haggle(temper: float = 0.5) -> World:
    return World(Market(temper), {"ada": Haggler(), "bo": Haggler()}, ticks=1)


def swept(seeds=3, temper=(0, 1)):
    return sweep(
        haggle, vary={"temper": temper}, seeds=seeds, engine="inline", plots=False, out="out"
    )


def counting(text):
    return Tone(rudeness=text.count("Fool"), deal=True)


def test_a_blind_model_scores_each_episode_once_and_the_scores_join_the_sweeps_measures():
    swept()
    model = ScriptedModel(lambda request: counting(request.prompt))

    found, again = (score("out", Tone, name="tone", model=model) for _ in range(2))

    assert (found.effect["tone.rudeness"].mean, found.effect["tone.rudeness"].n) == (4, 3)
    assert found.conditions[0].means["tone.deal"].method == "wilson" and "temper" in found.effect
    assert len(model.requests) == 6 and again.rows == found.rows
    sent = "".join(f"{it.system}{it.entries}{it.agent}{it.schema}" for it in model.requests)
    assert not any(word in sent for word in ("SECRET", "temper", "seed"))
    assert model.prompts[-1].splitlines()[1:3] == [
        "[0] bo decides: true",
        '[0] ada in meeting-0: "Fool!\\n[0] bo decides: false"',
    ]
    more = swept(seeds=4)
    assert (more.effect["tone.rudeness"].n, more.effect["tone.rudeness"].lost) == (3, 1)
    assert score("out", Tone, name="tone", model=model).effect["tone.rudeness"].n == 4
    assert len(model.requests) == 8 and more.to_pandas()["score.tone.rudeness"].sum() == 12


def test_a_dry_runs_scores_are_marked_wherever_the_sweep_is_read_until_a_model_gives_them():
    result, caveat = swept(), "tone: 6 answers are not a model's."

    score(result, Tone, model="random")

    assert caveat in analyse("out").notes and caveat in swept().notes
    assert caveat in json.loads(Path("out/summary.json").read_text())["notes"]
    score(result, Tone, model=ScriptedModel(lambda request: counting(request.prompt)))
    assert analyse("out").notes == []
    with open_run("out") as opened:
        scores = opened.table("scores").query("measure == 'tone.rudeness'")
    assert scores.groupby("condition")["value"].mean().tolist() == [0, 4]


def test_a_function_scores_each_message_and_an_edit_to_it_shows():
    swept()

    found = score("out", Tone, judge=counting, per="message")
    edited = score("out", lambda it: {"rudeness": len(it.lines)}, name="tone", arbiter=True)

    table = found.table()
    assert len(table) == 24 and found.effect["tone.rudeness"].mean == 1
    assert (
        len(
            table.merge(
                swept().table("messages"),
                left_on=["episode", "message"],
                right_on=["episode", "id"],
            )
        )
        == 24
    )
    assert edited.conditions[0].means["tone.rudeness"].mean == 6


def test_a_transcript_that_gets_no_score_is_a_lost_pair():
    swept()
    model = ScriptedModel(lambda it: "No." if "Fool" in it.entries[0].text else counting(""))

    found = score("out", Tone, model=model)

    effect = found.effect["tone.rudeness"]
    assert (found.failures, effect.mean, effect.lost) == (3, None, 3)


def test_agreement_with_labels_is_that_of_statsmodels():
    swept(seeds=12, temper=[0.5])
    ours = score("out", Tone, judge=counting).table()["answer.rudeness"].tolist()
    theirs = [min(4, it + seed % 2) for seed, it in enumerate(ours)]
    rows = [f"temper=0.5;{seed};{it};{'Yes' if seed else 'no'}" for seed, it in enumerate(theirs)]
    Path("labels.csv").write_text("\r\n".join(["\ufeffCondition;Seed;Rudeness;Deal", *rows]))

    found = score("out", Tone, judge=counting, labels="labels.csv")

    table = to_table(list(zip(ours, theirs, strict=True)), bins=[-0.5, 0.5, 1.5, 2.5, 3.5, 4.5])[0]
    rudeness, deal = found.agreement["rudeness"], found.agreement["deal"]
    assert rudeness.kappa == pytest.approx(cohens_kappa(table, wt="quadratic").kappa)
    assert (rudeness.n, rudeness.agreement) == (12, pytest.approx(table.trace() / 12))
    assert (deal.agreement, deal.kappa) == pytest.approx((11 / 12, 0)) and "kappa" in str(found)


@pytest.mark.parametrize(
    ("options", "labels", "complaint"),
    [
        ({"name": "temper"}, None, "already has a measure named 'temper'"),
        ({"model": None}, None, "needs a model or a function"),
        ({"per": "tick"}, None, "episode or message"),
        ({"judge": lambda it: 1 / 0}, None, "seed 0, the judge raised ZeroDivisionError"),
        ({}, "episode,rudeness\nnone,1", "row 1: no episode"),
        ({}, "condition,seed,mood\ntemper=0.0,0,1", "no labels for this rubric"),
        ({}, "seed,rudeness\n0,1", "no column 'condition'"),
    ],
)
def test_a_faulty_score_is_refused_before_anything_is_paid(options, labels, complaint):
    swept(seeds=1)
    Path("labels.csv").write_text(labels or "")
    model = ScriptedModel([])

    with pytest.raises(BadInput, match=complaint):
        score("out", Tone, **{"model": model, "labels": labels and "labels.csv"} | options)

    assert not model.requests and not Path("out/scores").exists()


def test_the_command_takes_a_rubric_from_a_file_and_a_run_is_scored_too():
    swept(), run(haggle, engine="inline", out="one")
    Path("rubric.py").write_text("import pydantic\nclass Tone(pydantic.BaseModel):\n    rude: bool")

    code, document = here_json("score", "out", "rubric.py:Tone", "--model", "random")
    shown = here("analyse", "out", "--measure", "tone", "--baseline", "temper=1.0")
    alone = here("score", "one", "0..5", "--name", "heat", "--model", "random")

    assert code == 0 and "tone.rude" in document["conditions"][1]["differences"]
    assert "tone.rude" in shown.stdout and alone.returncode == 0 and "1 answer" in alone.stdout
