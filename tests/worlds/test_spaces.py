"""Grids, planes and networks, against the plainest code that gives the same answers."""

from collections import Counter
from itertools import product
from math import hypot
from random import Random

import networkx
import numpy as np
import pytest

import hubbub
from hubbub import Agent, Arbiter, ArrayCrowd, BadInput, Population, UnknownAgent, World, scenario
from hubbub.worlds import Grid, Network, Plane, tell_neighbours

NAMES = [f"n{i}" for i in range(24)]


def gap(a, b, side, wrap):
    return min(abs(a - b), side - abs(a - b)) if wrap else abs(a - b)


def check_queries(space, radius, is_near):
    space.remove(["n3", "n7"])
    here = [i for i in range(len(NAMES)) if i not in (3, 7)]
    pairs = [(a, b) for a, b in product(here, here) if a != b and is_near(a, b)]
    assert pairs and list(zip(*space.pairs(radius), strict=True)) == pairs
    assert space.neighbours("n5", radius) == [NAMES[b] for a, b in pairs if a == 5]
    totals = [sum(b for a, b in pairs if a == own) for own in range(len(NAMES))]
    assert space.sum_around(np.arange(len(NAMES)), radius).tolist() == totals
    assert (2 * space.sum_around(np.arange(len(NAMES)) / 2, radius)).tolist() == totals


@pytest.mark.parametrize("wrap, diagonal, radius", list(product([0, 1], [0, 1], [1, 2, 9])))
def test_neighbours_on_a_grid(wrap, diagonal, radius):
    grid = Grid(7, 4, wrap=wrap, diagonal=diagonal, capacity=2)
    grid.add(NAMES, rng=Random(radius))
    at = grid.positions.tolist()

    def is_near(a, b):
        gaps = gap(at[a][0], at[b][0], 7, wrap), gap(at[a][1], at[b][1], 4, wrap)
        return (max(gaps) if diagonal else sum(gaps)) <= radius

    check_queries(grid, radius, is_near)
    assert grid.counts.max() == 2 and grid.counts.sum() == len(grid) == 22


@pytest.mark.parametrize("wrap", [False, True])
def test_neighbours_on_a_plane(wrap):
    plane = Plane(10, 6, wrap=wrap)
    plane.add(NAMES, rng=Random(0))
    at = plane.positions.tolist()

    def distance(a, b):
        return hypot(gap(at[a][0], at[b][0], 10, wrap), gap(at[a][1], at[b][1], 6, wrap))

    check_queries(plane, 2.5, lambda a, b: distance(a, b) <= 2.5)
    own, other = plane.pairs(9)
    assert np.hypot(*plane.offsets(own, other).T) == pytest.approx(list(map(distance, own, other)))


@pytest.mark.parametrize("directed, radius", list(product([False, True], [1, 3])))
def test_neighbours_in_a_network(directed, radius):
    graph = networkx.gnm_random_graph(24, 40, seed=1, directed=directed)
    network = Network(directed=directed)
    network.add(NAMES, graph)
    graph.remove_nodes_from([3, 7])
    lengths = dict(networkx.all_pairs_shortest_path_length(graph, radius))

    check_queries(network, radius, lambda a, b: b in lengths[a])
    assert networkx.utils.graphs_equal(
        network.to_networkx(), networkx.relabel_nodes(graph, NAMES.__getitem__)
    )


def test_the_generator_settles_a_clash_fairly_whatever_the_order_of_asking():
    def winners(seed, names):
        grid = Grid(3, 3)
        grid.add(["a", "b", "c", "d"], [(0, 0), (2, 2), (0, 2), (2, 0)])
        moved = grid.move(names, (1, 1), rng=Random(seed))
        assert grid.agents_at(1, 1) == [name for name, it in zip(names, moved, strict=True) if it]
        return grid.agents_at(1, 1)[0]

    won = [winners(seed, ["a", "b", "c"]) for seed in range(150)]
    assert won[:20] == [winners(seed, ["c", "a", "b"]) for seed in range(20)]
    assert min(Counter(won)[name] for name in "abc") > 30


def test_a_move_off_the_grid_or_into_a_taken_cell_leaves_an_agent_where_it_was():
    grid = Grid(3, 1)
    grid.add(["a", "b"], [(0, 0), (1, 0)])
    assert grid.move(["a", "b"], [(1, 0), (2, 0)], rng=Random(0)).tolist() == [False, True]
    assert grid.move(["a", "b"], [(-1, 0), (2, 0)], rng=Random(0)).tolist() == [False, True]
    assert [grid.position(name) for name in "ab"] == [(0, 0), (2, 0)]


def test_agents_on_a_plane_keep_their_spacing():
    plane, rng = Plane(8, 8, wrap=True, spacing=1), Random(0)
    plane.add(NAMES, rng=rng)
    moves = 0
    for _ in range(20):
        to = plane.positions + [[rng.uniform(-3, 3), rng.uniform(-3, 3)] for _ in NAMES]
        moves += plane.move(None, to, rng=rng).sum()
        assert not len(plane.pairs(1)[0])
    assert 20 < moves < 20 * len(NAMES)


def test_links_change_and_the_generator_picks_who_gets_the_last_one():
    def friends(seed):
        network = Network(max_links=2)
        network.add(NAMES[:5])
        assert network.link(NAMES[1:5], "n0", rng=Random(seed)).sum() == 2
        network.unlink("n0", network.neighbours("n0")[0])
        assert network.degrees.sum() == 2
        return network.neighbours("n0")[0]

    assert {friends(seed) for seed in range(30)} == {"n2", "n3", "n4"}


def test_a_graphs_nodes_are_names_or_stand_for_a_crowd_in_order():
    graph = networkx.Graph([("b", "c"), ("c", "a"), ("a", "a")])
    named, crowd, full = Network(directed=True), Network(), Network(max_links=1)
    named.add(["a", "b", "c"], graph)
    crowd.add("first")
    crowd.add(ArrayCrowd("row", 3, Birds), graph)

    assert (named.neighbours("c"), named.degrees.tolist()) == (["a", "b"], [2, 2, 4])
    assert (crowd.neighbours("row-1"), crowd.degrees.tolist()) == (["row-0", "row-2"], [0, 1, 2, 1])
    with pytest.raises(BadInput, match="node 'a' is not one of these agents"):
        full.add(["A", "B", "C"], graph)
    with pytest.raises(BadInput, match="more than 1 links"):
        full.add(["a", "b", "c"], graph)
    assert not full.size


def test_a_query_that_would_fill_the_memory_is_refused():
    plane = Plane(10, 10)
    plane.add(ArrayCrowd("row", 20_000, Birds), rng=Random(0))
    with pytest.raises(BadInput, match="smaller radius"):
        plane.pairs(20)


@pytest.mark.parametrize(
    "slip, told",
    [
        (lambda grid: grid.add("a", (1, 1)), "added to this space already"),
        (lambda grid: grid.add("b", (0, 0)), "in a full cell"),
        (lambda grid: grid.add("b", (2, 0)), "off the grid"),
        (lambda grid: grid.add("b", (0.5, 1)), "whole numbers"),
        (lambda grid: grid.add("b"), "seeded generator"),
        (lambda grid: grid.add(list("bcde"), rng=Random(0)), "room for 3 more"),
        (lambda grid: grid.neighbours("b"), "'b' is not in this space"),
        (lambda grid: grid.neighbours("a", 1.5), "whole number of cells"),
        (lambda grid: grid.move(["a", "a"], (1, 1), rng=Random(0)), "moved twice"),
        (lambda grid: grid.sum_around([1, 2]), "an entry for each"),
    ],
)
def test_a_slip_is_explained_and_changes_nothing(slip, told):
    grid = Grid(2, 2)
    grid.add("a", (0, 0))
    with pytest.raises((BadInput, UnknownAgent), match=told):
        slip(grid)
    assert (grid.names(), grid.counts.tolist()) == (["a"], [[1, 0], [0, 0]])


class Birds(Population):
    def __init__(self, index):
        self.heard = np.zeros(len(index), int)

    def step(self, turn):
        self.heard += turn.inbox.sum()
        for parity in (0, 1):
            tell_neighbours(turn, turn.views["number"], where=turn.index % 2 == parity)

    def outcome(self):
        return self.heard


class Bird(Agent):
    heard = 0

    def step(self, turn):
        self.heard += sum(message.payload for message in turn.inbox)
        tell_neighbours(turn, turn.view["number"])

    def outcome(self):
        return self.heard


class Sky(Arbiter):
    def __init__(self, space):
        self.space, self.expected = space, 0

    def open(self, tick):
        self.space.show(tick, radius=2, number=np.arange(self.space.size))
        tick.picture(self.space, colour=np.where(np.arange(self.space.size) < 20, "row", "object"))
        if tick.number < 2:
            self.expected += self.space.sum_around(np.arange(self.space.size), 2)

    def resolve(self, tick):
        if isinstance(self.space, Network):
            self.space.link(tick.rng.sample(range(22), 5), tick.rng.sample(range(22), 5))
        else:
            self.space.scatter(None, rng=tick.rng)

    def outcome(self, agents):
        heard = [*agents["bird"].values.tolist(), agents["Ada"], agents["Bo"]]
        return {"heard": heard, "expected": self.expected.tolist()}


@scenario
def flock(rng, kind: str = "grid") -> World:
    parts = [ArrayCrowd("bird", 20, Birds, block_rows=8), {"Ada": Bird(), "Bo": Bird()}]
    space = {"grid": Grid(8, 6), "plane": Plane(8, 6), "network": Network()}[kind]
    if kind == "network":
        space.add(parts[0], networkx.path_graph(20))
        space.link(space.add(parts[1]), "bird-9")
    for part in parts * (kind != "network"):
        space.add(part, rng=rng)
    return World(Sky(space), parts[::-1], ticks=3)


@pytest.mark.parametrize("kind", ["grid", "plane", "network"])
def test_agents_of_both_kinds_hear_their_neighbours_and_are_in_the_picture(kind):
    result = hubbub.run(flock, {"kind": kind}, engine="inline", hosts=3, out="run")

    assert result.outcome["heard"] == result.outcome["expected"]
    assert result.digest == hubbub.run(flock, {"kind": kind}, engine="inline").digest
    with hubbub.open_run("run") as opened:
        [picture], view = opened.pictures(0), opened.turn("bird-9", 0)["view"]
    names = [*(f"bird-{i}" for i in range(20)), "Ada", "Bo"]
    assert (picture["kind"], picture["agents"]) == (kind, names)
    assert picture["colour"] == ["row"] * 20 + ["object"] * 2
    if kind == "network":
        assert picture["links"][9:12] == [[9, 10], [9, 20], [9, 21]]
        assert view["neighbours"] == ["bird-7", "bird-8", "bird-10", "bird-11", "Ada", "Bo"]
        return
    x, y = (np.abs(np.array(picture[axis]) - picture[axis][9]) for axis in "xy")
    near = (np.maximum(x, y) if kind == "grid" else np.hypot(x, y)) <= 2
    assert view["neighbours"] == [names[i] for i in np.flatnonzero(near) if i != 9]


def test_a_table_of_cells_is_a_picture_and_never_measures():
    class Painter(Arbiter):
        def resolve(self, tick):
            cells = np.arange(200).reshape(10, 20) % 3
            tick.picture(np.where(cells, cells / 2, np.nan), name="heat")
            tick.record(grid=cells.tolist(), share=0.5)

    @scenario
    def painting(x: int = 0) -> World:
        return World(Painter(), {"a": Agent()}, ticks=2)

    result = hubbub.sweep(painting, vary={"x": [0, 1]}, engine="inline", out="sweep")

    assert "grid" not in (result.path / "metrics.csv").read_text()
    with hubbub.open_run("sweep", episode=result.rows[0]["episode"]) as opened:
        heat, grid = opened.pictures(1)
    assert (heat["name"], heat["width"], heat["height"]) == ("heat", 20, 10)
    assert (heat["cells"][:3], grid["cells"][:3]) == ([None, 0.5, 1.0], [0, 1, 2])
