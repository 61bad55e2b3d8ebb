"""Pages that are pictures: read with OCR, kept for a model to read, or named as unread."""

import io
import math
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, How, Unreadable, too_large
from hubbub.documents.extraction.formats import tesseract

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 20_000_000
_MODEL_PIXELS = 1568  # Models scale down a picture with a longer side.


class Scans:
    """Deals with one document's scanned pages, and says what came of them."""

    def __init__(self, how: How) -> None:
        self._how, self._room = how, limits.MAX_PICTURE_BYTES
        self._unread, self._recognized, self._doubted = list[int](), list[int](), list[int]()
        self._pictures: list[tuple[int, str]] = []

    def read(
        self, number: int, draw: Callable[[], "Image"], text: str, *, doubted: bool = False
    ) -> str:
        """A page's text. `text` is what the file has for it, which may be `doubted` as garbled."""
        how, uses_ocr = self._how, self._how.ocr and tesseract.installed()
        picture = draw() if uses_ocr or (how.vision and self._room > 0) else None
        seen = (tesseract.read(picture, how.more_time) or "") if picture and uses_ocr else ""
        if better := letters(seen) > letters(text) / (2 if doubted else 1):
            self._recognized.append(number)
        if picture and how.vision and self._room > 0:
            picture.thumbnail((_MODEL_PIXELS, _MODEL_PIXELS))
            picture.convert("RGB").save(data := io.BytesIO(), "JPEG", quality=85)
            self._room -= data.tell()
            self._pictures.append((number, b64encode(data.getvalue()).decode()))
        elif not better:
            (self._doubted if doubted else self._unread).append(number)
        return seen if better else text

    def into(self, document: Document) -> Document:
        fix = "Pass --ocr or --vision to read scans."
        if self._how.vision:
            fix = f"One file's pictures may take {limits.MAX_PICTURE_BYTES:,} bytes. Split it."
        elif self._how.ocr:
            found = tesseract.installed()
            fix = (
                "OCR found no more text. Try --vision."
                if found
                else "OCR needs Tesseract installed."
            )
        said = [f"Scanned or picture pages were not read: {ranges(self._unread)}."] * bool(
            self._unread
        )
        said += [f"The text looks garbled on pages: {ranges(self._doubted)}."] * bool(self._doubted)
        said += [fix] * bool(said)
        return replace(
            document,
            reason=" ".join(filter(None, [*said, document.reason])) or None,
            unread_pages=sorted({*document.unread_pages, *self._unread, *self._doubted}),
            ocr_pages=self._recognized,
            pictures=self._pictures,
        )


def read_image(data: bytes, how: How) -> Document:
    """A PNG, JPEG, GIF or WebP is one page, and a TIFF a page for each of its images."""
    from PIL import Image, ImageOps

    if not (how.ocr or how.vision):
        raise Unreadable("unsupported", "The file is an image. Pass --ocr or --vision to read it.")
    try:
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "TIFF", "GIF", "WEBP"])
    except Image.DecompressionBombError:
        raise too_large("The image", 2 * (Image.MAX_IMAGE_PIXELS or 0), "pixels") from None
    if (count := getattr(image, "n_frames", 1) if image.format == "TIFF" else 1) > limits.MAX_PAGES:
        raise too_large("The document", limits.MAX_PAGES, "pages")

    def draw() -> "Image.Image":
        upright = ImageOps.exif_transpose(image)
        if (factor := math.ceil(math.sqrt(upright.width * upright.height / MAX_PIXELS))) > 1:
            upright = upright.resize((upright.width // factor, upright.height // factor))
        if upright.mode.startswith("I;16"):
            upright = upright.point(lambda level: level / 256).convert("L")
        paper = Image.new("RGBA", upright.size, "white")
        return Image.alpha_composite(paper, upright.convert("RGBA")).convert("RGB")

    scans, pages = Scans(how), []
    for index in range(count):
        image.seek(index)
        pages.append(scans.read(index + 1, draw, ""))
    return scans.into(Document(pages=pages))


def letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def ranges(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
