"""Look into a run, a sweep or a document batch in a browser."""

from hubbub.viewer.saving import write_html
from hubbub.viewer.server import Viewer, view

__all__ = ["Viewer", "view", "write_html"]
