"""What all plots share, and the plot of one episode's metrics. Importing this loads Matplotlib."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hubbub.errors import BadInput
from hubbub.journal.reports.naming import label, leaves
from hubbub.journal.ticks import WORLD_TIME

PANELS = 12
# Larger figures overflow the arithmetic of an axis.
LARGEST = 1e150
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#000000", "#8C6D31", "#7B3294", "#999999"),
)
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs is no formula.
    "text.usetex": False,
    "svg.hashsalt": "hubbub",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


class Plot(Figure):
    """A Matplotlib figure that a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with styled():  # The labels of an axis are made when it is drawn.
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


def panels_for(
    names: Sequence[str], title: str, height: float, remarks: Sequence[str], sharey: bool = False
) -> tuple[Plot, dict[str, Axes]]:
    shown = names[:PANELS]
    if len(names) > PANELS:
        remarks = [*remarks, f"the first {PANELS} measures"]
    across = {1: 1, 2: 2, 4: 2}.get(len(shown), 3)
    down = math.ceil(len(shown) / across)
    figure = Plot((max(7, 3.6 * across + 2 * sharey), height * down + 0.9), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, sharey=sharey).flatten()
    for spare in grid[len(shown) :]:
        spare.remove()
    panels = dict(zip(shown, grid, strict=False))
    for name, axes in panels.items():
        axes.set_title(label(name, 44), loc="left", fontweight="bold")
    figure.suptitle(title + f"\n({'; '.join(remarks)})" * bool(remarks))
    return figure, panels


def time_axis(axes: Axes, ticks: Iterable[int], times: Mapping[int, Any]) -> Mapping[int, float]:
    """Label an axis by the world's time, if every tick has one, and give each tick's place on it.

    A time that is a number is the place itself. Any other names its tick.
    """
    places: dict[int, float] = {tick: tick for tick in ticks}
    named = all(times.get(tick) is not None for tick in places)
    axes.set_xlabel("time" if named else "tick")
    if named and not any(isinstance(times[tick], str) for tick in places):
        return {tick: drawn(times[tick]) for tick in places}
    axes.xaxis.set_major_locator(MaxNLocator(4 if named else 6, integer=True))
    if named:
        names = {float(tick): label(str(times[tick]).replace("T", " "), 20) for tick in places}
        axes.xaxis.set_major_formatter(FuncFormatter(lambda place, _: names.get(place, "")))
        axes.tick_params("x", labelrotation=20)
    return places


def drawn(value: float | None) -> float:
    return math.nan if value is None or abs(value) > LARGEST else value


def plot_metrics(rows: list[dict[str, Any]], wanted: Sequence[str], title: str) -> Plot:
    """One episode's numbers, tick by tick."""
    series: dict[str, dict[int, float]] = {}
    for row in rows:
        for name, value in leaves({k: v for k, v in row.items() if k not in ("tick", WORLD_TIME)}):
            if isinstance(value, int | float):
                series.setdefault(name, {})[row["tick"]] = drawn(value)
    names = [name for it in wanted for name in series if name == it or fnmatchcase(name, it)]
    if not (names := list(dict.fromkeys(names if wanted else series))):
        fix = f"It has: {', '.join(series):.300}." if series else "Call tick.record in the arbiter."
        raise BadInput(f"The run recorded no {'such ' * bool(series)}number to plot.", fix)
    times = {row["tick"]: row.get(WORLD_TIME) for row in rows}
    with styled():
        figure, panels = panels_for(names, label(title), 2.8, [])
        for name, axes in panels.items():
            places, values = time_axis(axes, series[name], times), list(series[name].values())
            marker = "." if len(values) < 40 else ""
            axes.plot(list(places.values()), values, color=COLOURS[0], marker=marker)
    return figure
