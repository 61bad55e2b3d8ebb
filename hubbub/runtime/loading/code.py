"""Finding a user's function, noting where it came from, and finding it again."""

import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet

from hubbub.auditing import early_reads, version_of
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code, write_whole
from hubbub.masking import mask
from hubbub.runtime.loading.executing import NOTEBOOK, execute
from hubbub.runtime.loading.executing import not_while_loading as not_while_loading
from hubbub.runtime.loading.imports import add_root, reachable
from hubbub.runtime.loading.notebooks import cells_behind
from hubbub.runtime.loading.script_values import (
    ARGUMENTS,
    put_values,
    values_set_by,
    with_arguments,
)

Function = Callable[..., Any]

MAX_SOURCE_BYTES = 20 << 20

_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})
# Functions that no import can find again, such as a notebook's, while this process lives.
_seen: dict[tuple[str, str, str], Function] = {}
# The modules that were loaded by path, each with the hashes of its own and its neighbours' files.
_loaded: dict[Path, tuple[ModuleType, dict[str, str]]] = {}
# The modules that were taken for scripts, and so were loaded in part.
_scripts: WeakSet[ModuleType] = WeakSet()


def is_findable(code: Code) -> bool:
    """Whether another process can find the function again."""
    return code.file is not None and "<" not in code.function


def locate(function: Function) -> Code:
    """Note a function's file, and the modules beside it that it has imported or may import."""
    module, name = function.__module__, getattr(function, "__qualname__", "")
    if not name:
        raise BadInput(f"{function!r:.80} is not a function.", "Pass one that is made with def.")
    file = getattr(sys.modules.get(module), "__file__", None)
    code = Code(module=module, function=name)
    if file is not None and os.path.isfile(file):
        path = Path(file).absolute()
        if is_library(module, file):
            code = Code(
                module=module, function=name, file=path.name, files=_hashes(path.parent, [path])
            )
        else:
            depth = module.count(".") + (path.name == "__init__.py")
            root = path.parents[min(depth, len(path.parents) - 1)]
            files = _hashes(root, _family(root, path))
            within = path.relative_to(root).as_posix()
            code = Code(module=module, function=name, root=str(root), file=within, files=files)
            if module == "__main__" or sys.modules[module] in _scripts:
                values = values_set_by(sys.modules[module], name)
                code = code.model_copy(update={"is_script": True, "values": values})
    _seen[_identity(code)] = function
    return code


def file_of(function: Function) -> str | None:
    file = getattr(sys.modules.get(function.__module__), "__file__", None)
    return os.path.abspath(file) if file is not None and os.path.isfile(file) else None


def file_to_load(code: Code, folder: Path) -> Path | None:
    """The user's file if it is still there, and otherwise the folder's copy."""
    if code.root is not None and code.file is not None and Path(code.root, code.file).is_file():
        return Path(code.root, code.file)
    if code.file is None and code.copied_to is None:
        return None
    return folder / (code.copied_to or "source") / (code.file or NOTEBOOK)


def sources(code: Code) -> dict[str, bytes]:
    """The files of code that has just been located."""
    if code.file is None:
        function = _seen.get(_identity(code))
        return {} if function is None else _notebook_files(function)
    root = Path(code.root or Path(str(sys.modules[code.module].__file__)).parent)
    return {name: (root / name).read_bytes() for name in code.files}


def source_hash(code: Code) -> str:
    return hashlib.sha256(repr(sorted(code.files.items())).encode()).hexdigest()


def keep_copy(code: Code, folder: Path) -> Code:
    """Copy the sources into a run folder: into `source/`, unless other versions are there."""
    # A script may have set its key in the environment itself, and folders get passed around.
    files = {name: mask(data) for name, data in sources(code).items()}
    if not files:
        return code
    place = "source"
    kept = {name: folder / place / name for name in files}
    if any(path.exists() and path.read_bytes() != files[name] for name, path in kept.items()):
        version = source_hash(code) if code.files else hashlib.sha256(files[NOTEBOOK]).hexdigest()
        place = f"source/{version[:12]}"
    for name, data in files.items():
        path = folder / place / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, data)
    return code.model_copy(update={"copied_to": place})


def find_again(code: Code, folder: Path, *, joining: bool = False) -> Function:
    """The user's file as it is now; if it is gone, the folder's copy.

    An intervention is `joining` a scenario, and uses the modules that are loaded for that.
    """
    if code.file is None or not is_findable(code):
        # A notebook's cell may have been mended and run again.
        now = getattr(sys.modules.get(code.module), code.function, None)
        if (seen := _seen.get(_identity(code))) is not None:
            return now if callable(now) else seen
        if (cells := file_to_load(code, folder)) and cells.name == NOTEBOOK and cells.is_file():
            return attribute(load_file(cells, joining=joining), code.function)
        raise BadInput(
            f"The function {code.function} was not defined at the top of a file.",
            "From Python, pass it again: scenario=... or intervention=...",
            "code_missing",
        )
    copy = folder / (code.copied_to or "source") / code.file
    if code.root is None:
        module = import_module(code.module)
        changed = (
            _hashes(Path(str(module.__file__)).parent, [Path(str(module.__file__))]) != code.files
        )
        # A bundled scenario may differ between releases, and the run was of the one it kept.
        if changed and code.module.startswith("hubbub.scenarios.") and copy.is_file():
            module = load_file(copy)
    elif (found := file_to_load(code, folder)) and found.is_file():
        is_script = code.is_script or code.module == "__main__"
        module = load_file(
            found,
            code.module,
            code.function,
            joining=joining,
            as_script=is_script,
            values=code.values,
        )
        if module in _scripts and not joining:
            put_values(module, code.values)
    else:
        path = Path(code.root, code.file)
        raise BadInput(f"Neither {path} nor {copy} exists.", "Restore one.", "code_missing")
    return attribute(module, code.function)


def attribute(module: ModuleType, name: str) -> Function:
    try:
        found: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        found = None
    if not callable(found):
        where = module.__file__ or module.__name__
        raise BadInput(f"{where} has no function {name!r}.", "Check the name.", "unknown_function")
    return found  # type: ignore[no-any-return]


def import_module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise user_error(f"Importing {name}", error) from None


def load_file(
    path: Path,
    name: str = "",
    target: str = "",
    *,
    joining: bool = False,
    as_script: bool = False,
    values: dict[str, Any] | None = None,
) -> ModuleType:
    """Import a file, again only if it, a neighbour or the data that they read has changed.

    `target` is the function that is wanted of it, and `values` are those of a script's run.
    """
    path, values = path.absolute(), values or {}
    if not path.is_file():
        raise BadInput(f"There is no file {path}.", "Check the path.", "unknown_scenario")
    in_package = "." in name
    root = path.parents[min(name.count(".") + (path.name == "__init__.py"), len(path.parents) - 1)]
    if path in _loaded:
        module, hashes = _loaded[path]
        current = _hashes(root, [root / file for file in hashes])
        is_fresh = current == hashes and not _forget_stale_reads(root, hashes)
        is_fresh &= joining or vars(module).get(ARGUMENTS) == values.get(ARGUMENTS)
        has_target = module not in _scripts or target.partition(".")[0] in ("", *vars(module))
        if is_fresh and has_target and sys.modules.get(module.__name__) is module:
            return module
    else:
        spellings = str(path), os.path.relpath(path)
        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get("__file__") in spellings:
                return module
    _unload(path, {} if joining else _hashes(root, [*reachable(root, path)]))
    if not in_package:
        name = _free_name(path)
    add_root(root)
    with with_arguments(values):
        module = load_as(name, path, target, as_script=as_script)
    _loaded[path] = module, _hashes(root, _family(root, path))
    return module


def load_as(name: str, path: Path, target: str = "", *, as_script: bool = False) -> ModuleType:
    importlib.invalidate_caches()
    module = ModuleType(name)
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    sys.modules[name] = module
    # Without cached bytecode, an edit within the same second is seen, and run folders stay clean.
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if execute(_source(path), module, target=target, as_script=as_script):
            _scripts.add(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise user_error(f"Loading {path.name}", error) from None
    finally:
        sys.dont_write_bytecode = caching
    return module


def user_error(doing: str, error: BaseException) -> BadInput:
    """An exception in a user's file, with the line and without our own frames."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).resolve().parents[3])
    inner = tuple(f"{ours}{os.sep}{folder}{os.sep}" for folder in ("hubbub", "actors", "bus"))
    theirs = [f for f in frames if not f.filename.startswith(("<", *inner, *_LIBRARIES))]
    where = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        where, what = f" at {error.filename}, line {error.lineno}", f"SyntaxError: {error.msg}"
    if isinstance(error, BadInput):
        return BadInput(f"{doing} failed{where}: {error.message}", error.fix, error.code)
    missing = isinstance(error, FileNotFoundError)
    fix = "Put the file there, or mend the path." if missing else "Mend that line."
    return BadInput(f"{doing} failed{where}: {what}", fix, "scenario_error")


def _notebook_files(function: Function) -> dict[str, bytes]:
    """A notebook's cells as one file, and the modules in the working folder that it imports."""
    if not (cells := cells_behind(function)[0]):
        return {}
    here = Path.cwd()
    imported = reachable(here, here / NOTEBOOK, cells) - {here / NOTEBOOK}
    return {NOTEBOOK: cells} | {it.relative_to(here).as_posix(): it.read_bytes() for it in imported}


def _forget_stale_reads(root: Path, names: Iterable[str]) -> bool:
    """Whether a file that these modules read as they were imported has changed since."""
    own = {str(root / name) for name in names}
    reads = [read for read in early_reads if read.source in own]
    if is_stale := any(early_reads[read] != version_of(read.path) for read in reads):
        for read in reads:
            del early_reads[read]
    return is_stale


def _source(path: Path) -> str | bytes:
    data = path.read_bytes()
    try:
        if b"\0" not in data:
            return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError):
        pass
    from hubbub.files import decoded

    return decoded(data).text


def _unload(path: Path, needed: dict[str, str]) -> None:
    """Forget a changed file's neighbours, and another folder's that would hide those `needed`."""
    for other, (module, hashes) in list(_loaded.items()):
        elsewhere = other.parent != path.parent
        in_the_way = any(
            hashes[name] != needed[name] or name == path.name or not other.exists()
            for name in hashes.keys() & needed.keys()
        )
        if other == path or (elsewhere and in_the_way):
            old_root = other.parents[module.__name__.count(".")]
            for name, file in _imported_from(old_root).items():
                if name != "__main__" and file.relative_to(old_root).as_posix() in hashes:
                    del sys.modules[name]
            if elsewhere and str(old_root) in sys.path:
                sys.path.remove(str(old_root))
            del _loaded[other]


def _free_name(path: Path) -> str:
    """The file's own name, so that its neighbours can import it, unless that is taken."""
    name = path.stem
    if name.isidentifier() and name not in sys.modules:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None or Path(spec.origin).absolute() == path:
            return name
    return f"scenario_{hashlib.sha256(bytes(path)).hexdigest()[:10]}"


def is_library(module: str, file: str) -> bool:
    installed = file.startswith(_LIBRARIES) or f"{os.sep}site-packages{os.sep}" in file
    return installed or module.partition(".")[0] == "hubbub"


def _family(root: Path, path: Path) -> list[Path]:
    return [*reachable(root, path), *_imported_from(root).values()]


def _imported_from(root: Path) -> dict[str, Path]:
    found, start = {}, os.path.join(root, "")
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith(start) and file.endswith(".py"):
            # Only what this folder's place on the path made importable.
            top = file[len(start) :].split(os.sep)[0].removesuffix(".py")
            if name.partition(".")[0] == top and not is_library(name, file):
                found[name] = Path(file)
    return found


def _hashes(root: Path, paths: list[Path]) -> dict[str, str]:
    return {
        path.relative_to(root).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(set(paths))
        if path.is_file()
    }


def _identity(code: Code) -> tuple[str, str, str]:
    return code.module, code.function, code.root or ""
