"""A team over many tasks, and stages that see the original task."""

import sys
from pathlib import Path

import pandas
import pytest

import hubbub
from hubbub import Agent, BadInput
from hubbub.files import read_table
from hubbub.teams import Member, Pipeline, Review, Worker
from hubbub.testing import ScriptedModel


def count(text: str) -> dict:
    if text == "B" and Path("broken").exists():
        raise ValueError("not today")
    return {"letters": len(text)}


def test_a_batch_is_extended_and_tries_only_its_failed_tasks_again(tmp_path):
    team, asked = Pipeline([Worker("Shout it."), count]), []

    def shout(request):
        asked.append(request.entries[-1].text)
        return asked[-1].upper()

    options = {"model": ScriptedModel(shout), "engine": "inline", "out": "batch"}
    Path("broken").touch()
    first = team.run_each(["a", "b", "cc"], **options)
    assert [(row["task"], row["error"]) for row in first.failed] == [
        ("b", "count: ValueError: not today")
    ]

    Path("broken").unlink()
    asked.clear()
    second = team.run_each(["dddd", "a"], **options)

    assert (second.status, sorted(asked)) == ("finished", ["b", "dddd"])
    table = second.table()
    assert list(table["task"]) == ["a", "b", "cc", "dddd"]
    assert list(table["result.letters"]) == [1, 1, 2, 4]
    second.to_csv("rows.csv")
    assert [row["status"] for row in read_table("rows.csv")] == ["ok"] * 4
    replayed = hubbub.replay("batch", episode=second.rows[1]["episode"], scenario=team.scenario)
    assert replayed.status == "finished"


def test_extending_with_another_model_is_refused_before_anything_is_bought_again():
    team = Pipeline([Worker("Shout it.")])
    team.run_each(["a"], model="random", engine="inline", out="batch")

    with pytest.raises(BadInput, match="every episode"):
        team.run_each(["b"], model=ScriptedModel([]), out="batch")


def test_a_table_without_pandas_says_how_to_install_it(monkeypatch):
    batch = Pipeline([str.upper]).run_each(["a"], engine="inline")
    monkeypatch.setitem(sys.modules, "pandas", None)

    with pytest.raises(BadInput, match="`tables` extra"):
        batch.table()


def test_a_data_frame_is_not_taken_for_the_names_of_its_columns():
    with pytest.raises(BadInput, match="data frame"):
        Pipeline([str.upper]).run_each(pandas.DataFrame({"text": ["a"]}), engine="inline")


class Echo(Agent):
    def on_task(self, message, turn):
        turn.reply(message, f"{message.payload}|{message.metadata['original']}")


def test_later_stages_see_the_original_task_however_deep_they_are():
    def tag(text, original):
        return f"{text}|{original}"

    writer = Review(Worker("Repeat it.", original=True), lambda draft: None)
    team = Pipeline([str.upper, Pipeline([tag, Member(Echo(), original=True)]), writer])
    model = ScriptedModel(lambda request: request.entries[-1].text)

    work = team.run("hi", model=model, engine="inline").outcome["result"]["work"]

    assert work == 'The original task was: "hi"\n\nYour input: HI|hi|hi'
