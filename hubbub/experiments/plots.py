"""Means with their 95% intervals: outcomes by condition, and metrics by tick."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hubbub.experiments import intervals
from hubbub.experiments.design import name_of
from hubbub.experiments.results import SweepResult
from hubbub.experiments.rows import shallowest_first
from hubbub.experiments.table import label

if TYPE_CHECKING:
    from hubbub.experiments.outputs import Series

_PANELS = 12
_LINES = 10
_DOTS = 60
_POINTS = 1000
# Larger figures overflow the arithmetic of an axis.
_LARGEST = 1e150
_COLOURS = (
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


def draw(result: SweepResult, series: "Series") -> list[tuple[str, bytes]]:
    """Each file's name and content. There is no plot of nothing."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figures = {"outcomes": _outcomes(result), "metrics": _metrics(result, series)}
        return [it for name, figure in figures.items() if figure for it in _saved(name, figure)]


def _outcomes(result: SweepResult) -> Figure | None:
    conditions = result.conditions
    measures = list(conditions[0]["means"])
    if not measures:
        return None
    left_out = result.episodes["failed"] + result.episodes["unfinished"]
    remarks = [f"{left_out:,} failed or unfinished episodes are left out"] * bool(left_out)
    key, curves = _curves(conditions)
    if key is not None:
        figure, panels = _figure(result, measures, 2.8, remarks)
        for measure, axes in panels.items():
            for colour, curve in zip(_COLOURS, curves.values(), strict=False):
                xs = [it["varied"][key] for it in curve]
                means = _band(axes, xs, [it["means"][measure] for it in curve], colour)
                axes.plot(xs, means, "o-", color=colour, markersize=3)
            axes.set_xlabel(label(key))
            if len(xs) <= 8:
                axes.set_xticks(xs)
        _legend(figure, list(curves))
        return figure
    shown = conditions[:_DOTS]
    remarks += [f"the first {_DOTS} conditions"] * (len(conditions) > _DOTS)
    figure, panels = _figure(result, measures, 0.9 + 0.3 * len(shown), remarks, sharey=True)
    for measure, axes in panels.items():
        for place, it in enumerate(shown):
            mean, low, high = (_drawn(it["means"][measure][k]) for k in ("mean", "low", "high"))
            colour = _COLOURS[place if len(shown) <= _LINES else 0]
            axes.plot(
                [low, high], [place] * 2, color=colour, alpha=0.3, lw=9, solid_capstyle="butt"
            )
            axes.plot([mean], [place], "o", color=colour)
        names = [f"{label(it['name'], 44)}  (n={it['finished']:,})" for it in shown]
        axes.set_yticks(range(len(shown)), names)
        axes.set_ylim(len(shown) - 0.4, -0.6)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    return figure


def _curves(conditions: Sequence[Mapping[str, Any]]) -> tuple[str | None, dict[str, list[Any]]]:
    """A varied number with three values or more makes an axis, and the other keys its curves."""
    for key in conditions[0]["varied"]:
        values = [it["varied"][key] for it in conditions]
        if all(type(v) in (int, float) and abs(v) < _LARGEST for v in values) and (
            len(set(values)) >= 3
        ):
            curves = defaultdict(list)
            for it in sorted(conditions, key=lambda it: it["varied"][key]):
                curves[name_of({k: v for k, v in it["varied"].items() if k != key})].append(it)
            if len(curves) <= _LINES:
                return key, curves
    return None, {}


def _metrics(result: SweepResult, series: "Series") -> Figure | None:
    shown = result.conditions[:_LINES]
    names = shallowest_first(series)
    # What is recorded once in each episode, such as a final figure, makes no line.
    counts = {it["name"]: it["finished"] for it in result.conditions}
    names = [
        name
        for name in names
        if any(sum(map(len, ticks.values())) > counts[who] for who, ticks in series[name].items())
    ] or names
    if not names:
        return None
    thinning = any(
        len(values) < counts[who]
        for name in names[:_PANELS]
        for who, ticks in series[name].items()
        for values in ticks.values()
    )
    remarks = ["dotted where only some of the episodes have the tick"] * thinning
    remarks += [f"the first {_LINES} conditions"] * (len(result.conditions) > _LINES)
    figure, panels = _figure(result, names, 2.8, remarks)
    for name, axes in panels.items():
        seen = [values for ticks in series[name].values() for values in ticks.values()]
        least, most = min(map(min, seen)), max(map(max, seen))
        share = least < most and all(value in (0, 1) for values in seen for value in values)
        estimate = intervals.of_share if share else intervals.of_mean
        for colour, it in zip(_COLOURS, shown, strict=False):
            own = series[name].get(it["name"], {})
            ticks = sorted(own)[:: math.ceil(len(own) / _POINTS) or 1]
            means = _band(axes, ticks, [estimate(own[tick])._asdict() for tick in ticks], colour)
            pairs = zip(ticks, means, strict=True)
            whole = [mean if len(own[t]) == it["finished"] else math.nan for t, mean in pairs]
            axes.plot(ticks, means, ":", color=colour)
            axes.plot(ticks, whole, color=colour, marker="." if len(ticks) < 40 else "")
        # The band of the last two episodes can be many times as wide as all the data.
        if 0 < (span := most - least) < _LARGEST:
            bottom, top = axes.get_ylim()
            axes.set_ylim(max(bottom, least - span / 4), min(top, most + span / 4))
        axes.set_xlabel("tick")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(figure, [it["name"] for it in shown])
    return figure


def _figure(
    result: SweepResult, names: list[str], height: float, remarks: list[str], sharey: bool = False
) -> tuple[Figure, dict[str, Axes]]:
    shown = names[:_PANELS]
    if len(names) > _PANELS:
        remarks = [*remarks, f"the first {_PANELS} measures"]
    across = {1: 1, 2: 2, 4: 2}.get(len(shown), 3)
    down = math.ceil(len(shown) / across)
    size = max(7, 3.6 * across + 2 * sharey), height * down + 0.9
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, sharey=sharey).flatten()
    for spare in grid[len(shown) :]:
        spare.remove()
    panels = dict(zip(shown, grid, strict=False))
    for name, axes in panels.items():
        axes.set_title(label(name, 44), loc="left", fontweight="bold")
    title = f"{label(result.scenario)}: means and 95% intervals over {len(result.seeds):,} seeds"
    figure.suptitle(title + f"\n({'; '.join(remarks)})" * bool(remarks))
    return figure, panels


def _band(
    axes: Axes, xs: Sequence[float], estimates: Sequence[Mapping[str, Any]], colour: str
) -> list[float]:
    """Returns the means."""
    means, lows, highs = ([_drawn(it[k]) for it in estimates] for k in ("mean", "low", "high"))
    axes.fill_between(xs, lows, highs, color=colour, alpha=0.2, linewidth=0)
    return means


def _legend(figure: Figure, names: list[str]) -> None:
    if len(names) > 1:
        lines = [Line2D([], [], color=colour) for colour in _COLOURS[: len(names)]]
        labels = [label(name, 44) for name in names]
        figure.legend(lines, labels, loc="outside lower center", ncols=2, frameon=False)


def _drawn(value: float | None) -> float:
    return math.nan if value is None or abs(value) > _LARGEST else value


def _saved(name: str, figure: Figure) -> Iterator[tuple[str, bytes]]:
    for kind, metadata in (("png", None), ("svg", {"Date": None})):
        image = io.BytesIO()
        figure.savefig(image, format=kind, dpi=130, metadata=metadata)
        figure.set_layout_engine("none")  # Laying out is half of the work, and is done.
        yield f"{name}.{kind}", image.getvalue()
