"""The skill file and the manual name only commands and flags that there are."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from hubbub.cli.main import _app

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["skills/hubbub/SKILL.md", "docs/observing.md"])
def test_the_real_parser_takes_every_command_on_the_page(page):
    lines = re.findall(r"^(?:\$ )?hubbub (.*)", (ROOT / page).read_text(), re.MULTILINE)
    commands = typer.main.get_command(_app("")).commands

    assert len(lines) > 3
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        assert commands[name].make_context(name, words).args == []
