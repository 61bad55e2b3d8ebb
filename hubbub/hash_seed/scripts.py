"""Reads a script's source, to see whether starting it again is harmless and of any use."""

import ast
import sys
import warnings
from pathlib import Path

from hubbub.hash_seed.bytecode import makes_set


def is_worth_restarting(places: list[tuple[str, int]]) -> bool:
    """`places` are the file and line of each import that is under way, the script's first."""
    folder, importing = Path(places[0][0]).resolve().parent, {file for file, _ in places}
    try:
        with warnings.catch_warnings(action="ignore"):
            return (
                not any(_is_users(it, folder) and it not in importing for it in _loaded_files())
                and all(_only_imports_until(_parsed(Path(file)), line) for file, line in places)
                and _uses_sets(Path(places[0][0]), folder, set())
            )
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False


def _loaded_files() -> list[str]:
    files = (getattr(it, "__dict__", {}).get("__file__") for it in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


def _is_users(file: str, folder: Path) -> bool:
    """Such a module may have done anything as it was imported."""
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]))
    return file.startswith(str(folder)) and not file.startswith(libraries)


def _parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())


def _only_imports_until(tree: ast.Module, line: int) -> bool:
    body = tree.body[1:] if ast.get_docstring(tree) is not None else tree.body
    return all(isinstance(it, ast.Import | ast.ImportFrom) for it in body if it.lineno <= line)


def _uses_sets(path: Path, folder: Path, seen: set[Path]) -> bool:
    """Also in the files beside it that it imports or names."""
    if path in seen or not path.is_file():
        return False
    seen.add(path)
    tree, others = _parsed(path), list[str]()
    if makes_set(compile(tree, path, "exec", dont_inherit=True)):
        return True
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None) or ""
            for name in (package, *(f"{package}.{it.name}" for it in node.names)):
                place = name.strip(".").replace(".", "/")
                others += [f"{place}.py", f"{place}/__init__.py"] if place else []
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            name = node.value.partition(":")[0]
            others += [name] if name.endswith(".py") and len(name) < 200 else []
    return any(_uses_sets(at / it, folder, seen) for it in others for at in {folder, path.parent})
