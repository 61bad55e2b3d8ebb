"""Tell a file's format and take out its text, in this process. `reader.read` is the safe way in."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable, refuse_size, too_large
from hubbub.documents.extraction.formats import mail, plain
from hubbub.errors import BadInput
from hubbub.files import decode

_BINARY = {"pdf": ".pdf", "docx": ".docx .docm .dotx", "pptx": ".pptx .pptm .ppsx"}
_BINARY["xlsx"] = ".xlsx .xlsm .xltx"
_TEXT = {"html": ".html .htm .xhtml", "markdown": ".md .markdown", "csv": ".csv .tsv"}
_BY_SUFFIX = {s: name for name, suffixes in (_BINARY | _TEXT).items() for s in suffixes.split()}
_OTHER_KINDS = {
    rb"\{\\rtf": "an RTF file",
    rb"%!PS": "a PostScript file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF....WEBP": "an image",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY": "an archive",
}
_SCAN = re.compile(rb"(\x89PNG\r\n\x1a\n|\xff\xd8\xff|II\*\x00|MM\x00\*).{12}", re.DOTALL)
_HTML_START = re.compile(
    r"\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_HTML_FRAGMENT = re.compile(
    r"\s*<(div|p|table|h[1-6]|meta|title|ul|article|section)[\s>]", re.IGNORECASE
)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ufeff\ufffe\uffff\ud800-\udfff]")
_LIGATURES = re.compile("[\ufb00-\ufb06]")


def extract(
    name: str, data: bytes, *, ocr: bool = False, before_ocr: Callable[[], None] = lambda: None
) -> Document:
    """Read a file by its content, with `name` as a hint. No fault in the file raises.

    `before_ocr` is called before each page that goes to Tesseract.
    """
    if refused := refuse_size(len(data)):
        return refused
    kind = _BY_SUFFIX.get(PurePath(name).suffix.lower())
    try:
        if not data:
            raise Unreadable("no_text", "The file is empty.")
        if data.startswith(b"PK\x03\x04"):
            from hubbub.documents.extraction.formats import office

            package = office.Package(data)
            kind = package.format
            found = office.read(package)
        elif re.match(rb"(\xef\xbb\xbf)?\s*%PDF-", data) or _is_wrapped_pdf(data):
            from hubbub.documents.extraction.formats import pdf

            kind = "pdf"
            found = pdf.read(data, ocr=ocr, before_ocr=before_ocr)
        elif mail.is_mime(data):
            kind = "mime"
            found = mail.read(data)
        elif _SCAN.match(data):
            from hubbub.documents.extraction.formats import tesseract

            if not ocr:
                raise Unreadable("unsupported", "The file is an image. Pass --ocr to read it.")
            kind = "image"
            found = tesseract.read_image(data)
        else:
            _refuse_other_kinds(data)
            text, kind = _text(data, kind)
            found = plain.read(text, kind)
        return _finish(replace(found, format=kind))
    except Unreadable as fault:
        return Document(fault.status, fault.reason, None if fault.status == "unsupported" else kind)
    except MemoryError:
        reason = too_large("Reading it", limits.MAX_MEMORY_BYTES, "bytes of memory").reason
        return Document("too_large", reason, kind)
    except Exception as error:
        # A library's own message may hold an address, which would differ from run to run.
        reason = f"The file is damaged or cut short ({type(error).__name__}). Save it again."
        return Document("error", reason, kind)


def telling_suffix(name: str) -> str:
    """All of a name that matters to `extract`: one suffix for each format, or none."""
    kind = _BY_SUFFIX.get(PurePath(name).suffix.lower())
    return (_BINARY | _TEXT)[kind].split()[0] if kind else ""


def _is_wrapped_pdf(data: bytes) -> bool:
    """Mail and web tools leave lines before the header, which a text about PDF could mention."""
    return b"%PDF-" in data[:1024] and b"startxref" in data[-1024:] and b"%%EOF" in data[-1024:]


def _refuse_other_kinds(data: bytes) -> None:
    what = next(
        (what for start, what in _OTHER_KINDS.items() if re.match(start, data, re.DOTALL)), None
    )
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("password", "The file needs a password. Save a copy without one.")
        what = "in an old Office format (such as .doc, .xls or .ppt)"
    if what:
        raise Unreadable("unsupported", f"The file is {what}. {plain.SUPPORTED}")


def _text(data: bytes, named: str | None) -> tuple[str, str]:
    """The text and its format, given the format that the name suggests."""
    try:
        text = decode(data, declared=plain.declared_encoding(data))
    except BadInput:
        text = "\0"
    sample = text[:20_000]
    noise = len(re.findall("[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]", sample)) > len(sample) / 20
    if not noise and _HTML_START.match(sample):
        return text, "html"
    if named in _BINARY and (noise or not plain.reads_as_words(sample)):
        raise Unreadable("error", f"The file is not the {named.upper()} that its name says.")
    if noise:
        raise Unreadable("unsupported", f"The file is in no known format. {plain.SUPPORTED}")
    if named in _TEXT:
        return text, named
    return text, "html" if _HTML_FRAGMENT.match(sample) else "text"


def _finish(found: Document) -> Document:
    if len(found.pages) > limits.MAX_PAGES:
        raise too_large("The document", limits.MAX_PAGES, "pages")
    if sum(map(len, found.pages)) > limits.MAX_CHARACTERS:
        raise too_large("The text", limits.MAX_CHARACTERS, "characters")
    title, author = (" ".join(_tidy(s or "").split())[:500] for s in (found.title, found.author))
    pages = [_tidy(page) for page in found.pages]
    found = replace(found, pages=pages, title=title or None, author=author or None)
    if any(re.search(r"[^\s|\u200b-\u200f\u2060\ufffd]", page) for page in pages):
        return found
    return replace(found, status="no_text", reason=found.reason or "It holds no text.", pages=[])


def _tidy(text: str) -> str:
    """One spelling for what looks the same, and nothing that a terminal would obey."""
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).replace("\xa0", " ")
    text = "\n".join(_CONTROLS.sub("", line).rstrip() for line in text.splitlines())
    text = _LIGATURES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", re.sub(r"\n{3,}", "\n\n", text).strip("\n"))
