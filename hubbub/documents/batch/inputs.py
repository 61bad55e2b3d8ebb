"""The files that some paths stand for, and their contents."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hubbub.documents.batch.outputs import FILES
from hubbub.documents.extraction.document import MAX_FILE_BYTES, Document, refuse_size
from hubbub.documents.extraction.members import is_hidden
from hubbub.errors import BadInput
from hubbub.journal.writer import OWN_FILES


@dataclass(frozen=True, slots=True)
class File:
    """`name` is as it was given or found. `location` is the same however the file is named.

    `rows` are the columns that hold each row's text, if its rows are the documents.
    """

    name: str
    path: str
    location: bytes
    rows: tuple[str, ...] = ()


def location_of(path: str) -> bytes:
    folder, last = os.path.split(path)
    return os.fsencode(os.path.join(os.path.realpath(folder), last))


def list_files(
    paths: Iterable[str], base: str, out: Path | None, sample: int | None
) -> tuple[list[str], int]:
    """Each file once. Folders are walked, but for hidden entries, `out` and other run folders.

    What cannot be opened is listed too, so that it gets a row. A `sample` includes any smaller one.
    Gives the sorted names, which lead from `base`, and the number of hidden entries.
    """
    walk, given = _Walk(base, out), sorted({str(Path(path)) for path in paths})
    walk.take(given)
    if not walk.names:
        raise BadInput(
            f"There is no file in {shown(', '.join(given[:3])) or 'the list of paths'}.",
            "Name files, or folders that hold some. Hidden files and run folders, --out among "
            "them, are left out.",
            "no_documents",
        )
    if sample is not None:
        walk.names.sort(key=lambda name: hashlib.sha256(os.fsencode(name)).digest())
        del walk.names[sample:]
    walk.names.sort()
    return walk.names, walk.hidden


def shown(name: str) -> str:
    """A path as text, even if its bytes are in no encoding."""
    return os.fsencode(name).decode(errors="backslashreplace")


def content_of(path: str) -> bytes | Document:
    """A file's bytes, or else the result that says why there are none."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return Document("error", "The folder cannot be listed. Check its permissions.")
        if not stat.S_ISREG(status.st_mode):  # To open a pipe would be to wait for ever.
            return Document("unsupported", "It is a pipe, a socket or a device, and not a file.")
        if refused := refuse_size(status.st_size):
            return refused
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        if os.path.islink(path) and not os.path.exists(path):
            return Document("error", "It is a link that leads to no file.")
        return Document("error", f"The file cannot be read: {error.strerror or error}.")


def read_again(path: str, sha256: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise OSError("it changed during the batch")
    return data


class _Walk:
    def __init__(self, base: str, out: Path | None) -> None:
        self.base, self.names, self.hidden = base, list[str](), 0
        self._out = None if out is None else os.path.realpath(out)
        self._walked: set[str] = set()
        self._given: set[tuple[str, str]] = set()
        self._links: list[str] = []

    def take(self, given: list[str]) -> None:
        folders: list[str] = []
        for name in given:
            folder, last = os.path.split(path := os.path.join(self.base, name))
            if os.path.isdir(path):
                (self._links if os.path.islink(path) else folders).append(name)
            elif (place := (os.path.realpath(folder), last)) not in self._given:
                self._given.add(place)
                if place[0] != self._out or last not in (*FILES, *OWN_FILES):
                    self.names.append(name)
        folders.reverse()
        # Links last, so that a folder that can be reached in two ways goes by its own name.
        while folders or self._links:
            folders += self._enter(folders.pop() if folders else self._links.pop(0))

    def _enter(self, folder: str) -> list[str]:
        real = os.path.realpath(os.path.join(self.base, folder))
        if real in self._walked or real == self._out:
            return []
        self._walked.add(real)
        try:
            names = sorted(os.listdir(real))
        except OSError:
            self.names.append(folder)
            return []
        below: list[str] = []
        for last in () if "journal.db" in names and "manifest.json" in names else names:
            name, path = last if folder == "." else os.path.join(folder, last), f"{real}/{last}"
            if (real, last) in self._given:
                continue
            if is_hidden(last):
                self.hidden += 1
            elif os.path.isdir(path):
                (self._links if os.path.islink(path) else below).append(name)
            else:
                self.names.append(name)
        return below[::-1]
