"""Gives an episode that is played again the same data files as it had."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import hubbub.log as log
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code, damaged
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.sql.data_files import DataFile
from hubbub.runtime.loading.code import file_of, file_to_load
from hubbub.runtime.loading.data_files import hash_of
from hubbub.runtime.loading.redirecting import redirected
from hubbub.runtime.loading.scenarios import ScenarioLike

IfEdited = Literal["refuse", "use_copy", "allow"]


def data_of(
    folder: RunFolder, episode: Episode, scenario: ScenarioLike | None, ticks: object
) -> AbstractContextManager[None]:
    """For going on from an episode's first ticks. A file that shaped them must be unchanged."""
    files, before = folder.data_file_rows.of(episode.number), ticks if type(ticks) is int else 0
    code = episode.plan.code
    if code.root and code.file and Path(code.root, code.file).is_file():
        # In the project's own folder, a file that no kept tick has read may be gone on purpose.
        files = [file for file in files if file.tick < episode.ticks]
    return same_data(folder, files, code, scenario, "refuse", before=before)


def same_data(
    folder: RunFolder,
    files: Iterable[DataFile],
    code: Code,
    scenario: ScenarioLike | None,
    if_edited: IfEdited,
    *,
    before: float = float("inf"),
) -> AbstractContextManager[None]:
    """Within the block, the folder's copy stands in for each file that is missing.

    `if_edited` is for a file with other bytes that was read `before` some tick. One that was first
    read later has not shaped the record, and may have been mended.
    """
    copies, code_folder = dict[str, str](), _code_folder(folder, code, scenario)
    for file in files:
        places = _places(file, code_folder)
        hashes = {place: found[0] for place in places if (found := hash_of(place))}
        # Relative to the working folder, a path may lead to a file that has nothing to do with it.
        own = next((place for place in places[:2] if place in hashes), None)
        is_edited = own is not None and hashes[own] != file.sha256 and max(file.tick, 0) < before
        copy = (folder.path / file.copy).absolute()
        if is_edited and (if_edited == "refuse" or (if_edited == "use_copy" and not copy.exists())):
            raise _edited(str(own), copy)
        wanted = [place for place in places if place not in hashes]
        if own is not None:
            wanted = [own] if is_edited and if_edited == "use_copy" else []
        if wanted and (kept := hash_of(str(copy))):
            if kept[0] != file.sha256:
                raise damaged(folder.path, f"{file.copy} is not what its hash says")
            if is_edited:
                log.warning(f"{own} has changed since the run read it. The run's copy is used.")
            copies |= dict.fromkeys(wanted, str(copy))
    return redirected(copies)


def _code_folder(folder: RunFolder, code: Code, scenario: ScenarioLike | None) -> str | None:
    """Where the code that is about to be loaded will take itself to be."""
    if scenario is None:
        file: str | Path | None = file_to_load(code, folder.path)
    elif callable(scenario):
        file = file_of(scenario)
    else:
        file = os.path.expanduser(os.fspath(scenario).partition(".py:")[0])
    return None if file is None else os.path.dirname(os.path.abspath(file))


def _places(file: DataFile, code_folder: str | None) -> list[str]:
    """The paths by which the code may ask for a file now, the likeliest first."""
    beside = os.path.join(code_folder, file.from_code) if code_folder and file.from_code else None
    return [os.path.abspath(it or file.path) for it in (beside, file.path, file.from_cwd)]


def _edited(path: str, copy: Path) -> BadInput:
    how = f"Put it back (the run's copy is {copy})" if copy.exists() else "Put the old file back"
    return BadInput(
        f"{path} has changed since the run read it, and going on would blend the two versions.",
        f"{how}, or begin a new run with the new one.",
        "data_changed",
    )
