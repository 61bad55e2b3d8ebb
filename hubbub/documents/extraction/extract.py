"""Tell a file's format and take out its text, in this process. `reader` is the safe way in."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeVar

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction import members
from hubbub.documents.extraction.document import Document, How, Unreadable, refuse_size, too_large
from hubbub.documents.extraction.formats import html, mail, plain
from hubbub.errors import BadInput
from hubbub.files import decoded

T = TypeVar("T")

_BINARY = {"pdf": ".pdf", "docx": ".docx .docm .dotx", "pptx": ".pptx .pptm .ppsx"}
_BINARY["xlsx"] = ".xlsx .xlsm .xltx"
_TEXT = {"html": ".html .htm .xhtml", "markdown": ".md .markdown", "csv": ".csv .tsv"}
_TEXT |= {"json": ".json", "jsonl": ".jsonl .ndjson", "xml": ".xml .nxml"}
_SUFFIXES = _BINARY | _TEXT | {"mime": ".eml"}
_BY_SUFFIX = {s: name for name, suffixes in _SUFFIXES.items() for s in suffixes.split()}
_OTHER_KINDS = {
    rb"%!PS": "a PostScript file",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY": "an archive, but no ZIP",
    rb"PAR1": "a Parquet table, which is read with --rows",
}
_IMAGE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF....WEBP", re.DOTALL
)
_HTML_START = re.compile(
    r"\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_HTML_FRAGMENT = re.compile(
    r"\s*<(div|p|table|h[1-6]|meta|title|ul|article|section)[\s>]", re.IGNORECASE
)
_UNNAMED = {"xml": r"\s*<(\?xml|!DOCTYPE)\s", "json": r'\s*(\[\s*)*(\{\s*"[^"\n]*"\s*:|\[\s*")'}
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ufeff\ufffe\uffff\ud800-\udfff]")
_LIGATURES = re.compile("[\ufb00-\ufb06]")


def extract(name: str, data: bytes, **how: Any) -> Document:
    """Read a file by its content, with `name` as a hint. No fault in the file raises.

    The keywords are those of `How`.
    """
    file = _File(name, data, How(**how))
    found = _guarded(data, lambda: _finish(file.read()))
    return found if found.status == "unsupported" else replace(found, format=file.kind)


def unpack(name: str, data: bytes, **how: Any) -> members.Unpacked | Document:
    """The documents inside a file, or why it cannot be opened."""
    return _guarded(data, lambda: members.unpack(name, data, How(**how).more_time))


def read_sheets(name: str, data: bytes) -> list[tuple[str, list[list[str]]]] | Document:
    """A workbook's cells by sheet, with no digit rounded away, or why it cannot be read."""
    return _guarded(data, _File(name, data, How()).cells)


def read_row(data: bytes) -> Document:
    """The text of a table's row, which needs no parser."""
    return _guarded(data, lambda: _finish(Document(format="row", pages=[data.decode()])))


def telling_suffix(name: str) -> str:
    """All of a name that matters to `extract`: one suffix for each format, or none."""
    kind = _BY_SUFFIX.get(PurePath(name).suffix.lower())
    return _SUFFIXES[kind].split()[0] if kind else ""


def _guarded(data: bytes, work: Callable[[], T]) -> T | Document:
    try:
        return refuse_size(len(data)) or work()
    except Unreadable as fault:
        return Document(fault.status, fault.reason)
    except MemoryError:
        reason = too_large("Reading it", limits.MAX_MEMORY_BYTES, "bytes of memory").reason
        return Document("too_large", reason)
    except Exception as error:
        return limits.damaged(error)


class _File:
    """`kind` is its format, as far as that is known. Each format's libraries load when needed."""

    def __init__(self, name: str, data: bytes, how: How) -> None:
        self._name, self._data, self._how = name, data, how
        self.kind = _BY_SUFFIX.get(PurePath(name).suffix.lower())

    def read(self) -> Document:
        data = self._data
        if not data:
            raise Unreadable("no_text", "The file is empty.")
        if data.startswith((members.ZIP, members.COMPOUND, b"{\\rtf")):
            return self._office()
        if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-", data) or _is_wrapped_pdf(data):
            from hubbub.documents.extraction.formats import pdf

            self.kind = "pdf"
            return pdf.read(data, self._how)
        if message := mail.as_mail(self._name, data):
            self.kind = "mime"
            found = [mail.read(it) for it in mail.messages(message)]
            return replace(found[0], pages=[it.text for it in found])
        if _IMAGE.match(data):
            from hubbub.documents.extraction.formats import scans

            self.kind = "image"
            return scans.read_image(data, self._how)
        for start, what in _OTHER_KINDS.items():
            if re.match(start, data):
                raise Unreadable("unsupported", f"The file is {what}. {plain.SUPPORTED}")
        return self._text()

    def cells(self) -> list[tuple[str, list[list[str]]]]:
        from hubbub.documents.extraction.office import compound, package, sheets

        if self._data.startswith(members.COMPOUND) and compound.kind_of(self._data) == "xls":
            found = sheets.xls(self._data, exact=True)
        elif (book := package.Package(self._data)).format in ("xlsx", "ods"):
            found = (sheets.xlsx if book.format == "xlsx" else sheets.ods)(book, exact=True)
        else:
            raise Unreadable("unsupported", "The file is no workbook.")
        return [(it.name, it.rows) for it in found if any(map(any, it.rows))]

    def _office(self) -> Document:
        from hubbub.documents.extraction.formats import converted, epub
        from hubbub.documents.extraction.office import (
            compound,
            ooxml,
            opendocument,
            package,
            sheets,
        )

        data = self._data
        if not data.startswith(members.ZIP):
            self.kind = compound.kind_of(data) if data.startswith(members.COMPOUND) else "rtf"
            if self.kind is None:
                raise Unreadable(
                    "unsupported", f"The file is in no known format. {plain.SUPPORTED}"
                )
            if self.kind == "xls":
                return sheets.as_document(sheets.xls(data))
            return converted.read(data, self.kind)
        self.kind = (opened := package.Package(data)).format
        if self.kind == "ods":
            return sheets.as_document(sheets.ods(opened))
        if self.kind == "xlsx":
            return ooxml.with_properties(opened, sheets.as_document(sheets.xlsx(opened)))
        if self.kind == "epub":
            return epub.read(opened)
        return ooxml.read(opened) if opened.main else opendocument.read(opened)

    def _text(self) -> Document:
        try:
            text, encoding, guessed = decoded(self._data, self._how.encoding)
        except BadInput as error:
            if self._how.encoding:
                raise Unreadable("error", f"{error.message} Correct --encoding.") from None
            text, encoding, guessed = "\0", "", False
        self.kind = _text_format(text[:20_000], self.kind)
        found = html.read(text) if self.kind == "html" else plain.read(text, self.kind)
        return replace(found, guessed_encoding=encoding if guessed else None)


def _is_wrapped_pdf(data: bytes) -> bool:
    """Mail and web tools leave lines before the header, which a text about PDF could mention."""
    return b"%PDF-" in data[:1024] and b"startxref" in data[-1024:] and b"%%EOF" in data[-1024:]


def _text_format(sample: str, named: str | None) -> str:
    """A text's format, given the one that its name suggests."""
    noise = len(re.findall("[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]", sample)) > len(sample) / 20
    if not noise and _HTML_START.match(sample):
        return "html"
    if named in _BINARY and (noise or not plain.reads_as_words(sample)):
        raise Unreadable("error", f"The file is not the {named.upper()} that its name says.")
    if noise:
        raise Unreadable("unsupported", f"The file is in no known format. {plain.SUPPORTED}")
    if named in _TEXT:
        return named
    if _HTML_FRAGMENT.match(sample):
        return "html"
    return next((kind for kind, start in _UNNAMED.items() if re.match(start, sample)), "text")


def _finish(found: Document) -> Document:
    if len(found.pages) > limits.MAX_PAGES:
        raise too_large("The document", limits.MAX_PAGES, "pages")
    if sum(map(len, found.pages)) > limits.MAX_CHARACTERS:
        raise too_large("The text", limits.MAX_CHARACTERS, "characters")
    title, author = (" ".join(tidy(s or "").split())[:500] for s in (found.title, found.author))
    pages, reason = [tidy(page) for page in found.pages], found.reason
    if found.guessed_encoding:
        guess = f"It does not say its encoding, and was read as {found.guessed_encoding}."
        reason = f"{guess} If that is wrong, pass --encoding. {reason or ''}".rstrip()
    found = replace(found, pages=pages, reason=reason, title=title or None, author=author or None)
    if found.pictures or any(re.search(r"[^\s|\u200b-\u200f\u2060\ufffd]", page) for page in pages):
        return found
    return replace(found, status="no_text", reason=reason or "It holds no text.", pages=[])


def tidy(text: str) -> str:
    """One spelling for what looks the same, and nothing that a terminal would obey."""
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).replace("\xa0", " ")
    text = "\n".join(_CONTROLS.sub("", line).rstrip() for line in text.splitlines())
    text = _LIGATURES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", re.sub(r"\n{3,}", "\n\n", text).strip("\n"))
