"""The compound files of old Office and of Outlook: which kind each is, and a message's files."""

import io
from collections.abc import Iterator

import olefile

from hubbub.documents.extraction.document import NEEDS_PASSWORD, Unreadable
from hubbub.files import decoded

_KINDS = {"worddocument": "doc", "workbook": "xls", "book": "xls", "powerpoint document": "ppt"}
_KINDS["__properties_version1.0"] = "msg"
_ENCRYPTED_WORD = 0x01  # a flag in byte 11 of the main stream


def kind_of(data: bytes) -> str | None:
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        names = {path[0].lower() for path in file.listdir()}
        kind = next((kind for name, kind in _KINDS.items() if name in names), None)
        locked = kind == "doc" and file.openstream("worddocument").read(12)[11] & _ENCRYPTED_WORD
    if locked or names & {"encryptedpackage", "encryptedsummary"}:
        raise Unreadable("password", NEEDS_PASSWORD)
    return kind


def attachments(data: bytes) -> Iterator[tuple[str, bytes]]:
    """An Outlook message's files. An enclosed message is given as text, with its own files."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:

        def stream(folder: list[str], tag: str) -> bytes:
            path = [*folder, f"__substg1.0_{tag}"]
            return bytes(file.openstream(path).read()) if file.exists(path) else b""

        def text(folder: list[str], tag: str) -> str:
            wide = stream(folder, f"{tag}001F").decode("utf-16-le", "replace")
            narrow = stream(folder, f"{tag}001E").rstrip(b"\0")
            return wide.rstrip("\0") or (decoded(narrow).text if narrow else "")

        for folder in file.listdir(streams=False, storages=True):
            if folder[-1].startswith("__attach_"):
                name = text(folder, "3707") or text(folder, "3704") or text(folder, "3001")
                if file.exists(inner := [*folder, "__substg1.0_3701000D"]):
                    heads = f"From: {text(inner, '0C1A')}\nSubject: {text(inner, '0037')}"
                    yield f"{name or 'message'}.txt", f"{heads}\n\n{text(inner, '1000')}".encode()
                elif not (text(folder, "3712") and text(folder, "370E").startswith("image/")):
                    yield name, stream(folder, "37010102")
