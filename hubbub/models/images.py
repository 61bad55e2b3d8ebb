"""A picture to show to a model."""

import hashlib
import io
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from hubbub.errors import BadInput

MAX_FILE_BYTES = 50 << 20
MAX_PIXELS = 80_000_000
MAX_IMAGES = 20
"""For one ask."""
# What every provider takes: 5 MB once it is in base64, and this edge however many images there are.
_MOST_SENT_BYTES = 3_700_000
_LONGEST_EDGE = 2000
_SENT_AS_THEY_ARE = ("JPEG", "PNG", "WEBP")
_READABLE = (*_SENT_AS_THEY_ARE, "BMP", "GIF", "TIFF")
_ORIENTATION = 0x0112

# A crowd that opens one picture shares its bytes, in memory and in a checkpoint.
_MOST_RECENT = 32
_recent: dict[str, tuple[str, int, int, bytes]] = {}


@dataclass(frozen=True, slots=True, init=False)
class Image:
    """A PNG, JPEG, WebP, GIF, TIFF or BMP picture, from its path or its bytes, read at once.

    It is turned upright if its camera said so, and scaled down to 2,000 pixels on its long edge.
    """

    id: str
    """A hash of the bytes that were given, so that no version of Pillow changes a replay."""
    media_type: str
    width: int
    height: int
    data: bytes = field(repr=False, compare=False)

    def __init__(self, source: str | PathLike[str] | bytes) -> None:
        given, what = _read(source)
        key = hashlib.sha256(given).hexdigest()[:24]
        if (prepared := _recent.get(key)) is None:
            if len(_recent) >= _MOST_RECENT:
                _recent.clear()
            prepared = _recent[key] = _prepare(given, what)
        for name, value in zip(self.__dataclass_fields__, (key, *prepared), strict=True):
            object.__setattr__(self, name, value)

    @property
    def tokens(self) -> int:
        """About what it adds to a request. A context is trimmed by this count.

        The floor keeps a default context below the 100 images that a request to Claude may hold.
        """
        return max(258, self.width * self.height // 750 + 85)

    @property
    def most_tokens(self) -> int:
        """The most that it can be billed. Some providers bill even a small one in whole tiles."""
        return self.width * self.height // 700 + 2500


def images_of(given: object) -> tuple[Image, ...]:
    """An ask's `images`, checked."""
    listed = [given] if isinstance(given, Image) else given
    if not isinstance(listed, list | tuple) or not all(isinstance(it, Image) for it in listed):
        raise BadInput("An ask's images are not a list of Images.", "Pass images=[Image(path)].")
    if len(listed) > MAX_IMAGES:
        message = f"An ask has {len(listed):,} images, and may have {MAX_IMAGES}."
        raise BadInput(message, "Spread them over several asks.")
    return tuple(listed)


def plain_image(colour: str) -> Image:
    """A small square, to find out whether a model takes images."""
    import PIL.Image

    PIL.Image.new("RGB", (64, 64), colour).save(saved := io.BytesIO(), "png")
    return Image(saved.getvalue())


def _read(source: object) -> tuple[bytes, str]:
    if isinstance(source, bytes | bytearray | memoryview):
        data, what = bytes(source), "The image"
    elif isinstance(source, str | PathLike) and "://" not in str(source):
        what = f"The image {source!s:.200}"
        try:
            with Path(source).expanduser().open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise BadInput(f"{what} cannot be read: {why}.", "Check its path.") from None
    else:
        raise BadInput(f"{source!r:.80} is not an image.", "Give a file's path, or its bytes.")
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{what} has more than {MAX_FILE_BYTES >> 20} MB.", "Scale it down.")
    return data, what


def _prepare(given: bytes, what: str) -> tuple[str, int, int, bytes]:
    """The media type, width, height and bytes of what is sent."""
    import PIL.Image
    import PIL.ImageOps

    try:
        picture = PIL.Image.open(io.BytesIO(given), formats=_READABLE)
        if picture.width * picture.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        # A phone's JPEG may hold a depth map as a second frame.
        is_photo = picture.format in ("JPEG", "MPO")
        frames = 1 if is_photo else getattr(picture, "n_frames", 1)
        picture.load()
    except PIL.Image.DecompressionBombError:
        raise BadInput(f"{what} has more than {MAX_PIXELS:,} pixels.", "Scale it down.") from None
    except (OSError, SyntaxError, ValueError):
        fix = "Give a whole PNG, JPEG, WebP, GIF, TIFF or BMP file."
        raise BadInput(f"{what} is damaged, or is not a picture.", fix) from None
    if frames > 1:
        raise BadInput(f"{what} has {frames} pages or frames.", "Give each as an image of its own.")
    if (
        picture.format in _SENT_AS_THEY_ARE
        and picture.mode != "CMYK"
        and max(picture.size) <= _LONGEST_EDGE
        and len(given) <= _MOST_SENT_BYTES
        and picture.getexif().get(_ORIENTATION, 1) == 1
    ):
        return f"image/{picture.format.lower()}", *picture.size, given
    upright = PIL.ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):  # Pillow would clip its greys to white.
        upright = upright.convert("I").point(lambda level: level * (1 / 256))
    seen = upright.convert("RGBA")
    flat = PIL.Image.new("RGB", seen.size, "white")
    flat.paste(seen, mask=seen)
    flat.thumbnail((_LONGEST_EDGE, _LONGEST_EDGE))
    for kind in ("jpeg",) if is_photo else ("png", "jpeg"):
        flat.save(saved := io.BytesIO(), kind, quality=88)
        if saved.tell() <= _MOST_SENT_BYTES:
            break
    return f"image/{kind}", *flat.size, saved.getvalue()
