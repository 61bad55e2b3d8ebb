"""DOC, PPT, RTF and MSG, which the xberg library turns into HTML."""

import asyncio
import re

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable
from hubbub.documents.extraction.formats import html
from hubbub.documents.extraction.formats.plain import raised

_TYPES = {
    "doc": "application/msword",
    "ppt": "application/vnd.ms-powerpoint",
    "rtf": "application/rtf",
    "msg": "application/vnd.ms-outlook",
}
# Figures in RTF that are set as a superscript, after any other settings of their run.
_RAISED = re.compile(rb"(\\(?:super|up[1-9]\d*+)(?![a-z])(?:\s*\\[a-z]++-?\d*+)*+\s*)(-?\d+)")


def _as_superscripts(found: re.Match[bytes]) -> bytes:
    """The library drops the setting, and so would make 451 of 45¹."""
    signs = "".join(f"\\u{ord(sign)}?" for sign in raised(found[2].decode()))
    return found[1] + f"{{\\uc1{signs}}}".encode()


def read(data: bytes, kind: str) -> Document:
    import xberg

    config = xberg.ExtractionConfig(
        use_cache=False,
        disable_ocr=True,
        enable_quality_processing=False,
        max_archive_depth=0,
        output_format="html",
    )
    if kind == "rtf":
        data = _RAISED.sub(_as_superscripts, data)
    given = xberg.ExtractInput(kind="bytes", bytes=data, mime_type=_TYPES[kind])
    try:
        [found] = asyncio.run(xberg.extract(given, config)).results
    except Exception as error:
        if re.search("encrypt|password", str(error), re.IGNORECASE):
            raise Unreadable("password", limits.NEEDS_PASSWORD) from None
        raise
    pages = [found.content]
    if kind == "ppt":
        pages = found.content.removeprefix("<hr />").split("<hr />")
    return Document(
        pages=[html.read(page).text for page in pages],
        title=found.metadata.title,
        author=", ".join(found.metadata.authors or ()),
    )
