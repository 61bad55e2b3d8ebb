"""Means with their 95% intervals: outcomes by condition, factors' effects, and metrics by tick."""

import io
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hubbub.errors import BadInput
from hubbub.experiments import intervals
from hubbub.experiments.analysis import Analysis, matching, no_measure
from hubbub.experiments.rows import is_number, metrics_of, shallowest_first
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.drawing import (
    COLOURS,
    LARGEST,
    PANELS,
    drawn,
    panels_for,
    styled,
    time_axis,
)
from hubbub.journal.reports.naming import label, name_of
from hubbub.runtime.result import Figures

_LINES = 10
_DOTS = 60
_POINTS = 1000
_GATHERED = 100

# By metric, then condition, then tick: the values of the episodes that count.
Series = dict[str, dict[str, dict[int, "array[float]"]]]


class Plotted(Protocol):
    """What plots read of a sweep's result."""

    @property
    def scenario(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def seeds(self) -> list[int]: ...
    @property
    def rows(self) -> list[Figures]: ...
    @property
    def conditions(self) -> list[Figures]: ...
    @property
    def episodes(self) -> Figures: ...
    @property
    def analysis(self) -> Analysis: ...
    @property
    def all_effects(self) -> Mapping[str, Any]: ...

    def effects(self, measure: str) -> dict[str, Figures]: ...
    def analyse(self, *, measures: Sequence[str] | None) -> "Plotted": ...


def draw(result: Plotted, folder: RunFolder) -> list[tuple[str, bytes]]:
    """Each file's name and content. There is no plot of nothing."""
    with styled():
        figures = {
            "outcomes": _outcomes(result),
            "effects": _effects(result) if result.all_effects else None,
            "metrics": _metrics(result, folder, result.analysis.measures, strict=False),
        }
        return [it for name, figure in figures.items() if figure for it in _saved(name, figure)]


def plot(result: Plotted, measures: Sequence[str], kind: str) -> Figure:
    if kind not in ("outcomes", "effects", "metrics"):
        raise BadInput(f"There is no plot of {kind!r:.60}.", "Use outcomes, effects or metrics.")
    with styled():
        if kind == "metrics":
            with RunFolder(result.path) as folder:
                figure = _metrics(result, folder, measures, strict=True)
        else:
            chosen = result.analyse(measures=measures or None)
            figure = _outcomes(chosen) if kind == "outcomes" else _effects(chosen)
    if figure is None:
        fix = "An arbiter's `outcome` gives the measures, and its `tick.record` the metrics."
        raise BadInput(f"The sweep has no {kind} to plot.", fix)
    return figure


def _effects(result: Plotted) -> Figure | None:
    measures = list(result.conditions[0]["means"])
    if not measures or len(result.conditions) < 2:
        return None
    effects = {measure: list(result.effects(measure).items()) for measure in measures[:PANELS]}
    terms = [term for term, _ in effects[measures[0]]]
    remarks = ["thin lines are adjusted for all comparisons"]
    remarks += [f"the first {_DOTS} terms"] * (len(terms) > _DOTS)
    title = f"{label(result.scenario)}: effects and 95% intervals over {len(result.seeds):,} seeds"
    figure, panels = panels_for(measures, title, 0.9 + 0.3 * len(terms[:_DOTS]), remarks, True)
    for measure, axes in panels.items():
        axes.axvline(0, color="#999999", lw=1)
        for place, (_, it) in enumerate(effects[measure][:_DOTS]):
            wide = [drawn(it["adjusted_low"]), drawn(it["adjusted_high"])]
            axes.plot(wide, [place] * 2, color=COLOURS[0], lw=1)
            _dot(axes, place, it, COLOURS[0])
        _name_rows(axes, [label(term, 44) for term in terms[:_DOTS]])
    return figure


def _dot(axes: Axes, place: int, estimate: Mapping[str, Any], colour: str) -> None:
    mean, low, high = (drawn(estimate[key]) for key in ("mean", "low", "high"))
    axes.plot([low, high], [place] * 2, color=colour, alpha=0.3, lw=9, solid_capstyle="butt")
    axes.plot([mean], [place], "o", color=colour)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))


def _outcomes(result: Plotted) -> Figure | None:
    conditions = result.conditions
    measures = list(conditions[0]["means"])
    if not measures:
        return None
    left_out = sum(result.episodes[why] for why in ("failed", "unfinished", "excluded"))
    remarks = [f"{left_out:,} failed, unfinished or excluded episodes are left out"] * bool(
        left_out
    )
    key, curves = _curves(conditions)
    if key is not None:
        figure, panels = _figure(result, measures, 2.8, remarks)
        for measure, axes in panels.items():
            for colour, curve in zip(COLOURS, curves.values(), strict=False):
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
            _dot(axes, place, it["means"][measure], COLOURS[place if len(shown) <= _LINES else 0])
        _name_rows(axes, [f"{label(it['name'], 44)}  (n={_counted(it):,})" for it in shown])
    return figure


def _curves(conditions: Sequence[Mapping[str, Any]]) -> tuple[str | None, dict[str, list[Any]]]:
    """A varied number with three values or more makes an axis, and the other keys its curves."""
    for key in conditions[0]["varied"]:
        values = [it["varied"][key] for it in conditions]
        if all(type(v) in (int, float) and abs(v) < LARGEST for v in values) and (
            len(set(values)) >= 3
        ):
            curves = defaultdict(list)
            for it in sorted(conditions, key=lambda it: it["varied"][key]):
                curves[name_of({k: v for k, v in it["varied"].items() if k != key})].append(it)
            if len(curves) <= _LINES:
                return key, curves
    return None, {}


def _gathered(
    result: Plotted, folder: RunFolder, wanted: Sequence[str]
) -> tuple[Series, dict[int, Any]]:
    """The series, and the world's time in each tick for which all episodes give the same."""
    series: Series = {}
    times: dict[int, Any] = {}
    for row in result.rows:
        if row["status"] != "finished" or row["failed_share"] > result.analysis.max_failed_share:
            continue
        for tick, time, name, value in metrics_of(folder, row):
            if times.setdefault(tick, time) != time:
                times[tick] = None
            if not is_number(value):
                continue
            if name not in series and (
                len(series) < _GATHERED
                or "." not in name
                or any(matching(it, [name]) for it in wanted)
            ):
                series[name] = defaultdict(lambda: defaultdict(lambda: array("d")))
            if name in series:
                series[name][row["condition"]][tick].append(value)
    return series, times


def _metrics(
    result: Plotted, folder: RunFolder, wanted: Sequence[str], *, strict: bool
) -> Figure | None:
    """Unless it is `strict`, the names that are wanted may be those of outcomes alone."""
    series, times = _gathered(result, folder, wanted)
    shown, names = result.conditions[:_LINES], shallowest_first(series)
    for pattern in wanted if strict else ():
        if not matching(pattern, names):
            raise no_measure(pattern, names)
    chosen = list(dict.fromkeys(name for it in wanted for name in matching(it, names)))
    # What is recorded once in each episode, such as a final figure, makes no line.
    counts = {it["name"]: _counted(it) for it in result.conditions}
    lines = [
        name
        for name in names
        if any(sum(map(len, ticks.values())) > counts[who] for who, ticks in series[name].items())
    ]
    if not (names := chosen or lines or names):
        return None
    thinning = any(
        len(values) < counts[who]
        for name in names[:PANELS]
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
        places = time_axis(axes, {tick for own in series[name].values() for tick in own}, times)
        for colour, it in zip(COLOURS, shown, strict=False):
            own = series[name].get(it["name"], {})
            ticks = sorted(own)[:: math.ceil(len(own) / _POINTS) or 1]
            xs = [places[tick] for tick in ticks]
            means = _band(axes, xs, [estimate(own[tick])._asdict() for tick in ticks], colour)
            pairs = zip(ticks, means, strict=True)
            whole = [mean if len(own[t]) == _counted(it) else math.nan for t, mean in pairs]
            axes.plot(xs, means, ":", color=colour)
            axes.plot(xs, whole, color=colour, marker="." if len(ticks) < 40 else "")
        # The band of the last two episodes can be many times as wide as all the data.
        if 0 < (span := most - least) < LARGEST:
            bottom, top = axes.get_ylim()
            axes.set_ylim(max(bottom, least - span / 4), min(top, most + span / 4))
    _legend(figure, [it["name"] for it in shown])
    return figure


def _figure(
    result: Plotted, names: list[str], height: float, remarks: list[str], sharey: bool = False
) -> tuple[Figure, dict[str, Axes]]:
    title = f"{label(result.scenario)}: means and 95% intervals over {len(result.seeds):,} seeds"
    return panels_for(names, title, height, remarks, sharey)


def _counted(condition: Mapping[str, Any]) -> int:
    return int(condition["finished"] - condition["excluded"])


def _band(
    axes: Axes, xs: Sequence[float], estimates: Sequence[Mapping[str, Any]], colour: str
) -> list[float]:
    """Returns the means."""
    means, lows, highs = ([drawn(it[k]) for it in estimates] for k in ("mean", "low", "high"))
    axes.fill_between(xs, lows, highs, color=colour, alpha=0.2, linewidth=0)
    return means


def _legend(figure: Figure, names: list[str]) -> None:
    if len(names) > 1:
        lines = [Line2D([], [], color=colour) for colour in COLOURS[: len(names)]]
        labels = [label(name, 44) for name in names]
        figure.legend(lines, labels, loc="outside lower center", ncols=2, frameon=False)


def _saved(name: str, figure: Figure) -> Iterator[tuple[str, bytes]]:
    for kind, metadata in (("png", None), ("svg", {"Date": None})):
        image = io.BytesIO()
        figure.savefig(image, format=kind, dpi=130, metadata=metadata)
        figure.set_layout_engine("none")  # Laying out is half of the work, and is done.
        yield f"{name}.{kind}", image.getvalue()
