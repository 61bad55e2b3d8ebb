"""The manual's code runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import hubbub

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [p for p in PAGES if _BLOCK.search(p.read_text())], ids=name)
def test_a_pages_python_runs_as_one_script(page, monkeypatch):
    # Ray is not the subject here, and would take most of the time.
    monkeypatch.setenv("HUBBUB_ENGINE", "inline")
    Path("page.py").write_text("\n\n".join(_BLOCK.findall(page.read_text())))
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True, timeout=200)

    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text()

    assert all(getattr(hubbub, public) for public in hubbub.__all__)
    assert [public for public in hubbub.__all__ if f"`{public}" not in reference] == []
