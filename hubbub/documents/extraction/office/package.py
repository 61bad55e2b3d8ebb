"""Office, OpenDocument and EPUB files: zipped XML parts that point at each other."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote

from lxml import etree

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Unreadable, too_large
from hubbub.documents.extraction.formats.plain import SUPPORTED
from hubbub.documents.extraction.office.markup import Element, find, local

_FORMATS = {"document": "docx", "presentation": "pptx", "workbook": "xlsx"}
_BY_TYPE = {
    "application/epub+zip": "epub",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.oasis.opendocument.presentation": "odp",
}
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Package:
    """It refuses to unpack more than the limit. Only an Office file has a `main` part."""

    def __init__(self, data: bytes) -> None:
        self.data, self.zip = data, zipfile.ZipFile(io.BytesIO(data))
        self.parts = {i.filename.replace("\\", "/").lower(): i for i in self.zip.infolist()}
        self.allowance = limits.MAX_EXPANDED_BYTES
        self.main = next(self.related("", "officeDocument"), "")
        if self.main.endswith(".xml"):
            if any(info.flag_bits & 1 for info in self.parts.values()):
                raise Unreadable("password", limits.NEEDS_PASSWORD)
            self.root = self.xml(self.main)
            if kind := _FORMATS.get(local(self.root)):
                self.format = kind
                return
        elif "mimetype" in self.parts:
            media_type = self.unpack("mimetype").decode(errors="replace").strip()
            if kind := _BY_TYPE.get(media_type.removesuffix("-template")):
                manifest = "meta-inf/manifest.xml"
                if manifest in self.parts and b"encryption-data" in self.unpack(manifest):
                    raise Unreadable("password", limits.NEEDS_PASSWORD)
                self.format = kind
                return
        if not self.main and any(name.startswith(("word/", "ppt/", "xl/")) for name in self.parts):
            raise Unreadable("error", "The file lacks its main part. Save it again.")
        what = "The file is an archive with no documents, or under another format's name."
        raise Unreadable("unsupported", f"{what} {SUPPORTED}")

    def unpack(self, part: str) -> bytes:
        info = self.parts[part]
        self.allowance -= info.file_size
        if self.allowance < 0:
            raise too_large("Unpacked, the file", limits.MAX_EXPANDED_BYTES, "bytes")
        with self.zip.open(info) as file:
            return file.read(info.file_size + 1)  # read() would unpack all, whatever is claimed

    def xml(self, part: str) -> Element:
        data = self.unpack(part)
        if b"<!ENTITY" in data:
            raise Unreadable("error", "The file defines XML entities, as no Office program does.")
        try:
            return etree.fromstring(data, _PARSER)
        except etree.XMLSyntaxError as error:
            if getattr(error, "code", None) == 2:  # libxml2's XML_ERR_NO_MEMORY
                raise MemoryError from None
            raise

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and name of each part that `part` points at, by the link's id."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.xml(listing) if listing in self.parts else ():
            target = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
            target = posixpath.normpath(target).lstrip("/").lower()
            target = target if target in self.parts else unquote(target)
            if link.get("TargetMode") != "External" and target in self.parts:
                links[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], target
        return links

    def related(self, part: str, *kinds: str) -> Iterator[str]:
        links = sorted(set(self.links(part).values()), key=lambda link: (len(link[1]), link[1]))
        return (target for wanted in kinds for kind, target in links if kind == wanted)

    def in_order(self, tag: str) -> list[tuple[Element, str]]:
        """The slides or sheets that the main part lists, each with its part."""
        links, listed = self.links(self.main), list(find(self.root, tag))
        if len(listed) > limits.MAX_PAGES:
            raise too_large("The document", limits.MAX_PAGES, "pages")
        ids = [next((v for k, v in e.items() if str(k).endswith("}id")), None) for e in listed]
        return [(e, links[str(id)][1]) for e, id in zip(listed, ids, strict=True) if id]
