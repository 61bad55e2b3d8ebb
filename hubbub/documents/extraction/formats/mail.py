"""MIME files: saved mail, and the one-file web pages that wikis export under the name `.doc`."""

import re
from email import message_from_bytes, policy

from hubbub.documents.extraction.document import Document
from hubbub.documents.extraction.formats import plain
from hubbub.files import decode

_HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*+)++\r?\n")


def is_mime(data: bytes) -> bool:
    head = _HEADERS.match(data[:100_000])
    names = set(re.findall(rb"(?m)^[\w-]+", head[0].lower())) if head else set()
    return {b"mime-version", b"content-type"} <= names


def read(data: bytes) -> Document:
    message = message_from_bytes(data, policy=policy.default)
    heads = {name: str(message[name] or "") for name in ("From", "To", "Cc", "Date", "Subject")}
    texts = ["\n".join(f"{name}: {value}" for name, value in heads.items() if value)]
    body, unread = message.get_body(("html", "plain")), []
    for part in message.walk():
        content, kind = part.get_payload(decode=True), part.get_content_type()
        # Some mail programs split a plain body round each picture.
        more = body is not None and kind == body.get_content_type() and not part.get_filename()
        if (part is body or more) and isinstance(content, bytes):
            text = decode(content, declared=part.get_content_charset())
            texts.append(plain.read(text, "html" if kind == "text/html" else "text").text)
        elif part.is_attachment() or part.get_filename():
            unread.append(part.get_filename() or kind)
    reason = f"Attachments were not read: {', '.join(unread)[:300]!r}." if unread else None
    title, author = heads["Subject"], heads["From"]
    return Document(reason=reason, pages=["\n\n".join(texts)], title=title, author=author)
