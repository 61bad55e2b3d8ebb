"""An EPUB's chapters, which are web pages. xberg would drop their tables' blank cells."""

import posixpath
import re
from urllib.parse import unquote

from hubbub.documents.extraction.document import Document, Unreadable
from hubbub.documents.extraction.formats import html
from hubbub.documents.extraction.office.markup import attribute, find
from hubbub.documents.extraction.office.package import Package
from hubbub.files import decoded

# An HTML parser would take the rest of a chapter for the content of `<title/>`.
_SELF_CLOSED = re.compile(r"<(?!br\b)(\w++)([^<>]*)/>")


def read(package: Package) -> Document:
    listed = next(find(package.xml("meta-inf/container.xml"), "rootfile")).get("full-path", "")
    book, folder = package.xml(listed.lower()), posixpath.dirname(listed)
    parts = {it.get("id"): _part(folder, it.get("href", "")) for it in find(book, "item")}
    chapters = [parts[it.get("idref")] for it in find(book, "itemref")]
    if "meta-inf/encryption.xml" in package.parts:  # It may list only fonts.
        locked = find(package.xml("meta-inf/encryption.xml"), "CipherReference")
        if {_part("", attribute(it, "URI") or "") for it in locked}.intersection(chapters):
            raise Unreadable("password", "The book is locked with DRM. Use a copy without it.")
    texts = (decoded(package.unpack(chapter)).text for chapter in chapters)
    pages = [html.read(_SELF_CLOSED.sub(r"<\1\2></\1>", text)).text for text in texts]
    title, author = (book.findtext(f"{{*}}metadata/{{*}}{name}") for name in ("title", "creator"))
    return Document(pages=pages, title=title, author=author)


def _part(folder: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(folder, unquote(link))).lower()
