"""Vectors in a reply: 16-bit whole numbers, so that every machine compares them alike."""

import base64
import json
import math
import struct
from collections.abc import Iterable, Sequence

# Every vector has this length. A product of two is then a whole number that a float32 holds.
_LENGTH = 4000


def as_text(vectors: Iterable[Sequence[float]]) -> str:
    return json.dumps([base64.b64encode(_packed(vector)).decode() for vector in vectors])


def from_text(text: str, count: int) -> list[bytes]:
    """A backend of one's own may give lists of numbers. Raises `ValueError` for anything else."""
    try:
        vectors = [
            base64.b64decode(it) if type(it) is str else _packed(it) for it in json.loads(text)
        ]
    except (TypeError, RecursionError, ArithmeticError) as error:
        raise ValueError(error) from None
    sizes = set(map(len, vectors))
    if len(vectors) != count or len(sizes) != 1 or not (size := sizes.pop()) or size % 2:
        raise ValueError(f"{count} vectors of one size were wanted")
    return vectors


def _packed(vector: Sequence[float]) -> bytes:
    norm = math.sqrt(math.fsum(number * number for number in vector)) or 1.0
    return struct.pack(f"<{len(vector)}h", *(round(it / norm * _LENGTH) for it in vector))
