"""The data files that a sweep's episodes depend on, so that an edit to one can be noticed.

A file's place is kept as the scenario gave it: a relative one follows the working folder.
"""

import ast
import hashlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from hubbub.journal.manifest import Code
from hubbub.runtime.loading.code import is_library, sources

MAX_FILES = 1000

# Each place that the episode has opened, and whether it has only read there.
_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)


def named_in_code(code: Code) -> dict[str, str]:
    """The hashes of the files that it names, which it may have read as it was imported."""
    places: list[str] = []
    if code.root is not None:
        for name, source in sources(code).items():
            places += _places(_constants(source), Path(code.root, name).parent)
    # A script also names the tables that its sweep writes.
    return hashes_of(it for it in places if not os.path.isfile(Path(it).parent / "journal.db"))


def named_in_params(params: dict[str, Any]) -> dict[str, str]:
    """A library in C may read these, and then `watching` sees nothing."""
    return hashes_of(_texts(params))


@contextmanager
def watching(named: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Gives `named`, and at the end adds what the block has read, less what it has written."""
    _listen()
    found, opened = dict(named), dict[str, bool]()
    token = _opened.set(opened)
    try:
        yield found
    finally:
        _opened.reset(token)
    written = {os.path.abspath(place) for place, only_read in opened.items() if not only_read}
    found |= hashes_of(place for place in opened.keys() - named.keys() if opened[place])
    for place in [place for place in found if os.path.abspath(place) in written]:
        del found[place]


def hashes_of(places: Iterable[str]) -> dict[str, str]:
    """Of those that are data files on this machine."""
    found = {}
    for place in islice(filter(_is_data, sorted(set(places))), MAX_FILES):
        with suppress(OSError):
            it = os.stat(place)
            found[place] = _hash(os.path.abspath(place), it.st_size, it.st_mtime_ns, it.st_ctime_ns)
    return found


@lru_cache(maxsize=4 * MAX_FILES)
def _hash(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_data(place: str) -> bool:
    if not (place.isprintable() and os.path.isfile(place)) or place.endswith((".py", ".pyc")):
        return False
    path = os.path.realpath(place)
    return not (is_library("", path) or path.startswith(("/proc/", "/sys/", "/etc/")))


@cache
def _listen() -> None:
    """An audit hook cannot be taken away, so only a process that runs a sweep gets one."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            place, _, flags = arguments
            if not isinstance(place, int):
                place = os.fsdecode(place)
                opened[place] = opened.get(place, True) and not flags & (os.O_WRONLY | os.O_RDWR)

    sys.addaudithook(hear)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.isprintable():
        yield os.path.expanduser(value)
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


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
