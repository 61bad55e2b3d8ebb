"""What a script was given or had set for one run, which loading its file would not bring back."""

import ast
import json
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from hubbub.actors.variables.contents import is_users
from hubbub.masking import holder_of, mask_text
from hubbub.runtime.loading.executing import script_of

MAX_VALUE_BYTES = 100_000
ARGUMENTS = "sys.argv"

_READS_ARGUMENTS = re.compile(r"\bargv\b|\bparse_(known_)?args\b")
_FOR_SECRET = re.compile(r"(api|access|private).?key|^-*key$|token$|secret|passw", re.IGNORECASE)


class _Wanted(NamedTuple):
    names: list[str]
    """Globals, and their attributes as `Config.tax`."""
    arguments: bool


def values_set_by(module: ModuleType, target: str) -> dict[str, Any]:
    """Plain data by name, and the script's arguments if its scenario may depend on them."""
    path, found = Path(str(module.__file__)), dict[str, Any]()
    wanted = _wanted(path, path.read_bytes(), target)
    for name in wanted.names:
        first, _, attribute = name.partition(".")
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            value = (
                _own_attribute(vars(module)[first], attribute) if attribute else vars(module)[first]
            )
            text = json.dumps(value, allow_nan=False)
            is_exact = len(text) <= MAX_VALUE_BYTES and repr(json.loads(text)) == repr(value)
            is_secret = holder_of(text) or (type(value) is str and _FOR_SECRET.search(attribute))
            if is_exact and not is_secret:
                found[name] = json.loads(text)
    given = sys.argv[1:] if module.__name__ == "__main__" else vars(module).get(ARGUMENTS)
    if wanted.arguments and given is not None:
        found[ARGUMENTS] = _without_secrets(given)
    return found


def put_values(module: ModuleType, values: Mapping[str, Any]) -> None:
    """An object that only the script's other work makes, such as `args`, gets a stand-in."""
    for name, value in deepcopy(values).items():
        first, _, attribute = name.partition(".")
        if name == ARGUMENTS or not attribute:
            vars(module)[name] = value
            continue
        if vars(module).get(first) is None:
            vars(module)[first] = SimpleNamespace()
        with suppress(AttributeError, ValueError):  # It is frozen, and so still as it was made.
            setattr(vars(module)[first], attribute, value)


@contextmanager
def with_arguments(values: Mapping[str, Any]) -> Iterator[None]:
    """While a script is loaded, it sees the arguments of its run and not those of this command."""
    before = sys.argv
    sys.argv = [*before[:1], *values.get(ARGUMENTS, before[1:])]
    try:
        yield
    finally:
        sys.argv = before


def _own_attribute(holder: Any, name: str) -> object:
    """Raises `KeyError` for a library's, which would mean something else on another machine."""
    cls = holder if isinstance(holder, type) else type(holder)
    home = holder.__name__ if cls is ModuleType else cls.__module__
    return (vars(holder) if is_users(home) or cls in (Namespace, SimpleNamespace) else {})[name]


@lru_cache(maxsize=16)
def _wanted(path: Path, source: bytes, target: str) -> _Wanted:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        script = script_of(tree := ast.parse(source), path.parent)
        names = script.set_for_a_run(target)
        attributes = {
            ast.unparse(it)
            for it in ast.walk(tree)
            if isinstance(it, ast.Attribute) and getattr(it.value, "id", None) in names
        }
        texts = (ast.unparse(it.node) for it in script.needed(target))
        reads_arguments = any(map(_READS_ARGUMENTS.search, texts))
        return _Wanted(sorted((names | attributes) - {ARGUMENTS}), reads_arguments)
    return _Wanted([], False)


def _without_secrets(words: list[str]) -> list[str]:
    """As in `--api-key=VALUE` and `--api-key VALUE`."""
    kept: list[str] = []
    for before, word in pairwise(["", *words]):
        is_option = word.startswith("-")
        option, equals, _ = word.partition("=") if is_option else (before, "", "")
        if option.startswith("-") and "=" not in option and _FOR_SECRET.search(option):
            word = f"{option}=[key]" if equals else word if is_option else "[key]"
        kept.append(mask_text(word))
    return kept
