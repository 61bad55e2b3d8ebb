"""The documents inside a file: a ZIP's members, a mailbox's messages, and attachments."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable, too_large
from hubbub.documents.extraction.formats import mail

ZIP = b"PK\x03\x04"
COMPOUND = b"\xd0\xcf\x11\xe0"

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_PACKAGES = (".docx", ".pptx", ".xlsx", ".odt", ".ods", ".odp", ".epub")
_OUTLOOK = "__attach_version1.0".encode("utf-16-le")
_UTF8_NAME = 0x800

Member = tuple[str, bytes | Document]


@dataclass
class Unpacked:
    """Each member has its path within the file, and its bytes or why it has none.

    A message `is_document` itself. A ZIP or a mailbox is only its members.
    """

    is_document: bool = True
    members: list[Member] = field(default_factory=list)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def may_hold_others(name: str, data: bytes) -> bool:
    """A quick look, which parses nothing."""
    if data.startswith(ZIP):
        return not name.lower().endswith(_PACKAGES)
    if data.startswith(COMPOUND):
        return _OUTLOOK in data
    if b"%PDF-" in data[:1024] and b"/EmbeddedFile" in data:
        return True
    return mail.as_mail(name, data) is not None


def unpack(name: str, data: bytes, more_time: Callable[[], None]) -> Unpacked:
    """All that is inside a file, at any depth. Raises `Unreadable` past the limits."""
    return _Unpacking(more_time).of(name, data, 0)


class _Unpacking:
    def __init__(self, more_time: Callable[[], None]) -> None:
        self._more_time = more_time
        self._bytes, self._members = limits.MAX_EXPANDED_BYTES, limits.MAX_MEMBERS

    def of(self, name: str, data: bytes, depth: int) -> Unpacked:
        if not may_hold_others(name, data):
            return Unpacked()
        is_document, inside = self._opened(name, data)
        found, names = Unpacked(is_document), Counter[str]()
        for given, content in inside:
            self._members -= 1
            if self._members < 0:
                raise too_large("What the file holds", limits.MAX_MEMBERS, "files")
            if not self._members % limits.STRETCH:
                self._more_time()
            path = _own_name(given, names)
            if isinstance(content, Document):
                found.members.append((path, content))
                continue
            inner = self._within(path, content, depth + 1)
            if isinstance(inner, Document):
                found.members.append((path, inner))
                continue
            found.members += [(path, content)] * inner.is_document
            found.members += [(f"{path}/{below}", it) for below, it in inner.members]
        found.is_document |= not found.members
        return found

    def _within(self, name: str, data: bytes, depth: int) -> Unpacked | Document:
        if depth >= limits.MAX_NESTING and may_hold_others(name, data):
            return Document(
                "too_large", too_large("Its nesting", limits.MAX_NESTING, "files").reason
            )
        try:
            return self.of(name, data, depth)
        except (Unreadable, MemoryError):
            raise
        except Exception:
            return Unpacked()  # Reading it will say how it is damaged.

    def _opened(self, name: str, data: bytes) -> tuple[bool, Iterator[Member]]:
        if data.startswith(ZIP):
            archive = zipfile.ZipFile(io.BytesIO(data))
            is_package = bool({"_rels/.rels", "mimetype"}.intersection(archive.namelist()))
            return is_package, iter(()) if is_package else self._zipped(archive)
        if data.startswith(COMPOUND):
            from hubbub.documents.extraction.office import compound

            return True, compound.attachments(data)
        if (message := mail.as_mail(name, data)) is None:
            from hubbub.documents.extraction.formats import pdf

            return True, (self._counted(*attached) for attached in pdf.attachments(data))
        if len(messages := mail.messages(message)) == 1:
            return True, mail.attachments(messages[0])
        return False, ((f"{number}.eml", it) for number, it in enumerate(messages, 1))

    def _zipped(self, archive: zipfile.ZipFile) -> Iterator[Member]:
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            name = _zipped_name(info)
            steps = [step for step in name.split("/") if step not in (".", "..")]
            if info.is_dir() or any(map(is_hidden, steps)):
                continue
            if info.flag_bits & 1:
                yield name, Document("password", limits.NEEDS_PASSWORD)
                continue
            self._spend(info.file_size)
            try:
                with archive.open(info) as file:
                    yield name, file.read(info.file_size + 1)
            except Exception as error:
                yield name, limits.damaged(error)

    def _counted(self, name: str, data: bytes) -> Member:
        self._spend(len(data))
        return name, data

    def _spend(self, size: int) -> None:
        self._bytes -= size
        if self._bytes < 0:
            raise too_large("Unpacked, the file", limits.MAX_EXPANDED_BYTES, "bytes")


def _zipped_name(info: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so."""
    name = info.filename.replace("\\", "/")
    try:
        return name if info.flag_bits & _UTF8_NAME else name.encode("cp437").decode()
    except UnicodeError:
        return name


def _own_name(given: str, names: Counter[str]) -> str:
    """A path that stays within its file, and that no other member has."""
    steps = re.sub("[\ud800-\udfff]", "\ufffd", given).replace("\\", "/").split("/")
    name = "/".join(step for step in steps if step.strip(". "))[-500:] or "attachment"
    while names[name]:
        names[name] += 1
        path = PurePosixPath(name)
        name = str(path.with_stem(f"{path.stem} ({names[name]})"))
    names[name] += 1
    return name
