"""The driver's side of a data file: its hash in the journal, and its bytes in the folder."""

import hashlib
import os
import re
from pathlib import Path

from hubbub.errors import Pause
from hubbub.journal.events import Events
from hubbub.journal.manifest import write_whole
from hubbub.journal.sql.data_files import COPIES, DataFile
from hubbub.journal.writer import Journal, cannot_write
from hubbub.masking import holds_secret

MAX_FILE_BYTES = 64 << 20
MAX_FOLDER_BYTES = 256 << 20

_OF_KEYS = re.compile(
    r"credential|password|service.account|(^|_)(secret|token|key)s?\.[a-z]+$|\.(pem|key|p12|pfx)$",
    re.IGNORECASE,
)


class DataKeeper:
    def __init__(self, journal: Journal, events: Events) -> None:
        self._journal, self._events = journal, events
        self._hashes: dict[str, str] = {}
        """By path, what this command has seen."""
        self._tried: set[str] = set()
        self._room: int | None = None

    def note(self, episode: int, file: DataFile) -> None:
        """Raises `Pause` if another host or episode, or an earlier tick, read other bytes."""
        if self._hashes.setdefault(os.path.abspath(file.path), file.sha256) != file.sha256:
            raise Pause(
                f"{file.path} changed while the run was going, and was read again.",
                f"Put it back ({self._journal.path / COPIES} has what was read), then resume. "
                "To follow a file that changes, read it in a tool.",
                "data_changed",
            )
        if file.copy not in self._tried:
            self._tried.add(file.copy)
            if (why := self._keep_copy(file)) is not None:
                message = f"The folder keeps only the hash of {file.path}, as {why}."
                self._events.emit("log", level="info", message=message)
        self._journal.data_file_rows.note(episode, file)

    def forget(self, episode: int, path: str) -> None:
        self._hashes.pop(os.path.abspath(path), None)
        self._journal.data_file_rows.forget(episode, path)

    def _keep_copy(self, file: DataFile) -> str | None:
        """Returns why not, if it does not."""
        folder = self._journal.path
        if (copy := folder / file.copy).exists():
            return None
        if self._room is None:
            kept = (folder / COPIES).glob("*/*")
            self._room = MAX_FOLDER_BYTES - sum(path.stat().st_size for path in kept)
        if file.size > min(MAX_FILE_BYTES, self._room):
            return (
                f"copies end at {MAX_FILE_BYTES >> 20} MB a file, {MAX_FOLDER_BYTES >> 20} in all"
            )
        try:
            data = Path(file.path).read_bytes()
        except OSError:
            data = b""
        if hashlib.sha256(data).hexdigest() != file.sha256:
            return "the driver cannot read the same bytes"
        if _OF_KEYS.search(copy.name) or b"PRIVATE KEY-----" in data or holds_secret(data):
            return "it may hold a secret"
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_whole(copy, data)
        except OSError as error:
            raise cannot_write(folder, error) from None
        self._room -= file.size
        return None
