"""Bytes as text, and what the readers of data and of tables share."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import hubbub.log as log
from hubbub.errors import BadInput

PathName = str | os.PathLike[str]

TEXT_BYTES = 50_000_000
_SAMPLE_BYTES = 1 << 20
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Decoded(NamedTuple):
    """`guessed` is false for ASCII, UTF-8, a byte-order mark, and an encoding that was given."""

    text: str
    encoding: str
    guessed: bool


def decoded(data: bytes, encoding: str | None = None) -> Decoded:
    """Bytes as text with no byte-order mark and `\\n` line ends. Binary data is `BadInput`."""
    import chardet

    name = encoding
    if not name:
        name = chardet.detect(
            data,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            max_bytes=len(data) + 1,
        )["encoding"]
    if name is None:
        raise BadInput("It is not text in any known encoding.", "Save it as UTF-8 text.")
    try:
        text = data.decode(name, errors="strict" if encoding else "replace")
    except (UnicodeError, LookupError) as error:
        raise _not_in(name, error) from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0").replace("\r\r\n", "\n").replace("\r\n", "\n")
    is_marked = codecs.lookup(name).name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")
    is_sure = encoding or is_marked or (data.isascii() and b"\0" not in data)
    return Decoded(text.replace("\r", "\n"), name, not is_sure)


def _not_in(encoding: str, error: Exception) -> BadInput:
    fix = "Give the encoding that it was saved in, such as utf-8, cp1252 or shift_jis."
    return BadInput(f"It cannot be read as {encoding}: {error}.", fix)


def _tell_guess(path: PathName, encoding: str) -> None:
    log.warning(
        f"{path} does not say its encoding, and was read as {encoding}. If that is wrong, save it "
        "as UTF-8, or give its encoding (--encoding, or encoding= in Python)."
    )


def read_text(path: PathName, *, limit_bytes: int = TEXT_BYTES, encoding: str | None = None) -> str:
    """Read and decode a file. One that is missing, binary or too large is `BadInput`."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(data) > limit_bytes:
        raise BadInput(f"{path} is larger than {limit_bytes:,} bytes.", "Use a smaller file.")
    try:
        found = decoded(data, encoding)
    except BadInput as error:
        raise _unreadable(path, error) from None
    if found.guessed:
        _tell_guess(path, found.encoding)
    return found.text


def stream_lines(path: PathName, *, encoding: str | None = None) -> Iterator[str]:
    """As `read_text`, a line at a time and of any size."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if encoding is None:
                # Plain ASCII says nothing of the encoding, so look at the first part that is not.
                parts = map(b"".join, iter(partial(file.readlines, _SAMPLE_BYTES), []))
                first = next(parts, b"")
                sample = next((it for it in chain([first], parts) if not it.isascii()), first)
                _, encoding, guessed = decoded(sample)
                if guessed:
                    _tell_guess(path, encoding)
                file.seek(0)
            with io.TextIOWrapper(file, encoding) as lines:
                yield from lines
    except (OSError, BadInput) as error:
        raise _unreadable(path, error) from None
    except (UnicodeError, LookupError) as error:
        raise _unreadable(path, _not_in(str(encoding), error)) from None


def _unreadable(path: PathName, error: OSError | BadInput) -> BadInput:
    if isinstance(error, BadInput):
        return BadInput(f"Cannot read {path}. {error.message}", error.fix)
    return BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.")


def unfenced(lines: Iterable[str]) -> Iterator[str]:
    """Drop the Markdown fence that comes along from a chat, keeping the line numbers."""
    rest = iter(lines)
    if not re.fullmatch(r"\ufeff?```\w*\n", first := next(rest, "")):
        yield from chain([first], rest)
        return
    yield "\n"
    held: list[str] = []  # a fence that may be the last, and the blank lines after it
    for line in rest:
        if line.strip():
            yield from held
            held = []
        if held or line.strip() == "```":
            held.append(line)
        else:
            yield line


class Fault(Exception):
    """What is wrong, the fix, and the line if known. The reader adds the file's name."""

    def in_file(self, path: PathName) -> BadInput:
        what, fix, line = self.args
        return BadInput(f"{path}{f', line {line}' if line else ''}: {what}.", fix)
