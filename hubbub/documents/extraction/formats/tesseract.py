"""Read a picture with the Tesseract program."""

import io
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from hubbub.documents.extraction.document import Unreadable
from hubbub.documents.extraction.layout.page import PageLayout
from hubbub.documents.extraction.layout.words import Word

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_LANGUAGES = 4  # each one slows every page
# Tesseract's mean confidence, of 100. Print that is upside down scores about 30.
_GOOD, _USABLE = 70, 50
_LINE, _WORD = "4", "5"


class Reading(NamedTuple):
    confidence: float
    words: list[Word]


def installed() -> bool:
    return shutil.which("tesseract") is not None


def read(picture: "Image", more_time: Callable[[], None]) -> str | None:
    """The picture's text, whichever way up it is, or None if what Tesseract saw is noise."""
    best = Reading(0, [])
    for angle in (0, 180, 90, 270):
        more_time()
        found = _reading(picture.convert("L").rotate(angle, expand=True))
        best = max(best, found, key=lambda reading: reading.confidence)
        if found.confidence >= _GOOD or not (angle or found.words):
            break
    if best.confidence < _USABLE:
        return None if found.words or best.words else ""
    return PageLayout().text(best.words)


def _reading(picture: "Image") -> Reading:
    picture.save(data := io.BytesIO(), "PPM")
    options = "-l", _languages(), "--psm", "3", "-c", "tessedit_create_tsv=1"
    words, sure, sideways = list[Word](), 0.0, 0
    top = bottom = 0
    for line in _run("stdin", "stdout", *options, data=data.getvalue()).splitlines()[1:]:
        level, *_, x, y, width, height, confidence, text = line.split("\t")
        if level == _LINE:
            top, bottom = int(y), int(y) + int(height)
        elif level == _WORD and (text := text.strip()) and text != "|":  # a table's rule
            words.append(Word(int(x), top, int(x) + int(width), bottom, text))
            sure += float(confidence) * len(text)
            sideways += len(text) * (len(text) > 3 and int(height) > int(width))
    size = sum(len(word.text) for word in words)
    # Tesseract can read a page on its side, but then its lines are not where their boxes say.
    return Reading(sure / max(1, size) * (0.5 if sideways > size / 2 else 1), words)


@cache
def _languages() -> str:
    """Those in HUBBUB_OCR_LANGUAGES (`deu+eng`), or else the few that are installed."""
    known = _run("--list-langs").splitlines()[1:]
    languages = sorted(set(known) - {"osd"}, key=lambda name: (name != "eng", name))
    default = "+".join(languages if len(languages) <= _MAX_LANGUAGES else languages[:1])
    return os.environ.get("HUBBUB_OCR_LANGUAGES") or default


def _run(*arguments: str, data: bytes = b"") -> str:
    done = subprocess.run(["tesseract", *arguments], input=data, capture_output=True, check=False)
    if done.returncode:
        raise Unreadable("error", "Tesseract failed. Check that its language data is installed.")
    return done.stdout.decode(errors="replace")
