"""How long the viewer takes to open a very large run: python benchmarks/viewer.py

It times a new server and a new tab, until the charts, the graph and the transcript are all drawn.
It needs Playwright, and Chromium on PATH.
"""

import shutil
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import sync_playwright

from hubbub import run
from hubbub.viewer import view

RUNS = {"100,000 agents, 10 ticks": (100_000, 10), "2 agents, 100,000 ticks": (2, 100_000)}
DRAWN = "main:has(.chart):has(.graph > svg):has(.entry)"


def open_s(browser, folder):
    page = browser.new_page()
    began = perf_counter()
    with view(folder) as viewer:
        page.goto(viewer.url)
        page.locator(DRAWN).wait_for()
        took = perf_counter() - began
        page.close()
    return took


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, str(size[0])) for name, size in RUNS.items()}
        for name, (agents, ticks) in RUNS.items():
            out = folders[name]
            run("gossip", params={"agents": agents}, ticks=ticks, engine="inline", out=out)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for name, folder in folders.items():
                times = [open_s(browser, folder) for _ in range(5)]
                print(f"{name}: median {median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
