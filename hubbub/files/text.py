"""Bytes as text, and what the readers of data and of tables share."""

import codecs
import os
import re

from hubbub.errors import BadInput
from hubbub.files.charsets import guess_encoding

PathName = str | os.PathLike[str]

TEXT_BYTES = 50_000_000
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def decode(data: bytes, *, declared: str | None = None) -> str:
    """Turn bytes in any common encoding into text with no byte-order mark and `\\n` line ends.

    `declared` is the encoding that a header or tag claims. It counts only where the bytes have no
    mark and are not UTF-8, since such claims often outlive a re-save. Binary data is `BadInput`.
    """
    encoding = next((name for mark, name in _BOMS if data.startswith(mark)), None)
    # Unmarked UTF-16 and ISO-2022 are valid UTF-8 too, but full of control characters.
    controls = len(re.findall(rb"\0+|[\1-\10\16-\32]", data[:10_000]))
    if encoding is None and controls <= len(data[:10_000]) / 12 and b"\x1b$" not in data:
        encoding = next((name for name in ("utf-8", declared) if name and _fits(data, name)), None)
    if encoding is None:
        encoding = guess_encoding(data)
    if encoding is None:
        raise BadInput("The data is not text in any known encoding.", "Save it as UTF-8 text.")
    text = data.decode(encoding, errors="replace").lstrip("\ufeff").rstrip("\x1a\0")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _fits(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except (UnicodeError, LookupError):
        return False
    return True


def read_text(path: PathName, *, limit_bytes: int = TEXT_BYTES) -> str:
    """Read and `decode` a file. One that is missing, binary or too large is `BadInput`."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > limit_bytes:
        raise BadInput(f"{path} is larger than {limit_bytes:,} bytes.", "Use a smaller file.")
    try:
        return decode(data)
    except BadInput:
        raise BadInput(f"{path} is not a text file.", "Save it as UTF-8 text.") from None


def unfenced(text: str) -> str:
    """Drop the Markdown fence that comes along from a chat, keeping the line numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] if fenced else text


class Fault(Exception):
    """What is wrong, the fix, and the line if known. The reader adds the file's name."""

    def in_file(self, path: PathName) -> BadInput:
        what, fix, line = self.args
        return BadInput(f"{path}{f', line {line}' if line else ''}: {what}.", fix)
