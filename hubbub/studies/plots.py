"""How often each answer was given."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hubbub.errors import BadInput
from hubbub.experiments.analysis import matching
from hubbub.journal.reports.drawing import COLOURS, panels_for, styled
from hubbub.journal.reports.naming import label, leaves

_BARS = 12


def plot_answers(rows: Sequence[Mapping[str, Any]], wanted: Sequence[str], title: str) -> Figure:
    several = len({row.get("at") for row in rows}) > 1
    given = defaultdict(list)
    for row in rows:
        name = row.get("question", "answer") + f"@{row.get('at')}" * several
        for path, value in leaves(row["answer"], name):
            given[path].append(value)
    names = [name for it in wanted for name in matching(it, given)] if wanted else list(given)
    if not names:
        raise BadInput("There is no such answer to plot.", f"There are: {', '.join(given):.300}.")
    with styled():
        figure, panels = panels_for(names, label(title), 2.8, [])
        for name, axes in panels.items():
            counts = Counter(given[name])
            if len(counts) > _BARS and not any(isinstance(it, str) for it in counts):
                axes.hist(given[name], bins=_BARS, color=COLOURS[0], orientation="horizontal")
            else:
                shown = sorted(
                    counts.most_common(_BARS), key=lambda it: (type(it[0]) is str, it[0])
                )
                axes.barh(range(len(shown)), [count for _, count in shown], color=COLOURS[0])
                axes.set_yticks(range(len(shown)), [label(str(it), 30) for it, _ in shown])
            rest = len(counts) > _BARS and any(isinstance(it, str) for it in counts)
            axes.set_xlabel(f"answers (the {_BARS} commonest)" if rest else "answers")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
