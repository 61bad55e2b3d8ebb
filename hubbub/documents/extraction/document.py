"""What reading a file gives, and the limits within which it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["ok", "no_text", "password", "unsupported", "too_large", "error"]

MAX_FILE_BYTES = 100_000_000
MAX_EXPANDED_BYTES = 100_000_000  # an archive's members, or an Office file without its pictures
MAX_MEMBERS = 50_000
MAX_NESTING = 5
MAX_PICTURE_BYTES = 30_000_000  # of one document's pages, for a model to read
MAX_CHARACTERS = 10_000_000
MAX_PAGES = 10_000
MAX_SHEET_CELLS = 10_000_000  # the rectangle round a sheet's filled cells
MAX_MEMORY_BYTES = 1_000_000_000
TIMEOUT_S = 30.0  # for a document, and anew for each run of OCR and each `STRETCH`
STRETCH = 200  # pages of a PDF, or members of a file

# What stands for a file's suffix when a table's row is the document.
ROW_SUFFIX = ".row"
NEEDS_PASSWORD = "The file needs a password. Save a copy without one."


@dataclass(frozen=True, slots=True)
class How:
    """How to read a file. `more_time` starts the limit of time anew."""

    ocr: bool = False
    vision: bool = False
    encoding: str | None = None
    more_time: Callable[[], None] = lambda: None


@dataclass(frozen=True, slots=True)
class Document:
    """A file's text, or why there is none. It is JSON data under `dataclasses.asdict`.

    `pages` are a PDF's pages, a deck's slides, a workbook's sheets, or what lies between the page
    breaks of Word or plain text; any other file is one page.
    Page 1 is `pages[0]`, and an empty page keeps its place.
    There are pages only if `status` is `ok`, and then some page has text or a picture.

    `reason` is a sentence for a person. With `ok` it is None unless a part could not be read.
    `unread_pages` numbers the scanned or damaged pages, and `ocr_pages` those that OCR read.
    `pictures` are the scanned pages for a model to read: each one's number, and a JPEG in base64.
    `title` and `author` are what the file's properties claim.
    """

    status: Status = "ok"
    reason: str | None = None
    format: str | None = None
    pages: list[str] = field(default_factory=list)
    title: str | None = None
    author: str | None = None
    unread_pages: list[int] = field(default_factory=list)
    ocr_pages: list[int] = field(default_factory=list)
    pictures: list[tuple[int, str]] = field(default_factory=list)
    guessed_encoding: str | None = None

    @property
    def text(self) -> str:
        """All pages, with a blank line between them."""
        return "\n\n".join(page for page in self.pages if page)


class Unreadable(Exception):
    """Raised by a format's reader to give up with a status and a reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason


def too_large(what: str, limit: int, unit: str) -> Unreadable:
    return Unreadable("too_large", f"{what} is past the limit of {limit:,} {unit}. Split the file.")


def damaged(error: Exception) -> Document:
    # A library's own message may hold an address, which would differ from run to run.
    reason = f"The file is damaged or cut short ({type(error).__name__}). Save it again."
    return Document("error", reason)


def refuse_size(size_bytes: int) -> Document | None:
    """The result for a file too large to read, so that a caller need not load it; else None."""
    if size_bytes <= MAX_FILE_BYTES:
        return None
    return Document("too_large", too_large("The file", MAX_FILE_BYTES, "bytes").reason)
