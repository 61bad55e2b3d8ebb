"""Has Python's file functions find a run folder's copies where the scenario looks for its data.

They are replaced only while there is a copy to stand in, which is to say on another machine.
"""

import builtins
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

_copies: dict[str, str] = {}
"""By the absolute path that each stands for."""
_folders: dict[str, str] = {}
"""For each folder above those paths, one of links that lists as it should."""
_open, _stat, _listdir, _scandir = io.open, os.stat, os.listdir, os.scandir


def standing_in() -> dict[str, str]:
    """The copies in use, for another process of the same command."""
    return dict(_copies)


@contextmanager
def redirected(copies: Mapping[str, str]) -> Iterator[None]:
    with ExitStack() as undo:
        if copies := {path: copy for path, copy in copies.items() if path not in _copies}:
            if not _copies:
                _replace_functions(undo)
            links = undo.enter_context(tempfile.TemporaryDirectory(prefix="hubbub-data-"))
            folders = {str(it): f"{links}{it}" for path in copies for it in Path(path).parents}
            for path, copy in copies.items():
                Path(links + path).parent.mkdir(parents=True, exist_ok=True)
                os.symlink(copy, links + path)
            for table, added in ((_copies, copies), (_folders, folders)):
                for path in added.keys() - table.keys():
                    table[path] = added[path]
                    undo.callback(table.pop, path)
        yield


def _replace_functions(undo: ExitStack) -> None:
    def put(names: dict[Any, Any], name: str | None, function: Callable[..., Any]) -> None:
        undo.callback(names.__setitem__, name, names[name])
        names[name] = function

    for module in (builtins, io):
        put(vars(module), "open", _open_or_copy)
    for name, function in (("stat", _stat_or_copy), ("listdir", _list), ("scandir", _Entries)):
        put(vars(os), name, function)
    # NumPy's loadtxt keeps the `open` that there was when it first ran, or was imported.
    if (source := sys.modules.get("numpy.lib._datasource")) is not None:
        put(source._file_openers._file_openers, None, _open_or_copy)


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else ""


def _open_or_copy(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    if (copy := _copies.get(_absolute(file))) is not None:
        if set(mode) & set("wax+"):
            return _open(file, mode, *arguments, **options)
        sys.audit("open", file, mode, os.O_RDONLY)
    return _open(copy or file, mode, *arguments, **options)


def _stat_or_copy(path: Any, **options: Any) -> os.stat_result:
    whole = "" if options.get("dir_fd") is not None else _absolute(path)
    try:
        return _stat(_copies.get(whole, path), **options)
    except FileNotFoundError:
        if whole not in _folders:
            raise
    return _stat(_folders[whole])


def _places(path: Any) -> list[Any]:
    """The real folder, if it is there, and then the links."""
    links = _folders.get(_absolute(path)) if not isinstance(path, bytes) else None
    return [path] if links is None else [path, links] if os.path.lexists(path) else [links]


def _list(path: Any = ".") -> list[Any]:
    return list(dict.fromkeys(name for place in _places(path) for name in _listdir(place)))


class _Entries:
    def __init__(self, path: Any = ".") -> None:
        found = {entry.name: entry for place in _places(path)[::-1] for entry in _scandir(place)}
        self._entries = iter(found.values())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass
