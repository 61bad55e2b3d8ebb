"""Read a picture, or a PDF page as one, with the Tesseract program."""

import math
import os
import shutil
import subprocess
from functools import cache
from typing import Any

from hubbub.documents.extraction.document import Document, Unreadable

_DOTS_PER_POINT = 300 / 72
_MAX_PIXELS = 20_000_000
_MAX_LANGUAGES = 4  # each one slows every page


def installed() -> bool:
    return shutil.which("tesseract") is not None


def read(page: Any) -> str:
    width, height = page.get_size()
    scale = min(_DOTS_PER_POINT, math.sqrt(_MAX_PIXELS / max(1, width * height)))
    bitmap = page.render(scale=scale, grayscale=True)
    picture = b"P5 %d %d 255\n" % (bitmap.stride, bitmap.height) + bytes(bitmap.buffer)
    return _run("stdin", "stdout", "--dpi", str(round(72 * scale)), *_options(), data=picture)


def read_image(data: bytes) -> Document:
    """A PNG, JPEG or TIFF. Tesseract would take any other bytes for a list of files to open."""
    if not installed():
        raise Unreadable("unsupported", "The file is an image, and Tesseract is not installed.")
    options = _options()
    try:
        pages = _run("stdin", "stdout", *options, data=data).removesuffix("\f").split("\f")
    except Unreadable:
        reason = (
            "Tesseract cannot read the image. It is damaged or too large, or a language is missing."
        )
        raise Unreadable("error", reason) from None
    return Document(pages=pages, ocr_pages=list(range(1, len(pages) + 1)))


@cache
def _options() -> tuple[str, ...]:
    """Use the languages in HUBBUB_OCR_LANGUAGES (`deu+eng`), or else the few that are installed."""
    known = _run("--list-langs").splitlines()[1:]
    languages = sorted(set(known) - {"osd"}, key=lambda name: (name != "eng", name))
    default = "+".join(languages if len(languages) <= _MAX_LANGUAGES else languages[:1])
    layout = "1" if "osd" in known else "3"  # 1 also turns a page that was scanned sideways
    return "-l", os.environ.get("HUBBUB_OCR_LANGUAGES") or default, "--psm", layout


def _run(*arguments: str, data: bytes = b"") -> str:
    done = subprocess.run(["tesseract", *arguments], input=data, capture_output=True, check=False)
    if done.returncode:
        raise Unreadable("error", "Tesseract failed. Check that its language data is installed.")
    return done.stdout.decode(errors="replace")
