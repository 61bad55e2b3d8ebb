"""ODT and ODP, and the text of an ODS cell.

xberg reads these formats too, but it drops shapes and blank cells, and makes 451 of 45¹.
"""

import posixpath
import re
from collections.abc import Iterator

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, too_large
from hubbub.documents.extraction.formats.plain import raised, row, struck
from hubbub.documents.extraction.office.markup import Element, attribute, find, local
from hubbub.documents.extraction.office.package import Package
from hubbub.documents.extraction.office.word import spelled

_MARKS = {"s": " ", "tab": "\t", "line-break": "\n"}
# Deleted text, a picture's description, and what only stands in for something else.
_SILENT = {"tracked-changes", "desc", "binary-data", "ruby-text", "placeholder", "number"}
_SILENT |= {"index-title-template", "page-number", "page-count"}
# These are anchored within a sentence, and are read after its paragraph.
_ASIDE = {"frame", "custom-shape", "g", "annotation", "note-body"}
_NUMBERINGS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_WIDEST_ROW = 1024


def read(package: Package) -> Document:
    content = package.xml("content.xml")
    styles = [package.xml("styles.xml")] if "styles.xml" in package.parts else []
    text, body = Text(package, [*styles, content]), next(find(content, "body"))
    if package.format == "odp":
        pages = list(map(text.of, find(body, "page")))
    else:
        heads, feet = (
            dict.fromkeys(text.of(it).strip() for root in styles for it in find(root, margin))
            for margin in ("header", "footer")
        )
        pages = ["\n\n".join([*heads, text.of(body), *feet])]
    listed = package.xml("meta.xml").iter() if "meta.xml" in package.parts else ()
    claims = {local(element): element.text for element in listed}
    author = claims.get("initial-creator") or claims.get("creator")
    return Document(pages=pages, title=claims.get("title"), author=author)


class Text:
    """Reads the elements of one file. `roots` are its parts that define styles."""

    def __init__(self, package: Package, roots: list[Element]) -> None:
        self._package, self._room = package, limits.MAX_CHARACTERS
        self._styles, self._lists = (
            {attribute(it, "name"): it for root in roots for it in find(root, kind)}
            for kind in ("style", "list-style")
        )
        self._counts: dict[str | None, list[int]] = {}

    def of(self, element: Element) -> str:
        """A line for each paragraph or row."""
        tag = local(element)
        if tag in _SILENT:
            return ""
        if tag in ("p", "h"):
            asides: list[Element] = []
            return f"{self._words(element, asides)}\n" + "".join(map(self.of, asides))
        if tag == "table-row":
            line, times = row(self._cells(element)), attribute(element, "number-rows-repeated")
            return "".join(self._repeated(f"{line}\n", int(times or 1))) if line else ""
        if tag == "list":
            return "".join(self._items(element, attribute(element, "style-name"), 0))
        if tag == "object":
            return self._embedded(attribute(element, "href") or "")
        text = "".join(map(self.of, element))
        return f"\n{text}\n" if tag in ("table", "frame", "custom-shape") else text

    def _words(self, element: Element, asides: list[Element]) -> str:
        if (tag := local(element)) in _ASIDE:
            asides.append(element)
        if tag in _ASIDE or tag in _SILENT or tag in _MARKS:
            return _MARKS.get(tag, "")
        text = _collapsed(element.text)
        text += "".join(self._words(child, asides) + _collapsed(child.tail) for child in element)
        if self._setting(element, "text-line-through-style") not in (None, "none"):
            return struck(text)
        position = self._setting(element, "text-position") or ""
        return raised(text) if tag == "note-citation" or re.match("super|[1-9]", position) else text

    def _setting(self, element: Element, name: str) -> str | None:
        style = self._styles.get(attribute(element, "style-name") or "")
        for _ in range(10):  # Styles may be based on each other in a ring.
            if style is None:
                break
            if (value := attribute(style.find("{*}text-properties"), name)) is not None:
                return value
            style = self._styles.get(attribute(style, "parent-style-name") or "")
        return None

    def _cells(self, line: Element) -> Iterator[str]:
        for cell in line:
            text = self.of(cell) if local(cell) == "table-cell" else ""
            times = min(int(attribute(cell, "number-columns-repeated") or 1), _WIDEST_ROW)
            yield from self._repeated(text, times)

    def _repeated(self, text: str, times: int) -> list[str]:
        self._room -= (times - 1) * len(text)
        if self._room < 0:
            raise too_large("The text", limits.MAX_CHARACTERS, "characters")
        return [text] * times

    def _items(self, listed: Element, style: str | None, depth: int) -> Iterator[str]:
        goes_on = attribute(listed, "continue-numbering") == "true"
        if not (depth or goes_on or attribute(listed, "continue-list")):
            self._counts.pop(style, None)
        for item in listed:
            for place, child in enumerate(item):
                if local(child) == "list":
                    yield from self._items(child, style, depth + 1)
                elif place == 0 and local(item) == "list-item":
                    yield self._label(item, style, depth) + self.of(child)
                else:
                    yield self.of(child)

    def _label(self, item: Element, style: str | None, depth: int) -> str:
        """Such as `2.1` or `(a)`, by which other paragraphs may refer to this one."""
        levels = list(self._lists[style]) if style in self._lists else []
        if depth >= len(levels) or not attribute(level := levels[depth], "num-format"):
            return ""
        counts = (self._counts.get(style, []) + [0] * (depth + 1))[: depth + 1]
        following = counts[depth] + 1 if counts[depth] else attribute(level, "start-value") or 1
        counts[depth] = int(attribute(item, "start-value") or following)
        self._counts[style] = counts
        kinds = (_NUMBERINGS.get(attribute(it, "num-format") or "") for it in levels)
        parts = [spelled(count or 1, kind) for count, kind in zip(counts, kinds, strict=False)]
        number = ".".join(parts[-int(attribute(level, "display-levels") or 1) :])
        before, after = (attribute(level, side) or "" for side in ("num-prefix", "num-suffix"))
        return f"{before}{number}{after} "

    def _embedded(self, folder: str) -> str:
        """A formula as it was typed, or the title and table behind a chart."""
        part = posixpath.normpath(f"{folder}/content.xml").lower()
        if part == "content.xml" or part not in self._package.parts:
            return ""
        if local(root := self._package.xml(part)) != "math":
            return "".join(map(self.of, find(root, "body")))
        return "".join(f"{typed.text or ''}\n" for typed in find(root, "annotation"))


def _collapsed(text: str | None) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text or "")
