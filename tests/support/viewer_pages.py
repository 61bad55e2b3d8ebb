"""What the viewer's browser tests share."""

import pytest

both_ways = pytest.mark.parametrize("as_file", [False, True], ids=["served", "file"])


def part(page, title):
    return page.locator(".side .part", has=page.get_by_role("heading", name=title, exact=True))


def tick_box(page):
    return page.get_by_label("Go to tick")
