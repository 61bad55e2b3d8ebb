"""Grids, planes and networks, and what else a turn can hold, in a real browser."""

import re

import numpy as np
from playwright.sync_api import expect
from support.viewer_pages import both_ways, part, tick_box
from support.viewer_worlds import HOSTILE, run_looking

import hubbub
from hubbub import Arbiter, ArrayCrowd, Population, World, run, scenario
from hubbub.viewer import saving, write_html
from hubbub.viewer.api import Api
from hubbub.viewer.episode import pictures
from hubbub.viewer.paging import names_in
from hubbub.worlds import Grid, Network

BLUE, ORANGE = [37, 99, 201], [208, 118, 27]


def drawn(page, name, tick):
    """The canvas, once it shows a picture."""
    canvas = page.get_by_role("img", name=re.compile(f"^{name}, .* in tick {tick}$"))
    expect(canvas).to_be_visible()
    return canvas


def click_at(canvas, x, y):
    box = canvas.bounding_box()
    canvas.click(position={"x": x * box["width"], "y": y * box["height"]})


def pixel(canvas, x, y):
    read = """(it, [x, y]) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(it, -Math.floor(x * it.width), -Math.floor(y * it.height));
        return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
    }"""
    return canvas.evaluate(read, [x, y])


def cell(x, y):
    return (x + 0.5) / 12, (y + 0.5) / 8


def picture_of(folder, tick, name="world"):
    api = Api(folder)
    try:
        return next(it for it in api.ask("pictures", tick=tick)["pictures"] if it["name"] == name)
    finally:
        api.close()


@both_ways
def test_a_world_is_played_and_a_click_on_an_agent_opens_its_turn(visit, colony, as_file):
    page = visit(colony, as_file=as_file)
    grid = drawn(page, "world", 0)
    assert (pixel(grid, *cell(0, 7)), pixel(grid, *cell(0, 0))) == (BLUE, ORANGE)
    expect(page.locator(".world .legend")).to_contain_text("worker")

    page.get_by_label("Speed").click(click_count=3)
    page.get_by_label("Play", exact=True).click()
    grid = drawn(page, "world", 2)
    assert pixel(grid, *cell(0, 0)) != ORANGE == pixel(grid, *cell(11, 5))

    click_at(grid, *cell(11, 5))
    expect(page.locator(".side h2")).to_have_text("ant-59")
    expect(part(page, "Decision")).to_have_text("Decision259")
    expect(part(page, "Recorded")).to_contain_text("load 2")
    click_at(grid, *cell(0, 7))
    expect(part(page, "Prompt and reply")).to_contain_text("Where next?")

    page.get_by_label("Zoom in").click()
    click_at(grid, 0.5 / 6, 0.5 / 4)  # The middle six by four cells are on show.
    expect(page.locator(".side h2")).to_have_text("ant-21")

    page.get_by_role("button", name="trails").click()
    trails = picture_of(colony, 2, "trails")
    click_at(drawn(page, "trails", 2), trails["x"][4], trails["y"][4])
    expect(page.locator(".side h2")).to_have_text("ant-4")
    expect(page.locator(".notes")).to_contain_text("6 agents, 7 links")

    page.get_by_role("button", name="field").click()
    click_at(drawn(page, "field", 2), 3 / 4, 1.5 / 2)
    expect(page.locator(".side h2")).to_have_text("ant-3")

    page.get_by_label("Previous tick").click()
    expect(drawn(page, "field", 0)).to_be_visible()

    page.get_by_role("button", name="soil").click()
    assert pixel(drawn(page, "soil", 1), 0.05, 0.5) != pixel(drawn(page, "soil", 1), 0.15, 0.5)
    expect(page.locator(".figures")).not_to_contain_text("soil")


def test_a_metric_is_never_rounded_to_another_whole_and_a_click_gives_all_of_it(visit, colony):
    page = visit(colony)
    price, purity, third = (
        page.locator(".chart", has_text=name).locator("b") for name in ("price", "purity", "third")
    )

    expect(price).to_have_text("1,000.45")
    expect(purity).to_have_text("0.99995")
    third.get_by_text("0.333333").click()
    expect(third).to_have_text(str(1 / 3))
    written = page.evaluate(
        "async all => all.map((await import('./common/format.js')).number)",
        [0.99999999, 1234567.891, 2.5e-7, -1000.0000001, 1e21],
    )
    assert written == ["0.99999999", "1,234,567.89", "2.5e-7", "-1,000.0000001", "1e+21"]


def test_the_page_works_in_a_notebooks_frame(visit, colony):
    page = visit.page
    page.set_content(hubbub.open_run(colony).view()._repr_html_())
    frame = page.frame_locator("iframe")

    frame.get_by_label("Next tick").click()
    click_at(drawn(frame, "world", 1), *cell(1, 0))

    expect(frame.locator(".side h2")).to_have_text("ant-0")
    frame.get_by_role("tab", name="Transcript").click()
    expect(frame.locator(".chosen.decision")).to_contain_text("100")


@both_ways
def test_a_village_shows_its_meetings_memories_time_survey_and_scores(visit, village, as_file):
    page = visit(village, "tick=1", as_file=as_file)
    expect(page.locator(".where")).to_contain_text("2030-06-03 11:00")
    expect(page.locator(".figures")).not_to_contain_text("world_time")
    expect(part(page, "Scores")).to_contain_text("0.625")
    expect(page.locator(".current .entry.meeting")).to_have_count(2)
    expect(page.locator(".current .entry.record")).to_have_count(4)

    page.locator(".current .spoken[data-agent=Ada]").first.click()
    expect(part(page, "Meeting").locator(".letter")).to_have_count(4)
    expect(part(page, "Recalled")).to_contain_text("Ada is giving a party")
    expect(part(page, "Recorded")).to_contain_text("knows true")

    page.get_by_role("tab", name="Surveys").click()
    page.get_by_role("button", name="survey heard").click()
    expect(page.locator(".question")).to_have_text("What have you heard?")
    expect(page.locator(".answers tbody .prose")).to_have_text([HOSTILE] * 4)
    page.locator(".answers").get_by_role("link", name="Cai").click()
    expect(page.locator(".side h2")).to_have_text("Cai")
    expect(tick_box(page)).to_have_value("1")


@both_ways
def test_a_call_shows_its_image_and_its_step_on_a_ladder(visit, as_file):
    page = visit(run_looking("looking").path, "tick=0&agent=looker", as_file=as_file)

    expect(page.locator(".call img").last).to_have_js_property("naturalWidth", 64)
    expect(page.locator(".call").last).to_contain_text("ladder: top")
    expect(page.locator(".stat", has_text="went up the ladder")).to_contain_text("1 of 1")


def test_colours_and_a_networks_layout_are_the_same_in_every_tick(colony):
    first, last = (picture_of(colony, tick, "field")["colour"] for tick in (0, 2))
    before, after = (picture_of(colony, tick, "trails") for tick in (0, 2))

    assert (first["low"], first["high"]) == (last["low"], last["high"]) == (0.25, 2.5)
    assert (before["x"], before["y"]) == (after["x"], after["y"])
    assert len(set(zip(before["x"], before["y"], strict=True))) == 6
    assert len(after["links"]) == len(before["links"]) + 4


class Idlers(Population):
    def step(self, turn):
        return turn.index


class Surveyor(Arbiter):
    def __init__(self, crowd):
        self.grid, self.star, self.empty = Grid(40, 30), Network(), Network()
        self.grid.add(crowd, at=np.column_stack(np.divmod(np.arange(1000), 25)))
        self.star.add(crowd)
        self.star.link(np.arange(990, 999), np.array([999]))

    def resolve(self, tick):
        if tick.number % 3 == 1:
            tick.picture(self.grid, colour=np.arange(1000), cells=np.arange(1200).reshape(30, 40))
            tick.picture(self.star, name="star")
            tick.picture(self.empty, name="empty")
            tick.picture([[np.nan, 1.5], [np.inf, 2]], name="gaps")


@scenario
def surveyed() -> World:
    crowd = ArrayCrowd("idler", 1000, lambda index: Idlers())
    return World(Surveyor(crowd), [crowd], ticks=6)


def test_a_large_picture_is_thinned_and_says_how_much_there_is(monkeypatch):
    for name, most in {"MAX_AGENTS": 100, "MAX_CELLS": 300, "MAX_NODES": 12}.items():
        monkeypatch.setattr(pictures, name, most)
    folder = run(surveyed, engine="inline").path

    grid, star, empty, gaps = (
        picture_of(folder, 1, it) for it in ("world", "star", "empty", "gaps")
    )

    shown = [int(name.removeprefix("idler-")) for name in names_in(grid["agents"])]
    assert 95 <= len(shown) <= 105 and grid["agents_count"] == 1000
    assert grid["colour"]["values"] == shown
    assert list(zip(grid["x"], grid["y"], strict=True)) == [divmod(it, 25) for it in shown]
    assert grid["agents"] == picture_of(folder, 4)["agents"]
    assert (grid["cell_step"], grid["cells"]["values"][19:22]) == (2, [38, 80, 82])
    assert (star["agents"][-1], len(star["links"])) == (["idler", 990, 10], 18)
    assert (empty["agents"], gaps["cells"]["values"]) == ([], [None, 1.5, None, 2])


def test_a_tick_without_a_picture_shows_the_last_one_and_a_file_says_what_it_lacks(
    visit, monkeypatch
):
    folder = run(surveyed, engine="inline").path
    page = visit(folder, "tick=3", as_file=True)

    click_at(drawn(page, "world", 1), 39.5 / 40, 24.5 / 30)

    expect(page.locator(".notes")).to_contain_text("This picture is from tick 1.")
    expect(page.locator(".side > header")).to_contain_text("idler-999tick 3")
    monkeypatch.setattr(saving, "_BRIEFS", 6 * 400)
    assert "3,000 turns that its transcript names or its pictures show." in write_html(
        folder, "less.html"
    )
