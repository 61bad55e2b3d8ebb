"""Every setting has a flag, and the messages and the manual use only flags that exist."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support.cli import here, here_json, hubbub

from hubbub.cli.flags import options_from, respell
from hubbub.cli.main import COMMANDS, _app
from hubbub.cli.rendering.output import safe
from hubbub.errors import BadInput
from hubbub.journal.manifest import read_manifest
from hubbub.runtime.settings import configure
from hubbub.settings.definition import FLAGS, Settings
from hubbub.settings.flags import seconds

ROOT = Path(__file__).parents[2]


def test_every_setting_has_a_flag_and_a_row_in_the_manual():
    manual = (ROOT / "docs/cli.md").read_text()

    assert FLAGS.keys() == {*Settings.model_fields, "env_file"}
    assert [n for n, flag in FLAGS.items() if f"`{flag.spelling}" not in manual] == []
    assert [name for name in FLAGS if f"`{name}`" not in manual] == []
    assert [n for group in COMMANDS.values() for n in group if f"`hubbub {n}" not in manual] == []


def test_every_flag_that_a_message_names_exists():
    commands = typer.main.get_command(_app("")).commands.values()
    known = {flag for it in commands for p in it.params for flag in (*p.opts, *p.secondary_opts)}
    texts = [
        path.read_text()
        for folder in (
            "actors",
            "bus",
            "scenarios",
            "hubbub/runtime",
            "hubbub/journal",
            "hubbub/cli",
        )
        for path in (ROOT / folder).glob("*.py")
    ]

    named = {flag for text in texts for flag in re.findall(r"(?<=[ `])--[a-z][a-z_-]+", text)}

    assert {f"--{respell(flag[2:])}" for flag in named} - known == {"--help"}


@pytest.mark.parametrize(
    ("text", "value"),
    [("90", 90), ("90s", 90), ("1.5", 1.5), ("5m", 300), ("5 min", 300), ("2H", 7200)]
    + [("7d", 604_800), ("1h30m", 5400), ("250ms", 0.25)],
)
def test_a_time_may_have_units(text, value):
    assert seconds(text) == value


@pytest.mark.parametrize("text", ["", "soon", "5x", "m", "nan", "inf", "1:30", "-5m", "1h30"])
def test_anything_else_is_no_time(text):
    with pytest.raises(BadInput, match="--deadline cannot be"):
        options_from({"deadline_s": text})


def test_flags_go_before_the_environment_and_that_before_the_file(monkeypatch):
    Path("my.env").write_text("HUBBUB_CONCURRENCY=1\nHUBBUB_MAX_TOKENS=1\nHUBBUB_MAX_REPAIRS=1\n")
    monkeypatch.setenv("HUBBUB_CONCURRENCY", "2")
    monkeypatch.setenv("HUBBUB_MAX_TOKENS", "2")
    monkeypatch.setenv("HUBBUB_READ_ONLY_TOOLS", "yes")
    flags = """--env-file my.env --concurrency 3 --tier deep=random --price openai:a:7b=1,2.5
        --rpm 60 --tokens-per-minute 900 --tick-deadline 2m --retry_deadline_s 5 --hosts each
        --budget-usd $2 --no-read-only-tools --allow-destructive --out out"""

    assert here_json("run", "world.py", *flags.split())[0] == 0

    wanted = {"concurrency": 3, "max_tokens": 2, "max_repairs": 1, "models": {"deep": "random"}}
    wanted |= {"prices": {"openai:a:7b": [1, 2.5]}, "requests_per_minute": 60, "hosts": "each"}
    wanted |= {"tokens_per_minute": 900, "tick_deadline_s": 120, "retry_deadline_s": 5}
    wanted |= {"budget_usd": 2, "read_only_tools": False, "allow_destructive": True}
    settings = read_manifest(Path("out")).settings
    assert {name: settings[name] for name in wanted} == wanted


def test_the_example_env_file_changes_nothing_until_a_line_is_turned_on():
    example = (ROOT / ".env.example").read_text()
    Path("on.env").write_text(example.replace("# HUBBUB_", "HUBBUB_"))

    assert configure({"env_file": ROOT / ".env.example"}).settings == Settings(engine="inline")
    assert configure({"env_file": "on.env"}).settings.budget_usd == 5
    names = set(re.findall(r"HUBBUB_(\w+)=", example)) - {"MODEL_DEEP"}
    assert {name.lower() for name in names} <= Settings.model_fields.keys()


def test_typed_parameters_go_before_a_files():
    Path("p.yaml").write_text("length: 1\r\nbob: raise\r\n", encoding="utf-16")

    code, document = here_json("run", "world.py", "--params", "p.yaml", "-p", "bob=a=b")

    assert (code, document["ticks"]) == (0, 1)
    assert read_manifest(Path(document["path"])).params["bob"] == "a=b"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hubbub", "--help"]

    done = subprocess.run(command, capture_output=True, text=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and "resume" in done.stdout
    assert not loaded & {"ray", "numpy", "rich", "structlog", "hubbub.runtime", "asyncio"}


def test_a_commands_help_groups_its_flags():
    shown = here("fork", "--help").stdout

    assert shown.startswith("Usage: hubbub fork DIR [OPTIONS]")
    assert re.search(r"Cost and limits:\n  --budget-usd USD +Pause", shown)


def test_it_knows_its_version():
    assert re.fullmatch(r"hubbub \d+\.\d+\.\d+\n", hubbub("--version").stdout)


def test_safe_text_cannot_steer_a_terminal():
    assert safe("a\x1b[2J\x9b\r\x07\u202e\ud800é\tb\r\nc") == (
        "a\\x1b[2J\\x9b\\r\\x07\\u202e\\ud800é\tb\nc"
    )
    assert safe("one\ntwo\u2028three", line=True, limit=10) == "one two t…"
