"""The tools that read a source. Their results are recorded, so a replay needs no source."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from hubbub import tool
from hubbub.documents.chunks import split
from hubbub.documents.extraction.document import MAX_FILE_BYTES
from hubbub.documents.extraction.reader import read
from hubbub.scenarios.research.sources import Refused, Source, Unavailable

# Hiding a shorter secret in a source's text would garble ordinary words and figures.
_SHORTEST_SECRET = 6
_PASSAGE = 1500
_SUFFIXES = {"text/html": ".html", "text/csv": ".csv", "text/markdown": ".md"}

# Each request has the user's own, shorter limit. This one is for a driver that ignores it.
_reads = tool(effect="read", timeout_s=300, max_result_bytes=2_000_000)


@dataclass
class Fetched:
    """Text by page, or an error. `note` says what was left out."""

    pages: list[tuple[int | None, str]] = field(default_factory=list)
    note: str | None = None
    error: str | None = None
    is_dead: bool = False


@_reads
def list_tables(source: Source, max_characters: int, timeout_s: float) -> Fetched:
    """A database's tables and their columns."""
    from hubbub.scenarios.research import sql

    with _guarded(source) as fetched:
        text = sql.describe(source, timeout_s)
        if len(text) > max_characters:
            text = text[:max_characters].rpartition("\n")[0]
            fetched.note = "Not every table was shown to the model."
        fetched.pages = [(None, text)]
    return fetched


@_reads
def run_query(
    source: Source, query: str, max_rows: int, max_characters: int, timeout_s: float
) -> Fetched:
    """The rows of one SQL query."""
    from hubbub.scenarios.research import sql

    with _guarded(source) as fetched:
        rows, more = sql.select(source, query, max_rows, timeout_s)
        text = source.hide("\n".join(rows), shortest=_SHORTEST_SECRET)
        if len(text) > max_characters:
            # Cut at a row, or else at a word: part of a number is another number.
            head = text[:max_characters]
            text = head.rpartition("\n")[0] or head.rpartition(" ")[0]
            fetched.note = f"The rows were cut at {max_characters:,} characters."
        elif more:
            fetched.note = f"Only the first {max_rows:,} rows were read."
        fetched.pages = [(None, text or "No rows.")]
    return fetched


@_reads
async def fetch(
    source: Source, request: str, question: str, max_characters: int, timeout_s: float
) -> Fetched:
    """The text of a document, page or endpoint: if it is long, the parts nearest the question."""
    with _guarded(source) as fetched:
        name, data = await _load(source, request, timeout_s)
        document = await read(name, data)
        if document.status != "ok":
            raise Refused(document.reason)
        pages = [source.hide(page, shortest=_SHORTEST_SECRET) for page in document.pages]
        chosen, notes = _nearest(pages, question, max_characters), [document.reason]
        if sum(map(len, pages)) > max_characters:
            sizes = f"{sum(len(text) for _, text in chosen):,} of {sum(map(len, pages)):,}"
            notes.append(f"Only the {sizes} characters nearest to the question were read.")
        fetched.pages = [(page if len(pages) > 1 else None, text) for page, text in chosen]
        fetched.note = " ".join(filter(None, notes)) or None
    return fetched


@contextmanager
def _guarded(source: Source) -> Iterator[Fetched]:
    """No exception leaves a tool, because its text would be recorded with any secret in it."""
    fetched = Fetched()
    try:
        yield fetched
    except Exception as error:
        told = isinstance(error, Refused | Unavailable)
        fetched.error = source.hide(str(error) if told else f"{type(error).__name__}: {error}")[
            :500
        ]
        fetched.is_dead = not isinstance(error, Refused)


async def _load(source: Source, request: str, timeout_s: float) -> tuple[str, bytes]:
    if source.kind == "document":
        if (path := source.path()).is_dir():
            raise Unavailable(f"{path.name} is a folder. List its files one by one.")
        if not path.is_file():
            raise Unavailable(f"There is no file {path.name}.")
        try:
            with path.open("rb") as file:
                return path.name, file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise Unavailable(f"The file cannot be read: {error.strerror}.") from None
    from hubbub.scenarios.research import web

    response = await web.get(source, request, timeout_s)
    body = response.body
    if response.charset and response.content_type.startswith("text/"):
        with suppress(LookupError, UnicodeError):
            body = body.decode(response.charset).removeprefix("\ufeff").encode("utf-8-sig")
    with suppress(ValueError, RecursionError):
        # Without escapes, a model can quote it, and an echoed secret can be seen.
        lines = _flattened(json.loads(body, parse_float=str), "")
        return "response.txt", "\n".join(lines).encode("utf-8-sig", errors="replace")
    return response.name + _SUFFIXES.get(response.content_type, ""), body


def _flattened(data: object, path: str) -> Iterator[str]:
    """A line for each object or list, with its plain values side by side."""
    if not isinstance(data, dict | list) or not data:
        yield f"{path} {_plain(data)}".strip()
        return
    items = list(data.items() if isinstance(data, dict) else enumerate(data))
    plain = [f"{key}: {_plain(it)}" for key, it in items if not isinstance(it, dict | list)]
    if plain:
        yield (f"[{path}] " if path else "") + "; ".join(plain)
    for key, item in items:
        if isinstance(item, dict | list):
            yield from _flattened(item, f"{path}/{key}"[-200:].lstrip("/"))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _nearest(pages: Sequence[str], question: str, room: int) -> list[tuple[int, str]]:
    """All the pages if they fit. Else the passages with most of the question's rarer words."""
    if sum(map(len, pages)) <= room:
        return [(number, page) for number, page in enumerate(pages, 1) if page]
    chunks = split(pages, max_characters=max(100, min(_PASSAGE, room)))
    pieces = [piece for chunk in chunks for piece in chunk.pieces]
    wanted = _words(question)
    shared = [sorted(wanted & _words(piece.text)) for piece in pieces]
    spread = Counter(word for words in shared for word in words)
    kept = []
    for place in sorted(range(len(pieces)), key=lambda i: -sum(1 / spread[w] for w in shared[i])):
        if len(pieces[place].text) <= room:
            room -= len(pieces[place].text)
            kept.append(place)
    return [(pieces[place].page, pieces[place].text) for place in sorted(kept)]


def _words(text: str) -> set[str]:
    """Stems of a crude kind, and single characters of scripts that have no spaces."""
    return {
        word[:6] for word in re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    }
