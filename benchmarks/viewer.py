"""How long the viewer takes to open a very large run: python benchmarks/viewer.py

It times a new server and a new tab, until the charts, the graph and the transcript are all drawn.
Then it times saving the page of a Schelling run.
It needs Playwright, and Chromium on PATH.
"""

import shutil
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import sync_playwright

from hubbub import run
from hubbub.viewer import view, write_html

RUNS = {"100,000 agents, 10 ticks": (100_000, 10), "2 agents, 100,000 ticks": (2, 100_000)}
TOWNS = {"2,000 residents, 12 ticks": (2000, 50, 12), "8,000, 20 ticks": (8000, 100, 20)}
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


def save_s(folder, file):
    began = perf_counter()
    write_html(folder, file)
    return perf_counter() - began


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
        for name, (agents, size, ticks) in TOWNS.items():
            params = {"agents": agents, "size": size, "homophily": 0.6}
            out, file = Path(scratch, f"town-{agents}"), Path(scratch, "town.html")
            run("schelling", params=params, ticks=ticks, engine="inline", out=out)
            took = median(save_s(out, file) for _ in range(3))
            print(f"Saving {name}: median {took:.2f} s, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
