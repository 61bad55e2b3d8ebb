"""An image that a model was shown."""

import base64
import io

from hubbub.errors import BadInput
from hubbub.journal.reader import RunFolder
from hubbub.viewer.paging import Row

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def image(folder: RunFolder, id: str, edge: int = 0) -> Row:
    """With `edge`, a larger one is scaled down to that many pixels on its long side."""
    import PIL.Image

    try:
        data = folder.image(id)
        picture = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
    except (BadInput, OSError):
        fix = "Give the id of one of a call's images."
        raise BadInput(f"There is no image {id!r:.80}.", fix, "unknown_image") from None
    kind = str(picture.format)
    if scaled := 0 < edge < max(picture.size):
        small = picture.convert("RGBA")
        small.thumbnail((edge, edge))
        small.save(saved := io.BytesIO(), kind := "WEBP", quality=80, method=2)
        data = saved.getvalue()
    encoded = base64.b64encode(data).decode()
    return {"media_type": f"image/{kind.lower()}", "data": encoded, "scaled": scaled}
