"""Hashes of data files, and the files that a scenario names, read or not.

A file's place is kept as the scenario gave it: a relative one follows the working folder.
"""

import ast
import hashlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import hubbub.auditing as auditing
from hubbub.journal.manifest import Code
from hubbub.runtime.loading.code import sources

MAX_FILES = 1000

_READS = re.compile(r"\b(open|read\w*|load\w*)\(")


def named_in_code(code: Code) -> dict[str, str]:
    """The hashes of the files that it names, which it may have read as it was imported."""
    places: list[str] = []
    if code.root is not None:
        for name, source in sources(code).items():
            places += _places(_constants(source), Path(code.root, name).parent)
    # A script also names the tables that its sweep writes.
    return hashes_of(it for it in places if not os.path.isfile(Path(it).parent / "journal.db"))


def named_before_import(files: Iterable[str]) -> list[str]:
    """The data files that modules named before Hubbub was imported, and could see them read."""
    modules = (sys.modules.get(name) for name in auditing.imported_before)
    early = {str(getattr(module, "__dict__", {}).get("__file__")) for module in modules}
    places: list[str] = []
    for file in early.intersection(files):
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.parse(Path(file).read_bytes()).body:
                text = ast.unparse(node)
                if isinstance(node, ast.Import | ast.ImportFrom) and "hubbub" in text:
                    break
                if isinstance(node, ast.Assign | ast.AnnAssign | ast.With) and _READS.search(text):
                    places += _places(_constants(text.encode()), Path(file).parent)
    unique = {os.path.abspath(place): place for place in places if auditing.is_data(place)}
    return list(unique.values())


def named_in_params(params: dict[str, Any]) -> dict[str, str]:
    """A library in C may read these, and Python then sees nothing."""
    return hashes_of(_texts(params))


def hash_of(path: str) -> tuple[str, int] | None:
    """A file's SHA-256 and size, if it can be read."""
    with suppress(OSError):
        if version := auditing.version_of(path):
            return _hash(os.path.abspath(path), *version), version[0]
    return None


def hashes_of(places: Iterable[str]) -> dict[str, str]:
    """Of those that are data files on this machine."""
    data = islice(filter(auditing.is_data, sorted(set(places))), MAX_FILES)
    return {place: found[0] for place in data if (found := hash_of(place))}


@lru_cache(maxsize=4 * MAX_FILES)
def _hash(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.isprintable():
        yield os.path.expanduser(value)
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


@lru_cache(maxsize=1024)
def _constants(source: bytes) -> list[str]:
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        nodes = ast.walk(ast.parse(source))
        return list({*_texts([node.value for node in nodes if isinstance(node, ast.Constant)])})
    return []


def _places(texts: list[str], beside: Path) -> list[str]:
    """As in `"people.csv"`, `HERE / "people.csv"` and `HERE / "data" / "people.csv"`."""
    folders = [os.path.join(start, text) for start in ("", beside) for text in ("", *texts)]
    folders = ["", *filter(os.path.isdir, folders)]
    return [os.path.join(folder, text) for folder in folders for text in texts if "." in text]
