"""Saved mail, mailboxes, and the one-file web pages that wikis export under the name `.doc`."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import cast

from hubbub.documents.extraction.document import Document
from hubbub.documents.extraction.formats import html
from hubbub.errors import BadInput
from hubbub.files.text import Decoded, decoded

_HEADERS = re.compile(
    rb"(?:\xef\xbb\xbf)?(From .*\n)?((?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++)(?:\r?\n|\Z)"
)
_NEXT_MESSAGE = re.compile(rb"(?m)^From \S+ .*\d:\d\d.*\n(?=[!-9;-~]+:)")
# Mail programs write these names for the wider encodings that they really use.
_SUPERSETS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "iso-8859-8-i": "iso-8859-8"}
_SHOWN = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_SIGNATURES = (
    "application/pgp-signature",
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
)


def as_mail(name: str, data: bytes) -> bytes | None:
    """The bytes of the message or mailbox that a file is. A memo's From and To do not make one."""
    if b"\0" in data[:4] and b":" in data[:200]:  # saved again as UTF-16
        with suppress(BadInput):
            data = decoded(data).text.encode()
    if not (head := _HEADERS.match(data[:200_000])):
        return None
    names = set(re.findall(rb"(?m)^[\w-]+", head[2].lower()))
    sent = head[1] or name.lower().endswith(".eml") or names & {b"message-id", b"received"}
    is_mime = {b"mime-version", b"content-type"} <= names or {b"from", b"content-type"} <= names
    return data.removeprefix(b"\xef\xbb\xbf") if is_mime or (sent and len(names) > 1) else None


def messages(data: bytes) -> list[bytes]:
    """A mailbox's messages, or the one that the data is."""
    if not data.startswith(b"From "):
        return [data]
    found = [it for it in _NEXT_MESSAGE.split(data) if it.strip()]
    return [re.sub(rb"(?m)^>(>*From )", rb"\1", message) for message in found]


def read(data: bytes) -> Document:
    message, guesses = message_from_bytes(data, policy=policy.default), list[str]()
    text = "\n\n".join(_texts(message, guesses))
    title, author = _header(message, "Subject"), _header(message, "From")
    return Document(
        pages=[text], title=title, author=author, guessed_encoding=min(guesses, default=None)
    )


def attachments(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The attached files, those of enclosed messages too, but not the body's own pictures."""
    message = message_from_bytes(data, policy=policy.default)
    for part in message.walk():
        content, kind = part.get_payload(decode=True), part.get_content_type()
        placed = part["Content-ID"] or part["Content-Location"]
        if not isinstance(content, bytes) or kind in _SIGNATURES or _is_body(part):
            continue
        if part.is_attachment() or not placed or kind == "application/pdf":
            with suppress(BadInput):
                if charset := part.get_content_charset():
                    content = decoded(content, charset).text.encode()
            yield (
                part.get_filename() or f"attachment{mimetypes.guess_extension(kind) or ''}",
                content,
            )


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html", "text/enriched")
    return is_text and not (part.is_attachment() or part.get_filename())


def _texts(message: EmailMessage, guesses: list[str]) -> Iterator[str]:
    yield "\n".join(f"{name}: {value}" for name in _SHOWN if (value := _header(message, name)))
    yield from _bodies(message, guesses)


def _bodies(part: EmailMessage, guesses: list[str]) -> Iterator[str]:
    """The body, in the richest of its alternatives, and then each enclosed message."""
    inner = cast("list[EmailMessage]", part.get_payload()) if part.is_multipart() else []
    if part.get_content_maintype() == "message":
        for enclosed in inner:
            yield from _texts(enclosed, guesses)
    elif part.get_content_subtype() == "alternative" and inner:
        options = ("\n\n".join(_bodies(option, guesses)) for option in reversed(inner))
        yield next(filter(str.strip, options), "")
    elif inner:
        for child in inner:
            yield from _bodies(child, guesses)
    elif _is_body(part) or part.get_content_maintype() == "multipart":  # one with no boundary
        content = cast("bytes", part.get_payload(decode=True) or b" ")
        found = _decoded(content, part.get_content_charset())
        guesses += [found.encoding] * found.guessed
        yield html.read(found.text).text if part.get_content_subtype() == "html" else found.text


def _decoded(content: bytes, charset: str | None) -> Decoded:
    """A charset that the bytes do not fit is no claim at all."""
    if charset:
        with suppress(BadInput):
            return decoded(content, _SUPERSETS.get(charset, charset))
    return decoded(content)


def _header(message: EmailMessage, name: str) -> str:
    return str(message[name] or "")
