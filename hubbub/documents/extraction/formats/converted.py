"""DOC, PPT, RTF, MSG, EPUB, ODT and ODP, which the xberg library turns into HTML."""

import asyncio
import io
import re
import zipfile

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable
from hubbub.documents.extraction.formats import html
from hubbub.documents.extraction.formats.package import Package

_TYPES = {
    "doc": "application/msword",
    "ppt": "application/vnd.ms-powerpoint",
    "rtf": "application/rtf",
    "msg": "application/vnd.ms-outlook",
    "epub": "application/epub+zip",
    "odt": "application/vnd.oasis.opendocument.text",
    "odp": "application/vnd.oasis.opendocument.presentation",
}
_MEDIA = re.compile(r"\.(png|jpe?g|gif|bmp|tiff?|webp|[ew]mf|svm|[ot]tf|woff2?|mp[34]|m4a|wav)$")


def read_package(package: Package) -> Document:
    """The library is given only the parts with text, each counted against the limit."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as copy:
        for name, info in package.parts.items():
            is_template = package.format == "odp" and name == "styles.xml"  # "Click to edit"
            if not (info.is_dir() or _MEDIA.search(name) or is_template):
                part = package.unpack(name)
                if name == "content.xml":  # It would drop merged cells, and so shift the others.
                    part = part.replace(b"covered-table-cell", b"table-cell")
                copy.writestr(info.filename, part)
    return read(data.getvalue(), package.format)


def read(data: bytes, kind: str) -> Document:
    import xberg

    config = xberg.ExtractionConfig(
        use_cache=False,
        disable_ocr=True,
        enable_quality_processing=False,
        max_archive_depth=0,
        output_format="html",
    )
    given = xberg.ExtractInput(kind="bytes", bytes=data, mime_type=_TYPES[kind])
    try:
        [found] = asyncio.run(xberg.extract(given, config)).results
    except Exception as error:
        if re.search("encrypt|password", str(error), re.IGNORECASE):
            raise Unreadable("password", limits.NEEDS_PASSWORD) from None
        raise
    pages = [found.content]
    if kind in ("ppt", "odp"):
        pages = found.content.removeprefix("<hr />").split("<hr />")
    return Document(
        pages=[html.read(page).text for page in pages],
        title=found.metadata.title,
        author=", ".join(found.metadata.authors or ()),
    )
