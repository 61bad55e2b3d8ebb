"""The page in a real browser, both as it is served and as one file."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect
from support.viewer_pages import both_ways, part, tick_box
from support.viewer_worlds import HOSTILE, HUGE, ODD_NAME, run_auction

from hubbub.viewer import saving


@both_ways
def test_a_decision_opens_its_turn_and_a_message_leads_to_its_sender(visit, auction, as_file):
    page = visit(auction, "tick=2", as_file=as_file)
    expect(part(page, "Outcome")).to_contain_text(HOSTILE)

    page.locator(".current .decision", has_text="ada").first.click()
    expect(part(page, "View")).to_contain_text("for ada alone")
    expect(part(page, "Inbox")).to_contain_text(f"serial {HUGE}")
    expect(part(page, "Prompt and reply")).to_contain_text("Lot 2 is worth 12.")
    expect(page.locator(".reply")).to_contain_text('{"coins": 7}')
    page.get_by_text("Also sent").click()
    expect(part(page, "Prompt and reply")).to_contain_text("You bid at an auction.")

    part(page, "Inbox").get_by_role("link", name=ODD_NAME).click()
    expect(page.locator(".side h2")).to_have_text(ODD_NAME)
    expect(tick_box(page)).to_have_value("1")
    expect(page.locator(".reply .text")).to_have_text(HOSTILE)
    expect(page.locator(".letter.chosen")).to_contain_text("style\0" + "1")

    page.reload()
    expect(page.locator(".side h2")).to_have_text(ODD_NAME)
    page.go_back()
    expect(page.locator(".side h2")).to_have_text("ada")


@both_ways
def test_rulings_spans_cost_and_search(visit, auction, as_file):
    page = visit(auction, "tab=rulings", as_file=as_file)
    kinds = ["rejected", "spawned", "failed", "removed", "stop"]
    expect(page.locator(".entry .pill")).to_have_text(kinds)
    page.locator(".entry.failure").click()
    expect(part(page, "Failure")).to_contain_text(HOSTILE)

    page.get_by_role("tab", name="Spans").click()
    expect(page.locator("[data-kind=tool]")).to_contain_text("appraise")
    page.get_by_label("Spans under thinking it over").click()
    expect(page.locator("[data-kind=tool]")).to_be_hidden()

    page.get_by_role("tab", name="Cost").click()
    expect(page.locator(".cost tr", has_text=ODD_NAME)).to_contain_text("550050")

    page.get_by_role("tab", name="Transcript").click()
    page.get_by_role("searchbox").fill("PSST 3")
    expect(page.locator(".entry .who")).to_have_text(["ada", "bo"])


def test_the_keyboard_reaches_everything(visit, auction):
    page = visit(auction)
    price, press = page.locator(".chart", has_text="price").locator("b"), page.keyboard.press
    expect(price).to_have_text("0")

    press("ArrowRight")
    expect(price).to_have_text("10")
    expect(page.locator(".current h4")).to_contain_text("tick 1")
    for key in ("j", "j", "Enter"):
        press(key)
    expect(page.locator(".side h2")).to_have_text("ada")
    press("Escape")
    expect(part(page, "Outcome")).to_be_visible()

    for key in ("End", "ArrowLeft", " "):
        press(key)
    expect(price).to_have_text("40")
    expect(page.get_by_label("Play", exact=True)).to_be_visible()
    expect(page).to_have_url(re.compile("#tick=4$"))

    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 247, 244)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 23)")
    press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 247, 244)")
    press("?")
    expect(page.get_by_role("dialog")).to_contain_text("play or pause")


def test_a_live_run_says_who_waits_and_is_followed_to_its_end(visit):
    gate, begun = threading.Event(), threading.Event()

    def on_event(event):
        if event["type"] == "status":
            begun.set()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_auction, "live", gate, on_event=on_event)
        try:
            assert begun.wait(60), running.result(0)
            page = visit("live")
            expect(page.locator(".waiting")).to_contain_text(re.compile(r"ada waits on \S+ for \d"))
            expect(page.locator(".title .pill")).to_have_text("running")
            expect(tick_box(page)).to_have_value("1")
        finally:
            gate.set()

    expect(page.locator(".title .pill")).to_have_text("finished")
    expect(page.locator(".waiting")).to_be_hidden()
    expect(page.locator(".current .stop")).to_contain_text("sold out")
    expect(page.locator(".chart", has_text="price").locator("b")).to_have_text("40")


@both_ways
def test_a_sweep_shows_intervals_and_leads_into_an_episode(visit, tosses, as_file):
    page = visit(tosses, as_file=as_file)
    score = page.locator(".measure", has_text="score")
    expect(score.locator(".range")).to_have_count(2)
    expect(score.locator("tbody tr").last).to_contain_text("+2.00")
    expect(page.locator("tr.leads")).to_have_count(8)

    score.get_by_role("link").last.click()
    expect(page.locator("tr.leads")).to_have_count(4)
    page.locator("tr.leads").last.click()
    expect(page.locator(".title")).to_contain_text("bonus=2")
    expect(part(page, "Record")).to_contain_text("seed 3")
    expect(page.locator(".entry")).to_have_count(2)

    page.get_by_role("link", name="sweep").click()
    expect(page.locator("tr.leads")).to_have_count(8)


@both_ways
def test_a_value_is_shown_with_its_quote_in_its_source(visit, invoices, as_file):
    page = visit(invoices, as_file=as_file)
    expect(page.locator("tr.leads")).to_have_count(4)

    page.get_by_role("searchbox").fill("supplier 2")
    expect(page.locator("tr.leads")).to_have_count(1)
    page.get_by_role("link", name="102", exact=True).click()
    expect(page.locator(".field.chosen mark")).to_have_text("The total is 102 euros")
    expect(page.locator(".field.chosen blockquote")).to_contain_text(f"tax included. {HOSTILE}")

    page.get_by_role("searchbox").fill("")
    expect(page.locator("tr.leads")).to_have_count(4)
    page.get_by_role("button", name="flagged").click()
    expect(page.locator("tr.leads")).to_have_count(1)
    page.locator("a.flagged").click()
    expect(page.locator(".field.chosen")).to_contain_text("The quote is not in the document.")

    page.get_by_role("link", name="How the agents read it").click()
    expect(page.locator(".ring")).to_contain_text("analyzer")


def test_a_crowd_is_a_matrix_and_a_page_at_a_time(visit, crowd):
    page = visit(crowd, "tick=1&agent=agent-1193")
    expect(page.locator(".graph")).to_contain_text("groups of 50 agents")
    expect(part(page, "Inbox").locator(".who").first).to_have_text("agent-149")
    expect(page.locator(".entry")).to_have_count(60)

    page.locator(".entry").last.scroll_into_view_if_needed()
    expect(page.locator(".entry")).to_have_count(120)


def test_the_transcript_keeps_to_the_tick_across_jumps_and_tabs(visit, long_day):
    page = visit(long_day)
    current = page.locator(".current .entry")
    for tick in (50, 2500, 2499, 2550):
        tick_box(page).fill(str(tick))
        tick_box(page).blur()
        expect(current).to_contain_text(f"decides{tick}")
        expect(current).to_be_in_viewport()

    page.keyboard.press("2")
    expect(page.locator(".entry")).to_contain_text("a needle")
    page.keyboard.press("1")
    expect(current).to_be_in_viewport()


def test_the_file_of_a_long_run_shows_what_it_leaves_out(visit, long_day, monkeypatch):
    monkeypatch.setattr(saving, "MAX_TICKS", 20)
    page = visit(long_day, "tick=1500&agent=only", as_file=True)

    expect(page.locator("details.notice")).to_contain_text("2,980 ticks")
    expect(page.locator(".transcript .notice")).to_have_text(
        "Ticks 10 to 2,989 are not in this file."
    )
    expect(page.locator(".side")).to_contain_text("not in this file")
    tick_box(page).fill("2999")
    expect(part(page, "Decision")).to_contain_text("2999")


def test_no_page_is_wider_than_a_phone(visit, auction, factorial, invoices):
    for folder in (auction, factorial, invoices):
        page = visit(folder)
        page.set_viewport_size({"width": 375, "height": 700})
        expect(page.locator(".opens").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
