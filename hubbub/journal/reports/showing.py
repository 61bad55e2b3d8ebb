"""What every result and opened folder offers: tidy tables, and displays for a notebook."""

import tempfile
from collections.abc import Iterable, Sequence
from html import escape
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports import tables
from hubbub.journal.reports.naming import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CELL = '<{0} style="text-align: left">{1}</{0}>'


class InlineViewer:
    """The viewer as one page, which needs no server and so is kept with a saved notebook."""

    def __init__(self, page: str, height: int) -> None:
        self._page, self._height = page, int(height)

    def __repr__(self) -> str:
        return "<The viewer shows in a notebook. Elsewhere, run `hubbub view DIR`.>"

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page can reach neither the notebook nor its kernel.
        style = f"width: 100%; height: {self._height}px; border: 1px solid #8884"
        return (
            f'<iframe title="Hubbub viewer" sandbox="allow-scripts" style="{style}"'
            f' srcdoc="{escape(self._page)}"></iframe>'
        )


class Showing:
    """For a class that has the `path` of a folder. It reads the folder afresh at each call."""

    path: Path

    def table(self, name: str = "episodes") -> "DataFrame":
        """A pandas table. Each has `episode`, `condition` and `seed`, so that any two join.

        The tables are episodes, outcomes, scores, metrics, agents, decisions, messages, failures,
        calls, asks and recalls.
        """
        with RunFolder(self.path) as folder:
            return tables.frame_of(folder, name, self._shown(folder))

    def plot(self, *measures: str) -> "Figure":
        """What the arbiter recorded, tick by tick. Name some metrics to plot only those."""
        from hubbub.journal.reports.drawing import plot_metrics

        with RunFolder(self.path) as folder:
            episode = folder.episode(self._only_episode)
            return plot_metrics(folder.metrics(episode.number), measures, episode.plan.scenario)

    def view(self, *, height: int = 700) -> InlineViewer:
        """The viewer, for the output of a notebook's cell."""
        with tempfile.TemporaryDirectory() as scratch:
            # By name: the viewer stands above everything that has a result.
            write_html, page = import_module("hubbub.viewer").write_html, Path(scratch, "run.html")
            write_html(self.path, page, episode=self._only_episode)
            return InlineViewer(page.read_text(encoding="utf-8"), height)

    @property
    def _only_episode(self) -> str | None:
        """The id of the one episode of a batch that this stands for."""
        return None

    def _shown(self, folder: RunFolder) -> list[Episode]:
        only = self._only_episode
        return list(folder.last_attempts()) if only is None else [folder.episode(only)]


def html_table(lines: Sequence[Sequence[Any]]) -> str:
    """The first line is the heading. Every cell is text, whatever it holds."""
    rows = [
        "".join(_CELL.format("td" if place else "th", _text(cell)) for cell in line)
        for place, line in enumerate(lines)
    ]
    body = "".join(f"<tr>{row}</tr>" for row in rows[1:])
    return f"<table><thead><tr>{rows[0]}</tr></thead><tbody>{body}</tbody></table>"


def html_page(title: str, blocks: Iterable[Sequence[Sequence[Any]]], notes: Iterable[str]) -> str:
    parts = [f"<p><strong>{_text(title)}</strong></p>", *map(html_table, blocks)]
    parts += [f"<p>{_text(note, 1000)}</p>" for note in notes]
    # These classes keep MathJax from reading two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(value: object, limit: int = 200) -> str:
    return escape(label(str(value), limit))
