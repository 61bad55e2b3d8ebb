"""The code behind a notebook's function, as a file that another process can load."""

import ast
import linecache
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hubbub.runtime.loading.executing import script_of

# The names under which IPython, its kernel and Python's own prompt keep their cells' text.
_CELL = re.compile(r"<(i?python-input|stdin)-|[/\\](ipykernel|xpython)_\d+[/\\]")

_HEADING = '"""What a scenario needs of the notebook cells that had been run, in their order."""\n'


def cells_behind(function: Callable[..., Any]) -> tuple[bytes, frozenset[tuple[str, int]]]:
    """The file's text, empty if there are no cells, and the cell and line of all that it has."""
    if function.__module__ != "__main__" or "<" in function.__qualname__:
        return b"", frozenset()
    entries = [(name, entry) for name, entry in list(linecache.cache.items()) if len(entry) == 4]
    cells = {"".join(entry[2]).strip(): name for name, entry in entries if _CELL.search(name)}
    # A cell that is run twice is in the history twice, and may be among those texts only once.
    history = getattr(function, "__globals__", {}).get("_ih", ())
    ran = [text.strip() for text in history if text.strip() in cells]
    order = ran if set(ran) == cells.keys() else list(cells)
    return _slice(tuple((cells[text], text) for text in order), function.__qualname__)


@lru_cache(maxsize=8)
def _slice(
    cells: tuple[tuple[str, str], ...], target: str
) -> tuple[bytes, frozenset[tuple[str, int]]]:
    origins: dict[ast.stmt, str] = {}
    for name, text in cells:
        with suppress(SyntaxError, ValueError):
            tree = ast.parse("".join(linecache.getlines(name)) or text)
            compile(tree, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
            origins.update(dict.fromkeys(tree.body, name))
    script = script_of(ast.Module(list(origins), []), Path())
    needed = script.needed(target, to_the_end=True)
    if not any(target.partition(".")[0] in it.binds for it in needed):
        return b"", frozenset()
    texts = [ast.unparse(it.node) for it in needed]
    texts.sort(key=lambda text: not text.startswith("from __future__"))
    lines = frozenset((origins[it.node], line) for it in needed for line in it.lines)
    return "\n\n".join([_HEADING, *texts, ""]).encode(), lines
