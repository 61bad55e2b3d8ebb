"""Helpers for building worlds: spaces, neighbours as topics, and agents from a CSV file.

The spaces are loaded when they are first used, because they need NumPy and SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hubbub.worlds.persona_files import personas
from hubbub.worlds.topics import grid, neighbour_topics, own_topic

if TYPE_CHECKING:
    from hubbub.worlds.grids import Grid
    from hubbub.worlds.networks import Network
    from hubbub.worlds.planes import Plane
    from hubbub.worlds.spaces import tell_neighbours

# fmt: off
__all__ = [
    "Grid", "Plane", "Network", "tell_neighbours",
    "grid", "neighbour_topics", "own_topic", "personas",
]
# fmt: on

_HOMES = {"Grid": "grids", "Plane": "planes", "Network": "networks", "tell_neighbours": "spaces"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hubbub.worlds' has no attribute {name!r}")
        return getattr(import_module(f"hubbub.worlds.{_HOMES[name]}"), name)
