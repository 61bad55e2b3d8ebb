"""The list of error codes is complete, and has none that is no longer used."""

import ast
import re
from pathlib import Path

from hubbub import errors

ROOT = Path(__file__).parents[1]
CLASSES = {name for name, it in vars(errors).items() if isinstance(it, type)}
NODES = [
    node
    for folder in ("hubbub", "actors", "bus", "scenarios")
    for file in (ROOT / folder).rglob("*.py")
    for node in ast.walk(ast.parse(file.read_text()))
]
PAGE = (ROOT / "docs" / "errors.md").read_text()


def codes_of(call):
    yield from (keyword.value for keyword in call.keywords if keyword.arg == "code")
    if getattr(call.func, "id", None) in {*CLASSES, "hook_failed"}:
        yield from call.args[2:3]


def test_every_code_that_is_raised_is_listed():
    given = [it for node in NODES if isinstance(node, ast.Call) for it in codes_of(node)]
    raised = {it.value for it in given if isinstance(it, ast.Constant)}
    raised |= {getattr(errors, name).code for name in CLASSES}

    assert {"budget", "not_repeatable", "arbiter_error"} <= raised
    assert sorted(code for code in raised if f"`{code}`" not in PAGE) == []


def test_every_code_that_is_listed_is_in_the_source():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE, re.MULTILINE))
    strings = {node.value for node in NODES if isinstance(node, ast.Constant)}

    assert sorted(set(re.findall(r"`(\w+)`", first_cells)) - strings) == []
