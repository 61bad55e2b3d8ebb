"""Parameters are read as people type them, and what cannot be read is refused with a fix."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from hubbub import Arbiter, BadInput, Crowd, World, replay, run, run_many, scenario
from hubbub.runtime.loading.scenarios import BUNDLED, Scenario, find_scenario, find_scenarios


class Mood(Enum):
    CALM = "calm"
    CROSS = "cross"


@dataclass
class Boat:
    name: str
    tons: int = 1


class Rules(BaseModel):
    quota: int = Field(ge=0)


class Holder(Arbiter):
    def __init__(self, value):
        self.value = value

    def outcome(self, agents):
        return repr(self.value)


def taking(hint, default=...):
    def world(x) -> World:
        return World(Holder(x), {}, ticks=0)

    world.__annotations__ |= {} if hint is None else {"x": hint}
    world.__defaults__ = None if default is ... else (default,)
    return scenario(world)


def received(function, params):
    """What the function is called with, after the trip through a run's folder."""
    found = Scenario(function)
    kept = json.loads(json.dumps(found.check(params), allow_nan=False))
    assert found.check(kept) == kept
    return found.build(kept, 0).arbiter.value


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        *((int, text, 1000) for text in ("1000", " 1000 ", "+1000", "1_000", "1e3", "1000.0")),
        *((float, text, 0.5) for text in ("0.5", ".5", "5e-1")),
        (float, "2", 2.0),
        *((bool, text, True) for text in ("true", "True", "YES", "on", "1")),
        *((bool, text, False) for text in ("false", "False", "no", "off", "0")),
        *((str, text, text) for text in ("007", "true", "a,b", "[1]", "null", " é ", "", "a=b")),
        *((int | None, text, None) for text in ("none", "None", "null", "")),
        (int | None, "0", 0),
        (str | None, "none", "none"),
        (int | float, "2.5", 2.5),
        (int | Literal["all"], "all", "all"),
        (int | Literal["all"], "3", 3),
        (int | list[int], "3", 3),
        (int | list[int], "3,4", [3, 4]),
        (Literal[1, 2], "2", 2),
        (Literal["1", "2"], "2", "2"),
        (Literal["none", "some"] | None, "none", "none"),
        (Mood, "cross", Mood.CROSS),
        (Mood, " cross", Mood.CROSS),
        (date, "2026-03-01", date(2026, 3, 1)),
        (Path, "a/b.csv", Path("a/b.csv")),
        *((list[int], text, [1, 2]) for text in ("1,2", "1, 2", "[1,2]", "1,2,", "(1, 2)")),
        *(
            (list[str], text, ["a", "b"])
            for text in ("a,b", "a, b", '["a","b"]', "['a', 'b']", "[a,b]", '"a","b"')
        ),
        (list[str], '"Smith, J",b', ["Smith, J", "b"]),
        (list[str], "007,1", ["007", "1"]),
        (list[str], "[007,b]", ["007", "b"]),
        (list[str], "[1,2]", ["1", "2"]),
        (list[str], "null", ["null"]),
        (list[str] | None, "null", None),
        (list[int], "5", [5]),
        *((list[int], text, []) for text in ("", "[]")),
        (list[int | Literal["model"]], "10,model", [10, "model"]),
        (list[Mood], "calm,cross", [Mood.CALM, Mood.CROSS]),
        (list[list[int]], "[[1],[2,3]]", [[1], [2, 3]]),
        (list, "1,b", [1, "b"]),
        (Sequence[float], "1,2.5", [1.0, 2.5]),
        (tuple[int, str], "1,2", (1, "2")),
        (set[str], "b,a,b", {"a", "b"}),
        *((dict[str, int], text, {"a": 1}) for text in ('{"a": 1}', "{'a': 1}")),
        (dict[int, str], '{"1": "a"}', {1: "a"}),
        (Boat, '{"name": "Gull"}', Boat("Gull")),
        (Rules, '{"quota": 3}', Rules(quota=3)),
        (Any, "3", 3),
        (Any, "three", "three"),
        (Any, "NaN", "NaN"),
    ],
)
def test_text_is_read_by_the_parameters_type(hint, text, value):
    found = received(taking(hint), {"x": text})

    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("hint", "value", "fix"),
    [
        *((int, text, "whole number") for text in ("ten", "1,000", "2.5", "", "true", "9" * 5000)),
        *((float, text, "number") for text in ("0,5", "5%", "nan", "inf", "1e999", "true")),
        (int, True, "whole number"),
        (int, None, "whole number"),
        (list[int], [1, True], "At item 2"),
        (list[int], "[1,true]", "number"),
        (bool, "maybe", "true or false"),
        (str, 1.10, "in quotes"),
        (Annotated[int, Field(ge=1)], "0", "greater than or equal to 1"),
        (Mood, "CALM", "'calm' or 'cross'"),
        (int | Literal["all"], "some", "int | all"),
        (list[int], "1,x,3", "At item 2"),
        (list[int], "1,,3", "At item 2"),
        (list[int], "1;2", "whole number"),
        (list[str], '["a", "b"', "list"),
        (list[str], '["a", null]', "At item 2"),
        (list[str], "[" * 100_000, "list"),
        (dict[str, int], "{a:1}", "dictionary"),
        (Boat, '{"name": "Gull", "ton": 2}', "At ton"),
        (Rules, "{}", "At quota"),
        (list[Annotated[int, Field(ge=0)] | Literal["all"]], "-1", "At item 1: "),
        (Any, object(), "build the object"),
        (Any, math.inf, "finite"),
        (Any, [math.nan], "finite"),
        (SecretStr, "hunter2", "environment"),
    ],
    ids=lambda item: f"{item!r:.30}".partition(" at 0x")[0],
)
def test_a_wrong_value_is_refused_with_its_name_and_a_fix(hint, value, fix):
    with pytest.raises(BadInput) as caught:
        received(taking(hint), {"x": value})

    assert "'x'" in caught.value.message and len(str(caught.value)) < 300
    assert fix in caught.value.fix


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([int, float, bool, str, Any, list, list[str], set[int] | None, Boat, Mood]),
    st.text("[]{}(),:'\"\\ \n\0-.e01aN\ud800", max_size=12),
)
def test_any_text_is_either_read_or_refused(hint, text):
    try:
        value = received(taking(hint), {"x": text})
    except BadInput as error:
        assert "'x'" in error.message and error.fix
    else:
        assert hint is not str or value == text


@pytest.mark.parametrize(
    ("default", "text", "value"), [(1, "2", 2), ("a", "2", "2"), ((1,), "2,3", (2, 3))]
)
def test_without_an_annotation_the_default_gives_the_type(default, text, value):
    assert received(taking(None, default), {"x": text}) == value


@pytest.mark.parametrize(
    ("hint", "default"),
    [(float, math.inf), (int, None), (int, 0.5), (None, max), (list[float], [math.inf])],
)
def test_a_default_need_not_be_data_or_of_its_type(hint, default):
    function = taking(hint, default)

    [first] = run_many(function, engine="inline", out="many")
    result = run(function, engine="inline", out="one")

    assert first.outcome == result.outcome == repr(default)
    assert replay("one").digest == result.digest


def test_a_field_as_the_default_gives_bounds_and_a_description():
    function = taking(int, Field(3, ge=1, description="How many."))

    assert received(function, {}) == 3
    assert Scenario(function).describe()["parameters"] == {
        "x": {"type": "int", "required": False, "default": 3, "description": "How many."}
    }
    with pytest.raises(BadInput):
        received(function, {"x": 0})


def test_a_scenario_that_changes_its_parameter_leaves_the_record_alone():
    @scenario
    def greedy(names: list = ["a"]) -> World:  # noqa: B006
        names.append("b")
        return World(Holder(names), {}, ticks=0)

    results = [run(greedy, engine="inline") for _ in range(2)]

    assert [(it.outcome, it.params) for it in results] == [("['a', 'b']", {"names": ["a"]})] * 2


@pytest.mark.parametrize(
    ("params", "fix"),
    [
        ({"agent": 5}, "Did you mean 'agents'?"),
        ({"AGENTS": 5}, "Did you mean 'agents'?"),
        ({"size": 5}, "It has: agents, arrays."),
        ({"seed": 5}, "--seed"),
        ({5: 5}, "It has: agents, arrays."),
        (["agents"], "names with their values"),
    ],
)
def test_an_unknown_parameter_gets_a_suggestion(params, fix):
    with pytest.raises(BadInput) as caught:
        find_scenario("gossip").check(params)

    assert fix in caught.value.fix


def test_a_missing_parameter_says_how_to_pass_it():
    with pytest.raises(BadInput, match="Pass -p x=VALUE"):
        received(taking(int), {})


def test_a_refused_url_does_not_show_its_secrets():
    def refuse(url):
        raise ValueError("Leave the password out.")

    function = taking(Annotated[str, AfterValidator(refuse)])

    with pytest.raises(BadInput) as caught:
        received(function, {"x": "pg://me:hunter2@db/x?token=hunter2"})

    assert "pg://***@db/x?token=***" in caught.value.message
    assert caught.value.fix == "Leave the password out."


def test_every_bundled_scenario_explains_itself_and_builds_with_its_defaults():
    found = find_scenarios(None)

    assert tuple(item.name for item in found) == BUNDLED
    for item in found:
        about = item.describe()
        assert about["description"] and all(p["description"] for p in about["parameters"].values())
        assert isinstance(item.build(item.check({}), 0), World)


def test_async_set_up_is_refused_by_name():
    async def later():
        return World(Arbiter(), {})

    with pytest.raises(BadInput, match="scenario later is async"):
        run(scenario(later), engine="inline")
    with pytest.raises(BadInput, match="crowd 'c' is async"):
        Crowd("c", 1, later)
