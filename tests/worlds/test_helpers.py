"""Neighbours and personas."""

from pathlib import Path

import networkx
import pytest
from pydantic import BaseModel

from hubbub import Agent, Arbiter, BadInput, World, run, scenario
from hubbub.worlds import grid, neighbour_topics, own_topic, personas


class Listener(Agent):
    def __init__(self, topics):
        self.topics = topics

    def step(self, turn):
        self.heard = [message.sender for message in turn.inbox]
        turn.publish(own_topic(turn.name), "hello")

    def outcome(self):
        return self.heard


def who_hears_whom(graph):
    @scenario
    def network() -> World:
        agents = {name: Listener(topics) for name, topics in neighbour_topics(graph).items()}
        return World(Arbiter(), agents, ticks=2)

    return run(network, engine="inline").outcome


def test_each_agent_hears_its_neighbours_in_a_networkx_graph_and_nobody_else():
    graph = networkx.karate_club_graph()

    heard = who_hears_whom(graph)

    assert heard == {f"agent-{n}": [f"agent-{m}" for m in sorted(graph[n])] for n in graph}


def test_an_arrow_carries_one_way_and_a_star_in_a_name_is_no_pattern():
    graph = networkx.DiGraph([("a*", "b"), ("ab", "c")])

    assert who_hears_whom(graph) == {"a*": [], "b": ["a*"], "ab": [], "c": ["ab"]}


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(("width", "height"), [(4, 3), (2, 5), (1, 1)])
def test_a_grid_is_networkxs_grid(width, height, wrap):
    graph = networkx.grid_2d_graph(width, height, periodic=wrap)

    expected = {y * width + x: sorted(b * width + a for a, b in graph[x, y]) for x, y in graph}
    assert grid(width, height, wrap=wrap) == expected


def test_diagonals_make_eight_neighbours_and_places_make_names():
    assert grid(3, 3, diagonal=True)[4] == [0, 1, 2, 3, 5, 6, 7, 8]
    assert neighbour_topics({(0, 1): [(2, 3)]}, prefix="cell") == {
        "cell-0-1": [],
        "cell-2-3": [own_topic("cell-0-1")],
    }


@pytest.mark.parametrize("graph", [[(1, 2)], {"a": "bc"}, {1: [], "agent-1": []}])
def test_what_is_no_graph_of_agents_is_refused(graph):
    with pytest.raises(BadInput):
        neighbour_topics(graph)


class Persona(BaseModel):
    name: str
    age: int
    home_town: str = "nowhere"


class Citizen(Agent):
    def __init__(self, persona):
        self.persona = persona


def load(data, **options):
    Path("people.csv").write_bytes(data.encode() if isinstance(data, str) else data)
    return {name: it.persona for name, it in personas("people.csv", Citizen, **options).items()}


@pytest.mark.parametrize(
    "data",
    [
        'name,age,home_town\nZoë Ní,31,"Cork, Éire"\nBo,40,\n',
        "Panel\r\n\r\nName; AGE;Home Town\r\nZoë\xa0Ní;31;Cork, Éire\r\nBo;40;\r\n;;\r\n".encode(
            "utf-8-sig"
        ),
        "NAME\tAge\tHome-Town\nZoë  Ní\t31.0\tCork, Éire\nBo\t40\n".encode("utf-16"),
    ],
)
def test_personas_are_the_same_however_the_file_was_saved(data):
    assert load(data, schema=Persona) == {
        "Zoë Ní": Persona(name="Zoë Ní", age=31, home_town="Cork, Éire"),
        "Bo": Persona(name="Bo", age=40),
    }


class Earner(BaseModel):
    income: float
    note: str


@pytest.mark.parametrize("cell", ["1234.5", "1234,5", "1,234.50", "1.234,50", "１２３４.５"])
def test_a_number_is_read_as_it_was_spelled_and_text_is_left_alone(cell):
    loaded = load(f"name;income;note\nA\u200cda;{cell};1,5\n", schema=Earner)

    assert loaded == {"Ada": Earner(income=1234.5, note="1,5")}


@pytest.mark.parametrize("cell", ["1,234", "1.200", "NaN", "12 kg"])
def test_an_ambiguous_number_or_none_at_all_is_refused(cell):
    with pytest.raises(BadInput, match="persona 1.*income"):
        load(f"name;income;note\nAda;{cell};x\n", schema=Earner)


def test_a_number_follows_its_column_or_the_mark_that_is_given():
    def incomes(cells, **options):
        text = "name;income;note\n" + "".join(f"p{n};{cell};x\n" for n, cell in enumerate(cells))
        return [it.income for it in load(text, schema=Earner, **options).values()]

    assert incomes(["1.200", "950,5"]) == [1200, 950.5]
    assert incomes(["1.200", "950"], decimal=".") == [1.2, 950]


def test_without_a_schema_a_persona_is_its_rows_text():
    assert load("Job,Zip\nbaker,007\n", name=None) == {"persona-0": {"job": "baker", "zip": "007"}}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,age\nAda,3\nAda,4\n", "persona 2: the name 'Ada' is taken"),
        ("name,age\nAda,3\n,4\n", "persona 2: '' cannot be an agent's name"),
        ("name,age\nAda,old\n", r"persona 1 \(Ada\): age"),
        ("who,age\nAda,3\n", "no column 'name'. It has: who, age"),
        ("name,Age,age\nAda,3,4\n", "both the columns 'Age' and 'age'"),
        ("name,age\n", "no personas"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(text, complaint):
    with pytest.raises(BadInput, match=complaint):
        load(text, schema=Persona)
