"""Text, Markdown and CSV, and the way that every format writes a table's row."""

import re
from collections.abc import Iterable

from hubbub.documents.extraction.document import MAX_CHARACTERS, Document, too_large
from hubbub.files import split_rows

SUPPORTED = "Save it as PDF, DOCX, PPTX, XLSX, HTML, Markdown, CSV or text."
_RAISED = str.maketrans("0123456789-−+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺")


def read(text: str, kind: str) -> Document:
    if kind == "html":
        from hubbub.documents.extraction.formats import html

        return html.read(text)
    if len(text) > MAX_CHARACTERS:
        raise too_large("The text", MAX_CHARACTERS, "characters")
    if kind == "csv" and (rows := split_rows(text)):
        return Document(pages=["\n".join(row(cells) for cells in rows if any(cells))])
    if kind == "markdown":
        front = found[1] if (found := re.match(r"---\n(.*?)\n---", text, re.DOTALL)) else ""
        claims = {k: v.strip("\"' ") for k, v in re.findall(r"(?m)^(title|author):(.+)", front)}
        heading = re.match(r"\s*# (.+)", text[found.end() :] if found else text)
        title = claims.get("title") or (heading[1] if heading else None)
        return Document(pages=[text], title=title, author=claims.get("author"))
    return Document(pages=text.rstrip().split("\f"))


def row(cells: Iterable[str]) -> str:
    """A row on one line, with bars between cells. Empty cells keep the columns in place.

    A long cell keeps its lines, since it is more likely a page's layout than a value.
    """
    texts = [cell.strip() if len(cell) > 500 else " ".join(cell.split()) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return " | ".join(texts).strip()


def raised(text: str) -> str:
    """Write a superscript so that 10⁶, or $5 with a note, does not become 106 or $51."""
    return text.translate(_RAISED) if re.fullmatch(r"[-−+\d,\s]+", text) else text


def struck(text: str) -> str:
    """Mark crossed-out text as Markdown does, so that an old price is not read as the price."""
    return re.sub(r"(?s)\S(?:.*\S)?", lambda words: f"~~{words[0]}~~", text, count=1)


def declared_encoding(data: bytes) -> str | None:
    """The encoding that an HTML page's head claims, read as a browser reads it."""
    claim = re.search(
        rb"<(?:meta[^>]*charset|\?xml[^>]*encoding)=[\"' ]*([\w-]+)", data[:4096], re.IGNORECASE
    )
    name = claim[1].decode().lower() if claim else ""
    # Editors write the Western default whatever the page holds, so detection knows better.
    if not name or re.match(r"utf|unicode|(us-)?ascii|latin-?1$|iso-8859-1$", name):
        return None
    return {"gb2312": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}.get(name, name)


def reads_as_words(text: str) -> bool:
    """Whether a file with another format's name is a text, and not the stub of a failed copy."""
    return len(text) >= 200 and not re.search(r"\bendobj\b|\bendstream\b", text)
