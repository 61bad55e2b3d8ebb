"""Runs a user's file a statement at a time, so that loading it does none of a script's work."""

import __future__

import ast
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import hubbub.auditing as auditing
import hubbub.log as log
from hubbub.errors import BadInput
from hubbub.runtime.loading.statements import Script, Statement

NOTEBOOK = "notebook_cells.py"

_REMOVALS = ("os.remove", "os.rmdir", "os.rename", "os.truncate", "shutil.rmtree", "shutil.move")
_OUTSIDE = (
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.chdir"),
    *("socket.connect", "socket.sendto", "sqlite3.connect", "builtins.input"),
)


class _Loading(threading.local):
    depth = 0
    is_sealed = False
    """Whether the statement that is running may touch nothing outside the process."""
    scratch: tuple[str, ...] = ()
    """The temporary folders that loading has made, which it is free to fill."""


_loading = _Loading()


class _RunsOnImport(BaseException):
    """The file being loaded has come to the line where it starts a run of its own."""


class _Blocked(BaseException):
    """A statement was about to do something that loading must not."""


def not_while_loading() -> None:
    """A script without a `__main__` guard must not pay for a new run each time it is loaded."""
    if _loading.depth:
        raise _RunsOnImport


def script_of(tree: ast.Module, folder: Path) -> Script:
    def is_neighbour(origin: str) -> bool:
        name = origin.partition(".")[0]
        beside = (folder / f"{name}.py").is_file() or (folder / name).is_dir()
        return name != "hubbub" and beside

    return Script(tree, is_neighbour)


def execute(source: str | bytes, module: ModuleType, *, target: str, as_script: bool) -> bool:
    """Returns whether it was taken for a script, of which only what `target` needs is run.

    A file that starts a run without a `__main__` guard is always one. Any other is run whole, as
    an import would, but may not harm a run folder.
    """
    path = Path(str(module.__file__))
    tree = ast.parse(source, str(path))
    compile(tree, str(path), "exec", dont_inherit=True)  # For the errors that parsing lets pass.
    script, flags = script_of(tree, path.parent), _future_flags(tree)
    as_script = as_script or script.runs_unguarded
    chosen = script.needed(target) if as_script else dict.fromkeys(script.statements, True)
    module.__doc__ = ast.get_docstring(tree, clean=False)
    waiting = list(chosen)
    for place, it in enumerate(waiting):
        if isinstance(it.node, ast.Expr) and isinstance(it.node.value, ast.Constant):
            continue  # On its own it would be taken for the module's docstring.
        code = compile(ast.Module([it.node], []), str(path), "exec", flags, True)
        try:
            with _guarded(sealed=not chosen[it]):
                exec(code, vars(module))
        except _RunsOnImport:
            if not as_script:
                break
        except _Blocked as blocked:
            _pass_over(it, module, str(blocked), is_needed=chosen[it])
        except Exception:
            # A notebook's history has the cells that failed, and were then mended.
            is_mended = it.binds <= set[str]().union(*(s.binds for s in waiting[place + 1 :]))
            if not (path.name == NOTEBOOK and is_mended):
                raise
    return as_script


def _pass_over(it: Statement, module: ModuleType, what: str, *, is_needed: bool) -> None:
    where = f"Line {it.node.lineno} of {module.__file__}"
    if is_needed and (it.is_import or not it.binds <= vars(module).keys()):
        raise BadInput(
            f"{where} would {what}, and loading a scenario never does that.",
            'Move that work under `if __name__ == "__main__":`.',
            "scenario_error",
        )
    log.info(f"{where} would {what}, and was passed over.")


@contextmanager
def _guarded(*, sealed: bool) -> Iterator[None]:
    auditing.listen(("open", "tempfile.mkdtemp", *_REMOVALS, *_OUTSIDE), _check)
    before, _loading.is_sealed = _loading.is_sealed, sealed
    _loading.depth += 1
    try:
        yield
    finally:
        _loading.depth -= 1
        _loading.is_sealed = before


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if not _loading.depth:
        return
    if event == "tempfile.mkdtemp":
        _loading.scratch += (os.path.join(os.path.abspath(os.fsdecode(arguments[0])), ""),)
        return
    if event in _OUTSIDE:
        if _loading.is_sealed:
            raise _Blocked(f"reach outside the process ({event})")
        return
    path, writes = auditing.opened(arguments) if event == "open" else (arguments[0], True)
    if not (writes and path) or isinstance(path, int):
        return
    whole = os.path.abspath(os.fsdecode(path))
    if (_loading.is_sealed and not whole.startswith(_loading.scratch)) or _is_of_a_run(Path(whole)):
        raise _Blocked(f"change {os.fsdecode(path)}")


def _is_of_a_run(path: Path) -> bool:
    """Whether a path is one of a run's own files, or a folder with a run in it."""
    if path.is_dir():
        return any(path.rglob("journal.db"))
    is_own = path.name in ("journal.db", "manifest.json", "events.jsonl")
    return is_own and (path.parent / "journal.db").exists()


def _future_flags(tree: ast.Module) -> int:
    futures = [
        it for it in tree.body if isinstance(it, ast.ImportFrom) and it.module == "__future__"
    ]
    return sum({getattr(__future__, a.name).compiler_flag for it in futures for a in it.names})
