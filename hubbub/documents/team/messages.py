"""What the team's members send each other."""

import json
from dataclasses import dataclass, field
from functools import lru_cache

from hubbub.documents.chunks import Chunk
from hubbub.documents.findings import CheckedFindings, Findings
from hubbub.documents.schemas.loading import Schema
from hubbub.errors import ModelError


@dataclass(frozen=True)
class Part:
    """`heading` is the header of a table that began in an earlier part.

    `copied` has the pages that a model copied from a picture, each with what OCR read there.
    """

    number: int
    count: int
    chunk: Chunk
    heading: str = ""
    copied: list[tuple[int, str]] = field(default_factory=list)

    @property
    def text(self) -> str:
        if not self.heading:
            return self.chunk.text
        return f"[The header of a table that goes on below]\n{self.heading}\n\n{self.chunk.text}"

    def __str__(self) -> str:
        return describe_part(self.number, self.count, self.chunk)


@dataclass(frozen=True)
class Analysis:
    """What the analyzer found in one part, of a document of the class `kind`."""

    findings: Findings
    kind: str | None = None


@dataclass(frozen=True)
class Checked:
    """The last word on one part."""

    findings: CheckedFindings
    kind: str | None = None
    withdrawn: CheckedFindings = field(default_factory=dict)
    note: str | None = None


def describe_part(number: int, count: int, chunk: Chunk) -> str:
    first, last = chunk.pieces[0].page, chunk.pieces[-1].page
    pages = f"page {first}" if first == last else f"pages {first} to {last}"
    return "the text" if count == 1 else f"part {number} of {count} ({pages})"


@lru_cache(maxsize=32)
def schema_in(fields: str) -> Schema:
    return dict(json.loads(fields))


def why_failed(error: ModelError) -> str:
    why = " ".join(error.message.split())
    why = f"{why[:300].rstrip('.')}{'…' if len(why) > 300 else '.'}"
    return f"{why} Raise --max-tokens." if "token limit" in why else why
