"""Pictures of the world, as `tick.picture` keeps them."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from hubbub.actors.arrays.columns import packed
from hubbub.bus.batches import Column, Picture
from hubbub.bus.codec import Codec
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput

MAX_CELLS = 100_000_000


@runtime_checkable
class Drawable(Protocol):
    def _picture(self, name: str, colour: Any, cells: Any, roster: Roster) -> Picture: ...


def picture_of(thing: object, name: str, colour: Any, cells: Any, roster: Roster) -> Picture:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200):
        fix = "Use a string of 1 to 200 printable characters."
        raise BadInput(f"{name!r:.80} cannot be a picture's name.", fix)
    if isinstance(thing, Drawable):
        return thing._picture(name, colour, cells, roster)
    if colour is not None or cells is not None:
        fix = "Pass a Grid, Plane or Network, or leave out `colour` and `cells`."
        raise BadInput("A table of cells has no agents to colour.", fix)
    height, width, column = cells_of(thing)
    return Picture(name, "grid", width, height, cells=column)


def cells_of(table: Any) -> tuple[int, int, Column]:
    """The height, width and values of a table that is indexed by row, then by column."""
    try:
        cells = np.asarray(table)
    except ValueError:
        cells = np.zeros(0)
    if cells.ndim != 2 or not 0 < cells.size <= MAX_CELLS:
        raise BadInput(
            f"This {type(table).__name__} is not a table of 1 to {MAX_CELLS:,} cells.",
            "Pass a Grid, Plane or Network, a two-dimensional array, or lists of equal length.",
        )
    return cells.shape[0], cells.shape[1], drawn(cells.reshape(-1))


def drawn(values: Any) -> Column:
    """Seven digits are enough to draw by, and take half the room."""
    column, codec = np.asarray(values), Codec()
    with np.errstate(over="ignore"):
        column = column.astype(np.float32) if column.dtype.kind == "f" else column
    made = packed(column, codec, gaps=True)
    if made.labels is not None:  # A picture is read without the classes of any enums in it.
        made.labels = [codec.encode(codec.to_json(codec.decode(it))) for it in made.labels]
    return made
