"""Sweeps: their cells, their tables, and extending them."""

import csv
import json
import sqlite3
import statistics
import sys
from contextlib import closing
from pathlib import Path

import numpy
import pytest
from support.coins import write_coins
from support.model_server import ModelServer

from hubbub import Arbiter, BadInput, HubbubError, World, fork, replay, resume, run, scenario, sweep
from hubbub.testing import ScriptedModel

HAIKU = "anthropic:claude-haiku-5-5"


@pytest.fixture(autouse=True)
def coins(in_an_empty_folder):
    write_coins()


def go(which="coins.py", params=None, **options):
    return sweep(which, params, **{"engine": "inline", "out": "out", "plots": False} | options)


def table(name):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def twos():
    return ScriptedModel(lambda _: 2)


def test_each_cell_is_the_run_with_its_parameters_and_seed():
    result = go(vary={"bonus": [0, 5]}, seeds=2, model="random")

    assert [(row.params["bonus"], row.seed) for row in result.rows] == [
        *[(0, 0), (0, 1), (5, 0), (5, 1)]
    ]
    for row in result.rows:
        alone = run("coins.py", row.params, seed=row.seed, model="random", engine="inline")
        assert (row.digest, row.outcome) == (alone.digest, alone.outcome)
        assert row.validity == alone.validity
        assert replay("out", episode=row.episode).digest == row.digest
    assert fork("out", 2, episode=row.episode).digest == row.digest


def test_the_files_hold_the_rows_the_metrics_and_the_summary():
    result = go(vary={"bonus": [0, 5]}, seeds=3)

    assert list(map(json.loads, Path("out/results.jsonl").read_text().splitlines())) == result.rows
    assert json.loads(Path("out/summary.json").read_text()) == result.to_dict()
    for line, row in zip(table("results.csv"), result.rows, strict=True):
        assert (json.loads(line["params"]), json.loads(line["outcome"])) == (
            row.params,
            row.outcome,
        )
        assert (line["digest"], int(line["outcome.pot"])) == (row.digest, row.outcome["pot"])
    metrics = table("metrics.csv")
    assert [int(it["value"]) for it in metrics[2::3]] == [r.outcome["pot"] for r in result.rows]
    assert [it["tick"] for it in metrics] == ["0", "1", "2"] * 6
    change = table("differences.csv")[0]
    assert (change["against"], change["measure"], change["low"]) == ("bonus=0", "pot", "15.0")
    assert result.to_pandas().groupby("params.bonus")["outcome.pot"].mean().tolist() == [
        float(it["mean"]) for it in table("summary.csv") if it["measure"] == "pot"
    ]


def test_nested_and_boolean_outcomes_have_means_and_absent_ones_are_counted():
    result = go(seeds=12)

    means, pots = result.conditions[0].means, [row.outcome["pot"] for row in result.rows]
    odd = [pot for pot in pots if pot % 2]
    assert set(means) == {"pot", "extras.even", "extras.half"}
    assert means["extras.even"].method == "wilson"
    assert means["extras.even"].mean == pytest.approx(1 - len(odd) / 12)
    assert means["extras.half"].mean == pytest.approx(statistics.mean(odd) / 2)
    assert 0 < means["extras.half"].missing == 12 - len(odd)


def test_a_failed_cell_is_a_row_with_its_reason_and_is_counted_beside_each_mean():
    result = go(vary={"breaks": [0, 5]}, seeds=10)

    failed, broken = [row for row in result.rows if row.status == "failed"], result.conditions[1]
    assert result.status == "finished" and 0 < len(failed) == broken.failed < 10
    assert {row.reason for row in failed} == {
        "The arbiter's resolve raised ValueError: the table broke"
    }
    assert broken.means["pot"].n == result.effect["pot"].n == 10 - len(failed)
    assert result.effect["pot"].mean == 0
    assert str(result).count(f"{len(failed)} failed") == 3
    assert {it["failed"] for it in table("summary.csv")[3:]} == {str(len(failed))}


def test_a_world_that_cannot_be_built_is_a_failed_row_without_a_path():
    result = go("werewolf", vary={"wolves": [1, 4]})

    assert [row.status for row in result.rows] == ["finished", "failed"]
    assert "have won before" in result.rows[1].reason and "/" not in result.rows[1].reason


def test_adding_seeds_or_values_runs_only_the_new_cells():
    model = twos()
    go(vary={"bonus": [0, 1]}, seeds=2, model=model)

    more = go(vary={"bonus": "0,1,2"}, seeds=3, model=model)
    fewer = go(vary={"bonus": [2]}, seeds=3, model=model)

    assert (more.ran, more.skipped, len(model.requests)) == (5, 4, 9 * 6)
    assert fewer.rows == more.rows[6:] and "also has 6 episodes" in fewer.notes[0]


def test_one_budget_pauses_the_sweep_and_a_resume_gives_the_unbroken_results():
    with ModelServer() as server:
        options = {"vary": {"bonus": [0, 1]}, "seeds": 3, "model": HAIKU, "base_url": server.url}
        whole = go(**options, out="whole", max_tokens=20)
        server.requests.clear()
        paused = go(**options, max_tokens=20, budget_usd=whole.usage.cost_usd * 0.7)
        with pytest.raises(BadInput, match="every episode"):
            resume("whole", max_tokens=30)
        done = resume("out", budget_usd=1)

    assert (paused.status, paused.error.code) == ("paused", "budget")
    assert paused.usage.cost_usd <= whole.usage.cost_usd * 0.7
    assert paused.episodes.unfinished and "unfinished" in str(paused).split("\n\n")[0]
    assert len(server.requests) == done.usage.calls == 36
    assert sum(row.cost_usd for row in done.rows) == pytest.approx(done.usage.cost_usd)
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()


def test_the_model_and_its_settings_can_vary_and_validity_stands_beside_each():
    sloppy = ScriptedModel(lambda request: 3 if "not valid" in request.prompt else 7)

    result = go(vary={"model": [twos(), sloppy, "offline"], "max_tokens": "50"}, seeds=2)

    assert [it.validity.repaired for it in result.conditions] == [0, 12, 0]
    assert [it.validity.offline for it in result.conditions] == [0, 0, 12]
    assert [it.differences["pot"].mean for it in result.conditions[1:]] == [6, -6]
    assert {request.max_tokens for request in sloppy.requests} == {50}


def test_a_dry_run_pays_none_of_the_varied_models():
    with ModelServer() as server:
        result = go(vary={"model": f"{HAIKU},openai:big"}, model="random", base_url=server.url)

    assert not server.requests and [row.model for row in result.rows] == ["random"] * 2
    assert "dry run" in result.notes[0]


def test_under_a_budget_a_varied_model_without_a_price_is_refused_before_any_is_paid():
    with ModelServer() as server, pytest.raises(BadInput, match="no known price"):
        go(vary={"model": [HAIKU, "openai:mine"]}, base_url=server.url, budget_usd=1)

    assert not server.requests and not Path("out").exists()


def test_an_edit_that_changes_results_is_refused_until_they_are_run_again():
    model = twos()
    go(vary={"bonus": [0, 1]}, seeds=2, model=model)
    before = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    write_coins("luck + self.bonus", "luck + 2 * self.bonus")

    for again in (lambda: go(vary={"bonus": [0, 1]}, seeds=3, model=model), lambda: resume("out")):
        with pytest.raises(BadInput, match="2 of its episodes .* bonus=1, seed 0"):
            again()
    assert before == {path: path.read_bytes() for path in before} and len(model.requests) == 24

    result = go(vary={"bonus": [0, 1]}, seeds=3, model=model, rerun_changed=True)
    assert (result.ran, result.effect["pot"].low, result.effect["pot"].high) == (4, 6, 6)
    assert replay("out", episode=result.rows[3].episode).digest == result.rows[3].digest


def test_a_rerun_that_stops_half_way_leaves_no_old_result_in_use():
    with ModelServer() as server:
        go(seeds=3, model=HAIKU, base_url=server.url)
        write_coins("Bet?", "Your bet?")

        result = go(seeds=3, model=HAIKU, base_url=server.url, rerun_changed=True, budget_usd=0)

    assert (result.episodes.unfinished, result.conditions[0].means) == (3, {})


def test_mending_a_fault_runs_only_the_cells_that_failed():
    first = go(params={"breaks": 5}, seeds=10)
    write_coins('raise ValueError("the table broke")', "pass")

    mended = resume("out")

    assert (mended.ran, mended.episodes.finished) == (first.episodes.failed, 10)
    assert mended.ran and [row.episode for row in mended.rows] == [r.episode for r in first.rows]


READER = """
import sqlite3
from pathlib import Path
from hubbub import Agent, Arbiter, World, scenario
from hubbub.worlds import personas

class Person(Agent):
    def __init__(self, row):
        self.age = int(row["age"])

    def outcome(self):
        return self.age

{on_import}

@scenario
def reader(log: str, town: str = "leeds", database: str = "") -> World:
    with open(log, "a") as file:
        file.write("built\\n")
    return World(Arbiter(), {agents}, ticks=1)
"""


def write_people(age, note=""):
    Path("data").mkdir(exist_ok=True)
    Path("data/leeds.csv").write_text(f"name,age,note\nada,{age},{note}\n")
    with closing(sqlite3.connect("people.db")) as database:
        database.execute(f"PRAGMA user_version = {age}")


@pytest.mark.parametrize(
    ("on_import", "agents", "file"),
    [
        ("", "personas(f'data/{town}.csv', Person)", "leeds.csv"),
        (
            "PEOPLE = personas(Path(__file__).parent / 'data' / 'leeds.csv', Person)",
            "PEOPLE",
            "leeds.csv",
        ),
        (
            "def age(file): return sqlite3.connect(file).execute('PRAGMA user_version').fetchone()",
            "{'ada': Person({'age': age(database)[0]})}",
            "people.db",
        ),
    ],
    ids=["opened", "read on import", "named by a parameter"],
)
def test_an_edited_data_file_is_not_mixed_with_old_results(on_import, agents, file):
    def extend(seeds, **options):
        sys.modules.pop("reader", None)  # As each command is a new process.
        params = {"log": "log.txt", "database": "people.db" * (file == "people.db")}
        return go("reader.py", params, seeds=seeds, **options)

    Path("reader.py").write_text(READER.format(on_import=on_import, agents=agents))
    Path("log.txt").touch()
    write_people(30)
    extend(1), extend(2)
    assert Path("log.txt").read_text().count("built") == 2  # Its own log is not its data.

    write_people(30, "an edit that changes no result")
    assert extend(3).ran == 1

    write_people(40)
    with pytest.raises(BadInput, match=f"{file} has changed: 3 of its episodes"):
        extend(4)
    assert [row.outcome for row in extend(4, rerun_changed=True).rows] == [{"ada": 40}] * 4


def test_a_moved_project_is_held_to_the_data_that_moved_with_it():
    agents = "personas(Path(__file__).with_name('data') / 'leeds.csv', Person)"
    Path("reader.py").write_text(READER.format(on_import="", agents=agents))
    write_people(30)
    go("reader.py", {"log": "log.txt"})
    write_people(40)
    Path("moved").mkdir()
    for name in ("reader.py", "data"):
        Path(name).rename(Path("moved", name))

    with pytest.raises(BadInput, match="would now come out differently"):
        go("moved/reader.py", {"log": "log.txt"}, seeds=2)


class Constant(Arbiter):
    def __init__(self, value):
        self.value = value

    def outcome(self, agents):
        return self.value


def giving(value):
    @scenario
    def constant(x: float = 0) -> World:
        return World(Constant(value), {}, ticks=0)

    return constant


def test_a_change_that_no_file_shows_is_noticed_too():
    go(giving(1))

    assert go(giving(1), seeds=2).ran == 1
    assert [row.outcome for row in go(giving(2), seeds=3).rows] == [2, 2, 2]


@pytest.mark.parametrize(
    ("outcome", "measures"),
    [
        (None, []),
        (2.5, ["outcome"]),
        ({"a.b": 1, "a": {"b": 2}, "c": [3, "x"]}, ['"a.b"', "a.b", "c.0"]),
    ],
)
def test_any_shape_of_outcome_is_summed_up(outcome, measures):
    result = go(giving(outcome), vary={"x": numpy.linspace(0, 1, 2)}, seeds=numpy.arange(2))

    assert list(result.effect) == measures and "x=1.0" in str(result)


def test_lists_vary_as_arrays_of_arrays_and_text_stays_text():
    vary = {"tags": '[["a","b"],[]]', "title": ["=1+1", "\x1b[2J"]}

    result = go(vary=vary)

    assert [row.params["tags"] for row in result.rows] == [["a", "b"], ["a", "b"], [], []]
    assert table("results.csv")[0]["params.title"] == "'=1+1" and "\x1b" not in str(result)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"vary": {"bonsu": [1]}}, "Did you mean 'bonus'"),
        ({"vary": {"bonus": "1,x"}}, "cannot be 'x'"),
        ({"vary": {"bonus": "1,,2"}}, "stray comma"),
        ({"vary": {"bonus": [1, "1"]}}, "bonus=1 is given twice"),
        ({"vary": {"bonus": []}}, "no values"),
        ({"vary": {"bonus": 3}}, "Give a list"),
        ({"vary": {"tags": "[[a],[b]]"}}, "array of arrays"),
        ({"vary": {"tags": "[1,2]"}}, "array of arrays"),
        ({"vary": {"seed": [1, 2]}}, "--seeds"),
        ({"vary": {"model": "gpt"}}, "gpt"),
        ({"vary": {"bonus": range(10**12)}}, "10,000 conditions"),
        ({"vary": ["bonus"]}, "not a mapping"),
        ({"seeds": 0}, "no seeds"),
        ({"seeds": 10**12}, "1,000,000 episodes"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": [0.5]}, "whole number"),
    ],
)
def test_a_faulty_design_is_refused_before_anything_is_made(options, complaint):
    with pytest.raises(BadInput, match=complaint):
        go(**options)

    assert not Path("out").exists()


def test_nobodys_own_files_are_written_over():
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    run("coins.py", engine="inline", out="single")

    for out in ("out", "single"):
        with pytest.raises(BadInput, match="already holds"):
            go(out=out)
    assert Path("out/results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "trial.toml",
            'scenario = "../coins.py"\nseeds = 2\nmodel = "random"\nout = "here"\n'
            '[params]\ntitle = "no"\n[vary]\nbonus = [0, 5]\ntags = [["a", "b"]]\n',
        ),
        (
            "trial.yaml",
            "\ufeffscenario: ../coins.py\r\nSeeds: [0, 1]\r\nmodel: random\r\nout: here\r\n"
            "params:\r\n  title: no\r\nvary:\r\n  bonus: 0, 5\r\n  tags: [[a, b]]\r\n",
        ),
    ],
)
def test_an_experiment_file_is_the_same_sweep_and_arguments_go_before_it(name, text):
    Path("plans").mkdir()
    Path("plans", name).write_text(text)
    vary = {"bonus": [0, 5], "tags": [["a", "b"]]}

    written = go(f"plans/{name}", out=None)
    pinned = go(f"plans/{name}", {"bonus": 5}, seeds=1, out=None)

    assert written.rows == go(params={"title": "no"}, vary=vary, seeds=2, model="random").rows
    assert written.path == Path("plans/here")
    assert [row.digest for row in pinned.rows] == [written.rows[2].digest]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('scenario = "coins.py"\nseed = 3', "Did you mean 'seeds'"),
        ("seeds = 3", "names no scenario"),
        ('scenario = "coins.py"\nvary = ["bonus"]', "vary does not hold"),
        ("[1, 2]", "does not hold names"),
    ],
)
def test_a_faulty_experiment_file_is_refused_by_name(text, complaint):
    Path("trial.toml").write_text(text)

    with pytest.raises(BadInput, match=f"trial.toml.*{complaint}"):
        go("trial.toml")


def test_without_pandas_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)

    with pytest.raises(HubbubError, match=r'pip install ".\[tables\]"'):
        go().to_pandas()


@pytest.mark.parametrize(
    "vary", [{"title": ["$x_{$", "<b>&"]}, {"bonus": [0, 1, 2], "title": ["$x_{$", "<b>&"]}]
)
def test_plots_have_bands_and_take_any_name(vary):
    result = go(vary=vary, seeds=3, plots=True)

    for name in ("outcomes", "metrics"):
        assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
        drawing = Path(f"out/{name}.svg").read_text()
        assert "opacity: 0." in drawing and "title=$x_{$" in drawing and "<b>" not in drawing
    assert set(result.files) <= {path.name for path in Path("out").iterdir()}
    go(vary=vary, seeds=4)
    assert not list(Path("out").glob("*.png"))
