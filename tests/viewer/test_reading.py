"""A reader finds things, follows a folder as it changes, and keeps their place."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import viewer_worlds as worlds
from support.viewer_pages import both_ways, part, tick_box

from hubbub import resume, run
from hubbub.documents import correct_documents
from hubbub.models.protocol import BackendError, Tokens
from hubbub.testing import ScriptedModel
from hubbub.viewer import view


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True)).locator("dd")


def refuse(request):
    raise BackendError("auth", "The key is wrong.", tokens=Tokens())


def test_a_run_that_takes_the_folders_place_is_shown_whole(visit, auction, office):
    visit.expects_refusals = True
    page = visit(shutil.copytree(auction, "run"), "tick=1&agent=ada")
    expect(part(page, "Decision")).to_contain_text("coins")

    shutil.rmtree("run")
    expect(page.get_by_role("alert")).to_contain_text("has been removed")
    expect(page.locator(".entry")).to_have_count(0)
    run(worlds.office, {"ticks": 2}, engine="inline", out="run")
    expect(page.locator("h1")).to_have_text("office")
    expect(page.locator(".entry.message").last).to_contain_text("says 1")
    expect(page.locator("body")).not_to_contain_text("ada")

    # The same scenario, and in an instant.
    shutil.copytree(office, "next")
    Path("run").rename("old")
    Path("next").rename("run")
    expect(stat(page, "ticks")).to_have_text("40")
    expect(page.locator("section.tick").nth(5)).to_contain_text("says 5")

    visit.viewer.close()
    with view(auction, port=visit.viewer.port):
        expect(page.get_by_role("alert")).to_contain_text("Open the new address")
        expect(page.locator(".entry, h1")).to_have_count(0)


def test_the_transcript_follows_a_typed_tick_however_near(visit, office):
    page = visit(office)
    for tick in (12, 29, 3, 39):
        tick_box(page).fill(str(tick))
        expect(page.locator(".current .entry").first).to_contain_text(f"says {tick}")
        expect(page.locator(".current .entry").first).to_be_in_viewport()


def test_a_page_opened_on_a_paused_run_follows_each_resume(visit):
    def until(tick):
        return ScriptedModel(lambda it: refuse(it) if it.prompt == f"Tick {tick}?" else "Yes.")

    assert run(worlds.errands, model=until(2), engine="inline", out="run").status == "paused"
    page = visit("run")
    expect(page.locator("main .notice")).to_contain_text("The key is wrong.")

    for tick in (5, 7, 12):  # Each tick is longer than a page of the transcript.
        resume("run", model=until(tick), engine="inline")
        expect(page.locator(".current h4")).to_have_text(f"tick {tick - 1}")
        expect(page.locator(".current .entry").first).to_be_in_viewport()


@both_ways
def test_search_finds_what_is_on_screen_and_in_prompts_and_filters_narrow_it(
    visit, auction, as_file
):
    page = visit(auction, as_file=as_file)
    search, entries = page.get_by_role("searchbox"), page.locator(".entry")
    for words, count in {
        "rejected": 2,
        "#floor": 5,
        "coins: 999": 1,
        "shows  EVERYONE": 5,
        "lot 2 is worth": 1,
        "bid at an auction": 5,
        "in reply to": 3,
        "appraise": 5,
        "bidding bo": 7,
    }.items():
        search.fill(words)
        expect(entries).to_have_count(count)

    search.fill("lot 2 is worth")
    page.locator(".entry.prompt").click()
    expect(part(page, "Prompt and reply")).to_contain_text("Lot 2 is worth 12.")
    search.fill("too dear")
    expect(page.locator(".transcript")).to_contain_text("Nothing matches from tick 2 on.")
    page.get_by_role("button", name="Search from the start").click()
    expect(entries.locator(".who")).to_have_text(["bo"])

    search.fill("")
    page.get_by_label("Agent", exact=True).fill("A*A, late")
    page.get_by_label("Phase").fill("bidding")
    expect(entries.locator(".who")).to_have_text(["ada"] * 4 + ["late"] + ["ada"] * 4)
    page.get_by_label("Agent", exact=True).fill("")
    page.get_by_label("Topic").fill("#floor")
    expect(entries.locator(".topic")).to_have_count(4)
    expect(entries).to_have_count(4)


def test_a_paused_batch_says_why_and_its_header_counts_its_table(visit):
    out = worlds.read_invoices("batch", count=40, model=ScriptedModel(refuse), concurrency=1)
    rows = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    pending = sum(row["pending"] for row in rows)
    page = visit(out)

    expect(page.locator("main .notice").first).to_contain_text("The key is wrong.")
    expect(page.locator(".title .pill").first).to_have_text("paused")
    expect(stat(page, "documents")).to_have_text("41")
    expect(stat(page, "pending")).to_have_text(str(pending))

    (out / "results.jsonl").unlink()  # As after a kill.
    expect(page.get_by_text("has not written its results")).to_be_visible()
    expect(page.locator("tr.leads")).to_have_count(41)
    expect(page.locator("tr.leads .pill", has_text="pending")).to_have_count(pending)
    expect(stat(page, "pending")).to_have_text(str(pending))


def test_a_batch_says_what_gave_nothing_and_who_set_a_value_at_any_width(visit):
    out = worlds.read_invoices("batch", count=30)
    Path("fixes.csv").write_text("file,total\nbatch/in/invoice-2.txt,555\n")
    correct_documents(out, "fixes.csv")
    page = visit(out)

    expect(page.locator(".title .pill")).to_have_text(["finished", "2 gave nothing"])
    expect(page.locator(".pill.good", has_text="finished")).to_have_count(0)
    expect(page.locator("main .notice")).to_contain_text("2 of 31 documents gave nothing")
    expect(page.locator("tr.leads").first).to_contain_text("The file is empty.")
    page.get_by_role("link", name="555").click()
    expect(page.locator(".field.chosen")).to_contain_text(
        re.compile("set by a person.*replaced 102")
    )

    for width in (1100, 375):
        page.set_viewport_size({"width": width, "height": 500})
        box, table = (page.locator(it).bounding_box() for it in (".search", ".sheet"))
        assert box["y"] + box["height"] <= table["y"]
    page.get_by_label("Close").click()
    page.get_by_role("link", name="1 no values").click()
    expect(page.locator("tr.leads")).to_have_text([re.compile("invoice-3.txt")])


@both_ways
def test_a_sweep_of_two_factors_shows_main_effects_from_any_baseline(visit, factorial, as_file):
    page = visit(factorial, as_file=as_file)
    score = page.locator(".measure", has_text="score")

    expect(score.locator(".effects tbody th bdi:first-child").first).to_have_text("bonus=2")
    expect(score.locator(".effects b")).to_have_text([re.compile(f"^\\+{n}.0") for n in (6, 4, 8)])
    page.get_by_label("Baseline").select_option("bonus=2, times=1")
    expect(score.locator(".effects b")).to_have_text(
        [re.compile(f"^{n}.0") for n in ("−6", "\\+4", "−8")]
    )
    expect(score.locator(".conditions tbody td:last-child")).to_have_text(
        [re.compile(it) for it in ("^−2.0", "^−2.0", "^baseline", "^\\+8.0")]
    )


def test_the_focus_goes_to_a_turn_whose_keys_scroll_it_and_comes_back(visit, auction):
    page = visit(auction, "tick=1")
    page.set_viewport_size({"width": 1400, "height": 520})
    row, side = page.locator(".current .decision .opens").first, page.locator(".side")

    row.press("Enter")
    expect(side).to_be_focused()
    expect(part(page, "Prompt and reply")).to_be_attached()
    for key in (" ", "End"):
        page.keyboard.press(key)
    expect(part(page, "Sent")).to_be_in_viewport()
    expect(tick_box(page)).to_have_value("1")
    expect(page.get_by_label("Play", exact=True)).to_be_visible()

    page.keyboard.press("Tab")
    expect(page.get_by_label("Close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(row).to_be_focused()


@pytest.mark.parametrize("kind", ["sweep", "transcript"])
def test_back_returns_to_the_place_in_a_list(visit, factorial, office, kind):
    page = visit(factorial if kind == "sweep" else office)
    row = page.locator(".opens").nth(30 if kind == "sweep" else 55)
    row.focus()
    top = row.bounding_box()["y"]

    row.press("Enter")
    tick_box(page).fill("35")
    expect(page.locator(".current h4")).to_have_text("tick 1" if kind == "sweep" else "tick 35")
    page.go_back()

    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == top


def test_long_names_are_cut_where_they_are_alike(visit, office):
    page = visit(office)

    expect(page.locator(".ring a text")).to_have_count(3)
    labels = page.locator(".ring a text").all_text_contents()
    assert [re.search(r"(north|south)_\d", it)[0] for it in labels] == [
        it[:7] for it in worlds.OFFICES
    ]
