"""Text, Markdown, CSV, JSON and XML, and the way that every format writes a table's row."""

import json
import re
from collections.abc import Iterable
from html import unescape

from hubbub.documents.extraction.document import MAX_CHARACTERS, Document, too_large
from hubbub.files import split_rows

SUPPORTED = "Save it as PDF, in an Office or OpenDocument format, or as text."
_RAISED = str.maketrans("0123456789-−+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺")


def read(text: str, kind: str) -> Document:
    if len(text) > MAX_CHARACTERS:
        raise too_large("The text", MAX_CHARACTERS, "characters")
    if kind == "csv" and (rows := split_rows(text)):
        return Document(pages=["\n".join(row(cells) for cells in rows if any(cells))])
    if kind in ("json", "jsonl"):
        return Document(pages=[re.sub(r'"(?:[^"\\\n]|\\.)*+"', _json_string, text)])
    if kind == "xml":
        return Document(pages=[re.sub(r"(?s)<!\[CDATA\[(.*?)(?:]]>|\Z)|&#?\w+;", _xml_text, text)])
    if kind == "markdown":
        front = found[1] if (found := re.match(r"---\n(.*?)\n---", text, re.DOTALL)) else ""
        claims = {k: v.strip("\"' ") for k, v in re.findall(r"(?m)^(title|author):(.+)", front)}
        heading = re.match(r"\s*# (.+)", text[found.end() :] if found else text)
        title = claims.get("title") or (heading[1] if heading else None)
        return Document(pages=[text], title=title, author=claims.get("author"))
    return Document(pages=text.rstrip().split("\f"))


def _json_string(found: re.Match[str]) -> str:
    try:
        return f'"{json.loads(found[0], strict=False)}"' if "\\" in found[0] else found[0]
    except ValueError:
        return found[0]


def _xml_text(found: re.Match[str]) -> str:
    return unescape(found[0]) if found[1] is None else found[1]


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
    unmarked = text.replace("~~", "")
    return re.sub(r"(?s)\S(?:.*\S)?", lambda words: f"~~{words[0]}~~", unmarked, count=1)


def reads_as_words(text: str) -> bool:
    """Whether a file with another format's name is a text, and not the stub of a failed copy."""
    return len(text) >= 200 and not re.search(r"\bendobj\b|\bendstream\b", text)
