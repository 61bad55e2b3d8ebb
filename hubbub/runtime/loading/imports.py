"""The modules beside a user's file: which they are, and making them importable."""

import ast
import os
import sys
import warnings
from functools import lru_cache
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from typing import Any

_roots: set[str] = set()
_kept_roots: set[str] = set()


def reachable(root: Path, path: Path, source: bytes = b"") -> set[Path]:
    """A file, and those under `root` that its import statements lead to, even inside a step.

    With `source`, the file itself need not exist.
    """
    found: set[Path] = set()
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) in found or not (source or file.is_file()):
            continue
        found.add(file)
        package = file.parent.relative_to(root).parts
        imports, source = _imports(source or file.read_bytes()), b""
        for level, name in imports:
            parts = [*package[: len(package) - level + 1 if level else 0], *name]
            if parts[0] == "hubbub" or parts[0] in sys.stdlib_module_names:
                continue
            for depth in range(1, len(parts) + 1):
                place = root.joinpath(*parts[:depth])
                waiting += [place / "__init__.py", place.with_name(f"{place.name}.py")]
    return found


def add_root(root: Path) -> None:
    """After the libraries, so that a user's queue.py cannot hide Python's; before older roots."""
    if any(p.name == "source" and (p.parent / "journal.db").exists() for p in (root, root.parent)):
        _kept_roots.add(os.path.join(root, ""))
        sys.path_importer_cache.pop(str(root), None)
        if _kept_finder not in sys.path_hooks:
            sys.path_hooks.insert(0, _kept_finder)
    if str(root) in sys.path and str(root) not in _roots:
        return
    older = [entry for entry in sys.path if entry in _roots and entry != str(root)]
    _roots.add(str(root))
    sys.path[:] = [*(entry for entry in sys.path if entry not in _roots), str(root), *older]


class _Uncached(SourceFileLoader):
    def set_data(self, *_: Any, **__: Any) -> None:
        """A replay leaves no bytecode in the run folder."""


def _kept_finder(path: str) -> FileFinder:
    if not os.path.join(path, "").startswith(tuple(_kept_roots)):
        raise ImportError(path)
    return FileFinder(path, (_Uncached, [".py"]))


@lru_cache(maxsize=256)
def _imports(source: bytes) -> list[tuple[int, list[str]]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            found += [(node.level, [*module, alias.name]) for alias in node.names]
    return found
