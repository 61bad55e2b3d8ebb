"""DOCX and PPTX.

Elements are known by their local names, so that Strict and Transitional files read alike.
"""

from collections.abc import Iterator
from dataclasses import replace

from hubbub.documents.extraction.document import Document
from hubbub.documents.extraction.formats import html
from hubbub.documents.extraction.formats.plain import row
from hubbub.documents.extraction.office import word
from hubbub.documents.extraction.office.markup import Element, attribute, find, local, text_of
from hubbub.documents.extraction.office.package import Package
from hubbub.files import decoded


def read(package: Package) -> Document:
    if package.format == "docx":
        text, reason = _word(package)
        return with_properties(package, Document(reason=reason, pages=text.rstrip().split("\f")))
    pages = [_slide(package, part) for _, part in package.in_order("sldId")]
    return with_properties(package, Document(pages=pages))


def with_properties(package: Package, found: Document) -> Document:
    reason = found.reason
    if reason is None and not found.text.strip() and any("/media/" in p for p in package.parts):
        reason = "It holds pictures but no text. Save it as PDF and pass --ocr or --vision."
    claims = {
        local(element): element.text
        for part in package.related("", "core-properties")
        for element in package.xml(part)
    }
    title, author = claims.get("title"), claims.get("creator")
    return replace(found, reason=reason, title=title, author=author)


def _word(package: Package) -> tuple[str, str | None]:
    def parts(*kinds: str) -> list[str]:
        # Sections repeat one header for first, odd and even pages.
        found = (text_of(package.xml(part)) for part in package.related(package.main, *kinds))
        return list(dict.fromkeys(text.strip() for text in found))

    word.mark_pages(package.root)
    for part in package.related(package.main, "numbering"):
        styles = next(map(package.xml, package.related(package.main, "styles")), None)
        word.number_lists(package.root, package.xml(part), styles)
    body, reason = [text_of(package.root)], None
    for part in package.related(package.main, "aFChunk"):
        # Report generators embed their content, and leave it to Word to convert.
        data = package.unpack(part)
        if part.endswith((".htm", ".html", ".xhtml")):
            body.append(html.read(decoded(data).text).text)
        elif part.endswith(".txt"):
            body.append(decoded(data).text)
        else:
            reason = "An embedded document was not read. Open the file in Word and save it."
    notes = parts("footnotes", "endnotes", "comments", "footer")
    return "\n\n".join([*parts("header"), *body, *figures(package, package.main), *notes]), reason


def _slide(package: Package, part: str) -> str:
    texts = [text_of(package.xml(part)), *figures(package, part)]
    for notes in package.related(part, "notesSlide"):
        for shape in find(package.xml(notes), "sp"):
            if all(attribute(holder, "type") in ("body", None) for holder in find(shape, "ph")):
                texts.append(text_of(shape))
    for comments in package.related(part, "comments"):
        for comment in find(package.xml(comments), "cm"):
            said = [it.text or "" for it in find(comment, "text")]
            # Newer files store a comment's replies before its own text.
            said += reversed([text_of(it).strip() for it in comment if local(it) != "text"])
            texts.append("Comment: " + "\n".join(filter(None, said)))
    return "\n\n".join(text.strip() for text in texts)


def figures(package: Package, owner: str) -> Iterator[str]:
    """The words of SmartArt, and the titles and numbers behind charts."""
    for part in package.related(owner, "diagramData", "chart"):
        figure = package.xml(part)
        lines = [text_of(paragraph).strip() for paragraph in find(figure, "p")]
        for series in find(figure, "ser"):
            name, labels, values = (
                [point for side in series if local(side) in tags for point in _points(side)]
                for tags in (("tx",), ("cat", "xVal"), ("val", "yVal"))
            )
            lines += [row(["", *labels]), row([" ".join(name), *values])]
        yield "\n".join(dict.fromkeys(filter(None, lines)))


def _points(side: Element) -> list[str]:
    """A series' labels or values. An empty point is not stored, but keeps its place here."""
    points: list[str] = []
    for value in find(side, "v"):
        place = min(int(attribute(value.getparent(), "idx") or 0), len(points) + 1000)
        points += [""] * (place - len(points)) + [value.text or ""]
    return points
